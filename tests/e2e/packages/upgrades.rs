//! Jobs that replace, restart or remove the very minion that runs them, under systemd.

use serde_json::{Value, json};

use super::debian::Debian;
use crate::fleet::Ran;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const EXEC: &str = "/srv/master/brine exec -c /srv/master --static --out=json web1";
/// Keeps a job running until the test lets it go.
const HOLD: &str = "touch /srv/held; until rm /srv/released 2>/dev/null; do sleep 0.05; done; rm /srv/held";

/// The packaged minion `web1`, and on the same host a master that no package touches.
struct Minion(Debian);

impl Minion {
    fn start() -> Self {
        let host = Debian::with_brine();
        // With no time to drain, any stop that comes too soon ends the job.
        host.run(
            "mkdir /srv/master; cp /usr/bin/brine /srv/master
            echo '{id: top, root_dir: /srv/master, interface: 127.0.0.1, auto_accept: true, timeout: 30,
                stock_minions: false, file_roots: {base: [/srv/salt]}}' >/srv/master/master
            systemd-run --service-type=notify /srv/master/brine node -c /srv/master
            echo '{id: web1, master: 127.0.0.1, drain_timeout: 0, log_level: info}' >/etc/brine/minion
            systemctl enable --now brine
            echo 'deb [trusted=yes] file:/srv/2 ./' >/etc/apt/sources.list",
        );
        host.wait_for(&format!("{EXEC} test.ping"));
        Self(host)
    }

    #[track_caller]
    fn exec(&self, job: &str) -> Value {
        self.0.run(&format!("{EXEC} {job}")).json()["web1"].take()
    }

    fn pid(&self) -> String {
        self.0.run("systemctl show --property MainPID --value brine").stdout.trim().to_owned()
    }

    /// Runs a job that holds, and shows that the node serves on meanwhile.
    #[track_caller]
    fn exec_held(&self, job: &str) -> Ran {
        let old = self.pid();
        let mut exec = self.0.spawn(&format!("{EXEC} {job}"));
        self.0.wait_for("test -e /srv/held");
        assert_eq!(self.exec("test.ping"), true);
        assert_eq!(self.pid(), old);
        self.0.run("touch /srv/released");
        exec.finish()
    }

    /// Asserts that afterwards a new process runs the installed program, of this revision.
    #[track_caller]
    fn restarted_by<T>(&self, revision: u8, work: impl FnOnce() -> T) -> T {
        let old = self.pid();
        let result = work();
        self.0.wait_for(&format!(
            "pid=$(systemctl show --property MainPID --value brine)
            test $pid != {old}; test /proc/$pid/exe -ef /usr/bin/brine; {EXEC} test.ping"
        ));
        assert_eq!(self.exec("pkg.version brine"), format!("{VERSION}-{revision}"));
        result
    }
}

fn upgraded() -> Value {
    json!({"brine": {"old": format!("{VERSION}-1"), "new": format!("{VERSION}-2")}})
}

#[test]
fn the_functions_that_upgrade_a_minion_return_their_results() {
    let minion = Minion::start();
    let install = "pkg.install sources=\"[{brine: $(ls /srv/2/brine_*.deb)}]\"";
    assert_eq!(minion.restarted_by(2, || minion.exec(install)), upgraded());

    let dpkg = format!(
        "cmd.run_all 'echo started >>/srv/starts; dpkg --install /srv/1/brine_*.deb; {HOLD}; echo the end; exit 7'"
    );
    let result = minion.restarted_by(1, || minion.exec_held(&dpkg).exits(1).json()["web1"].take());
    assert_eq!(result["retcode"], 7, "{result}");
    assert!(result["stdout"].as_str().unwrap().ends_with("the end"), "{result}");

    assert_eq!(minion.restarted_by(2, || minion.exec("pkg.upgrade refresh=True")), upgraded());
    assert_eq!(minion.0.run("cat /srv/starts").stdout, "started\n");
    minion.0.run("systemctl is-enabled brine");
}

#[test]
fn a_state_run_that_upgrades_and_restarts_its_minion_goes_on_to_its_end() {
    let minion = Minion::start();
    minion.0.run(&format!(
        "cat >/srv/salt/upgrade.sls <<'END'
brine:
  pkg.latest: [refresh: true]
  service.running: [watch: [pkg: brine]]
last:
  cmd.run: [name: '{HOLD}', require: [service: brine]]
END"
    ));
    let ran = minion.restarted_by(2, || minion.exec_held("state.apply upgrade").succeeds());
    let states = &ran.json()["web1"];
    assert_eq!(states["pkg_|-brine_|-brine_|-latest"]["changes"], upgraded(), "{ran}");
    assert_eq!(states["service_|-brine_|-brine_|-running"]["comment"], "Service restarted", "{ran}");
    assert_eq!(states.as_object().unwrap().len(), 3, "{ran}");
}

#[test]
fn a_job_restarts_and_removes_its_minion_and_its_daemon_outlives_both() {
    let minion = Minion::start();
    let environment = minion.exec("cmd.run env").to_string();
    assert!(environment.contains("HOME=/root") && !environment.contains("NOTIFY_SOCKET"), "{environment}");
    minion.exec("cmd.run 'setsid sleep 600 >/dev/null 2>&1 & echo $! >/srv/daemon'");

    minion.0.run("sed -i 's/drain_timeout: 0/drain_timeout: 600/' /etc/brine/minion");
    assert_eq!(minion.restarted_by(1, || minion.exec("service.restart brine")), true);

    let removed = json!({"brine": {"old": format!("{VERSION}-1"), "new": ""}});
    assert_eq!(minion.exec("pkg.remove brine"), removed);
    minion.0.wait_for("test $(systemctl is-active brine) = inactive");
    minion.0.run("kill -0 $(cat /srv/daemon); test ! -e /run/systemd/system/brine.service");
}

#[test]
fn an_upgrade_starts_no_stopped_node_and_obeys_the_hosts_policy() {
    let minion = Minion::start();
    let host = &minion.0;
    host.run(
        r"printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
        dpkg --install /srv/2/brine_*.deb; rm /usr/sbin/policy-rc.d",
    );
    assert_eq!(minion.exec("test.ping"), true);
    let log = host.run("cat /var/log/brine/node.log").stdout;
    assert!(!log.contains("restarting"), "{log}");
    minion.restarted_by(2, || host.run("/etc/needrestart/restart.d/brine.service"));

    host.run("systemctl stop brine; dpkg --install /srv/1/brine_*.deb");
    host.try_run("systemctl is-active brine").prints("inactive");
}
