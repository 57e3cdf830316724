//! `brine demo`.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{Ran, Running, Terminal, binary, program};

fn demo(temporary: &Path) -> Command {
    let mut command = program(&binary());
    command.arg("demo").env("TMPDIR", temporary);
    command
}

fn in_another_shell(screen: &str, line: &str) -> Ran {
    let dir = screen.lines().find_map(|line| line.trim().strip_prefix("export SALT_CONFIG_DIR=")).unwrap();
    Running::start(program(&binary()).args(shlex::split(line).unwrap()).env("SALT_CONFIG_DIR", dir)).finish()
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
fn without_a_terminal_it_runs_its_job_plays_a_partition_and_cleans_up() {
    let temporary = tempfile::tempdir().unwrap();
    let ran = Running::start(&mut demo(temporary.path())).finish().succeeds();
    let ran =
        ran.prints("5 of 5 minions connected").prints("web1.eu:\n    Linux").prints("db1.us:\n    Linux");
    let (during, after) = ran.stdout.split_once("demo> heal eu").unwrap();
    for text in ["OUT OF REACH", "db1.us   returned: ran at", "web1.eu  queued"] {
        assert!(during.contains(text), "{during}");
    }
    assert!(!during.contains(".eu  returned"), "{during}");
    assert!(after.contains("web1.eu  returned: ran at") && !after.contains("OUT OF REACH"), "{after}");
    assert_nothing_is_left(temporary.path());
}

#[test]
fn on_a_terminal_it_serves_until_ctrl_c() {
    let temporary = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::start(demo(temporary.path()));
    let screen = terminal.wait_for_text("demo [cut eu]> ");
    let brine = |line: &str| in_another_shell(&screen, line).succeeds();
    let suggested: Vec<_> = screen.lines().filter_map(|line| line.strip_prefix("  brine ")).collect();
    assert!(!suggested.is_empty(), "{screen}");
    for line in suggested {
        brine(line);
    }
    assert_eq!(brine("exec --static --out=json db1.eu test.ping").json(), json!({"db1.eu": true}));

    terminal.process.signal(Signal::SIGINT);
    terminal.process.finish().succeeds();
    assert_nothing_is_left(temporary.path());
}

#[test]
fn a_region_cut_at_the_prompt_and_healed_from_another_shell_returns() {
    let temporary = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::start(demo(temporary.path()));
    terminal.wait_for_text("demo [cut eu]> ");
    for (line, answer) in [
        ("cut mars", "name a region: eu or us"),
        ("dance", "There is no command `dance`"),
        ("", "the link is down"),
        ("tree", "OUT OF REACH"),
        ("job", "waits for the minions that are cut off"),
    ] {
        terminal.type_line(line);
        terminal.wait_for_text(answer);
    }
    let screen = terminal.wait_for_text("demo [heal eu]> ");
    assert!(screen.contains("web2.eu  queued") && !screen.contains(".eu  returned"), "{screen}");

    in_another_shell(&screen, "demo heal mars").exits(2).says("eu or us");
    in_another_shell(&screen, "demo heal eu").succeeds();
    for id in ["web1.eu", "web2.eu", "db1.eu"] {
        terminal.wait_for_text(&format!("{id:8} returned: ran at"));
    }

    terminal.type_line("quit");
    terminal.process.finish().succeeds();
    assert_nothing_is_left(temporary.path());
}

#[test]
fn cutting_needs_a_demo() {
    let temporary = tempfile::tempdir().unwrap();
    let mut cut = demo(temporary.path());
    cut.args(["cut", "eu", "-c"]).arg(temporary.path().join("master"));
    Running::start(&mut cut).finish().exits(1).says("no demo runs in");
    assert_nothing_is_left(temporary.path());
}
