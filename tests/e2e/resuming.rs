//! Coming back to a job: `jobs.wait`, `jobs.cancel` and `jobs.retry`.

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::json;

use crate::fleet::{HELD_JOB, MARKING_JOB, Node, Region, is_alive, wait_until};

#[test]
fn ctrl_c_prints_the_command_that_waits_for_the_job() {
    let Region { top, minions: [quick, slow], .. } = &Region::start(["quick", "slow"]);
    quick.release();
    let mut exec = top.spawn(&format!("exec '*' {HELD_JOB}"));
    wait_until("the first return", || exec.stdout().contains("released"));
    exec.signal(Signal::SIGINT);
    let ran = exec.finish().exits(1);
    let hint = ran.stderr.lines().find(|line| line.starts_with("brine run jobs.wait ")).expect("no hint");

    let line = format!("{} --out=json", hint.strip_prefix("brine ").unwrap());
    let mut waiting = top.spawn(&line);
    assert_eq!(top.brine(&format!("{line} timeout=1")).exits(1).absence("slow"), "running");
    slow.release();
    assert_eq!(waiting.finish().succeeds().json(), json!({"quick": "released", "slow": "released"}));
}

#[test]
fn wait_outlasts_a_minions_absence_and_ends_with_the_ttl() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.stop();
    top.wait_for_connected(0);
    let [brief, lasting] = [2, 600].map(|ttl| top.issue(&format!("--ttl {ttl} web1 test.echo back")));
    let mut waiting = top.spawn(&format!("run jobs.wait {lasting} --out=json"));
    assert_eq!(top.brine(&format!("run jobs.wait {brief} --out=json")).exits(1).absence("web1"), "expired");
    minion.start();
    assert_eq!(waiting.finish().succeeds().json(), json!({"web1": "back"}));
}

#[test]
fn an_unknown_job_is_an_error() {
    let Region { top, .. } = &Region::start([]);
    for runner in ["wait", "cancel", "retry"] {
        top.brine(&format!("run jobs.{runner} 20200102030405000123"))
            .exits(1)
            .says("is not in this relay's cache");
    }
}

#[test]
fn cancel_withdraws_queued_work_and_signals_running_work() {
    let Region { top, minions: [absent, busy], .. } = &Region::start(["absent", "busy"]);
    absent.stop();
    top.wait_for_connected(1);
    let jid = top.issue(&format!("--ttl 600 '*' {HELD_JOB}"));
    busy.wait_for_start();
    let shell = Pid::from_raw(fs_err::read_to_string(busy.path("starts")).unwrap().trim().parse().unwrap());

    assert_eq!(
        top.json(&format!("run jobs.cancel {jid}")),
        json!({"absent": "cancelled", "busy": "returned"})
    );
    assert!(!is_alive(shell));
    assert_eq!(top.json(&format!("run jobs.list_job {jid}"))["Result"]["busy"]["success"], false);
    absent.start();
    absent.assert_starts(top, 0);
}

#[test]
fn a_cancelled_batch_stays_halted_across_a_crash() {
    let Region { top, minions: [first, rest @ ..], .. } = &Region::start(["a", "b", "c"]);
    let jid = top.issue(&format!("-b 1 '*' {HELD_JOB}"));
    first.wait_for_start();
    let outcomes = json!({"a": "returned", "b": "cancelled", "c": "cancelled"});
    assert_eq!(top.json(&format!("run jobs.cancel {jid}")), outcomes);

    top.kill();
    top.start();
    rest.iter().for_each(|minion| minion.assert_starts(top, 0));
    assert_eq!(top.json(&format!("run jobs.status {jid}")), outcomes);
}

#[test]
fn retry_reaches_just_the_minions_that_failed_expired_or_were_interrupted() {
    let Region { top, minions: minions @ [expired, failed, fine, interrupted], .. } =
        &Region::start(["expired", "failed", "fine", "interrupted"]);
    expired.stop();
    top.wait_for_connected(3);
    failed.write("broken", "");
    [expired, failed, fine].into_iter().for_each(Node::release);
    let job = HELD_JOB.replace("echo released", "echo released; test ! -e broken");
    let jid = top.issue(&format!("--ttl 0 '*' {job}"));
    interrupted.wait_for_start();
    interrupted.kill();
    interrupted.start();
    let outcomes =
        json!({"expired": "expired", "failed": "returned", "fine": "returned", "interrupted": "interrupted"});
    top.wait_for_status(&jid, outcomes.clone());

    expired.start();
    interrupted.release();
    fs_err::remove_file(failed.path("broken")).unwrap();
    top.wait_for_connected(4);
    let retried = top.json(&format!("run jobs.retry {jid}"));
    assert_eq!(
        retried["return"],
        json!({"expired": "released", "failed": "released", "interrupted": "released"})
    );
    assert_eq!(minions.each_ref().map(Node::starts), [1, 2, 1, 2]);
    assert_eq!(top.json(&format!("run jobs.status {jid}")), outcomes);

    let again = top.json(&format!("run jobs.retry {}", retried["jid"].as_str().unwrap()));
    assert_eq!(again, json!({"jid": null, "return": {}}));
}

#[test]
fn retry_leaves_out_a_minion_that_may_still_start() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.stop();
    top.wait_for_connected(0);
    let jid = top.issue(&format!("--ttl 600 web1 {MARKING_JOB}"));
    assert_eq!(top.json(&format!("run jobs.retry {jid}"))["return"], json!({}));
    minion.start();
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}
