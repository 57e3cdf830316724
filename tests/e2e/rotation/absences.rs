//! Nodes and sites that are away while the CA changes.

use serde_json::json;

use crate::fleet::{Fleet, MARKING_JOB, Node, Region};

#[test]
fn minions_that_were_offline_follow_unless_they_are_revoked() {
    let ids = ["deleted", "early", "late"];
    let Region { top, minions: [deleted, early, late], .. } =
        &Region::start_in(Fleet::new().impatient(), ids);
    [deleted, early, late].into_iter().for_each(Node::stop);
    top.brine("key -y -d deleted").succeeds();
    top.set("auto_accept", true).reload();
    let queued = top.issue(&format!("--ttl 600 late {MARKING_JOB}"));
    (0..2).for_each(|_| top.rotate_ca());
    top.wait_for_stragglers(&["early", "late"]);

    early.start();
    deleted.start();
    top.wait_for_stragglers(&["late"]);
    top.wait_for_key("minions_pre", "deleted");
    deleted.stop();
    top.stop();
    top.start();
    top.wait_for_minions(&["early"]);
    top.brine("key --ca-status")
        .succeeds()
        .prints("CA 0, trusted: 1 node\n")
        .prints("- late, a minion of site eu");
    top.brine("key -y --retire-ca").exits(1).says("still held by late\n");
    top.brine("key -y --retire-ca --force").succeeds();
    top.rotate_ca();
    top.wait_for_stragglers(&["late"]);

    late.start();
    deleted.start();
    top.wait_for_status(&queued, json!({"late": "returned"}));
    top.wait_for_stragglers(&[]);
    assert_eq!([early, late].map(Node::ca_number), [3, 3]);
    let keys = top.json("key -L");
    assert_eq!(
        [&keys["minions"], &keys["minions_pre"]],
        [&json!(["early", "eu-1", "late"]), &json!(["deleted"])]
    );
}

#[test]
fn a_site_that_is_cut_off_keeps_its_links_and_follows_when_a_master_is_in_reach() {
    let fleet = Fleet::networked().impatient().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]).site("lab", Some("eu"), &["lab-1"]);
    let [top, eu, lab] = ["top", "eu-1", "lab-1"].map(|id| fleet.relay(id).started());
    let [_web, far] = [("web1", "eu-1"), ("far", "lab-1")].map(|(id, at)| fleet.minion(id, at).started());
    top.accept(&["eu-1", "lab-1"]);
    top.admit(&["web1", "far"]);
    let network = fleet.network();
    network.cut(&["lab-1", "far"], &["top", "eu-1"]);
    (0..2).for_each(|_| top.rotate_ca());
    top.wait_for_stragglers(&["far", "lab-1"]);
    top.brine("key -y --retire-ca --force").succeeds();
    eu.wait_for_retirement(1);

    // `lab-1` now hears that its CA is retired, but can get no other certificate.
    top.stop();
    network.heal();
    lab.wait_for_log("eu-1 has no link toward a master");
    for node in [&lab, &far] {
        node.stop();
        node.start();
    }
    lab.wait_for_minions(&["far"]);
    eu.wait_for_minions(&["web1"]);

    top.start();
    top.wait_for_minions(&["web1", "far"]);
    top.wait_for_stragglers(&[]);
    assert_eq!([&lab, &far].map(Node::ca_number), [2, 2]);
    assert_eq!(top.json("key -L")["minions_pre"], json!([]));
}

#[test]
fn relays_that_missed_a_rotation_serve_the_minions_that_did_not() {
    let fleet =
        Fleet::new().impatient().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1", "eu-2"]);
    let fleet = fleet.site("lab", Some("eu"), &["lab-1", "lab-2"]);
    let [top, eu_1, eu_2, lab_1, lab_2] =
        ["top", "eu-1", "eu-2", "lab-1", "lab-2"].map(|id| fleet.relay(id).started());
    let old = fleet.minion("old", "lab-1").started();
    top.accept(&["eu-1", "eu-2", "lab-1", "lab-2"]);
    top.admit(&["old"]);
    [&eu_2, &lab_2].into_iter().for_each(|relay| relay.wait_for_minions(&["old"]));
    [&eu_2, &lab_2].into_iter().for_each(Node::stop);
    top.rotate_ca();
    let _new = fleet.minion("new", "lab-1").started();
    top.admit(&["new"]);
    top.wait_for_stragglers(&["eu-2", "lab-2"]);

    [&top, &eu_1, &lab_1].into_iter().for_each(Node::stop);
    [&eu_2, &lab_2].into_iter().for_each(Node::start);
    lab_2.wait_for_minions(&["old", "new"]);
    eu_2.wait_for_minions(&["old"]);
    assert_eq!((old.ca_number(), lab_2.pki().trust().unwrap().unwrap().newest()), (1, 0));

    top.start();
    top.wait_for_minions(&["old", "new"]);
    top.wait_for_stragglers(&[]);
}

#[test]
fn a_syndic_that_was_deleted_while_away_gets_no_certificate_of_the_new_ca() {
    let Region { top, syndic, .. } = &Region::start(["web1"]);
    syndic.stop();
    top.brine("key -y -d eu-1").succeeds();
    top.rotate_ca();
    top.brine("key -y --retire-ca --force").succeeds();
    syndic.start();
    syndic.wait_for_log("this syndic's certificate is revoked");
    top.wait_for_key("minions_pre", "eu-1");
    assert_eq!(syndic.pki().certificate().unwrap(), None);

    top.accept(&["eu-1"]);
    top.wait_for_minions(&["web1"]);
}
