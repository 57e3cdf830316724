//! Mixed jobs for a long time, while minions come and go. What the relays hold must level off.

mod hosts;
mod jobs;
mod levels;
mod mix;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::json;

use self::hosts::Hosts;
use self::jobs::Jobs;
use self::levels::{GAUGES, Levels, TOLERANCE};
use crate::report::{Section, Series, Target};
use crate::sandbox::START_TIMEOUT;
use crate::tree::MASTER;
use crate::tree::regions::Regions;
use crate::{interrupt, usage};

const SITES: usize = 2;
const SYNDICS_PER_SITE: usize = 2;
const KEEP_JOBS_SECONDS: u64 = 120;
const JOB_INTERVAL: Duration = Duration::from_secs(1);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(3);
const MISTAKES_SHOWN: usize = 20;
/// So that each role that a job aims at has some.
const MIN_MINIONS: usize = 20;

#[derive(clap::Args)]
#[group(id = "soak")]
pub struct Options {
    /// How long the soak lasts. The relays fill for twelve minutes, as they track lost jobs that long
    #[arg(long, default_value = "30")]
    soak_minutes: NonZeroU32,
    /// The load generators' minions in the soak
    #[arg(long, default_value = "2000")]
    soak_minions: NonZeroUsize,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let (minions, minutes) = (options.soak_minions.get(), options.soak_minutes.get());
    ensure!(minions >= MIN_MINIONS, "--soak-minions must be at least {MIN_MINIONS}");
    eprintln!("soak: enrolling {minions} minions");
    let settings = json!({"keep_jobs_seconds": KEEP_JOBS_SECONDS});
    let mut regions = Regions::start(brine, SITES, SYNDICS_PER_SITE, settings)?;
    for (path, content) in mix::FILES {
        let path = regions.tree.sandbox.dir(MASTER).join(path);
        fs_err::create_dir_all(path.parent().context("a file has no folder")?)?;
        fs_err::write(path, content)?;
    }
    let mut hosts = Hosts::start(&mut regions, minions, Rng::with_seed(1))?;
    let mut jobs = Jobs::new(brine, &regions, Rng::with_seed(2))?;
    let relays = [MASTER].into_iter().chain(regions.syndic_ids.iter().map(String::as_str));
    let mut levels: Vec<_> = relays.map(Levels::of).collect();

    eprintln!("soak: running for {minutes} minutes");
    let (start, cpu_before) = (Instant::now(), cpu_time(&regions)?);
    let (mut next_sample, mut shown) = (start, 0);
    loop {
        let (began, is_over) = (Instant::now(), start.elapsed() >= Duration::from_secs(60) * minutes);
        regions.tree.sandbox.check_running()?;
        jobs.collect(&regions, &mut hosts);
        hosts.bring_back(&mut regions)?;
        for mistake in jobs.mistakes.iter().take(MISTAKES_SHOWN).skip(shown) {
            eprintln!("soak: after {:.0?}, {mistake}", start.elapsed());
        }
        shown = jobs.mistakes.len();
        if !is_over {
            if began >= next_sample {
                levels.iter_mut().try_for_each(|relay| relay.sample(&regions))?;
                next_sample += SAMPLE_INTERVAL;
            }
            hosts.take_one_away(&mut regions)?;
            jobs.issue(&regions, &hosts)?;
        } else if jobs.are_done() {
            break;
        }
        interrupt::sleep(JOB_INTERVAL.saturating_sub(began.elapsed()))?;
    }
    let load = (cpu_time(&regions)? - cpu_before).div_duration_f64(start.elapsed());

    // The last events may be on their way. If they never come, the target says so.
    let _ = regions.tree.sandbox.wait_for(START_TIMEOUT, || {
        ensure!(jobs.count_events()?.1 == 0, "not every event was heard once");
        Ok(())
    });
    let (events, wrong_events) = jobs.count_events()?;
    if jobs.mistakes.is_empty() && wrong_events == 0 {
        regions.discard_logs();
    }

    let (mut series, mut targets): (Vec<_>, Vec<_>) = levels.iter().flat_map(Levels::judge).unzip();
    let counts = [
        ("jobs", jobs.issued),
        ("right answers", jobs.right_answers),
        ("answers found only by a later lookup", jobs.late_answers),
        ("no answer, from a minion that was away", jobs.excused),
        ("events", events),
    ];
    let changes = hosts.changes.iter().map(|(change, count)| (change.name(), *count));
    series.extend(counts.into_iter().chain(changes).map(|(name, it)| Series::new(name, "", vec![it as f64])));
    series.push(Series::new("CPU of all processes, of one core", "%", vec![load * 100.0]));
    targets.push(Target::at_most("wrong or missing answers", jobs.mistakes.len() as f64, 0.0));
    targets.push(Target::at_most("events lost or repeated", wrong_events as f64, 0.0));
    Ok(Section {
        title: format!("{minutes} minutes of mixed jobs, on {minions} minions that come and go"),
        series,
        targets,
        notes: notes(),
    })
}

fn notes() -> Vec<String> {
    let slacks = GAUGES.map(|(name, unit, slack)| format!("{name} {slack} {unit}").trim_end().to_owned());
    vec![
        format!("one master, and {SITES} sites of {SYNDICS_PER_SITE} syndics; a job starts every second."),
        format!(
            "keep_jobs_seconds is {KEEP_JOBS_SECONDS}, so that the job cache can level off within the run."
        ),
        "growth is the last third's mean less the middle third's.".into(),
        format!("it may be {}% of the latter, plus: {}.", TOLERANCE * 100.0, slacks.join(", ")),
        "a minion that was up throughout a job must answer it rightly; another may also not return.".into(),
    ]
}

/// Of the harness's children, living or not.
fn cpu_time(regions: &Regions) -> Result<Duration> {
    let living = regions.tree.sandbox.daemons.iter().map(|daemon| usage::cpu_time(daemon.pid()));
    Ok(living.sum::<Result<Duration>>()? + usage::finished_children_cpu_time()?)
}
