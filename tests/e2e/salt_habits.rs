//! Salt's program names, and the places where Salt's programs look for their settings.

use std::process::Command;

use serde_json::json;

use crate::fleet::{Fleet, Node, Region, Running, binary, program};

/// The binary, through a link with this name.
fn called_as(name: &str, node: &Node, line: &str) -> Command {
    std::os::unix::fs::symlink(binary(), node.path(name)).unwrap();
    let mut command = program(&node.path(name));
    command.arg("-c").arg(node.dir()).args(shlex::split(line).unwrap());
    command
}

#[test]
fn a_whole_tree_runs_under_salts_names() {
    let fleet = Fleet::new();
    let (top, minion) = (fleet.relay("top"), fleet.minion("web1", "branch"));
    let syndic = fleet.relay("branch").with("syndic_master", fleet.address("top"));
    for (name, node) in [("salt-master", &top), ("salt-syndic", &syndic), ("salt-minion", &minion)] {
        node.start_by(&mut called_as(name, node, ""));
    }
    top.accept(&["branch"]);
    top.admit(&["web1"]);

    let run = |name, node, line| Running::start(&mut called_as(name, node, line)).finish();
    run("salt", &top, "'*' test.ping").succeeds().prints("web1:\n    True\n");
    run("salt-key", &top, "-L").succeeds().prints("Accepted Keys:\nbranch\nweb1\n");
    run("salt-run", &top, "manage.up").succeeds().prints("- web1\n");
    run("salt-call", &minion, "--local test.echo hi").succeeds().prints("local:\n    hi\n");
    run("salt", &syndic, "--version").succeeds().prints("salt 3008.4");
    run("salt-ssh", &top, "").exits(2).says("salt-ssh");
}

#[test]
fn a_saltfile_gives_defaults_and_the_command_line_wins() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.write("Saltfile", &json!({"salt": {"config_dir": top.dir(), "output": "txt"}}).to_string());
    minion.write("other", &json!({"salt": {"config_dir": top.dir(), "output": "raw"}}).to_string());
    let printed = |command: &mut Command| Running::start(command).finish().succeeds().stdout;

    let ping = |options| minion.command(&format!("exec web1 test.ping {options}"));
    assert_eq!(printed(ping("").env_remove("SALT_SALTFILE")), "web1: True\n");
    assert_eq!(printed(ping("").env("SALT_SALTFILE", "other")), "{'web1': True}\n");
    assert_eq!(printed(&mut ping("--saltfile other")), "{'web1': True}\n");
    assert_eq!(printed(&mut ping("--saltfile other --out yaml")), "web1: true\n");
}

#[test]
fn a_node_reads_its_d_folder_and_includes() {
    let fleet = Fleet::new();
    let (top, minion) = (fleet.relay("top"), fleet.minion("web1", "top").with("include", "extra/*.yaml"));
    top.write("master.d/keys.conf", "auto_accept: True\n");
    minion.write("extra/grains.yaml", "grains: {rack: 12}\n");
    top.start();
    minion.start();
    top.wait_for_json("exec --static -G rack:12 test.ping", &json!({"web1": true}));
}
