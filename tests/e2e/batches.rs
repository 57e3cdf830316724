//! `--batch`: a sliding window across the whole tree, judged by what the jobs themselves leave behind.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, MARKING_JOB, Node, Region, names, wait_until};

#[test]
fn the_window_is_never_exceeded_across_sites() {
    let Region { top, fleet, .. } = &Region::start(["a", "c", "e"]);
    let _at_the_top = ["b", "d", "f"].map(|id| fleet.minion(id, "top").started());
    top.admit(&["b", "d", "f"]);

    for (size, window) in [("1", 1), ("2", 2), ("50%", 3)] {
        let log = fleet.path(&format!("window-{window}"));
        let job = format!("cmd.run 'echo 1 >> {0}; sleep 0.2; echo -1 >> {0}'", log.display());
        assert_eq!(names(&top.exec(&format!("-b {size} '*' {job}"))).len(), 6);
        let steps = fs_err::read_to_string(log).unwrap();
        assert_eq!(steps.lines().count(), 12);
        let mut running = 0;
        for step in steps.lines() {
            running += step.parse::<i32>().unwrap();
            assert!(running <= window, "-b {size}:\n{steps}");
        }
    }
}

#[test]
fn the_window_slides_past_a_slow_minion() {
    let Region { top, minions, .. } = &Region::start(["a", "b", "c", "d"]);
    let mut exec = top.spawn(&format!("exec -b 2 '*' {HELD_JOB}"));
    let started = || minions.iter().filter(|minion| minion.starts() > 0).collect::<Vec<_>>();
    wait_until("the window to fill", || started().len() == 2);

    let slow = started()[0];
    minions.iter().filter(|minion| minion.id != slow.id).for_each(Node::release);
    wait_until("the others to return", || exec.stdout().matches("released").count() == 3);
    slow.release();
    exec.finish().succeeds().prints("Executing run on");
}

#[test]
fn batch_wait_keeps_a_finished_minions_place_empty() {
    let Region { top, .. } = &Region::start(["a", "b", "c"]);
    let start = Instant::now();
    assert_eq!(names(&top.exec("-b 1 --batch-wait 1 '*' test.ping")), ["a", "b", "c"]);
    // Load can only make it longer.
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn failhard_starts_no_minion_after_a_failure() {
    let Region { top, minions, .. } = &Region::start(["a", "b", "c"]);
    let failing = "cmd.run 'echo >> $SALT_CONFIG_DIR/starts; exit 3'";
    let starts = || minions.iter().map(Node::starts).sum::<usize>();

    let ran = top.brine(&format!("exec -b 1 --failhard --static --out=json '*' {failing}")).exits(1);
    assert_eq!(ran.stdout.matches("Minion did not return. [cancelled]").count(), 2, "{ran}");
    assert_eq!(starts(), 1);

    top.brine(&format!("exec -b 1 '*' {failing}")).exits(1);
    assert_eq!(starts(), 4);
}

#[test]
fn a_minion_that_is_down_does_not_hold_up_a_batch() {
    let Region { top, minions, .. } = &Region::start(["a", "b", "c"]);
    minions[0].stop();
    top.wait_for_connected(2);
    top.brine(&format!("exec -b 1 -t 600 '*' {MARKING_JOB}")).exits(1).prints("Minion did not return");
    assert_eq!(minions.each_ref().map(Node::starts), [0, 1, 1]);
}

#[test]
fn an_async_batch_goes_on_without_its_command() {
    let Region { top, minions, .. } = &Region::start(["a", "b"]);
    let jid = top.issue(&format!("-b 1 '*' {HELD_JOB}"));
    top.wait_for_status(&jid, json!({"a": "running", "b": "queued"}));
    minions.iter().for_each(Node::release);
    top.wait_for_status(&jid, json!({"a": "returned", "b": "returned"}));
}

#[test]
fn max_failures_halts_a_batch() {
    let Region { top, minions, .. } = &Region::start(["a", "b", "c", "d"]);
    let failing = "cmd.run 'echo >> $SALT_CONFIG_DIR/starts; test -e $SALT_CONFIG_DIR/sound'";
    minions[1].write("sound", "");
    for (limit, starts) in [("2", [1, 1, 1, 0]), ("50%", [2, 2, 2, 0])] {
        let line = format!("exec -b 1 --max-failures {limit} --static --show-jid --out=json '*' {failing}");
        let ran = top.brine(&line).exits(1);
        assert_eq!(ran.absence("d"), "cancelled");
        assert_eq!(top.json(&format!("run jobs.status {}", ran.jid()))["d"], "cancelled");
        assert_eq!(minions.each_ref().map(Node::starts), starts);
    }
    top.brine("exec --max-failures 1 '*' test.ping").exits(2).says("add -b or --site-order");
}

#[test]
fn site_order_finishes_one_site_before_the_next() {
    let fleet = Fleet::new().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]).site("us", Some("global"), &["us-1"]);
    let [top, _eu, _us] = ["top", "eu-1", "us-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "us-1"]);
    let [a, b, c] =
        [("a", "eu-1"), ("b", "us-1"), ("c", "us-1")].map(|(id, at)| fleet.minion(id, at).started());
    top.admit(&["a", "b", "c"]);

    let jid = top.issue(&format!("--site-order us,eu '*' {HELD_JOB}"));
    top.wait_for_status(&jid, json!({"a": "queued", "b": "running", "c": "running"}));
    b.release();
    top.wait_for_status(&jid, json!({"a": "queued", "b": "returned", "c": "running"}));
    a.assert_starts(&top, 0);
    c.release();
    top.wait_for_status(&jid, json!({"a": "running", "b": "returned", "c": "returned"}));
    top.brine("exec --site-order us,mars '*' test.ping").exits(2).says("there is no site `mars`");
}
