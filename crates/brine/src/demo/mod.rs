//! `brine demo`: a small tree on loopback, to look at and play with.

mod console;
mod fleet;
mod story;
mod wan;
mod watch;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use brine_proto::local::{KeyDecision, KeyState};
use brine_topology::Config;

use self::fleet::{Fleet, MASTER, NEWCOMER, REGIONS};
use self::watch::Watch;
use crate::printer::to_stdout;
use crate::program::{Program, Verb};
use crate::signals::{self, Signals, Wake};
use crate::{key, tree, usage};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// `uptime` is missing from many containers; `uname` is not.
const TOUR: [&str; 2] = ["tree", "exec '*' cmd.run 'uname -sr'"];

const TO_TRY: [&str; 9] = [
    "exec '*' test.ping",
    "exec --site eu '*' cmd.run 'echo hello'",
    "exec -C 'G@role:web and not C@us' grains.item os role",
    "exec '*' test.sleep 1 --batch 2 --summary",
    "exec '*' state.apply motd",
    "run jobs.list_jobs",
    "key -L",
    "demo cut us",
    "demo heal us",
];

/// Start a master, two regions and some minions on loopback, and run a job through a partition
///
/// On a terminal, a prompt lets you cut and heal the regions, and the web console shows it. Everything lives in a temporary folder, and is removed.
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// Act on a demo that runs in another terminal
    #[arg(requires = "region")]
    action: Option<Action>,
    /// eu or us
    region: Option<String>,
    /// The config folder of that demo's master [default: $SALT_CONFIG_DIR]
    #[arg(short, long, value_name = "DIR", requires = "action")]
    config_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Action {
    /// Drop every packet between the region and the master
    Cut,
    /// Let them pass again
    Heal,
}

#[derive(Debug, thiserror::Error)]
#[error("stopped by a signal")]
struct Stopped;

struct Demo {
    fleet: Fleet,
    signals: Signals,
    master: Config,
    /// Those that some minion has yet to finish.
    jobs: Vec<Watch>,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &[];

    fn run(self, _: Program) -> Result<ExitCode> {
        if let (Some(action), Some(region)) = (self.action, &self.region) {
            let dir = self.config_dir.or_else(|| std::env::var_os("SALT_CONFIG_DIR").map(PathBuf::from));
            let dir =
                dir.ok_or_else(|| usage("give -c, or export the SALT_CONFIG_DIR that `brine demo` printed"))?;
            fleet::set_cut(dir.parent().unwrap_or(&dir), region, action == Action::Cut)?;
            to_stdout(describe_link(region, action == Action::Cut))?;
            return Ok(ExitCode::SUCCESS);
        }
        let signals = Signals::catch(signals::STOP)?;
        let fleet = Fleet::prepare()?;
        let master = Config::load(&fleet.config_dir(MASTER), None)?;
        let outcome = Demo { fleet, signals, master, jobs: Vec::new() }.play();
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
        self.fleet.start(NEWCOMER)?;
        for line in TOUR {
            to_stdout(format_args!("\n$ brine {line}"))?;
            self.run(line)?;
        }
        let interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
        to_stdout(format_args!(
            "\nWhile the demo runs, the web console shows all this, and has the key of {NEWCOMER} to accept:\n\n{}",
            self.fleet.console
        ))?;
        if interactive {
            to_stdout("\nTry these in another terminal:\n")?;
            let dir = self.master.dir.to_string_lossy();
            let program = std::env::current_exe()?;
            to_stdout(format_args!("  export SALT_CONFIG_DIR={}", shlex::try_quote(&dir)?))?;
            let program = shlex::try_quote(&program.to_string_lossy())?.into_owned();
            to_stdout(format_args!("  alias brine={}", shlex::try_quote(&program)?))?;
        } else {
            self.tell_story()?;
            to_stdout(
                "\nOn a terminal you take these steps yourself, and the nodes keep running for commands such as these:\n",
            )?;
        }
        for line in TO_TRY {
            to_stdout(format_args!("  brine {line}"))?;
        }
        if interactive { self.converse() } else { Ok(()) }
    }

    /// Any order would do. From the top down, no node has to wait and dial again.
    fn start(&mut self) -> Result<()> {
        let syndics: Vec<_> = REGIONS.iter().flat_map(|site| site.relays).copied().collect();
        let minions: Vec<_> = REGIONS.iter().flat_map(|site| site.minions).copied().collect();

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
            let connected: usize = sites.iter().map(|site| site.minions_connected).sum();
            // The relays' own counts come a moment later.
            let attached: usize = sites.iter().flat_map(|site| &site.relays).map(|it| it.minions).sum();
            Ok(connected.min(attached) >= minions.len())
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
    fn run(&self, line: &str) -> Result<()> {
        let status = self.command(line)?.status()?;
        self.pause(Duration::ZERO)?;
        ensure!(status.success(), "`brine {line}` failed ({status})\n{}", self.fleet.ends_of_logs());
        Ok(())
    }

    fn command(&self, line: &str) -> Result<Command> {
        let mut command = fleet::brine()?;
        command.args(shlex::Shlex::new(line)).arg("-c").arg(&self.master.dir).stdin(Stdio::null());
        Ok(command)
    }

    fn pause(&self, time: Duration) -> Result<()> {
        match self.signals.wait(None, Some(time))? {
            Wake::Signal(_) => Err(Stopped.into()),
            Wake::Readable | Wake::Timeout => Ok(()),
        }
    }
}

fn describe_link(region: &str, is_cut: bool) -> String {
    let fate = if is_cut { "are dropped from now on" } else { "pass again" };
    format!("Packets between {region} and the master {fate}.")
}
