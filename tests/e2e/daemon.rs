//! `brine node` as a process: its options, its signals, and what outlasts it.

use std::net::UdpSocket;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User, getsid};
use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, Region, Running, binary, is_alive, program, wait_until};

/// A node that has left our process tree, and so must be killed by the pid that it wrote.
struct Detached(Pid);

impl Drop for Detached {
    fn drop(&mut self) {
        if is_alive(self.0) {
            let _ = kill(self.0, Signal::SIGKILL);
        }
    }
}

#[test]
fn a_detached_node_serves_and_keeps_its_pid_and_log_files() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    top.brine("node -d --pid-file own.pid --log-file own.log -l info").succeeds();
    let pid = fs_err::read_to_string(top.path("own.pid")).unwrap();
    let node = Detached(Pid::from_raw(pid.trim().parse().unwrap()));
    assert_eq!(getsid(Some(node.0)), Ok(node.0));
    assert_eq!(top.json("tree")["asked"], "top");

    kill(node.0, Signal::SIGTERM).unwrap();
    wait_until("the node to end", || !is_alive(node.0));
    assert!(fs_err::read_to_string(top.path("own.log")).unwrap().contains("top is running as a master"));
    assert!(!top.path("own.pid").exists() && !top.socket().exists());
}

#[test]
fn only_root_can_run_a_node_as_another_user() {
    let fleet = Fleet::new();
    let (top, minion) = (fleet.relay("top").started(), fleet.minion("web1", "top"));
    minion.brine("node -u no-such-user").exits(1).says("no-such-user");
    if Uid::effective().is_root() {
        minion.start_by(&mut minion.command("node -u nobody"));
        top.admit(&["web1"]);
        let nobody = User::from_name("nobody").unwrap().unwrap();
        assert_eq!(
            top.exec("web1 cmd.run 'id -u; id -G'")["web1"],
            format!("{}\n{}", nobody.uid, nobody.gid)
        );
    } else {
        minion.brine("node -u root").exits(1).says("only root");
    }
}

#[test]
fn a_node_raises_its_open_file_limit() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    let mut shell = program(Path::new("sh"));
    top.start_by(
        shell.args(["-c", r#"ulimit -Sn 256; exec "$0" node -c "$1""#]).arg(binary()).arg(top.dir()),
    );
    let limits = fs_err::read_to_string(format!("/proc/{}/limits", top.pid())).unwrap();
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let soft_and_hard: Vec<_> = line.split_whitespace().collect();
    assert_eq!(soft_and_hard[0], soft_and_hard[1]);
}

#[test]
fn a_port_in_use_stops_the_start_even_with_d() {
    let fleet = Fleet::new();
    let _taken = UdpSocket::bind(fleet.address("top")).unwrap();
    for line in ["node", "node -d"] {
        fleet
            .relay("top")
            .brine(line)
            .exits(1)
            .says(&format!("cannot listen on UDP {}", fleet.address("top")));
    }
}

#[test]
fn a_second_node_on_one_folder_leaves_the_first_alone() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    for node in [top, minion] {
        node.brine("node").exits(1).says(&format!("already running (pid {})", node.pid()));
        assert!(node.path("var/run/brine.pid").exists());
    }
    assert_eq!(top.exec("web1 test.ping"), json!({"web1": true}));
}

#[test]
fn a_private_key_that_everyone_can_read_stops_the_start() {
    let Region { top, .. } = &Region::start([]);
    top.stop();
    Running::start(program(Path::new("chmod")).arg("644").arg(top.pki_dir().join("ca.key")))
        .finish()
        .succeeds();
    for line in ["check", "node"] {
        top.brine(line).exits(1).says("chmod 600");
    }
}

#[test]
fn sigterm_lets_a_running_job_finish_and_return() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let mut exec = top.spawn(&format!("exec web1 {HELD_JOB}"));
    minion.wait_for_start();
    minion.begin_stop();
    top.begin_stop();
    top.brine("exec web1 test.ping").exits(1).says("stopping");

    minion.release();
    exec.finish().succeeds().prints("released");
    minion.finish().succeeds();
    top.finish().succeeds();
}

#[test]
fn a_second_sigterm_does_not_wait() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.set("drain_timeout", 600).reload();
    top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    minion.begin_stop();
    minion.stop();
}

#[test]
fn sighup_takes_a_good_config_and_keeps_the_old_over_a_bad_one() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.set("grains", json!({"role": "web"})).reload();
    top.set("nodegroups", json!({"webs": "G@role:web"})).reload();
    top.wait_for_json("exec --static -N webs test.ping", &json!({"web1": true}));

    let topology = fs_err::read_to_string(top.path("topology.yaml")).unwrap();
    top.set("nodegroups", json!({})).write("topology.yaml", "sites:\n  global:\n    relay: {}\n");
    top.signal(Signal::SIGHUP);
    top.wait_for_log("keeping the old config");
    assert!(top.log().contains("topology.yaml:3"));
    top.write("topology.yaml", &topology);
    assert_eq!(top.exec("-N webs test.ping"), json!({"web1": true}));
}

#[test]
fn sigusr1_logs_links_queues_and_running_jobs() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    for (node, peer) in [(top, "eu-1"), (syndic, "web1"), (minion, "eu-1")] {
        let before = node.log().len();
        node.signal(Signal::SIGUSR1);
        wait_until(&format!("the state of {}", node.id), || {
            let dump = node.log().split_off(before);
            [peer, "queue", "running jobs", &jid].iter().all(|part| dump.contains(part))
        });
    }
}

#[test]
fn sigusr2_starts_and_stops_a_timing_profile() {
    let Region { top, .. } = &Region::start(["web1"]);
    top.signal(Signal::SIGUSR2);
    top.wait_for_log("timing profile started");
    top.exec("web1 test.ping");
    top.signal(Signal::SIGUSR2);
    top.wait_for_log("new job: 1 times");
}

#[test]
fn jobs_and_keys_outlast_a_crash_and_job_ids_keep_rising() {
    let Region { top, fleet, .. } = &Region::start(["web1"]);
    let _rejected = fleet.minion("unwanted", "eu-1").started();
    top.wait_for_key("minions_pre", "unwanted");
    top.brine("key -y -r unwanted").succeeds();
    let keys = top.json("key -F");

    let mut jids = Vec::new();
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        jids.extend((0..3).map(|_| top.issue("--ttl 600 web1 cmd.run 'echo kept'")));
        top.signal(signal);
        top.finish();
        top.start();
        assert_eq!(top.json("key -F"), keys);
    }
    jids.push(top.issue("--ttl 600 web1 cmd.run 'echo kept'"));
    assert!(jids.is_sorted_by(|earlier, later| earlier < later), "{jids:?}");
    for jid in &jids {
        top.wait_for_json(&format!("run jobs.lookup_jid {jid}"), &json!({"web1": "kept"}));
    }
}

#[test]
fn sigterm_lets_a_relays_own_job_finish_and_return() {
    let Region { top, syndic, fleet, .. } = &Region::start([]);
    syndic.stop();
    syndic.write("minion", &json!({"master": fleet.address("top")}).to_string());
    syndic.start();
    top.wait_for_minions(&["eu-1"]);
    let mut exec = top.spawn(&format!("exec eu-1 {HELD_JOB}"));
    syndic.wait_for_start();
    syndic.begin_stop();

    syndic.release();
    exec.finish().succeeds().prints("released");
    syndic.finish().succeeds();
}
