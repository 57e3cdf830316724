//! A highstate with per-minion pillar on the whole fleet, and what it costs the master against stock Salt's.

mod tree;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use self::tree::{STATES, StateTree};
use super::fleet::Fleet;
use super::stock::check_ping;
use crate::groups::{self, GroupRound, Groups};
use crate::process::Finished;
use crate::report::{Section, Series, Target};
use crate::salt::{self, Ports, Salt};
use crate::sandbox::{START_TIMEOUT, Sandbox};
use crate::tree::MASTER;
use crate::{interrupt, load, usage};

const MIN_CPU_SAVING: f64 = 20.0;
/// A running job has a thread and holds files, and a process has only so many mappings and descriptors.
const MINIONS_PER_PROCESS: usize = 2500;
/// With a long timeout, neither command line interrupts the minions to ask how the job is going.
const APPLY: [&str; 5] = ["*", "state.apply", "--out=json", "--static", "--timeout=1800"];

#[derive(clap::Args)]
#[group(id = "highstate-part")]
pub struct Options {
    /// Minions that apply a highstate at once
    #[arg(long, default_value = "10000")]
    highstate_minions: NonZeroUsize,
    /// Real Salt minions that apply the same
    #[arg(long, default_value = "10")]
    highstate_salt_minions: NonZeroUsize,
    /// Apply Brine's in batches of this size, on a machine that cannot hold a thread for each minion
    #[arg(long)]
    highstate_batch: Option<NonZeroUsize>,
}

/// What a job cost one product.
struct Costs {
    /// Of the master, for each minion.
    cpu: Series,
    others: Vec<Series>,
}

/// One product runs at a time.
pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let Options { highstate_minions: minions, highstate_salt_minions: few, highstate_batch } =
        options.highstate;
    let (ours, fewest_right) = measure_brine(options, brine)?;
    let (theirs, version) = measure_salt(options)?;
    let targets = vec![
        Target::at_least("minions that succeeded, worst round", fewest_right as f64, minions.get() as f64),
        Target::at_least("master's CPU per minion: Salt / Brine", theirs.cpu.over(&ours.cpu), MIN_CPU_SAVING),
    ];
    Ok(Section {
        title: format!(
            "{STATES} states with pillar on {minions} minions behind {} syndics, against {version}",
            options.syndics
        ),
        series: [ours.cpu, theirs.cpu].into_iter().chain(ours.others).chain(theirs.others).collect(),
        targets,
        notes: vec![
            "each pillar has a token made of the id and a grain, which is changed at the master before each round. \
             Every return, and a templated file of every minion, must show the new one."
                .into(),
            match highstate_batch {
                Some(size) => format!("Brine's job runs in batches of {size}."),
                None => "all minions run the job at once, with no batch.".into(),
            },
            "no state forks, and the minions' files are in memory. The wall time is mostly that of the minions, \
             which share this machine."
                .into(),
            format!(
                "Salt has {few} real minions and no syndic, so its master also serves the files, which Brine's \
                 syndics cache. What it spends once for a job is spread over fewer minions."
            ),
            format!(
                "CPU is that of all the master's processes, during a job and the pause after it. Salt's is less its \
                 mean use over {} idle seconds, and Brine's is not.",
                options.idle
            ),
        ],
    })
}

/// Also returns how many minions were right in the worst round.
fn measure_brine(options: &crate::Options, brine: &Path) -> Result<(Costs, usize)> {
    let minions = options.highstate.highstate_minions.get();
    let fleet = Fleet::in_processes(brine, minions, options.syndics.get(), MINIONS_PER_PROCESS)?;
    let sandbox = &fleet.tree.sandbox;
    let mut tree = StateTree::write(&sandbox.dir(MASTER).join("srv"))?;
    let batch = options.highstate.highstate_batch.map(|size| format!("--batch-size={size}"));
    let args: Vec<_> = ["exec"].into_iter().chain(APPLY).chain(batch.as_deref()).collect();
    let pids =
        |prefix| sandbox.daemons.iter().filter(|it| it.name.starts_with(prefix)).map(|it| it.pid()).collect();
    let groups = Groups(vec![
        ("the master", pids(MASTER)),
        ("the syndics", pids("syndic")),
        ("the minions", pids("load")),
    ]);

    let mut fewest_right = minions;
    let rounds = groups.repeat(options.rounds.get(), || {
        tree.release_anew()?;
        let run = fleet.tree.run(&args)?;
        let faults = faults(&tree, &fleet.ids, &run)?;
        eprintln!("highstate: {} of {minions} succeeded in {:.1?}", minions - faults.len(), run.wall);
        faults.iter().take(1).for_each(|fault| eprintln!("highstate: {fault:#}"));
        fewest_right = fewest_right.min(minions - faults.len());
        sandbox.check_running()?;
        Ok(run.wall)
    })?;
    let mut costs = Costs::new("Brine", minions, &groups, &rounds, 0.0);
    let peak = usage::status_mib(sandbox.pid(MASTER)?, "VmHWM")?;
    costs.others.push(Series::new("Brine: peak memory of the master", "MiB", vec![peak]));
    Ok((costs, fewest_right))
}

/// Also returns Salt's version.
fn measure_salt(options: &crate::Options) -> Result<(Costs, String)> {
    let count = options.highstate.highstate_salt_minions.get();
    eprintln!("highstate: starting Salt with {count} minions");
    let (roots, ports) = (Sandbox::new()?, Ports::choose()?);
    let mut tree = StateTree::write(&roots.dir("srv"))?;
    let base = |name| json!({"base": [roots.dir("srv").join(name)]});
    let settings = json!({"file_roots": base("salt"), "pillar_roots": base("pillar")});
    let mut salt = Salt::master(&options.salt_venv()?, ports, settings)?;
    let ids: Vec<_> = (0..count).map(|index| load::minion_id(index, 1)).collect();
    let add = |(index, id): (usize, &String)| {
        salt.add_minion(id, ports, json!({"serialnumber": tree::serial_number(id, index)}))
    };
    let minions = ids.iter().enumerate().map(add).collect::<Result<_>>()?;
    let ping = || check_ping(&ids, &salt.run(&["*", "test.ping", "--out=json", "--static"])?).map(drop);
    salt.sandbox.wait_for(START_TIMEOUT, ping)?;

    let groups =
        Groups(vec![("the master", vec![salt.sandbox.pid(salt::MASTER)?]), ("the minions", minions)]);
    let rounds = groups.repeat(options.rounds.get(), || {
        tree.release_anew()?;
        let run = salt.run(&APPLY)?;
        faults(&tree, &ids, &run)?.into_iter().next().map_or(Ok(run.wall), Err).context("Salt's highstate")
    })?;
    let idle =
        groups.round(|| interrupt::sleep(Duration::from_secs(options.idle)).map(|()| Duration::ZERO))?;
    let idle_cores = idle.cpu[0].div_duration_f64(idle.watched);
    let mut costs = Costs::new("Salt", count, &groups, &rounds, idle_cores);
    costs.others.push(Series::new("Salt: CPU of the idle master", "ms/s", vec![idle_cores * 1000.0]));
    Ok((costs, salt.version()?))
}

/// One for each minion whose run is missing or wrong.
fn faults(tree: &StateTree, ids: &[String], run: &Finished) -> Result<Vec<anyhow::Error>> {
    let returns = run.json()?;
    let check =
        |(index, id): (usize, &String)| tree.check(id, index, &returns[id]).with_context(|| id.clone()).err();
    let faults: Vec<_> = ids.iter().enumerate().filter_map(check).collect();
    if faults.is_empty() {
        run.text().context("every run was right, but the command failed")?;
    }
    Ok(faults)
}

impl Costs {
    /// The master is the first group, and `idle_cores` is what it uses with no job.
    fn new(name: &str, minions: usize, groups: &Groups, rounds: &[GroupRound], idle_cores: f64) -> Self {
        let each = |round: &GroupRound| {
            round.cpu[0].saturating_sub(round.watched.mul_f64(idle_cores)).as_secs_f64() * 1e6
                / minions as f64
        };
        let mut others =
            vec![groups::wall_series(format!("{name}: state.apply on {minions} minions"), rounds)];
        others.extend(groups.cpu_series(name, rounds));
        let cpu =
            Series::new(format!("{name}: master's CPU per minion"), "µs", rounds.iter().map(each).collect());
        Self { cpu, others }
    }
}
