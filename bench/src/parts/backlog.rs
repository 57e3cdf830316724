//! A syndic that is cut off fills with returns and then drains, against bare sled.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::load::{self, PAYLOAD_BYTES};
use crate::report::{Section, Series, Target};
use crate::sandbox::START_TIMEOUT;
use crate::tree::MASTER;
use crate::tree::regions::Regions;
use crate::{interrupt, usage};

const MAX_SYNDIC_MIB: f64 = 256.0;
const MIN_RATIO_TO_SLED: f64 = 0.5;
const SLED_BATCH: usize = 256;
/// As the job cache has.
const SLED_CACHE_BYTES: u64 = 8 << 20;

const LOAD: &str = "load";
const TTL_SECONDS: u64 = 86_400;
const PATIENCE: Duration = Duration::from_secs(900);
const DRAIN_POLL: Duration = Duration::from_millis(100);
/// Relays that use less than a fiftieth of this time have nothing left to do.
const QUIET: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(id = "backlog")]
pub struct Options {
    /// Minions that fill the backlog
    #[arg(long, default_value = "1000")]
    backlog_minions: NonZeroUsize,
    /// Returns of 1 KiB from each of them
    #[arg(long, default_value = "1000")]
    backlog_jobs: NonZeroUsize,
}

struct Backlog {
    regions: Regions,
    syndic: String,
    minions: usize,
    jids: Vec<String>,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let (minions, jobs) = (options.backlog_minions.get(), options.backlog_jobs.get());
    let total = (minions * jobs) as f64;
    let mut backlog = Backlog::queue(brine, minions, jobs)?;
    let syndic = backlog.regions.pid(&backlog.syndic)?;
    let memory =
        |name: &str, field| anyhow::Ok(Series::new(name, "MiB", vec![usage::status_mib(syndic, field)?]));
    let mut series = vec![memory("syndic's RSS with the jobs queued", "VmRSS")?];

    backlog.fill()?;
    let disk = usage::disk_mib(&backlog.regions.cache_dir(&backlog.syndic))?;
    series.push(memory("syndic's RSS with the returns held", "VmRSS")?);
    series.push(memory("syndic's peak RSS before the heal", "VmHWM")?);
    series.push(Series::new("syndic's disk with the returns held", "MiB", vec![disk]));

    let drain = backlog.drain()?;
    let peak = usage::status_mib(syndic, "VmHWM")?;
    // Nothing can arrive after the clock has stopped.
    backlog.regions.kill(&backlog.syndic.clone())?;
    let master_peak = usage::status_mib(backlog.regions.pid(MASTER)?, "VmHWM")?;
    let right = backlog.count_right_returns()?;
    backlog.regions.discard_logs();
    backlog.regions.kill(MASTER)?;

    eprintln!("backlog: committing the same data to bare sled");
    let sled = commit_to_sled(&backlog.regions.tree.sandbox.dir("sled"), minions, jobs)?;
    let rate = |name, time: Duration| Series::new(name, "/s", vec![total / time.as_secs_f64()]);
    let (drain_rate, sled_rate) =
        (rate("returns drained", drain), rate("returns committed by bare sled", sled));
    let targets = vec![
        Target::at_most("syndic's peak RSS in MiB", peak, MAX_SYNDIC_MIB),
        Target::at_least("drain / bare sled", drain_rate.over(&sled_rate), MIN_RATIO_TO_SLED),
        Target::at_least("right returns at the master", right as f64, total),
    ];
    series.push(Series::new("master's peak RSS", "MiB", vec![master_peak]));
    series.extend([Series::milliseconds("drain", [drain]), drain_rate, sled_rate]);
    Ok(Section {
        title: format!("A backlog of {total} returns of {PAYLOAD_BYTES} bytes, from {minions} minions"),
        series,
        targets,
        notes: vec![
            "each return is different random printable text, and each is compared at the master.".into(),
            "the minions are killed before the heal, so every return comes from the syndic's disk.".into(),
            "the drain is timed from the first packet after the heal, through a UDP forwarder.".into(),
            format!("sled commits batches of {SLED_BATCH}, each with a flush and an fdatasync."),
        ],
    })
}

impl Backlog {
    /// Leaves the jobs at the syndic, for minions that are enrolled and offline.
    fn queue(brine: &Path, minions: usize, jobs: usize) -> Result<Self> {
        eprintln!("backlog: enrolling {minions} minions");
        let mut regions = Regions::start(brine, 1, 1, json!({}))?;
        let mut generator = regions.load_generator(LOAD, minions)?;
        regions.tree.sandbox.start(LOAD, &mut generator)?;
        regions.tree.wait_for_minions(minions, PATIENCE)?;
        regions.kill(LOAD)?;
        regions.tree.wait_for_minions(0, START_TIMEOUT)?;

        eprintln!("backlog: queueing {jobs} jobs for each");
        let issue = |job| {
            interrupt::sleep(Duration::ZERO)?;
            regions.issue(TTL_SECONDS, &["*", "grains.get", &format!("payloads:job{job}")])
        };
        let jids = (0..jobs).map(issue).collect::<Result<_>>()?;
        let backlog = Self { syndic: regions.syndic_ids[0].clone(), regions, minions, jids };
        backlog.wait_until_quiet()?;
        Ok(backlog)
    }

    fn fill(&mut self) -> Result<()> {
        eprintln!("backlog: cutting the link, and running the jobs");
        self.regions.set_cut(0, true);
        self.regions.tree.sandbox.wait_for(START_TIMEOUT, || self.regions.check_linked(false))?;
        let mut generator = self.regions.load_generator(LOAD, self.minions)?;
        self.regions.tree.sandbox.start(LOAD, generator.arg(format!("--payloads={}", self.jids.len())))?;
        // A minion answers this only after the jobs that waited for it.
        let ping = ["exec", "*", "test.ping", "-t", &PATIENCE.as_secs().to_string()];
        self.regions.tree.sandbox.wait_for(PATIENCE, || {
            let tree = self.regions.run_at(&self.syndic, &["tree", "--out=json"])?.json()?;
            let connected = &tree["sites"][0]["minions_connected"];
            ensure!(connected == self.minions, "{connected} minions are back");
            self.regions.run_at(&self.syndic, &ping)?.text().map(drop)
        })?;
        self.wait_until_quiet()?;
        self.regions.kill(LOAD)?;
        ensure!(self.count_returned(&self.jids[0])? == 0, "returns crossed the link that was cut");
        Ok(())
    }

    /// Each minion returns the last job last, and a backlog leaves in the order that it came.
    fn drain(&self) -> Result<Duration> {
        eprintln!("backlog: healing the link");
        let healed = Instant::now();
        self.regions.set_cut(0, false);
        let last = self.jids.last().context("there is no job")?;
        while self.count_returned(last)? < self.minions {
            self.regions.tree.sandbox.check_running()?;
            ensure!(healed.elapsed() < PATIENCE, "the backlog did not drain in {PATIENCE:?}");
            interrupt::sleep(DRAIN_POLL)?;
        }
        Ok(self.regions.first_packet(0).context("no packet crossed the link")?.elapsed())
    }

    fn count_returned(&self, jid: &str) -> Result<usize> {
        let status = self.regions.ask("jobs.status", jid)?;
        Ok(status.as_object().into_iter().flatten().filter(|(_, outcome)| *outcome == "returned").count())
    }

    fn count_right_returns(&self) -> Result<usize> {
        eprintln!("backlog: comparing every return");
        let count = |(job, jid): (usize, &String)| {
            interrupt::sleep(Duration::ZERO)?;
            let returns = self.regions.ask("jobs.lookup_jid", jid)?;
            let is_right = |&index: &usize| returns[load::minion_id(index, 1)] == load::payload(index, job);
            Ok((0..self.minions).filter(is_right).count())
        };
        self.jids.iter().enumerate().map(count).sum()
    }

    fn wait_until_quiet(&self) -> Result<()> {
        let pids = [self.regions.pid(MASTER)?, self.regions.pid(&self.syndic)?];
        let cpu_time = || pids.into_iter().map(usage::cpu_time).sum::<Result<Duration>>();
        // Keep-alives take a share that grows with the fleet.
        let idle = QUIET / 50 + Duration::from_micros(100) * self.minions.try_into()?;
        self.regions.tree.sandbox.wait_for(PATIENCE, || {
            let before = cpu_time()?;
            interrupt::sleep(QUIET)?;
            ensure!(cpu_time()? - before < idle, "the relays are still busy");
            Ok(())
        })
    }
}

/// Keys rise, as a queue's do. Making the data is not timed.
fn commit_to_sled(path: &Path, minions: usize, jobs: usize) -> Result<Duration> {
    let db = sled::Config::new().path(path).cache_capacity(SLED_CACHE_BYTES).open()?;
    let file = fs_err::File::open(path.join("db"))?;
    let (total, mut time) = (minions * jobs, Duration::ZERO);
    for first in (0..total).step_by(SLED_BATCH) {
        interrupt::sleep(Duration::ZERO)?;
        let serials = first..total.min(first + SLED_BATCH);
        let payloads: Vec<_> =
            serials.map(|serial| (serial, load::payload(serial / jobs, serial % jobs))).collect();
        let (start, mut batch) = (Instant::now(), sled::Batch::default());
        payloads.iter().for_each(|(serial, payload)| batch.insert(&serial.to_be_bytes(), payload.as_str()));
        db.apply_batch(batch)?;
        db.flush()?;
        file.sync_data()?;
        time += start.elapsed();
    }
    Ok(time)
}
