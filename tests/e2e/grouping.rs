//! `exec --group`.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{HELD_JOB, Node, Region, Terminal};

/// Prints the minion's file `answer`, and fails if it has a file `broken`.
const ANSWER: &str = "cmd.run 'cd $SALT_CONFIG_DIR; cat answer; test ! -e broken'";

#[test]
fn the_odd_ones_come_last() {
    let Region { top, minions, .. } =
        &Region::start(["db1", "db2", "web08", "web09", "web10", "web11", "web12"]);
    minions.iter().for_each(|minion| minion.write("answer", "usual"));
    minions[0].write("answer", "odd");
    minions[1].write("broken", "");
    minions[5..].iter().for_each(Node::stop);
    top.wait_for_connected(5);

    let usual = "web[08-10] (3 minions):\n    usual\n";
    let odd = "db1 (1 minion):\n    odd\ndb2 (1 minion, failed):\n    usual\n";
    for mode in ["", "--static", "--batch 2"] {
        let ran = top.brine(&format!("exec --group --hide-timeout {mode} '*' {ANSWER}"));
        assert_eq!(ran.exits(1).stdout, format!("{usual}{odd}"));
    }
    top.brine(&format!("exec --group --ttl 0 -v --summary '*' {ANSWER}"))
        .exits(1)
        .prints(&format!("{usual}web[11-12] (2 minions, no return):\n    Minion did not return. [expired]"))
        .prints("# of minions targeted: 7\n# of minions returned: 5\n")
        .prints("Minions not connected: web[11-12]\nMinions with failures: db2\n");
    let text = top.brine("exec --group --out=txt 'web0*' test.ping").succeeds().stdout;
    assert_eq!(text, "web[08-09] (2 minions): True\n");
    assert_eq!(top.json("exec --group --preview-target '*'"), json!(["db[1-2]", "web[08-12]"]));
}

#[test]
fn programs_get_one_list_of_groups() {
    let Region { top, minions: [.., down], .. } = &Region::start(["web1", "web2", "web3"]);
    down.stop();
    top.wait_for_connected(2);
    let mut groups = top.brine("exec --group --ttl 0 -v --summary --out=json '*' test.ping").exits(1).json();
    assert!(groups[1]["return"].take().as_str().unwrap().starts_with("Minion did not return. [expired]"));
    let expected = json!([
        {"count": 2, "ranges": ["web[1-2]"], "minions": ["web1", "web2"], "outcome": "returned", "retcode": 0,
         "return": true},
        {"count": 1, "ranges": ["web3"], "minions": ["web3"], "outcome": "expired", "retcode": null,
         "return": null},
    ]);
    assert_eq!(groups, expected);
    top.brine("exec --group --out=yaml web1 test.ping").succeeds().prints("- count: 1\n");
    assert_eq!(top.brine("exec --group --out=json nobody test.ping").exits(2).json(), json!([]));
    top.brine("exec --group --async '*' test.ping").exits(2).says("--async does not wait");
}

#[test]
fn state_runs_and_commands_fold_despite_their_times_and_process_ids() {
    let Region { top, minions: [.., odd], .. } = &Region::start(["web1", "web2", "web3"]);
    odd.write("broken", "");
    let ran = top.brine("exec --group '*' state.single cmd.run 'test ! -e $SALT_CONFIG_DIR/broken'").exits(1);
    assert!(ran.stdout.starts_with("web[1-2] (2 minions):\n----------\n"), "{ran}");
    assert!(!ran.stdout.contains("Duration") && !ran.stdout.contains("run time"), "{ran}");
    ran.prints("Summary for web[1-2] (2 minions)\n").prints("\nweb3 (1 minion, failed with code 2):\n");

    let groups = top.json("exec --group '*' cmd.run_all 'echo same'");
    assert_eq!(groups[0]["count"], 3);
    assert_eq!(groups[0]["return"], json!({"retcode": 0, "stdout": "same", "stderr": ""}));
}

#[test]
fn a_halted_batch_folds_those_it_skipped() {
    let Region { top, .. } = &Region::start(["web1", "web2", "web3"]);
    top.brine("exec --group -b 1 --failhard '*' cmd.run false")
        .exits(1)
        .prints("web[2-3] (2 minions, no return):\n    Minion did not return. [cancelled]")
        .prints("web1 (1 minion, failed):");
}

#[test]
fn ctrl_c_shows_the_groups_so_far() {
    let Region { top, minions: [quick, ..], .. } = &Region::start(["web1", "web2", "web3"]);
    quick.release();
    let mut terminal = Terminal::start(top.command(&format!("exec --group --no-color '*' {HELD_JOB}")));
    terminal.wait_for_text("1 of 3 returned / 2 running");
    terminal.process.signal(Signal::SIGINT);
    let shown = terminal.wait_for_text("Exiting gracefully");
    for part in ["web[2-3] (2 minions, no return):", "[running]", "web1 (1 minion):"] {
        assert!(shown.contains(part), "{shown}");
    }
    terminal.process.finish().exits(1);
}
