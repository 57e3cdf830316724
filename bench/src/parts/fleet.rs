//! A job for the whole fleet, against the floor.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::floor::Floor;
use crate::report::{Section, Series, Target};
use crate::rounds::{self, PAUSE, Round};
use crate::sandbox::{LOOPBACK, START_TIMEOUT};
use crate::tree::{Binaries, MASTER, Tree};
use crate::{Options, interrupt, load, process, usage};

const LOAD: &str = "load";
const MAX_RATIO_TO_FLOOR: f64 = 2.0;
const ENROLMENT_TIMEOUT_PER_MINION: Duration = Duration::from_millis(50);
/// Forking a process that holds the whole fleet takes far longer than a command, so for `cmd.run` the minions
/// are in small ones. One machine then runs all their commands, in a batch.
const MINIONS_PER_SMALL_PROCESS: usize = 200;
const COMMAND_BATCH: &str = "32";

pub struct Fleet {
    pub tree: Tree,
    pub ids: Vec<String>,
    pub enrolment: Duration,
    /// The master's and all the syndics' own memory before the first minion.
    empty_mib: [f64; 2],
    _minions_files: TempDir,
}

/// The floor runs before and after the fleet, never beside it, so that neither's keep-alives load the other.
pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let (minions, count) = (options.minions.get(), options.rounds.get());
    let mut floor_rounds = Floor::open(minions)?.rounds(count)?;

    let fleet = Fleet::start(options, brine, minions)?;
    let watched = rounds::watched(&fleet.tree.sandbox);
    let pings = Round::repeat(count, &watched, || fleet.ping())?;
    let mut costs = vec![Series::milliseconds("enrolling and connecting the fleet", [fleet.enrolment])];
    for (name, pid) in &watched {
        costs.push(Series::new(
            format!("PSS of {name} after the pings"),
            "MiB",
            vec![usage::tree_pss_mib(*pid)?],
        ));
    }
    drop(fleet);

    floor_rounds.extend(Floor::open(minions)?.rounds(count)?);
    let (ping, floor) =
        (rounds::wall_series("test.ping", &pings), rounds::wall_series("floor", &floor_rounds));
    let targets = vec![Target::at_most("test.ping / floor", ping.over(&floor), MAX_RATIO_TO_FLOOR)];
    let mut series = vec![
        ping,
        floor,
        rounds::wall_series("floor, before the fleet", &floor_rounds[..count]),
        rounds::wall_series("floor, after the fleet", &floor_rounds[count..]),
    ];
    series.extend(rounds::cpu_series("test.ping", &pings));
    series.extend(rounds::cpu_series("floor", &floor_rounds));
    series.extend(costs);
    Ok(Section {
        title: format!("{minions} minions behind {} syndics", options.syndics),
        series,
        targets,
        notes: vec![
            "every minion answered true to every ping, which is timed from the CLI's spawn to its exit."
                .into(),
            "the floor is timed inside its server, and has no CLI, second hop or disk.".into(),
        ],
    })
}

/// The same fleet runs a real command.
pub fn measure_command(options: &Options, brine: &Path) -> Result<Section> {
    let minions = options.minions.get();
    let (time, answers) = Fleet::start(options, brine, MINIONS_PER_SMALL_PROCESS)?.uptime()?;
    Ok(Section {
        title: format!("cmd.run uptime on {minions} minions, -b {COMMAND_BATCH}"),
        series: vec![Series::milliseconds("cmd.run uptime", [time])],
        targets: vec![Target::at_least("minions that answered", answers as f64, minions as f64)],
        notes: vec!["every minion's process runs on this one machine, and its journal is in memory.".into()],
    })
}

/// Keeps the fleet up for a profiler.
pub fn hold(options: &Options, brine: &Path) -> Result<()> {
    let fleet = Fleet::start(options, brine, options.minions.get())?;
    let sandbox = &fleet.tree.sandbox;
    println!("config {}", sandbox.dir(MASTER).display());
    for daemon in &sandbox.daemons {
        println!("{} {}", daemon.name, daemon.pid());
    }
    println!("harness {}", std::process::id());
    eprintln!("fleet: up until Ctrl-C");
    while !interrupt::has_come() {
        sandbox.check_running()?;
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

impl Fleet {
    pub fn start(options: &Options, brine: &Path, per_process: usize) -> Result<Self> {
        Self::in_processes(brine, options.minions.get(), options.syndics.get(), per_process)
    }

    pub fn of(brine: &Path, minions: usize, syndics: usize) -> Result<Self> {
        Self::in_processes(brine, minions, syndics, minions)
    }

    /// What the master, and what the syndics, have grown by for each minion.
    pub fn kib_per_minion(&self) -> Result<[Series; 2]> {
        let now = own_mib(&self.tree)?;
        Ok([(0, "master"), (1, "syndics")].map(|(index, who)| {
            let kib = (now[index] - self.empty_mib[index]) * 1024.0 / self.ids.len() as f64;
            Series::new(format!("{who}: memory per idle minion"), "KiB", vec![kib])
        }))
    }

    pub fn in_processes(brine: &Path, minions: usize, syndics: usize, per_process: usize) -> Result<Self> {
        eprintln!("fleet: enrolling {minions} minions through {syndics} syndics");
        let mut tree = Tree::start(brine, syndics, Binaries::Shared)?;
        let dir = tree.sandbox.configure(LOAD, "minion", json!({"id": LOAD, "master": LOOPBACK}))?;
        // Each host of a real fleet has its own disk. Here they would all wear out the relays' one.
        let files = tempfile::Builder::new().prefix("brine-bench-").tempdir_in("/dev/shm")?;
        fs_err::os::unix::fs::symlink(files.path(), dir.join("minions"))?;
        let (empty_mib, start) = (own_mib(&tree)?, Instant::now());
        for first in (0..minions).step_by(per_process) {
            let (count, mut generator) = (per_process.min(minions - first), process::worker("load")?);
            generator.arg(&dir).arg(count.to_string()).arg(format!("--first={first}"));
            let name = if first == 0 { LOAD.to_owned() } else { format!("{LOAD}-{first}") };
            tree.sandbox.start(&name, generator.args(tree.syndics.iter().map(ToString::to_string)))?;
            tree.wait_for_minions(
                first + count,
                START_TIMEOUT + ENROLMENT_TIMEOUT_PER_MINION * count.try_into()?,
            )?;
        }
        let enrolment = start.elapsed();
        eprintln!("fleet: connected after {enrolment:.0?}");
        Ok(Self {
            tree,
            ids: (0..minions).map(|index| load::minion_id(index, syndics)).collect(),
            enrolment,
            empty_mib,
            _minions_files: files,
        })
    }

    pub fn ping(&self) -> Result<Duration> {
        let finished = self.tree.run(&["exec", "*", "test.ping", "--out=json", "--static"])?;
        let wrong = wrong_answers(&self.ids, &finished.json()?, |answer| answer == true);
        ensure!(wrong.is_empty(), "{} minions did not answer the ping, such as {}", wrong.len(), wrong[0]);
        finished.text().context("the ping failed")?;
        Ok(finished.wall)
    }

    /// Returns the time, and how many answered rightly.
    fn uptime(&self) -> Result<(Duration, usize)> {
        let finished = self.tree.run(&[
            "exec",
            "*",
            "cmd.run",
            "uptime",
            "-b",
            COMMAND_BATCH,
            "--out=json",
            "--static",
        ])?;
        let is_uptime = |answer: &Value| answer.as_str().is_some_and(|text| text.contains("load average"));
        let wrong = wrong_answers(&self.ids, &finished.json()?, is_uptime);
        match wrong.first() {
            Some(example) => eprintln!("fleet: {} minions gave no uptime, such as {example}", wrong.len()),
            None => finished.text().map(drop).context("cmd.run failed")?,
        }
        Ok((finished.wall, self.ids.len() - wrong.len()))
    }
}

/// Of the master, and of all syndics, without the pages of the binary.
fn own_mib(tree: &Tree) -> Result<[f64; 2]> {
    let mut sums = [0.0; 2];
    for (name, pid) in tree.relays() {
        sums[usize::from(name != MASTER)] += usage::status_mib(pid, "RssAnon")?;
    }
    Ok(sums)
}

/// Describes each minion whose answer is missing or wrong.
pub fn wrong_answers(ids: &[String], answers: &Value, is_right: impl Fn(&Value) -> bool) -> Vec<String> {
    ids.iter().filter(|id| !is_right(&answers[id])).map(|id| format!("{id}: {}", answers[id])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_answer_is_as_wrong_as_a_bad_one() {
        let answers = json!({"a": true, "b": "Minion did not return", "stranger": true});
        let wrong = wrong_answers(&["a", "b", "c"].map(String::from), &answers, |answer| answer == true);
        assert_eq!(wrong, [r#"b: "Minion did not return""#, "c: null"]);
    }
}
