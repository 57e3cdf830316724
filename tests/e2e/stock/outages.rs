//! The WAN or the relay goes away under running stock minions.

use serde_json::json;

use super::{IDS, Site, assert_starts, each, sign_ins, wait_for_answers, wait_for_recovery};
use crate::fleet::{Fleet, HELD_JOB, MARKING_JOB, Node, Stock};

#[test]
fn a_cut_off_site_keeps_returns_and_signs_its_minions_in() {
    let Site { top, syndic, minions, fleet } = &Site::start_in(Fleet::with_default_ports().impatient());
    let held = top.issue(&format!("'*' {HELD_JOB}"));
    minions.iter().for_each(|minion| minion.node.wait_for_start());
    fleet.network().cut(&["top"], &["eu-1"]);
    top.wait_for_connected(0);
    let queued = top.issue(&format!("--ttl 600 '*' {MARKING_JOB}"));

    minions.iter().for_each(|minion| minion.node.release());
    syndic.wait_for_json("exec --static '*' saltutil.running", &each(&IDS, json!([])));
    // A job leaves that list just before it sends its return.
    syndic.exec("'*' test.ping");
    // A stock minion keeps no returns, so from here on only the syndic's disk has them.
    minions.iter().for_each(Stock::kill);
    syndic.kill();
    syndic.start();

    let before = sign_ins(syndic);
    minions.iter().for_each(Stock::start);
    wait_for_answers(syndic, &IDS);
    assert!(sign_ins(syndic).iter().zip(before).all(|(now, before)| *now > before));
    assert_eq!(top.json(&format!("run jobs.lookup_jid {held}")), json!({}));

    fleet.network().heal();
    top.wait_for_returns(&held, each(&IDS, "released"));
    top.wait_for_status(&queued, each(&IDS, "returned"));
    assert_starts(top, minions, [2; 3]);
}

#[test]
fn a_relays_restart_needs_no_new_sign_in_and_loses_no_running_job() {
    // With this on, as it is by default from 3007, a minion drops its keys itself when the connection ends.
    let site =
        Site::without_minions_running(Fleet::with_default_ports().impatient()).with("zmq_monitor", false);
    let site = site.with("recon_default", 200).with("recon_max", 200);
    let Site { top, syndic, minions, .. } = &site.with_minions_running();
    let held = top.issue(&format!("--ttl 600 '*' {HELD_JOB}"));
    minions.iter().for_each(|minion| minion.node.wait_for_start());
    let before = sign_ins(syndic);
    assert!(!before.contains(&0), "{before:?}");

    for end in [Node::stop, Node::kill] {
        end(syndic);
        syndic.start();
        wait_for_answers(syndic, &IDS);
        assert_eq!(sign_ins(syndic), before);
    }
    minions.iter().for_each(|minion| minion.node.release());
    top.wait_for_returns(&held, each(&IDS, "released"));
    assert_starts(top, minions, [1; 3]);
}

#[test]
fn minions_with_default_settings_come_back_after_a_relays_crash() {
    let Site { top, syndic, minions, .. } = &Site::start_in(Fleet::with_default_ports().impatient());
    assert_starts(top, minions, [0; 3]);
    syndic.kill();
    top.wait_for_connected(0);
    syndic.start();
    top.wait_for_connected(3);
    wait_for_recovery(top, minions);
}
