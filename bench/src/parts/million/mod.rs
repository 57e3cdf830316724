//! One real master with a million minions, whose syndics and their subtrees are simulated.

mod fleet;
pub mod syndics;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brine_proto::Outcome;
use serde_json::json;

use self::fleet::Fleet;
use crate::report::{Section, Series, Target};
use crate::rounds::{self, Round};
use crate::tree::{MASTER, Tree};
use crate::{process, usage};

const SYNDICS: &str = "simulated-syndics";
const MAX_PEAK_MIB: f64 = 4096.0;
const SINGLE_PINGS: usize = 11;
const LOAD_TIMEOUT: Duration = Duration::from_secs(1200);

#[derive(clap::Args)]
#[group(id = "million")]
pub struct Options {
    #[command(flatten)]
    fleet: Fleet,
    /// Pings of the simulated fleet, after one that warms up
    #[arg(long, default_value = "3")]
    million_rounds: NonZeroUsize,
}

/// The same fleet for another part, with how many of its minions answer.
pub struct Simulated<'a> {
    pub tree: Tree,
    pub connected: usize,
    fleet: &'a Fleet,
}

impl<'a> Simulated<'a> {
    pub fn start(Options { fleet, .. }: &'a Options, brine: &Path) -> Result<Self> {
        let connected = (0..fleet.minions.get()).filter(|&index| !fleet.is_absent(index)).count();
        let mut tree = Tree::for_simulated_syndics(brine, fleet.syndics.get())?;
        fleet.accept_keys(&tree.sandbox.dir(MASTER))?;
        tree.start_master()?;
        start_syndics(&mut tree, fleet)?;
        tree.wait_for_minions(connected, LOAD_TIMEOUT)?;
        Ok(Self { tree, connected, fleet })
    }

    pub fn ping(&self) -> Result<Duration> {
        Ok(ping(&self.tree, self.fleet)?.0)
    }
}

fn start_syndics(tree: &mut Tree, fleet: &Fleet) -> Result<()> {
    let mut worker = process::worker(SYNDICS)?;
    worker.arg(tree.sandbox.dir(MASTER));
    worker.args([
        format!("--million-minions={}", fleet.minions),
        format!("--million-syndics={}", fleet.syndics),
    ]);
    tree.sandbox.start(SYNDICS, &mut worker).map(drop)
}

pub fn measure(Options { fleet, million_rounds }: &Options, brine: &Path) -> Result<Section> {
    let (minions, syndics) = (fleet.minions.get(), fleet.syndics.get());
    let connected = (0..minions).filter(|&index| !fleet.is_absent(index)).count();
    let last = (0..minions).rfind(|&index| !fleet.is_absent(index));
    let last = fleet.id(last.context("so small a fleet would have only absent minions")?);
    eprintln!("million: writing the keys of {minions} minions");
    let mut tree = Tree::for_simulated_syndics(brine, syndics)?;
    let dir = tree.sandbox.dir(MASTER);
    fleet.accept_keys(&dir)?;
    let start = Instant::now();
    tree.start_master()?;
    let (master, started) = (tree.sandbox.pid(MASTER)?, start.elapsed());
    let memory =
        |name: &str, field| anyhow::Ok(Series::new(name, "MiB", vec![usage::status_mib(master, field)?]));
    let mut costs = vec![
        Series::milliseconds("starting the master, with every key", [started]),
        memory("master's RSS with the keys alone", "VmRSS")?,
    ];

    eprintln!("million: announcing them through {syndics} simulated syndics");
    let (start, cpu_before) = (Instant::now(), usage::cpu_time(master)?);
    start_syndics(&mut tree, fleet)?;
    // Counting takes the master a walk through all, so it is not asked to until the last one's grains have come.
    let by_grain = format!("G@fqdn:{last}");
    tree.sandbox.wait_for(LOAD_TIMEOUT, || {
        let matched =
            tree.run(&["exec", "-C", &format!("{last} and {by_grain}"), "--preview-target", "--out=json"])?;
        ensure!(matched.json()? == json!([last]), "the master has no grains of {last}");
        Ok(())
    })?;
    tree.wait_for_minions(connected, LOAD_TIMEOUT)?;
    // A job goes to disk behind all that came before it.
    ping_one(&tree, &last, &last)?;
    costs.extend([
        Series::milliseconds("announcing all, until it is on disk", [start.elapsed()]),
        Series::milliseconds("announcing all: CPU of master", [usage::cpu_time(master)? - cpu_before]),
        memory("master's RSS before the pings", "VmRSS")?,
        memory("master's peak RSS before the pings", "VmHWM")?,
    ]);
    let disk_before = usage::disk_mib(&dir)?;

    eprintln!("million: pinging");
    let watched = rounds::watched(&tree.sandbox);
    let (mut per_return, mut most_unknown) = (Vec::new(), 0);
    let pings = Round::repeat(million_rounds.get(), &watched, || {
        let before = usage::cpu_time(master)?;
        let (wall, unknown) = ping(&tree, fleet)?;
        most_unknown = most_unknown.max(unknown);
        per_return.push((usage::cpu_time(master)? - before).as_secs_f64() * 1e6 / connected as f64);
        Ok(wall)
    })?;
    tree.sandbox.check_running()?;

    let mut series = vec![rounds::wall_series("test.ping", &pings)];
    series.extend(rounds::cpu_series("test.ping", &pings));
    series.push(Series::new("master's CPU per return", "µs", per_return.split_off(1)));
    for (name, target) in [("test.ping of one, by id", &last), ("test.ping of one, by grain", &by_grain)] {
        let times = (0..SINGLE_PINGS).map(|_| ping_one(&tree, target, &last));
        series.push(Series::milliseconds(name, times.collect::<Result<Vec<_>>>()?));
    }
    series.extend(costs);
    series.extend([
        memory("master's RSS after the pings", "VmRSS")?,
        Series::new("master's disk before the pings", "MiB", vec![disk_before]),
        Series::new("master's disk after the pings", "MiB", vec![usage::disk_mib(&dir)?]),
    ]);
    Ok(Section {
        title: format!("One real master, with {minions} simulated minions behind {syndics} simulated syndics"),
        series,
        targets: vec![
            Target::at_most("master's peak RSS, MiB", usage::status_mib(master, "VmHWM")?, MAX_PEAK_MIB),
            Target::at_most("absent, but given as unknown", most_unknown as f64, 0.0),
        ],
        notes: vec![
            "the syndics are simulated: each has a real certificate and link, and answers at once for minions that do \
             not exist."
                .into(),
            format!(
                "every ping accounted for all: {connected} answered true, and {} are absent, whose job is withdrawn.",
                minions - connected
            ),
            "the peak is that of the master's whole life, which begins with the keys and no grains.".into(),
        ],
    })
}

fn ping_one(tree: &Tree, target: &str, id: &str) -> Result<Duration> {
    let finished = tree.run(&["exec", "-C", target, "test.ping", "--out=json", "--static"])?;
    ensure!(finished.json()? == json!({id: true}), "a ping of {target} gave {}", finished.text()?);
    Ok(finished.wall)
}

/// Returns the time, and how many absent minions were given as unknown, since word of the withdrawal came late.
fn ping(tree: &Tree, fleet: &Fleet) -> Result<(Duration, usize)> {
    let finished = tree.run(&["exec", "*", "test.ping", "--out=json", "--static"])?;
    let (answers, mut unknown) = (finished.json()?, 0);
    for index in 0..fleet.minions.get() {
        let id = fleet.id(index);
        let answer = &answers[&id];
        let says =
            |outcome: Outcome| answer.as_str().is_some_and(|text| text.starts_with(&outcome.absence()));
        if fleet.is_absent(index) {
            ensure!(
                says(Outcome::Cancelled) || says(Outcome::Unknown),
                "the absent {id} is given as {answer}"
            );
            unknown += usize::from(says(Outcome::Unknown));
        } else {
            ensure!(answer == true, "{id} is given as {answer}");
        }
    }
    let (count, status) = (answers.as_object().map_or(0, |all| all.len()), finished.output.status);
    ensure!(count == fleet.minions.get(), "the ping has {count} answers");
    ensure!(status.code() == Some(1), "with absent minions, the ping had {status}");
    Ok((finished.wall, unknown))
}
