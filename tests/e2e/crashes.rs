//! `kill -9` of each role, and relays that come back without their job cache.

use nix::unistd::Pid;
use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, MARKING_JOB, Node, Region, is_alive, wait_for, wait_until};

/// Only the answer of a restarted peer can end a link in time.
fn region<const N: usize>(minions: [&str; N]) -> Region<N> {
    Region::start_in(Fleet::networked().patient(), minions)
}

#[test]
fn a_killed_minion_ends_its_old_jobs_process_group_and_reports_it_interrupted() {
    let Region { top, minions: [minion], .. } = &region(["web1"]);
    let job = r#"cmd.run 'cd "$SALT_CONFIG_DIR"; echo >> starts
(while test -e starts; do sleep 0.1; done) & echo $$ $! > draft; mv draft pids; wait'"#;
    let jid = top.issue(&format!("--ttl 600 web1 {job}"));
    let pids =
        wait_for("the job", || fs_err::read_to_string(minion.path("pids")).map_err(|it| it.to_string()));
    let pids: Vec<_> = pids.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect();
    top.wait_for_status(&jid, json!({"web1": "running"}));
    minion.kill();
    assert!(is_alive(pids[1]), "the job's child outlives the minion");

    minion.start();
    top.wait_for_status(&jid, json!({"web1": "interrupted"}));
    wait_until("the job's processes to end", || !pids.iter().copied().any(is_alive));
    minion.assert_starts(top, 1);
}

#[test]
fn a_killed_minion_still_has_its_undelivered_return() {
    let Region { top, syndic, minions: [minion], .. } =
        &Region::start_in(Fleet::networked().impatient(), ["web1"]);
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    let entry = || fs_err::read(minion.cache_dir().join("journal").join(&jid)).unwrap();
    let started = entry();
    syndic.kill();
    minion.release();
    wait_until("the return to be journalled", || entry() != started);
    minion.kill();

    [syndic, minion].into_iter().for_each(Node::start);
    top.wait_for_returns(&jid, json!({"web1": "released"}));
    minion.assert_starts(top, 1);
}

/// The return is the first packet that the restarted relay gets.
fn assert_return_outlasts_a_crash_of(relay: &Node, Region { top, minions: [minion], .. }: &Region<1>) {
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    top.wait_for_status(&jid, json!({"web1": "running"}));
    relay.kill();
    relay.start();
    minion.release();
    top.wait_for_returns(&jid, json!({"web1": "released"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_restarted_syndic_is_noticed_by_the_first_packet() {
    let region = region(["web1"]);
    assert_return_outlasts_a_crash_of(&region.syndic, &region);
}

#[test]
fn a_restarted_master_is_noticed_by_the_first_packet() {
    let region = region(["web1"]);
    assert_return_outlasts_a_crash_of(&region.top, &region);
}

#[test]
fn a_job_whose_id_was_printed_outlasts_a_crash_of_the_master() {
    let Region { top, syndic, minions: [minion], .. } = &region(["web1"]);
    syndic.stop();
    top.wait_for_connected(0);
    let before = top.issue(&format!("--ttl 600 web1 {MARKING_JOB}"));
    top.kill();
    top.start();
    let after = top.issue(&format!("--ttl 600 web1 {MARKING_JOB}"));
    assert!(before < after);

    syndic.start();
    [before, after].iter().for_each(|jid| top.wait_for_status(jid, json!({"web1": "returned"})));
    minion.assert_starts(top, 2);
}

#[test]
fn a_syndic_whose_cache_is_wiped_loses_no_return_and_no_job() {
    let Region { top, syndic, minions: [done, absent], fleet } =
        &Region::start_in(Fleet::networked().impatient(), ["done", "absent"]);
    absent.stop();
    top.wait_for_connected(1);
    let jid = top.issue(&format!("--ttl 600 '*' {HELD_JOB}"));
    top.wait_for_status(&jid, json!({"absent": "queued", "done": "running"}));
    fleet.network().cut(&["top"], &["eu-1"]);
    [done, absent].into_iter().for_each(Node::release);
    syndic.wait_for_json("exec --static done saltutil.running", &json!({"done": []}));
    syndic.kill();
    fs_err::remove_dir_all(syndic.cache_dir()).unwrap();

    fleet.network().heal();
    [syndic, absent].into_iter().for_each(Node::start);
    top.wait_for_returns(&jid, json!({"absent": "released", "done": "released"}));
    [done, absent].into_iter().for_each(|minion| minion.assert_starts(top, 1));
    let own = syndic.issue("done test.ping");
    top.wait_for_returns(&own, json!({"done": true}));
}

#[test]
fn a_batch_keeps_its_window_through_the_end_of_its_command_and_a_crash_of_the_master() {
    let Region { top, minions: minions @ [a, b, c, d], .. } =
        &Region::start_in(Fleet::new().impatient(), ["a", "b", "c", "d"]);
    let exec = top.spawn(&format!("exec -b 2 --show-jid '*' {HELD_JOB}"));
    [a, b].into_iter().for_each(Node::wait_for_start);
    let jid = wait_for("the job's id", || {
        let stdout = exec.stdout();
        stdout.lines().find_map(|line| line.strip_prefix("jid: ")).map(str::to_owned).ok_or(stdout)
    });
    drop(exec);
    a.release();
    c.wait_for_start();

    top.kill();
    top.start();
    top.wait_for_status(&jid, json!({"a": "returned", "b": "running", "c": "running", "d": "queued"}));
    d.assert_starts(top, 0);
    minions.iter().for_each(Node::release);
    top.brine(&format!("run jobs.wait {jid}")).succeeds();
    assert_eq!(minions.each_ref().map(Node::starts), [1, 1, 1, 2]);
}

#[test]
fn a_syndic_rebuilt_from_nothing_carries_the_returns_that_its_predecessor_held() {
    let Region { top, syndic, minions: [minion], fleet } =
        &Region::start_in(Fleet::networked().impatient(), ["web1"]);
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    fleet.network().cut(&["top"], &["eu-1"]);
    minion.release();
    syndic.wait_for_json("exec --static web1 saltutil.running", &json!({"web1": []}));
    syndic.kill();
    fleet.network().heal();

    let _rebuilt = fleet.relay("eu-1").started();
    top.wait_for_key("minions_denied", "eu-1");
    top.brine("key -y -d eu-1").succeeds();
    top.accept(&["eu-1"]);
    top.wait_for_returns(&jid, json!({"web1": "released"}));
    minion.assert_starts(top, 1);
}
