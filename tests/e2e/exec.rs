//! What `exec` prints, and how it exits.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{HELD_JOB, MARKING_JOB, Node, Region, Terminal, names, wait_until};

#[test]
fn returns_are_printed_as_they_come() {
    let Region { top, minions: [slow, quick], .. } = &Region::start(["a", "b"]);
    quick.release();
    let mut exec = top.spawn(&format!("exec '*' {HELD_JOB}"));
    wait_until("the quick minion's return", || exec.stdout() == "b:\n    released\n");
    assert!(exec.is_running());
    slow.release();
    assert_eq!(exec.finish().succeeds().stdout, "b:\n    released\na:\n    released\n");
}

#[test]
fn static_prints_once_at_the_end_in_id_order() {
    let Region { top, minions: [slow, quick], .. } = &Region::start(["a", "b"]);
    quick.release();
    let mut exec = top.spawn(&format!("exec --static '*' {HELD_JOB}"));
    quick.wait_for_start();
    slow.wait_for_start();
    assert_eq!(exec.stdout(), "");
    slow.release();
    assert_eq!(exec.finish().succeeds().stdout, "a:\n    released\nb:\n    released\n");
}

#[test]
fn async_prints_a_job_id_to_look_up() {
    let Region { top, minions: [slow, quick], .. } = &Region::start(["a", "b"]);
    quick.release();
    let jid = top.issue(&format!("'*' {HELD_JOB}"));
    top.wait_for_status(&jid, json!({"a": "running", "b": "returned"}));
    assert_eq!(top.json(&format!("run jobs.lookup_jid {jid}")), json!({"b": "released"}));

    slow.release();
    top.wait_for_status(&jid, json!({"a": "returned", "b": "returned"}));
    assert_eq!(top.json(&format!("run jobs.lookup_jid {jid}")), json!({"a": "released", "b": "released"}));
}

#[test]
fn outputters_have_salts_shapes() {
    let Region { top, .. } = &Region::start(["web1"]);
    for (outputter, expected) in [
        ("nested", "web1:\n    True\n"),
        ("json", "{\n    \"web1\": true\n}\n"),
        ("json --out-indent=-1", "{\"web1\": true}\n"),
        ("yaml", "web1: true\n"),
        ("txt", "web1: True\n"),
        ("raw", "{'web1': True}\n"),
        ("quiet", ""),
    ] {
        assert_eq!(top.brine(&format!("exec web1 test.ping --out={outputter}")).succeeds().stdout, expected);
    }
    top.brine("exec web1 test.ping --out=yaml --out-file=returns").succeeds();
    assert_eq!(fs_err::read_to_string(top.path("returns")).unwrap(), "web1: true\n");

    let with_notes = top.brine("exec -v --summary --static --out=json web1 test.ping").succeeds();
    assert_eq!(with_notes.says("Executing job with jid").says("Summary").json(), json!({"web1": true}));
}

#[test]
fn the_exit_code_tells_success_from_failure_and_from_no_match() {
    let Region { top, minions, .. } = &Region::start(["a", "b"]);
    minions[0].write("present", "");
    for mode in ["", "--static", "--batch 1"] {
        let exec = |arguments| top.brine(&format!("exec {mode} {arguments}"));
        exec("'*' test.ping").exits(0);
        exec("'*' cmd.run 'test -e $SALT_CONFIG_DIR/present'").exits(1);
        exec("'*' no.such").exits(1).prints("'no.such' is not available.");
        exec("'*' test.echo").exits(1).prints("Passed invalid arguments");
        exec("nobody test.ping").exits(2).prints("No minions matched the target");
        exec("'*'").exits(2);
        exec("--no-such-flag '*' test.ping").exits(2);
    }
}

#[test]
fn the_summary_accounts_for_every_minion() {
    let Region { top, minions: [good, _bad, down], .. } = &Region::start(["good", "bad", "down"]);
    good.write("present", "");
    down.stop();
    top.wait_for_connected(2);
    top.brine("exec -v --summary '*' cmd.run 'test -e $SALT_CONFIG_DIR/present'")
        .exits(1)
        .prints("# of minions targeted: 3\n# of minions returned: 2\n")
        .prints("# of minions that did not return: 1\n# of minions with errors: 1\n")
        .prints("Minions not connected: down\n")
        .prints("Minions with failures: bad\n");
}

#[test]
fn a_subset_prefers_connected_minions() {
    let Region { top, minions, .. } = &Region::start(["a", "b", "c", "down"]);
    minions[3].stop();
    top.wait_for_connected(3);
    for round in 1..=5 {
        assert_eq!(names(&top.exec(&format!("--subset 2 '*' {MARKING_JOB}"))).len(), 2);
        assert_eq!(minions.iter().map(Node::starts).sum::<usize>(), 2 * round);
    }
}

#[test]
fn ctrl_c_ends_the_waiting_and_not_the_job() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let mut exec = top.spawn(&format!("exec --show-jid web1 {HELD_JOB}"));
    wait_until("the job's id", || exec.stdout().ends_with('\n'));
    minion.wait_for_start();
    exec.signal(Signal::SIGINT);
    let ran = exec.finish().exits(1);
    let lookup = format!("run jobs.lookup_jid {}", ran.stdout.trim().trim_start_matches("jid: "));
    ran.says(&lookup);

    minion.release();
    top.wait_for_json(&lookup, &json!({"web1": "released"}));
}

#[test]
fn a_terminal_gets_colour_and_a_progress_line() {
    let Region { top, minions: [slow, quick], .. } = &Region::start(["slow", "quick"]);
    quick.release();
    let mut terminal = Terminal::start(top.command(&format!("exec '*' {HELD_JOB}")));
    terminal.wait_for_text("1 of 2 returned / 1 running / 0 out of reach");
    slow.release();
    terminal.wait_for_text("mslow\x1b[");
    terminal.process.finish().succeeds();
}

#[test]
fn commands_at_the_same_time_each_get_their_own_returns() {
    let Region { top, syndic, .. } = &Region::start(["a", "b"]);
    let spawn =
        |(n, relay): (u32, &Node)| (n, relay.spawn(&format!("exec -s --out=json '*' cmd.run 'echo {n}'")));
    let running: Vec<_> = (0..20).zip([top, syndic].into_iter().cycle()).map(spawn).collect();
    for (n, mut exec) in running {
        assert_eq!(exec.finish().succeeds().json(), json!({"a": n.to_string(), "b": n.to_string()}));
    }
}
