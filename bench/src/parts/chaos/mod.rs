//! Jobs that must not run twice, under random faults, counted from their own side effects.
//!
//! A *host* is one load generator process. A job has at most one minion on each, so the host's name, which
//! a command finds in its environment, says which minion ran it.

mod audit;
mod faults;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use self::audit::{Audit, Effects, Job};
use self::faults::Faults;
use crate::report::{Section, Series, Target};
use crate::sandbox::START_TIMEOUT;
use crate::tree::regions::Regions;
use crate::{interrupt, load};

const SITES: usize = 2;
const SYNDICS_PER_SITE: usize = 2;
const MINIONS_PER_JOB: usize = 5;
const JOB_INTERVAL: Duration = Duration::from_millis(80);
/// The short ones end within a fault, and the long ones outlast it.
const TTL_SECONDS: [u64; 4] = [2, 10, 60, 60];
const SLEEP_SECONDS: [f64; 4] = [0.0, 0.1, 0.5, 2.0];
const CANCEL_ONE_IN: usize = 20;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(150);
const SETTLE_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(id = "chaos")]
pub struct Options {
    /// Minions in the chaos run
    #[arg(long, default_value = "1000")]
    chaos_minions: NonZeroUsize,
    /// The processes that they are spread over
    #[arg(long, default_value = "10")]
    chaos_hosts: NonZeroUsize,
    /// Jobs in the chaos run, each for five minions
    #[arg(long, default_value = "1000")]
    chaos_jobs: NonZeroUsize,
    /// Decides the chaos run's jobs and faults, though not how processes interleave [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
    let (minions, mut random) = (options.chaos_minions.get(), Rng::with_seed(seed));
    let count = options.chaos_hosts.get().min(minions);
    let hosts: Vec<_> = (0..count).map(|host| host * minions / count..(host + 1) * minions / count).collect();
    eprintln!("chaos: seed {seed}; enrolling {minions} minions");
    // Short enough that some faults outlast it, and long enough that others go unnoticed.
    let timing = json!({"keepalive_interval": 1, "link_timeout": 3});
    let mut regions = Regions::start(brine, SITES, SYNDICS_PER_SITE, timing)?;
    let mut faults = Faults::new(random.fork(), hosts.clone());
    for (host, minions) in hosts.iter().enumerate() {
        faults.start_host(&mut regions, host)?;
        regions.tree.wait_for_minions(minions.end, START_TIMEOUT)?;
    }

    eprintln!("chaos: issuing {} jobs under faults", options.chaos_jobs);
    let (effects, start) = (regions.tree.sandbox.dir("effects"), Instant::now());
    let (mut jobs, mut refused) = (Vec::new(), 0);
    while jobs.len() < options.chaos_jobs.get() {
        let began = Instant::now();
        faults.step(&mut regions)?;
        if faults.is_master_up() {
            // A job that got no id may yet run, so the next is a new one.
            let tag = jobs.len() + refused;
            match issue(&regions, &mut random, &hosts, tag, &effects)? {
                Some(job) => jobs.push(job),
                None => refused += 1,
            }
        }
        interrupt::sleep(JOB_INTERVAL.saturating_sub(began.elapsed()))?;
    }
    let issuing = start.elapsed();

    eprintln!("chaos: healing, and waiting for every outcome");
    faults.heal_all(&mut regions)?;
    let settling = settle(&regions, &mut jobs)?;
    let audit = Audit::of(&jobs, &Effects::read(&effects)?, &faults.host_deaths);
    audit.violations.values().flatten().take(20).for_each(|example| eprintln!("chaos: {example}"));
    if audit.violations.values().all(Vec::is_empty) {
        regions.discard_logs();
    }

    let count = |name: String, count: usize| Series::new(name, "", vec![count as f64]);
    let mut series = vec![
        Series::milliseconds("issuing", [issuing]),
        Series::milliseconds("settling after the heal", [settling]),
        count("attempts that a starting master refused".into(), refused),
        count("starts, by the side effects".into(), audit.starts),
    ];
    series.extend(faults.counts.iter().map(|(kind, it)| count(format!("fault: {}", kind.name()), *it)));
    series.extend(audit.outcomes.iter().map(|(outcome, it)| count(format!("outcome: {outcome}"), *it)));
    let none = |(kind, found): (&&str, &Vec<String>)| Target::at_most(kind, found.len() as f64, 0.0);
    let mut targets: Vec<_> = audit.violations.iter().map(none).collect();
    targets.push(Target::at_least(
        "kinds of fault that struck",
        faults.counts.len() as f64,
        faults::KINDS.len() as f64,
    ));
    targets.push(Target::at_least(
        "jobs that returned",
        audit.outcomes.get("returned").map_or(0.0, |it| *it as f64),
        1.0,
    ));
    Ok(Section {
        title: format!("{} jobs on {minions} minions under random faults, seed {seed}", jobs.len()),
        series,
        targets,
        notes: vec![
            format!("one master, and {SITES} sites of {SYNDICS_PER_SITE} syndics; links time out after 3 s."),
            "a return is lost if its command ended on a minion that lived on, and the master lacks it."
                .into(),
        ],
    })
}

/// `None` if the master, which may be starting, gave no id.
fn issue(
    regions: &Regions,
    random: &mut Rng,
    hosts: &[Range<usize>],
    tag: usize,
    effects: &Path,
) -> Result<Option<Job>> {
    let chosen = random.choose_multiple(hosts.iter().enumerate(), MINIONS_PER_JOB);
    let pick = |(host, minions): (usize, &Range<usize>)| {
        (host, load::minion_id(random.usize(minions.clone()), SITES))
    };
    let targets: Vec<_> = chosen.into_iter().map(pick).collect();
    let ttl = TTL_SECONDS[random.usize(..TTL_SECONDS.len())];
    let command = audit::command(tag, SLEEP_SECONDS[random.usize(..SLEEP_SECONDS.len())]);
    let is_cancelled = random.usize(..CANCEL_ONE_IN) == 0;

    let list = targets.iter().map(|(_, id)| id.as_str()).collect::<Vec<_>>().join(",");
    let environment = format!("env={}", json!({"EFFECTS": effects}));
    let Ok(jid) = regions
        .issue(ttl, &["-L", &list, "cmd.run", &format!("cmd={command}"), "shell=/bin/sh", &environment])
    else {
        return Ok(None);
    };
    let deadline = audit::uptime()? + ttl as f64;
    if is_cancelled {
        regions.tree.run(&["run", "jobs.cancel", &jid, "timeout=0.01"])?.text()?;
    }
    Ok(Some(Job { tag, jid, targets, deadline, is_cancelled, status: json!({}), returns: json!({}) }))
}

/// Reads each job's outcomes and returns, once all are final or the time is up. Returns how long that took.
fn settle(regions: &Regions, jobs: &mut [Job]) -> Result<Duration> {
    let start = Instant::now();
    regions.tree.sandbox.wait_for(START_TIMEOUT, || regions.check_linked(true))?;
    while jobs.iter().any(Job::is_open) && start.elapsed() < SETTLE_TIMEOUT {
        interrupt::sleep(SETTLE_POLL)?;
        regions.tree.sandbox.check_running()?;
        for job in jobs.iter_mut().filter(|job| job.is_open()) {
            job.status = regions.ask("jobs.status", &job.jid)?;
        }
    }
    let settling = start.elapsed();
    for job in jobs {
        job.returns = regions.ask("jobs.lookup_jid", &job.jid)?;
    }
    Ok(settling)
}
