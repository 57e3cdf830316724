//! What the packages rely on in the node: its notifications, and its restart on SIGQUIT.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, Node, binary, program, wait_for, wait_until};

/// Stands in for systemd, in the abstract namespace. The real one listens at a path.
struct Supervisor(UnixDatagram);

impl Supervisor {
    fn start(node: &Node, line: &str) -> Self {
        let name = node.dir().to_str().unwrap();
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        socket.set_nonblocking(true).unwrap();
        node.start_by(node.command(line).env("NOTIFY_SOCKET", format!("@{name}")));
        Self(socket)
    }

    #[track_caller]
    fn hears(&self, start: &str) {
        let mut buffer = [0; 4096];
        let length = wait_for(start, || self.0.recv(&mut buffer).map_err(|error| error.to_string()));
        let message = String::from_utf8_lossy(&buffer[..length]);
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_minion_without_a_master_reports_its_start_reload_and_stop() {
    let fleet = Fleet::new();
    let minion = fleet.minion("web1", "top").with("drain_timeout", 100);
    let supervisor = Supervisor::start(&minion, "node");
    supervisor.hears("READY=1\nSTATUS=web1 is running as a minion\n");
    minion.write("minion.d/broken.conf", "master: [");
    minion.signal(Signal::SIGHUP);
    supervisor.hears("RELOADING=1\nMONOTONIC_USEC=");
    supervisor.hears("READY=1\n");
    minion.stop();
    supervisor.hears("STOPPING=1\nEXTEND_TIMEOUT_USEC=160000000\n");
}

#[test]
fn only_a_supervisor_can_restart_a_node_that_has_given_up_root() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    top.start_by(&mut top.command("node -u nobody"));
    top.signal(Signal::SIGQUIT);
    top.wait_for_log("not restarting: the node has given up root");
    top.stop();

    let supervisor = Supervisor::start(&top, "node -u nobody");
    supervisor.hears("READY=1\n");
    top.json("key -L");
    top.signal(Signal::SIGQUIT);
    top.finish().exits(75);
}

#[test]
fn a_node_restarts_in_place_after_its_jobs_unless_it_would_not_come_back() {
    let fleet = Fleet::new();
    let (top, minion) = (fleet.relay("top").started(), fleet.minion("web1", "top").with("drain_timeout", 0));
    let link = fleet.path("brine");
    let install = |path: &std::path::Path| {
        let _ = fs_err::remove_file(&link);
        fs_err::os::unix::fs::symlink(path, &link).unwrap();
    };
    install(&binary());
    minion
        .start_by(program(&link).args(["node", "-c"]).arg(minion.dir()).env("SALT_CONFIG_DIR", minion.dir()));
    top.admit(&["web1"]);

    minion.write("minion.d/broken.conf", "master: [");
    minion.signal(Signal::SIGQUIT);
    minion.wait_for_log("broken.conf");
    minion.write("minion.d/broken.conf", "");
    install("/bin/false".as_ref());
    minion.signal(Signal::SIGQUIT);
    minion.wait_for_log("not restarting: a dry run failed (exit status: 1): \n");
    install(&binary());

    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    minion.signal(Signal::SIGQUIT);
    let logged = |text| minion.log().matches(text).count();
    wait_until("the signal to be taken", || logged("restarting as soon as") == 3);
    top.exec("web1 cmd.run true");
    assert_eq!(logged("is running as"), 1);

    // The return has to outlast the restart in the journal.
    top.kill();
    minion.release();
    wait_until("the restart", || logged("is running as") == 2);
    top.start();
    top.wait_for_returns(&jid, json!({"web1": "released"}));
    minion.assert_starts(&top, 1);
}

#[test]
fn a_stop_wins_over_a_restart_that_waits() {
    let fleet = Fleet::new();
    let (top, minion) = (fleet.relay("top").started(), fleet.minion("web1", "top").started());
    top.admit(&["web1"]);
    top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    minion.signal(Signal::SIGQUIT);
    minion.wait_for_log("restarting as soon as");
    minion.begin_stop();
    minion.release();
    minion.finish().succeeds();
}
