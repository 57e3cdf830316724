//! State runs as the operator meets them: their output, their exit codes, and their turns on a host.

use serde_json::json;

use crate::fleet::{Fleet, Region, wait_until};

#[test]
fn state_runs_print_as_highstate_unless_told_otherwise() {
    let fleet = Fleet::new();
    let host = fleet.minion("alone", "absent").with("state_output", "terse");
    host.write("a.sls", "calm: test.nop\nbroken: test.fail_without_changes\n");
    let call = |rest: &str| host.brine(&format!("call --local --file-root {} {rest}", host.dir().display()));
    call("state.apply a").exits(1).prints("Name: calm - Function: test.nop - Result: Clean");
    let ran = call("--retcode-passthrough --state-output=full --state-verbose=False state.apply a");
    assert!(ran.stdout.contains("ID: broken") && !ran.stdout.contains("calm"), "{}", ran.stdout);
    ran.exits(2).prints("Succeeded: 1\nFailed:    1\n");
    call("state.apply b").exits(1).prints("Data failed to compile:");
    call("state.show_sls a").succeeds().prints("__sls__:\n");
    call("--out=yaml state.apply a").exits(1).prints("__run_num__: 1");
    call("--state-output=short state.apply a").exits(2);
}

#[test]
fn call_and_the_daemon_take_turns() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let go = minion.path("go");
    let jid = top.issue(&format!(
        "web1 state.single cmd.run 'until test -e {}; do sleep 0.01; done' timeout=60",
        go.display()
    ));
    let runs = || top.exec("web1 state.running")["web1"].as_array().unwrap().len();
    wait_until("the run to start", || runs() == 1);
    minion.brine("call --local state.single test.nop n").exits(1).prints(&format!("with jid {jid}"));

    let mut queued = minion.spawn("call --local state.single test.nop n queue=True");
    wait_until("the call to join the queue", || runs() == 2);
    minion.write("go", "");
    queued.finish().succeeds().prints("Summary for local");
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    top.brine(&format!("run jobs.lookup_jid {jid} --out=highstate")).prints("Succeeded: 1 (changed=1)");
    top.brine("exec web1 state.single test.nop n").succeeds().prints("Summary for web1");
}
