//! `brine demo`.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{Running, Terminal, binary, program};

fn demo(temporary: &Path) -> Command {
    let mut command = program(&binary());
    command.arg("demo").env("TMPDIR", temporary);
    command
}

#[track_caller]
fn assert_nothing_is_left(temporary: &Path) {
    assert_eq!(fs_err::read_dir(temporary).unwrap().count(), 0);
    for process in fs_err::read_dir("/proc").unwrap().flatten() {
        let line = fs_err::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        assert!(!line.contains(temporary.to_str().unwrap()), "still running: {line}");
    }
}

#[test]
fn without_a_terminal_it_runs_its_job_and_cleans_up() {
    let temporary = tempfile::tempdir().unwrap();
    let ran = Running::start(&mut demo(temporary.path())).finish().succeeds();
    ran.prints("5 of 5 minions connected").prints("web1.eu:\n    Linux").prints("db1.us:\n    Linux");
    assert_nothing_is_left(temporary.path());
}

#[test]
fn on_a_terminal_it_serves_until_ctrl_c() {
    let temporary = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::start(demo(temporary.path()));
    let screen = terminal.wait_for_text("Press Ctrl-C");
    let exported =
        screen.lines().find_map(|line| line.trim().strip_prefix("export SALT_CONFIG_DIR=")).unwrap();
    let brine = |line: &str| {
        let words = shlex::split(&format!("{line} -c {exported}")).unwrap();
        Running::start(program(&binary()).args(words)).finish().succeeds()
    };
    let suggested: Vec<_> = screen.lines().filter_map(|line| line.strip_prefix("  brine ")).collect();
    assert!(!suggested.is_empty(), "{screen}");
    for line in suggested {
        brine(line);
    }
    assert_eq!(brine("exec --static --out=json db1.us test.ping").json(), json!({"db1.us": true}));

    terminal.process.signal(Signal::SIGINT);
    terminal.process.finish().succeeds();
    assert_nothing_is_left(temporary.path());
}
