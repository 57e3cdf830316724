//! When something is wrong, the message says which thing, and where.

use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};

use crate::fleet::{Fleet, Node, Running, binary, program};

const TOP: &str = "sites:\n  global:\n    relays: {top: '127.0.0.1:TOP_PORT'}\n";

/// What follows `TOP`, a word of the message, and the line that it names.
const BAD_SITES: &[(&str, &str, u32)] = &[
    ("  eu:\n    parent: globl\n    relays: {eu-1: '127.0.0.1:1'}\n", "did you mean `global`", 5),
    ("  eu:\n    parent: global\n    relays: {top: '127.0.0.1:1'}\n", "`top`", 6),
    ("  eu:\n    parent: global\n    relays: {eu-1: '127.0.0.1:1'}\n    minoins: []\n", "`minions`", 7),
    ("  eu:\n    parent: eu\n    relays: {eu-1: '127.0.0.1:1'}\n", "cycle", 5),
];

#[test]
fn a_bad_topology_is_refused_with_file_and_line() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    let good = TOP.replace("TOP_PORT", &fleet.port("top").to_string());
    for (sites, word, line) in BAD_SITES {
        top.write("topology.yaml", &format!("{good}{sites}"));
        for verb in ["check", "node"] {
            top.brine(verb).exits(1).says(word).says(&format!("topology.yaml:{line}"));
        }
    }
    top.write("topology.yaml", &good);
    top.brine("check").succeeds().prints("top is a master of site global");
    assert!(!top.pki_dir().exists(), "check changes nothing");
}

#[test]
fn a_misspelt_key_is_a_warning_and_an_unenforced_restriction_an_error() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").with("auto_acept", true).with("worker_threads", 5);
    let checked = top.brine("check").succeeds().says("`auto_accept`");
    assert!(!checked.stderr.contains("worker_threads"), "{checked}");

    top.write("master.d/acl.conf", "sudo_acl: True\n");
    for verb in ["check", "node"] {
        top.brine(verb).exits(1).says("sudo_acl").says("acl.conf:1");
    }
}

#[test]
fn check_warns_a_relay_of_low_limits_and_passes() {
    let fleet = Fleet::new();
    // No kernel allows a process enough files for these.
    let check = |node: Node| node.brine("check --minions 2000000000").succeeds();
    check(fleet.stock_relay("stock")).says("warning: the open-file limit is ").prints("is valid");
    let native = check(fleet.relay("native"));
    assert!(!native.stderr.contains("open-file limit"), "{native}");
    assert_eq!(check(fleet.minion("web1", "native")).stderr, "");
}

#[test]
fn a_node_that_is_down_is_named_as_such() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    let assert_down = || {
        for line in ["exec '*' test.ping", "key -L", "run manage.up", "tree"] {
            top.brine(line).exits(1).says("the node is not running");
        }
    };
    assert_down();
    top.start();
    top.signal(Signal::SIGKILL);
    top.finish();
    assert_down();
}

#[test]
fn a_socket_that_is_closed_to_this_user_is_named_as_such() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    let mut tree = if Uid::effective().is_root() {
        // The build folder may be closed to other users.
        Running::start(program(Path::new("cp")).arg(binary()).arg(fleet.path("brine"))).finish().succeeds();
        let mut command = program(&fleet.path("brine"));
        command.uid(User::from_name("nobody").unwrap().unwrap().uid.as_raw());
        command
    } else {
        fs_err::set_permissions(top.socket(), PermissionsExt::from_mode(0o000)).unwrap();
        program(&binary())
    };
    let ran = Running::start(tree.args(["tree", "-c"]).arg(top.dir())).finish();
    ran.exits(1).says("permission denied on the node's socket");
}

#[test]
fn a_silent_udp_port_is_named_as_such() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let _never_answers = UdpSocket::bind(fleet.address("top")).unwrap();
    for node in [fleet.minion("web1", "top").started(), fleet.relay("eu-1").started()] {
        node.wait_for_log(&format!("UDP port {} is blocked", fleet.port("top")));
    }
}

#[test]
fn a_minions_folder_is_no_place_to_issue_jobs() {
    let fleet = Fleet::new();
    fleet.minion("web1", "top").brine("exec '*' test.ping").exits(1).says("needs a master or a syndic");
}
