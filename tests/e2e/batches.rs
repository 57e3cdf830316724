//! `--batch`: a sliding window across the whole tree, judged by what the jobs themselves leave behind.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fleet::{HELD_JOB, MARKING_JOB, Node, Region, names, wait_until};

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
