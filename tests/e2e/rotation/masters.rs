//! A rotation with two masters, between which only an operator carries the key.

use super::keys_in_ca_key;
use crate::fleet::{Fleet, Node, Region, wait_for, wait_until};

#[test]
fn the_other_master_serves_with_the_old_key_until_that_is_retired() {
    let fleet = Fleet::new().impatient().site("global", None, &["top-1", "top-2"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]);
    let [first, _syndic] = ["top-1", "eu-1"].map(|id| fleet.relay(id).started());
    let web = fleet.minion("web1", "eu-1").started();
    first.accept(&["eu-1"]);
    first.admit(&["web1"]);
    first.brine("key -y --rotate-ca").exits(1).says("the master top-2 is out of reach");
    let second = fleet.relay("top-2");
    second.copy_ca_from(&first);
    second.start();
    second.wait_for_minions(&["web1"]);

    // Applications go to the first-listed master, unless it is behind.
    rotate_once_linked(&second);
    [&first, &second].into_iter().for_each(|master| master.wait_for_stragglers(&["top-1"]));
    assert_eq!((web.ca_number(), keys_in_ca_key(&first)), (1, 1));
    first.brine("key -y --rotate-ca --force").exits(1).says("lacks the key of the newest CA");
    second.brine("key -y --retire-ca").exits(1).says("still held by top-1");
    second.stop();
    let late = fleet.minion("late", "eu-1").started();
    first.admit(&["late"]);
    assert_eq!(late.ca_number(), 0);

    first.copy_ca_from(&second);
    first.reload();
    first.wait_for_stragglers(&[]);
    second.start();
    first.brine("key -y --retire-ca").succeeds();
    second.wait_for_retirement(0);
    second.wait_for_minions(&["web1", "late"]);
    assert_eq!([&first, &second].map(keys_in_ca_key), [1, 1]);

    rotate_once_linked(&first);
    first.wait_for_stragglers(&["top-2"]);
    first.brine("key -y --retire-ca --force").succeeds();
    second.wait_for_log("it needs the CA: copy ca.crt and ca.key");
    first.wait_for_minions(&["web1", "late"]);
    // It goes on waiting while one of the files is only half there.
    fs_err::write(second.pki_dir().join("ca.key"), "-----BEGIN").unwrap();
    second.wait_for_log("(cannot use ca.crt and ca.key");
    second.copy_ca_from(&first);
    second.wait_for_minions(&["web1", "late"]);
    first.wait_for_stragglers(&[]);
}

#[test]
fn a_master_from_a_backup_serves_the_tree_but_does_not_split_it() {
    let fleet = Fleet::new().impatient();
    let (top, backup) = (fleet.relay("top").started(), fleet.relay("backup"));
    let _minion = fleet.minion("web1", "top").started();
    top.admit(&["web1"]);
    backup.copy_ca_from(&top);
    top.rotate_ca();
    top.wait_for_stragglers(&[]);
    top.stop();
    top.copy_ca_from(&backup);
    top.start();
    top.wait_for_minions(&["web1"]);
    top.brine("key -y --rotate-ca").exits(1).says("web1 has a certificate of a later CA");
}

#[test]
fn a_syndic_reminds_a_restored_master_of_the_retirement() {
    let Region { top, syndic, fleet, .. } = &Region::start_in(Fleet::new().impatient(), ["web1"]);
    restore_from_before_the_retirement(fleet, top, syndic);
}

#[test]
fn a_minion_reminds_a_restored_master_of_the_retirement() {
    let fleet = Fleet::new().impatient();
    let (top, minion) = (fleet.relay("top").started(), fleet.minion("web1", "top").started());
    top.admit(&["web1"]);
    restore_from_before_the_retirement(&fleet, &top, &minion);
}

fn restore_from_before_the_retirement(fleet: &Fleet, top: &Node, child: &Node) {
    let backup = fleet.relay("backup");
    top.rotate_ca();
    backup.copy_ca_from(top);
    top.wait_for_stragglers(&[]);
    top.brine("key -y --retire-ca").succeeds();
    child.wait_for_retirement(0);
    top.stop();
    top.copy_ca_from(&backup);
    top.start();
    top.wait_for_retirement(0);
    wait_until("the retired key to go", || keys_in_ca_key(top) == 1);
    top.wait_for_minions(&["web1"]);
}

#[track_caller]
fn rotate_once_linked(master: &Node) {
    wait_for("the masters to link", || {
        let ran = master.brine("key -y --rotate-ca");
        if ran.code == Some(0) { Ok(()) } else { Err(ran.to_string()) }
    });
}
