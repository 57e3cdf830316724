//! Sites that are cut off, judged by what the jobs themselves leave behind.

use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, MARKING_JOB, Node, Region, names};

fn region<const N: usize>(minions: [&str; N]) -> Region<N> {
    Region::start_in(Fleet::networked().impatient(), minions)
}

/// Cuts the WAN, and waits until the master knows.
fn cut_off(fleet: &Fleet, top: &Node) {
    fleet.network().cut(&["top"], &["eu-1"]);
    top.wait_for_connected(0);
}

/// Jobs go down a link in order, so the syndic has all earlier ones once the witness has run this one.
fn hand_over(top: &Node, witness: &Node) {
    top.exec(&format!("{} {MARKING_JOB}", witness.id));
}

#[test]
fn exec_names_each_minion_of_a_cut_off_site_and_the_job_never_runs() {
    let Region { top, minions, fleet, .. } = &region(["a", "b"]);
    cut_off(fleet, top);
    let ran = top.brine(&format!("exec -t 600 --static --show-jid --out=json '*' {MARKING_JOB}")).exits(1);
    assert_eq!(["a", "b"].map(|id| ran.absence(id)), ["cancelled"; 2]);

    fleet.network().heal();
    minions.iter().for_each(|minion| minion.assert_starts(top, 0));
    top.wait_for_status(&ran.jid(), json!({"a": "cancelled", "b": "cancelled"}));
}

#[test]
fn a_job_sent_into_a_fresh_cut_is_unknown_and_then_withdrawn() {
    let Region { top, minions: [minion], fleet, .. } = &region(["web1"]);
    fleet.network().cut(&["top"], &["eu-1"]);
    let ran = top.brine(&format!("exec -t 600 --static --show-jid --out=json web1 {MARKING_JOB}")).exits(1);
    // On a slow machine the master may have noticed the cut first.
    assert!(["unknown", "cancelled"].contains(&&*ran.absence("web1")), "{ran}");

    fleet.network().heal();
    top.wait_for_status(&ran.jid(), json!({"web1": "cancelled"}));
    minion.assert_starts(top, 0);
}

#[test]
fn a_job_with_a_ttl_runs_once_after_the_heal_unless_it_has_expired() {
    let Region { top, minions: [minion], fleet, .. } = &region(["web1"]);
    fleet.network().cut(&["top"], &["eu-1"]);
    let [brief_in_flight, in_flight] =
        [1, 600].map(|ttl| top.issue(&format!("--ttl {ttl} web1 {MARKING_JOB}")));
    top.wait_for_connected(0);
    let [brief, queued] = [1, 600].map(|ttl| top.issue(&format!("--ttl {ttl} web1 {MARKING_JOB}")));
    top.wait_for_status(&brief, json!({"web1": "expired"}));
    top.wait_for_status(&queued, json!({"web1": "queued"}));
    assert_eq!(minion.starts(), 0);

    fleet.network().heal();
    for (jid, outcome) in [(brief_in_flight, "expired"), (in_flight, "returned"), (queued, "returned")] {
        top.wait_for_status(&jid, json!({ "web1": outcome }));
    }
    minion.assert_starts(top, 2);
}

#[test]
fn a_job_that_got_through_a_one_way_cut_is_not_repeated() {
    let Region { top, minions: [minion], fleet, .. } = &Region::start_in(Fleet::networked(), ["web1"]);
    fleet.network().cut_one_way(&["eu-1"], &["top"]);
    let jid = top.issue(&format!("--ttl 600 web1 {MARKING_JOB}"));
    minion.wait_for_start();
    top.wait_for_status(&jid, json!({"web1": "unknown"}));

    fleet.network().heal();
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}

#[test]
fn returns_made_during_a_cut_arrive_though_the_syndic_is_killed() {
    let Region { top, syndic, minions: minions @ [early, late], fleet } = &region(["early", "late"]);
    let jid = top.issue(&format!("'*' {HELD_JOB}"));
    minions.iter().for_each(Node::wait_for_start);
    cut_off(fleet, top);
    top.wait_for_status(&jid, json!({"early": "unknown", "late": "unknown"}));
    early.release();
    syndic.wait_for_json("exec --static early saltutil.running", &json!({"early": []}));
    // Reports reach the disk in order, and `exec` ends only when its own has.
    syndic.exec("early test.ping");
    early.kill();
    syndic.kill();
    late.release();
    syndic.start();

    fleet.network().heal();
    top.wait_for_returns(&jid, json!({"early": "released", "late": "released"}));
    early.start();
    minions.iter().for_each(|minion| minion.assert_starts(top, 1));
}

#[test]
fn queued_jobs_are_delivered_inside_a_cut_off_site_across_a_crash_of_its_syndic() {
    let Region { top, syndic, minions: [first, second, witness], fleet } = &region(["m1", "m2", "witness"]);
    [first, second].into_iter().for_each(Node::stop);
    top.wait_for_connected(1);
    let jid = top.issue(&format!("--ttl 600 'm*' {MARKING_JOB}"));
    hand_over(top, witness);
    cut_off(fleet, top);

    first.start();
    first.wait_for_start();
    syndic.kill();
    syndic.start();
    second.start();
    second.wait_for_start();

    fleet.network().heal();
    top.wait_for_status(&jid, json!({"m1": "returned", "m2": "returned"}));
    [first, second].into_iter().for_each(|minion| minion.assert_starts(top, 1));
}

#[test]
fn a_queued_job_follows_its_minion_to_either_relay_of_a_cut_off_site() {
    let fleet = Fleet::networked().impatient().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1", "eu-2"]);
    let [top, first, second] = ["top", "eu-1", "eu-2"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "eu-2"]);
    let minions = [("a", "eu-1", "eu-2"), ("b", "eu-2", "eu-1")].map(|(id, relay, other)| {
        let nodes = [id, &format!("witness-{id}")].map(|id| fleet.minion(id, relay));
        nodes.iter().for_each(|node| fleet.network().cut(&[&node.id], &[other]));
        nodes.map(Node::started)
    });
    top.admit(&["a", "b", "witness-a", "witness-b"]);
    [&first, &second].into_iter().for_each(|relay| relay.wait_for_minions(&["a", "b"]));
    minions.iter().for_each(|[minion, _]| minion.stop());
    top.wait_for_connected(2);
    let jid = top.issue(&format!("--ttl 600 -L a,b {MARKING_JOB}"));
    minions.iter().for_each(|[_, witness]| hand_over(&top, witness));
    fleet.network().cut(&["top"], &["eu-1", "eu-2"]);

    // Whichever relay holds the job, one of the minions can reach only the other.
    for [minion, _] in &minions {
        minion.start();
        minion.wait_for_start();
    }
    fleet.network().heal();
    top.wait_for_status(&jid, json!({"a": "returned", "b": "returned"}));
    minions.iter().for_each(|[minion, _]| minion.assert_starts(&top, 1));
}

#[test]
fn a_cut_off_site_works_alone_and_its_jobs_reach_the_masters_history() {
    let Region { top, syndic, minions: [_, absent], fleet } = &region(["a", "b"]);
    cut_off(fleet, top);
    let done = syndic.brine("exec --show-jid '*' test.echo alone").succeeds().jid();
    assert_eq!(syndic.json(&format!("run jobs.wait {done}")), json!({"a": "alone", "b": "alone"}));
    absent.stop();
    syndic.wait_for_connected(1);
    syndic.brine("tree").succeeds().prints("eu: 1 of 2 minions connected");
    let cancelled = syndic.issue(&format!("--ttl 600 b {MARKING_JOB}"));
    assert_eq!(syndic.json(&format!("run jobs.cancel {cancelled}")), json!({"b": "cancelled"}));
    let open = syndic.issue(&format!("--ttl 600 b {MARKING_JOB}"));
    syndic.kill();
    syndic.start();
    let listed = syndic.json("run jobs.list_jobs");
    assert_eq!(names(&listed), [&*done, &cancelled, &open]);
    assert_eq!(top.json(&format!("run jobs.lookup_jid {done}")), json!({}));

    fleet.network().heal();
    top.wait_for_returns(&done, json!({"a": "alone", "b": "alone"}));
    top.wait_for_status(&cancelled, json!({"b": "cancelled"}));
    absent.start();
    top.wait_for_status(&open, json!({"b": "returned"}));
    assert_eq!(top.json("run jobs.list_jobs")[&done], listed[&done]);
    top.brine(&format!("run jobs.cancel {open}")).exits(1).says("was issued at eu-1");
    absent.assert_starts(syndic, 1);
}

#[test]
fn three_levels_settle_after_cuts_at_both_and_a_crash_of_every_relay() {
    let fleet = Fleet::networked().impatient().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]).site("paris", Some("eu"), &["paris-1"]);
    let relays @ [top, eu, paris] = &["top", "eu-1", "paris-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "paris-1"]);
    let minion = fleet.minion("low", "paris-1").started();
    top.admit(&["low"]);
    let running = top.issue(&format!("low {HELD_JOB}"));
    minion.wait_for_start();

    fleet.network().cut(&["eu-1"], &["top", "paris-1"]);
    let jids = relays.each_ref().map(|relay| relay.issue(&format!("--ttl 600 low {MARKING_JOB}")));
    minion.release();
    paris.wait_for_status(&jids[2], json!({"low": "returned"}));
    for relay in relays {
        relay.kill();
        relay.start();
    }
    assert_eq!(minion.starts(), 2);

    fleet.network().heal();
    top.wait_for_returns(&running, json!({"low": "released"}));
    jids.iter().for_each(|jid| top.wait_for_status(jid, json!({"low": "returned"})));
    eu.wait_for_status(&jids[2], json!({"low": "returned"}));
    minion.assert_starts(top, 4);
}

#[test]
fn a_cancellation_made_during_a_cut_takes_effect_after_it() {
    let Region { top, minions: [minion], fleet, .. } = &region(["web1"]);
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    cut_off(fleet, top);
    let outcomes = top.brine(&format!("run jobs.cancel {jid} timeout=1 --out=json")).json();
    assert_eq!(outcomes, json!({"web1": "unknown"}));

    fleet.network().heal();
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    top.brine(&format!("run jobs.wait {jid}")).exits(1);
}

#[test]
fn a_minion_that_may_still_be_running_keeps_its_place_in_a_batch() {
    let Region { top, minions: [cut, next], fleet, .. } = &region(["a", "b"]);
    let jid = top.issue(&format!("-b 1 --ttl 600 '*' {HELD_JOB}"));
    cut.wait_for_start();
    fleet.network().cut(&["a"], &["eu-1"]);
    top.wait_for_status(&jid, json!({"a": "unknown", "b": "queued"}));
    next.assert_starts(top, 0);

    [cut, next].into_iter().for_each(Node::release);
    fleet.network().heal();
    top.wait_for_returns(&jid, json!({"a": "released", "b": "released"}));
}
