//! Rounds for daemons that fork, or are too many to list: CPU time is summed over named groups of process trees.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::report::Series;
use crate::rounds::PAUSE;
use crate::{interrupt, usage};

/// Where `cutime` stands in `/proc/PID/stat`, among the fields after the program's name. `cstime` is next.
const CHILDREN_TIME_FIELD: usize = 13;

/// Each group's name, and the roots of its process trees.
pub struct Groups(pub Vec<(&'static str, Vec<Pid>)>);

pub struct GroupRound {
    pub wall: Duration,
    command_cpu: Duration,
    /// By group, with the pause after the round.
    pub cpu: Vec<Duration>,
    /// The time over which `cpu` was spent.
    pub watched: Duration,
}

impl Groups {
    /// `work` returns its own wall time, which leaves out the checking of answers.
    pub fn round(&self, work: impl FnOnce() -> Result<Duration>) -> Result<GroupRound> {
        let (before, start) = (self.cpu_times()?, Instant::now());
        let commands_before = usage::finished_children_cpu_time()?;
        let wall = work()?;
        let command_cpu = usage::finished_children_cpu_time()? - commands_before;
        interrupt::sleep(PAUSE)?;
        let cpu =
            self.cpu_times()?.into_iter().zip(before).map(|(after, before)| after.saturating_sub(before));
        Ok(GroupRound { wall, command_cpu, cpu: cpu.collect(), watched: start.elapsed() })
    }

    /// Measures `count` rounds after one that warms up.
    pub fn repeat(
        &self,
        count: usize,
        mut work: impl FnMut() -> Result<Duration>,
    ) -> Result<Vec<GroupRound>> {
        self.round(&mut work).context("the round that warms up")?;
        (0..count).map(|_| self.round(&mut work)).collect()
    }

    pub fn cpu_series(&self, name: &str, rounds: &[GroupRound]) -> Vec<Series> {
        let command =
            Series::milliseconds(format!("{name}: CPU of the CLI"), rounds.iter().map(|it| it.command_cpu));
        let groups = self.0.iter().enumerate().map(|(index, (group, _))| {
            Series::milliseconds(format!("{name}: CPU of {group}"), rounds.iter().map(|it| it.cpu[index]))
        });
        [command].into_iter().chain(groups).collect()
    }

    fn cpu_times(&self) -> Result<Vec<Duration>> {
        self.0.iter().map(|(_, roots)| roots.iter().copied().map(tree_cpu_time).sum()).collect()
    }
}

pub fn wall_series(name: impl Into<String>, rounds: &[GroupRound]) -> Series {
    Series::milliseconds(name, rounds.iter().map(|round| round.wall))
}

fn tree_cpu_time(root: Pid) -> Result<Duration> {
    // A descendant that has just ended counts as its parent's.
    let descendants: Duration = usage::process_tree(root)?[1..].iter().flat_map(|pid| cpu_time(*pid)).sum();
    Ok(cpu_time(root)? + descendants)
}

/// With that of the children which it has waited for, as a Salt minion has for its jobs.
fn cpu_time(pid: Pid) -> Result<Duration> {
    let stat = fs_err::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").with_context(|| format!("/proc/{pid}/stat has no name"))?;
    let ticks = fields.split(' ').skip(CHILDREN_TIME_FIELD).take(2).map(str::parse::<u32>);
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK)?.context("the clock's tick is unknown")?;
    let tick = Duration::from_secs(1) / u32::try_from(ticks_per_second)?;
    Ok(usage::cpu_time(pid)? + tick * ticks.sum::<Result<u32, _>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::command;
    use crate::sandbox::Sandbox;

    #[test]
    fn a_child_that_has_ended_still_counts() {
        let script = "(ulimit -t 1; while :; do :; done); echo ended; read line";
        let mut sandbox = Sandbox::new().unwrap();
        let shell = sandbox.start("shell", command("sh").args(["-c", script])).unwrap();
        shell.read_line().unwrap();
        assert!(tree_cpu_time(shell.pid()).unwrap() > Duration::from_millis(500));
    }
}
