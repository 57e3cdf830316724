//! Timed rounds, with the CPU time that each process spent on them.

use std::time::Duration;

use anyhow::Result;
use nix::unistd::Pid;

use crate::report::Series;
use crate::sandbox::Sandbox;
use crate::{interrupt, usage};

/// Lets one round's acknowledgements and clean-up end before the next.
pub const PAUSE: Duration = Duration::from_secs(1);

pub struct Round {
    wall: Duration,
    /// Of the command that the round ran, if it ran one.
    command_cpu: Duration,
    daemons: Vec<DaemonCpu>,
}

struct DaemonCpu {
    name: String,
    during: Duration,
    /// In the pause after the round, where work that was put off shows.
    after: Duration,
}

impl Round {
    /// `work` returns its own wall time, which leaves out the checking of answers.
    pub fn measure(daemons: &[(String, Pid)], work: impl FnOnce() -> Result<Duration>) -> Result<Self> {
        let read = || daemons.iter().map(|(_, pid)| usage::cpu_time(*pid)).collect::<Result<Vec<_>>>();
        let (commands_before, start) = (usage::finished_children_cpu_time()?, read()?);
        let wall = work()?;
        let (end, command_cpu) = (read()?, usage::finished_children_cpu_time()? - commands_before);
        interrupt::sleep(PAUSE)?;
        let rested = read()?;
        let daemons = daemons.iter().enumerate().map(|(index, (name, _))| DaemonCpu {
            name: name.clone(),
            during: end[index] - start[index],
            after: rested[index] - end[index],
        });
        Ok(Self { wall, command_cpu, daemons: daemons.collect() })
    }

    /// Measures `count` rounds, after a pause and one round that warms up.
    pub fn repeat(
        count: usize,
        daemons: &[(String, Pid)],
        mut work: impl FnMut() -> Result<Duration>,
    ) -> Result<Vec<Self>> {
        interrupt::sleep(PAUSE)?;
        Self::measure(daemons, &mut work)?;
        (0..count).map(|_| Self::measure(daemons, &mut work)).collect()
    }

    /// Of one daemon, with the pause after.
    pub fn cpu_of(&self, name: &str) -> Duration {
        self.daemons.iter().filter(|it| it.name == name).map(|it| it.during + it.after).sum()
    }

    /// Of all the daemons, with the pause after.
    pub fn daemons_cpu(&self) -> Duration {
        self.daemons.iter().map(|daemon| daemon.during + daemon.after).sum()
    }
}

/// The daemons whose CPU time a round reads.
pub fn watched(sandbox: &Sandbox) -> Vec<(String, Pid)> {
    sandbox.daemons.iter().map(|daemon| (daemon.name.clone(), daemon.pid())).collect()
}

pub fn wall_series(name: &str, rounds: &[Round]) -> Series {
    Series::milliseconds(name, rounds.iter().map(|round| round.wall))
}

pub fn cpu_series(name: &str, rounds: &[Round]) -> Vec<Series> {
    let mut all = Vec::new();
    if rounds.iter().any(|round| !round.command_cpu.is_zero()) {
        all.push(Series::milliseconds(
            format!("{name}: CPU of the CLI"),
            rounds.iter().map(|it| it.command_cpu),
        ));
    }
    for (index, daemon) in rounds[0].daemons.iter().enumerate() {
        let during = rounds.iter().map(|round| round.daemons[index].during);
        all.push(Series::milliseconds(format!("{name}: CPU of {}", daemon.name), during));
    }
    let after = rounds.iter().map(|round| round.daemons.iter().map(|daemon| daemon.after).sum());
    all.push(Series::milliseconds(format!("{name}: CPU of all in the pause after"), after));
    all
}
