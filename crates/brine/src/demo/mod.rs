//! `brine demo`: a small tree on loopback, to look at and play with.

mod fleet;

use std::io::{self, IsTerminal};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use brine_proto::local::{KeyDecision, KeyState};
use brine_topology::Config;

use self::fleet::{Fleet, MASTER, SITES};
use crate::printer::to_stdout;
use crate::program::{Program, Verb};
use crate::signals::{self, Signals, Wake};
use crate::{key, tree};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// `uptime` is missing from many containers; `uname` is not.
const TOUR: [&str; 2] = ["tree", "exec '*' cmd.run 'uname -sr'"];

const TO_TRY: [&str; 6] = [
    "exec '*' test.ping",
    "exec --site eu '*' cmd.run 'echo hello'",
    "exec -C 'G@role:web and not C@us' grains.item os role",
    "exec '*' test.sleep 1 --batch 2 --summary",
    "run jobs.list_jobs",
    "key -L",
];

/// Start a master, two regions and some minions on loopback, and run a job across them
///
/// On a terminal they keep running until Ctrl-C. Everything lives in a temporary folder, and is removed.
#[derive(clap::Parser, Debug)]
pub struct Args {}

#[derive(Debug, thiserror::Error)]
#[error("stopped by a signal")]
struct Stopped;

struct Demo {
    fleet: Fleet,
    signals: Signals,
    master: Config,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &[];

    fn run(self, _: Program) -> Result<ExitCode> {
        let signals = Signals::catch(signals::STOP)?;
        let fleet = Fleet::prepare()?;
        let master = Config::load(&fleet.config_dir(MASTER), None)?;
        let outcome = Demo { fleet, signals, master }.play();
        match outcome {
            Err(error) if !error.is::<Stopped>() => Err(error),
            _ => {
                // After a hang-up there is no terminal left to tell.
                let _ = to_stdout("\nThe demo's nodes are stopped, and its folder is removed.");
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

impl Demo {
    fn play(mut self) -> Result<()> {
        self.start()?;
        for line in TOUR {
            self.show(line)?;
        }
        let interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
        if interactive {
            to_stdout("\nTry these in another terminal:\n")?;
            let dir = self.master.dir.to_string_lossy();
            let program = std::env::current_exe()?;
            to_stdout(format_args!("  export SALT_CONFIG_DIR={}", shlex::try_quote(&dir)?))?;
            let program = shlex::try_quote(&program.to_string_lossy())?.into_owned();
            to_stdout(format_args!("  alias brine={}", shlex::try_quote(&program)?))?;
        } else {
            to_stdout("\nOn a terminal the nodes keep running, for commands such as these:\n")?;
        }
        for line in TO_TRY {
            to_stdout(format_args!("  brine {line}"))?;
        }
        if interactive {
            to_stdout("\nPress Ctrl-C to stop the nodes and remove the folder.")?;
            self.signals.wait(None, None)?;
        }
        Ok(())
    }

    /// Any order would do. From the top down, no node has to wait and dial again.
    fn start(&mut self) -> Result<()> {
        let regions = &SITES[1..];
        let syndics: Vec<_> = regions.iter().flat_map(|site| site.relays).copied().collect();
        let minions: Vec<_> = regions.iter().flat_map(|site| site.minions).copied().collect();

        to_stdout(format_args!("Starting a master in {}", self.fleet.folder().display()))?;
        self.fleet.start(MASTER)?;
        self.wait_until("the master to answer", |master| Ok(tree::fetch(master).is_ok()))?;

        self.enrol("syndics", &syndics)?;
        self.wait_until("the syndics to connect", |master| {
            let sites = tree::fetch(master)?.sites;
            let relays = sites.iter().flat_map(|site| &site.relays);
            Ok(relays.filter(|relay| relay.reachable).count() > syndics.len())
        })?;

        self.enrol("minions", &minions)?;
        self.wait_until("the minions to connect", |master| {
            let sites = tree::fetch(master)?.sites;
            Ok(sites.iter().map(|site| site.minions_connected).sum::<usize>() >= minions.len())
        })
    }

    fn enrol(&mut self, kind: &str, ids: &[&'static str]) -> Result<()> {
        to_stdout(format_args!("Starting the {kind} {}, and accepting their keys", ids.join(", ")))?;
        ids.iter().try_for_each(|id| self.fleet.start(id))?;
        let mut accepted = 0;
        self.wait_until(&format!("the keys of the {kind}"), |master| {
            let (_, mut keys) = key::fetch(master)?;
            keys.retain(|key| key.state == KeyState::Pending && ids.contains(&key.id.as_str()));
            if !keys.is_empty() {
                accepted += key::decide::send(master, KeyDecision::Accept, &keys)?.len();
            }
            Ok(accepted == ids.len())
        })
    }

    fn wait_until(&mut self, what: &str, mut is_done: impl FnMut(&Config) -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while !is_done(&self.master)? {
            self.pause(POLL_INTERVAL)?;
            self.fleet.check_running()?;
            if Instant::now() > deadline {
                bail!("gave up waiting for {what}\n{}", self.fleet.ends_of_logs());
            }
        }
        Ok(())
    }

    /// Runs a command against the master, just as the operator would.
    fn show(&self, line: &str) -> Result<()> {
        to_stdout(format_args!("\n$ brine {line}"))?;
        let mut command = fleet::brine()?;
        command.args(shlex::Shlex::new(line)).arg("-c").arg(&self.master.dir).stdin(Stdio::null());
        let status = command.status()?;
        self.pause(Duration::ZERO)?;
        ensure!(status.success(), "`brine {line}` failed ({status})\n{}", self.fleet.ends_of_logs());
        Ok(())
    }

    fn pause(&self, time: Duration) -> Result<()> {
        match self.signals.wait(None, Some(time))? {
            Wake::Signal(_) => Err(Stopped.into()),
            Wake::Readable | Wake::Timeout => Ok(()),
        }
    }
}
