//! A site behind a long link that loses packets: what a ping costs in bytes and in round trips.

mod download;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use self::download::Download;
use super::fleet::wrong_answers;
use crate::line::{Conditions, Line, Traffic};
use crate::report::{Section, Series, Target};
use crate::rounds::{self, PAUSE, Round};
use crate::sandbox::START_TIMEOUT;
use crate::tree::{Tree, domain};
use crate::{interrupt, load};

const ROUND_TRIP: Duration = Duration::from_millis(150);
const LOSS: f64 = 0.01;
const MAX_BYTES_PER_MINION: f64 = 10.0;
const MAX_ADDED_ROUND_TRIPS: f64 = 1.5;
const MAX_SLOWDOWN: f64 = 2.0;
/// Fewer give no median worth the name.
const MIN_PINGS_BESIDE_FILE: usize = 5;
/// The link's estimates of its path must catch up with the change.
const WARM_UP_ROUNDS: usize = 3;
const ENROLMENT_TIMEOUT_PER_MINION: Duration = Duration::from_millis(50);
/// So that a slow ping is measured, and is no error.
const PING_TIMEOUT_SECONDS: &str = "60";

// The three series of pings.
const NEAR: &str = "no delay";
const FAR: &str = "long link";
const BESIDE: &str = "beside the file";

#[derive(clap::Args)]
#[group(id = "wan")]
pub struct Options {
    /// The minions of the site behind the long link
    #[arg(long, default_value = "5000")]
    wan_minions: NonZeroUsize,
    /// Pings over that link, which vary with what it loses
    #[arg(long, default_value = "41")]
    wan_rounds: NonZeroUsize,
    /// That link's bandwidth in each direction
    #[arg(long, default_value = "200", value_name = "MBIT/S")]
    wan_bandwidth: NonZeroU64,
    /// The size of the file that crosses it
    #[arg(long, default_value = "1000", value_name = "MB")]
    wan_file_size: NonZeroUsize,
    /// How long to wait for that file
    #[arg(long, default_value = "600", value_name = "SECONDS")]
    wan_patience: u64,
}

struct Site {
    tree: Tree,
    line: Line,
    /// The last is a process of its own, so that the file's hashing and writing do not hold up the others.
    ids: Vec<String>,
    _minions_files: TempDir,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let (minions, count) = (options.wan_minions.get(), options.wan_rounds.get());
    ensure!(minions >= 2, "--wan-minions must be at least 2");
    let site = Site::start(brine, minions)?;

    eprintln!("wan: pinging without delay");
    let (_, first) = site.ping()?;
    let (mut near, traffic): (Vec<_>, Vec<_>) = site.pings(count.div_ceil(2))?.into_iter().unzip();

    eprintln!("wan: pinging with delay and loss");
    let megabits_per_second = Some(options.wan_bandwidth);
    site.line.set_conditions(Conditions { round_trip: ROUND_TRIP, loss: LOSS, megabits_per_second });
    site.pings(WARM_UP_ROUNDS)?;
    let far: Vec<_> = site.pings(count)?.into_iter().map(|(round, _)| round).collect();

    eprintln!("wan: pinging beside a file of {} MB", options.wan_file_size);
    let download = Download::measure(&site, options)?;

    // The machine's speed drifts, so the reference is taken on both sides. A late file would disturb it.
    if download.has_arrived {
        site.line.set_conditions(Conditions::default());
        site.pings(WARM_UP_ROUNDS)?;
        near.extend(site.pings(count / 2)?.into_iter().map(|(round, _)| round));
    }

    let per_minion = |traffic: &Traffic| traffic.bytes_with_headers() as f64 / minions as f64;
    let bytes = Series::new("a ping, per minion", "B", traffic.iter().map(per_minion).collect());
    let (near_time, far_time) = (rounds::wall_series(NEAR, &near), rounds::wall_series(FAR, &far));
    let added = (far_time.median() - near_time.median()) / ROUND_TRIP.as_millis() as f64;
    let mut targets = vec![
        Target::at_most("bytes of a ping, per minion", bytes.median(), MAX_BYTES_PER_MINION),
        Target::at_most("round trips that the link adds", added, MAX_ADDED_ROUND_TRIPS),
        Target::at_least("files that arrived in time", f64::from(u8::from(download.has_arrived)), 1.0),
        Target::at_least("pings beside the file", download.pings.len() as f64, MIN_PINGS_BESIDE_FILE as f64),
    ];
    let (mut series, mut costs) = (Vec::new(), Vec::new());
    if !download.pings.is_empty() {
        let beside = rounds::wall_series(BESIDE, &download.pings);
        targets.push(Target::at_most("beside the file / long link", beside.over(&far_time), MAX_SLOWDOWN));
        series.push(beside);
        costs = rounds::cpu_series(BESIDE, &download.pings);
    }
    let datagrams = traffic.iter().map(|traffic| traffic.datagrams as f64).collect();
    let before = [
        Series::new("the first ping, per minion", "B", vec![per_minion(&first)]),
        bytes,
        Series::new("a ping's datagrams", "", datagrams),
        near_time,
        far_time,
    ];
    let after = download.series().into_iter().chain(rounds::cpu_series(FAR, &far)).chain(costs);
    Ok(Section {
        title: format!("A site of {minions} minions behind a long link"),
        series: before.into_iter().chain(series).chain(after).collect(),
        targets,
        notes: notes(options),
    })
}

fn notes(options: &Options) -> Vec<String> {
    vec![
        "times are those of `'*' test.ping`, and every minion answered true to each.".into(),
        format!(
            "bytes go both ways, with IPv4 and UDP headers, until {PAUSE:?} after the ping; none is lost."
        ),
        format!(
            "the long link has a round trip of {ROUND_TRIP:?}, and each way {}% loss, {} Mbit/s and a queue of \
             one round trip.",
            LOSS * 100.0,
            options.wan_bandwidth
        ),
        format!(
            "the file has {} MB of random bytes, goes to one minion, and is compared byte for byte.",
            options.wan_file_size
        ),
        "a ping counts as beside it if the file flowed both just before and just after.".into(),
    ]
}

impl Site {
    fn start(brine: &Path, minions: usize) -> Result<Self> {
        eprintln!("wan: enrolling {minions} minions");
        let (mut tree, line) = Tree::with_syndic_on_line(brine)?;
        let mut ids: Vec<_> = (0..minions - 1).map(|index| load::minion_id(index, 1)).collect();
        let files = tree.add_load(ids.len())?;
        tree.add_minion(ids.push_mut(format!("mirror.{}", domain(0))), tree.syndics[0])?;
        tree.wait_for_minions(minions, START_TIMEOUT + ENROLMENT_TIMEOUT_PER_MINION * minions.try_into()?)?;
        // That the minions waited to be accepted is no news.
        tree.sandbox.daemons.iter_mut().for_each(|daemon| drop(daemon.read_log()));
        let site = Self { tree, line, ids, _minions_files: files };
        // Their grains and start events are not the first ping's bytes.
        site.tree.sandbox.wait_for(START_TIMEOUT, || {
            ensure!(!site.is_line_busy(PAUSE)?, "the line does not fall quiet");
            Ok(())
        })?;
        Ok(site)
    }

    /// Whether it carries more in this time than keep-alives and acknowledgements would.
    fn is_line_busy(&self, time: Duration) -> Result<bool> {
        const MAX_CHATTER_BYTES: u64 = 4096;
        let before = self.line.bytes();
        interrupt::sleep(time)?;
        Ok(self.line.bytes() - before > MAX_CHATTER_BYTES)
    }

    fn pings(&self, count: usize) -> Result<Vec<(Round, Traffic)>> {
        (0..count).map(|_| self.ping()).collect()
    }

    /// The traffic includes that of the pause after.
    fn ping(&self) -> Result<(Round, Traffic)> {
        let before = self.line.traffic();
        let round = Round::measure(&rounds::watched(&self.tree.sandbox), || {
            let job = ["exec", "*", "test.ping", "-t", PING_TIMEOUT_SECONDS, "--out=json", "--static"];
            let finished = self.tree.run(&job)?;
            let wrong = wrong_answers(&self.ids, &finished.json()?, |answer| answer == true);
            ensure!(wrong.is_empty(), "{} minions did not answer, such as {}", wrong.len(), wrong[0]);
            finished.text().context("the ping failed")?;
            Ok(finished.wall)
        })?;
        Ok((round, self.line.traffic().since(before)))
    }
}
