//! Runs the commands of docs/migration.md on a fleet that starts as stock Salt.
//!
//! The hosts have no systemd and share one `/etc`, so the test stands in for `systemctl` and `scp`, and moves paths
//! into each host's own folder.

use std::path::Path;

use serde_json::json;

use crate::fleet::{Fleet, Ran, Running, Stock, names, program, wait_for, wait_until};

const GUIDE: &str = include_str!("../../../docs/migration.md");
const RELEASE: &str = "3008.4";
/// The syndic of 3008.4 hangs on Python 3.11, under a stock master too.
const SYNDIC_RELEASE: &str = "3007.16";
/// The guide's example of a minion comes first.
const MINIONS: [&str; 2] = ["web1", "db1"];

struct Hosts {
    minions: [Stock; 2],
    syndic: Stock,
    master: Stock,
    _fleet: Fleet,
}

#[test]
fn a_stock_fleet_becomes_native_and_each_step_can_be_taken_back() {
    let hosts = Hosts::on_salt();
    hosts.follow("Prepare");
    hosts.go_forward();

    hosts.follow_for_each_minion("Back from step 3");
    hosts.assert_native(&["eu-1"]);
    hosts.follow("Back from step 2");
    hosts.assert_native(&[]);
    hosts.follow("Back from step 1");

    hosts.go_forward();
    hosts.follow("Finish");
    for relay in [&hosts.master, &hosts.syndic] {
        wait_until("Salt's ports to close", || !relay.listens_on(4505) && !relay.listens_on(4506));
    }
    hosts.master.node.exec("-L web1,db1 state.apply");
    for minion in &hosts.minions {
        assert_eq!(fs_err::read_to_string(minion.node.path("motd")).unwrap(), "from the pillar\n");
    }
}

impl Hosts {
    fn on_salt() -> Self {
        let fleet = Fleet::with_default_ports();
        let relay = |relay: Stock| {
            relay
                .with("worker_threads", 1)
                .with("timeout", 2)
                .with("gather_job_timeout", 2)
                .with("syndic_wait", 2)
        };
        let master = relay(fleet.stock_master("top", RELEASE)).with("order_masters", true);
        let syndic = relay(fleet.stock_syndic("eu-1", SYNDIC_RELEASE, "top"));
        let minions =
            [("web1", "eu-1"), ("db1", "top")].map(|(id, relay)| fleet.stock_minion(id, RELEASE, relay));
        // Salt spreads its reconnections over up to 10 s.
        let minions = minions
            .map(|it| it.with("random_reauth_delay", 1).with("recon_default", 100).with("recon_max", 100));
        let quick_syndic =
            "acceptance_wait_time: 1\nrandom_reauth_delay: 1\nrecon_default: 100\nrecon_max: 100\n";
        syndic.node.write("minion.d/quick.conf", quick_syndic);
        for (path, text) in [
            ("srv/salt/top.sls", "base: {'*': [motd]}\n"),
            ("srv/salt/motd.sls", "{{ opts.root_dir }}/motd:\n  file.managed: [contents_pillar: motd]\n"),
            ("srv/pillar/top.sls", "base: {'*': [motd]}\n"),
            ("srv/pillar/motd.sls", "motd: from the pillar\n"),
        ] {
            master.node.write(path, text);
        }
        let roots = |name: &str| json!({"base": [master.node.path(name)]});
        master.node.set("file_roots", roots("srv/salt")).set("pillar_roots", roots("srv/pillar"));

        let hosts = Self { minions, syndic, master, _fleet: fleet };
        hosts.all().for_each(Stock::start);
        for (relay, ids) in [(&hosts.master, &["db1", "eu-1"][..]), (&hosts.syndic, &["web1"])] {
            let pending = relay.node.path("etc/salt/pki/master/minions_pre");
            wait_until("the keys to be pending", || ids.iter().all(|id| pending.join(id).exists()));
            relay.run("salt-key -y -A").succeeds();
        }
        hosts.run(&hosts.master, "salt '*' test.ping");
        hosts
    }

    fn all(&self) -> impl Iterator<Item = &Stock> {
        [&self.master, &self.syndic].into_iter().chain(&self.minions)
    }

    /// Nothing here accepts a key.
    fn go_forward(&self) {
        self.follow("Step 1: the master");
        self.assert_native(&[]);
        self.follow("Step 2: the syndics");
        self.assert_native(&["eu-1"]);
        self.follow_for_each_minion("Step 3: the minions");
        self.assert_native(&["db1", "eu-1", "web1"]);
    }

    /// Asserts which hosts below the master answer as native nodes, and that no key waits.
    #[track_caller]
    fn assert_native(&self, ids: &[&str]) {
        let top = &self.master.node;
        let matched = top.brine("exec -G 'brineversion:*' --preview-target --out=json").stdout;
        let mut native = serde_json::from_str(&matched).map_or(Vec::new(), |matched| names(&matched));
        native.retain(|id| id != "top");
        assert_eq!(native, ids);
        let keys = top.json("key -L");
        assert_eq!([&keys["minions_pre"], &keys["minions_denied"]], [&json!([]); 2], "{keys}");
    }

    fn follow(&self, heading: &str) {
        self.follow_with(heading, 0);
    }

    fn follow_for_each_minion(&self, heading: &str) {
        (0..MINIONS.len()).for_each(|minion| self.follow_with(heading, minion));
    }

    fn follow_with(&self, heading: &str, minion: usize) {
        let mut hosts = Vec::new();
        for line in commands_under(heading) {
            match line {
                "# On the master" => hosts = vec![&self.master],
                "# On the syndic" => hosts = vec![&self.syndic],
                "# On the minion" => hosts = vec![&self.minions[minion]],
                "# On every relay" => hosts = vec![&self.master, &self.syndic],
                "# On every host" => hosts = self.all().collect(),
                _ => {
                    assert!(!hosts.is_empty(), "the guide does not say where to run `{line}`");
                    hosts.iter().for_each(|host| self.run(host, &line.replace(MINIONS[0], MINIONS[minion])));
                }
            }
        }
    }

    fn run(&self, host: &Stock, line: &str) {
        eprintln!("{}# {line}", host.id());
        let words = shlex::split(line).unwrap();
        let (node, words) = (&host.node, words.iter().map(String::as_str).collect::<Vec<_>>());
        let brine = || node.brine(&line["brine ".len()..]);
        match words[..] {
            ["systemctl", "enable", "--now", "brine"] => node.start(),
            ["systemctl", "disable", "--now", "brine"] => node.stop(),
            ["systemctl", "reload", "brine"] => node.reload(),
            ["systemctl", "enable", "--now", ref units @ ..] if units == host.programs => host.start(),
            // Salt takes several seconds to stop in good order.
            ["systemctl", "disable", "--now", ref units @ ..] if units.iter().rev().eq(host.programs) => {
                host.kill()
            }
            ["scp", "top:/etc/salt/topology.yaml", "/etc/salt/"] => {
                fs_err::copy(self.master.node.path("topology.yaml"), node.path("topology.yaml")).unwrap();
            }
            ["rm", "-r", "/etc/brine/pki"] => fs_err::remove_dir_all(node.pki_dir()).unwrap(),
            ["sed", "-i", script, "/etc/salt/topology.yaml"] => {
                let mut sed = program(Path::new("sed"));
                Running::start(sed.args(["-i", script]).arg(node.path("topology.yaml"))).finish().succeeds();
            }
            // Salt also waits for the syndic's key, which has no minion here.
            ["salt", "*", "test.ping"] => wait_for_pong(&MINIONS, &[0, 1], || host.run(line)),
            ["brine", "exec", "*", "test.ping"] => wait_for_pong(&MINIONS, &[0], brine),
            ["brine", "exec", id, "test.ping"] => wait_for_pong(&[id], &[0], brine),
            ["brine", "key", "-y", "-a", id] => {
                node.wait_for_key("minions_pre", id);
                brine().succeeds();
            }
            ["brine", ..] => drop(brine().succeeds()),
            _ => panic!("the test cannot run `{line}` on {}", host.id()),
        }
    }
}

/// Hosts take a while to reconnect, so an operator would ping again.
#[track_caller]
fn wait_for_pong(ids: &[&str], codes: &[i32], ping: impl Fn() -> Ran) {
    wait_for(&format!("{ids:?} to answer"), || {
        let ran = ping();
        let has_answered = |id: &&str| ran.stdout.contains(&format!("{id}:\n    True\n"));
        if ran.code.is_some_and(|code| codes.contains(&code)) && ids.iter().all(has_answered) {
            Ok(())
        } else {
            Err(ran.to_string())
        }
    });
}

/// The lines of the `sh` blocks between this heading and the next.
fn commands_under(heading: &str) -> Vec<&'static str> {
    let (_, rest) = GUIDE.split_once(&format!("# {heading}\n")).expect("the guide has no such heading");
    let section = rest.split("\n##").next().unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let lines: Vec<_> = blocks.flat_map(str::lines).collect();
    assert!(!lines.is_empty(), "there are no commands under {heading}");
    lines
}
