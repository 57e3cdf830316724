//! Minions that are slow, silent, down or dying, and the outcome that each gets.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{HELD_JOB, MARKING_JOB, Node, Region, wait_for};

/// Runs an `exec` that `web1` must fail to answer with this outcome, and gives the job's id.
#[track_caller]
fn exec_without_return(relay: &Node, arguments: &str, outcome: &str) -> String {
    let ran = relay.brine(&format!("exec --static --show-jid --out=json {arguments}")).exits(1);
    assert_eq!(ran.absence("web1"), outcome, "{ran}");
    ran.jid()
}

fn region_with_web1_down() -> Region<1> {
    let region = Region::start(["web1"]);
    region.minions[0].stop();
    region.top.wait_for_connected(0);
    region
}

#[test]
fn a_running_job_is_awaited_beyond_the_timeout() {
    let Region { top, .. } = &Region::start(["web1"]);
    assert_eq!(top.exec("-t 4 web1 cmd.run 'sleep 6; echo done'"), json!({"web1": "done"}));
}

#[test]
fn a_silent_minion_is_unknown_after_the_timeout_and_settled_later() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.signal(Signal::SIGSTOP);
    let jid = exec_without_return(top, &format!("-t 1 --ttl 600 web1 {MARKING_JOB}"), "unknown");
    minion.signal(Signal::SIGCONT);
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_job_is_withdrawn_from_a_minion_that_is_down() {
    let Region { top, minions: [minion], .. } = &region_with_web1_down();
    // A timeout beyond the harness's deadline: the minion is known to be out of reach, so nothing waits.
    let jid = exec_without_return(top, &format!("-t 600 web1 {MARKING_JOB}"), "cancelled");
    minion.start();
    minion.assert_starts(top, 0);
    assert_eq!(top.json(&format!("run jobs.status {jid}")), json!({"web1": "cancelled"}));
}

#[test]
fn a_job_with_a_ttl_waits_for_its_minion() {
    let Region { top, minions: [minion], .. } = &region_with_web1_down();
    let jid = exec_without_return(top, &format!("--ttl 600 web1 {MARKING_JOB}"), "queued");
    assert_eq!(top.json(&format!("run jobs.status {jid}")), json!({"web1": "queued"}));
    minion.start();
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_job_never_starts_after_its_ttl() {
    let Region { top, minions: [minion], .. } = &region_with_web1_down();
    exec_without_return(top, &format!("--ttl 0 web1 {MARKING_JOB}"), "expired");
    let jid = top.issue(&format!("--ttl 1 web1 {MARKING_JOB}"));
    top.wait_for_status(&jid, json!({"web1": "expired"}));
    minion.start();
    minion.assert_starts(top, 0);
}

#[test]
fn a_ttl_of_zero_still_runs_on_a_connected_minion() {
    let Region { top, .. } = &Region::start(["web1"]);
    assert_eq!(top.exec("--ttl 0 web1 cmd.run 'echo now'"), json!({"web1": "now"}));
}

#[test]
fn a_job_whose_minion_dies_is_interrupted_and_not_repeated() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let jid = top.issue(&format!("--ttl 600 web1 {HELD_JOB}"));
    minion.wait_for_start();
    minion.kill();
    minion.start();
    top.wait_for_status(&jid, json!({"web1": "interrupted"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_return_outlasts_a_restart_of_its_syndic() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    syndic.kill();
    minion.release();
    syndic.start();
    top.wait_for_json(&format!("run jobs.lookup_jid {jid}"), &json!({"web1": "released"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_job_withdrawn_from_a_silent_minion_gets_the_outcome_that_is_true() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.signal(Signal::SIGSTOP);
    let jid = exec_without_return(top, &format!("-t 1 web1 {MARKING_JOB}"), "unknown");
    minion.signal(Signal::SIGCONT);
    // The job and its withdrawal both wait in the minion's socket, so either may win.
    let starts =
        wait_for("a final outcome", || match top.json(&format!("run jobs.status {jid}"))["web1"].as_str() {
            Some("returned") => Ok(1),
            Some("cancelled") => Ok(0),
            other => Err(format!("{other:?}")),
        });
    minion.assert_starts(top, starts);
}

#[test]
fn exec_ends_when_the_site_of_a_running_job_is_cut_off() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    let mut exec = top.spawn(&format!("exec -t 1 --ttl 600 --show-jid web1 {HELD_JOB}"));
    minion.wait_for_start();
    syndic.signal(Signal::SIGSTOP);
    let ran = exec.finish().exits(1).prints("Minion did not return. [unknown]");
    let jid = &ran.jid();

    minion.release();
    syndic.signal(Signal::SIGCONT);
    top.wait_for_status(jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_queued_job_outlasts_a_restart_of_the_master() {
    let Region { top, minions: [minion], .. } = &region_with_web1_down();
    let jid = top.issue(&format!("--ttl 600 web1 {MARKING_JOB}"));
    top.stop();
    top.start();
    minion.start();
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}
