//! A ping of the fleet, against the same fan-out over a NATS broker.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit};

use super::fleet::Fleet;
use crate::nats::{self, GOGC, Nats, SITES};
use crate::report::{Section, Series, Side};
use crate::rounds::{self, Round};
use crate::sandbox::Sandbox;
use crate::usage;

const MAX_CONNECTIONS: usize = 50_000;
/// What the server may open beside the fleet's connections.
const SPARE_FILES: usize = 100;

#[derive(clap::Args)]
#[group(id = "nats")]
pub struct Options {
    /// Subscribers of NATS, and minions of Brine beside them [default: what the open-file limit allows, up to 50000]
    #[arg(long)]
    nats_connections: Option<NonZeroUsize>,
}

/// One product runs at a time.
pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let (version, count) = (nats::version()?, options.rounds.get());
    let (_, file_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let room = usize::try_from(file_limit)?.saturating_sub(SPARE_FILES);
    let size = options.nats.nats_connections.map_or(room.clamp(1, MAX_CONNECTIONS), NonZeroUsize::get);
    ensure!(size <= room, "the open-file limit of {file_limit} leaves room for only {room} connections");

    eprintln!("nats: opening {size} connections");
    let broker = Nats::start(size)?;
    let (theirs, their_costs) = time("NATS", "request", &broker.sandbox, count, || broker.request())?;
    drop(broker);
    let fleet = Fleet::of(brine, size, SITES)?;
    let (ours, our_costs) = time("Brine", "test.ping", &fleet.tree.sandbox, count, || fleet.ping())?;

    let ratio = ours.over(&theirs);
    let first = [
        ours.headline(Side::Brine),
        theirs.headline(Side::Reference),
        Series::new("Brine / NATS", "×", vec![ratio]),
    ];
    Ok(Section {
        title: format!("{size} minions behind {SITES} syndics, against as many subscribers of {version}"),
        series: first.into_iter().chain(our_costs).chain(their_costs).collect(),
        targets: Vec::new(),
        notes: vec![
            format!("Brine takes {ratio:.2} times as long as NATS. Every id answered in every round."),
            "Brine is timed from the CLI's spawn to its exit. NATS is timed inside its requester, from the publish \
             to the last reply, which leaves out a spawn and a handshake.".into(),
            "over NATS, one publish of 200 bytes reaches all, and each replies with 100 bytes to an inbox.".into(),
            "NATS writes nothing to disk, has no second hop, runs no job, and keeps no account of who should \
             answer: its requester is told the ids, and prints nothing."
                .into(),
            format!(
                "NATS has mutual TLS 1.3 over TCP, every core, long timeouts, and GOGC={GOGC}, which trades memory \
                 for speed. PSS leaves out the kernel's memory for its sockets."
            ),
        ],
    })
}

/// Returns the wall time, and each process's CPU time and memory.
fn time(
    product: &str,
    job: &str,
    sandbox: &Sandbox,
    count: usize,
    work: impl FnMut() -> Result<Duration>,
) -> Result<(Series, Vec<Series>)> {
    let watched = rounds::watched(sandbox);
    let timed = Round::repeat(count, &watched, work)?;
    let mut costs = rounds::cpu_series(product, &timed);
    for (name, pid) in watched {
        costs.push(Series::new(format!("{product}: PSS of {name}"), "MiB", vec![usage::tree_pss_mib(pid)?]));
    }
    Ok((rounds::wall_series(&format!("{product}: {job}"), &timed), costs))
}
