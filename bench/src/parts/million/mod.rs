//! One real master with a million minions, whose syndics and their subtrees are simulated.

mod fleet;
pub mod syndics;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brine_proto::Outcome;
use serde_json::Value;

use self::fleet::Fleet;
use crate::report::{Section, Series, Target};
use crate::rounds::{self, Round};
use crate::tree::{MASTER, Tree};
use crate::{process, usage};

const SYNDICS: &str = "simulated-syndics";
const MAX_PEAK_MIB: f64 = 4096.0;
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

pub fn measure(Options { fleet, million_rounds }: &Options, brine: &Path) -> Result<Section> {
    let (minions, syndics) = (fleet.minions.get(), fleet.syndics.get());
    let connected = (0..minions).filter(|&index| !fleet.is_absent(index)).count();
    ensure!(connected > 0, "so small a fleet would have only absent minions");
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
    let mut worker = process::worker(SYNDICS)?;
    worker.arg(&dir).arg(format!("--million-minions={minions}")).arg(format!("--million-syndics={syndics}"));
    // Counting takes the master a walk through all, so it is not asked until all is sent.
    tree.sandbox.start(SYNDICS, &mut worker)?.read_line()?;
    tree.wait_for_minions(connected, LOAD_TIMEOUT)?;
    check_grains(&tree, fleet)?;
    costs.extend([
        Series::milliseconds("announcing all, until it is on disk", [start.elapsed()]),
        Series::milliseconds("announcing all: CPU of master", [usage::cpu_time(master)? - cpu_before]),
        memory("master's RSS before the pings", "VmRSS")?,
        memory("master's peak RSS before the pings", "VmHWM")?,
    ]);
    let disk_before = usage::disk_mib(&dir)?;

    eprintln!("million: pinging");
    let watched = rounds::watched(&tree.sandbox);
    let mut per_return = Vec::new();
    let pings = Round::repeat(million_rounds.get(), &watched, || {
        let before = usage::cpu_time(master)?;
        let wall = ping(&tree, fleet)?;
        per_return.push((usage::cpu_time(master)? - before).as_secs_f64() * 1e6 / connected as f64);
        Ok(wall)
    })?;
    tree.sandbox.check_running()?;

    let mut series = vec![rounds::wall_series("test.ping", &pings)];
    series.extend(rounds::cpu_series("test.ping", &pings));
    series.push(Series::new("master's CPU per return", "µs", per_return.split_off(1)));
    series.extend(costs);
    series.extend([
        memory("master's RSS after the pings", "VmRSS")?,
        Series::new("master's disk before the pings", "MiB", vec![disk_before]),
        Series::new("master's disk after the pings", "MiB", vec![usage::disk_mib(&dir)?]),
    ]);
    Ok(Section {
        title: format!("One real master, with {minions} simulated minions behind {syndics} simulated syndics"),
        series,
        targets: vec![Target::at_most("master's peak RSS, MiB", usage::status_mib(master, "VmHWM")?, MAX_PEAK_MIB)],
        notes: vec![
            "the syndics are simulated: each has a real certificate and link, and answers at once for minions that do \
             not exist."
                .into(),
            format!(
                "every ping accounted for all: {connected} answered true, and it was withdrawn from the {} that \
                 are absent.",
                minions - connected
            ),
            "the peak is that of the master's whole life, from its first start.".into(),
        ],
    })
}

/// Pings the last minion by a grain. The job goes to disk behind all that was announced.
fn check_grains(tree: &Tree, fleet: &Fleet) -> Result<()> {
    let last = (0..fleet.minions.get()).rfind(|&index| !fleet.is_absent(index)).context("all are absent")?;
    let id = fleet.id(last);
    let answers =
        tree.run(&["exec", "-G", &format!("fqdn:{id}"), "test.ping", "--out=json", "--static"])?.json()?;
    ensure!(answers == serde_json::json!({&id: true}), "a ping of {id} by its grain gave {answers}");
    Ok(())
}

fn ping(tree: &Tree, fleet: &Fleet) -> Result<Duration> {
    let finished = tree.run(&["exec", "*", "test.ping", "--out=json", "--static"])?;
    let (answers, absence) = (finished.json()?, Value::from(Outcome::Cancelled.absence()));
    for index in 0..fleet.minions.get() {
        let (id, expected) =
            (fleet.id(index), if fleet.is_absent(index) { &absence } else { &Value::Bool(true) });
        ensure!(answers[&id] == *expected, "{id} is given as {}, and not as {expected}", answers[&id]);
    }
    let count = answers.as_object().map_or(0, |answers| answers.len());
    ensure!(count == fleet.minions.get(), "the ping has {count} answers");
    ensure!(
        finished.output.status.code() == Some(1),
        "with absent minions, the ping had {}",
        finished.output.status
    );
    Ok(finished.wall)
}
