//! Measures Brine beside bare QUIC and stock Salt, in one run on one machine.
//!
//! Everything listens on loopback, lives in a temporary folder, and ends with this process. A round counts
//! only if its answers are right. The harness starts processes from one thread, since a child dies with
//! the thread that started it.

mod chart;
mod floor;
mod groups;
mod interrupt;
mod line;
mod load;
mod nats;
mod parts;
mod process;
mod report;
mod rounds;
mod salt;
mod sandbox;
mod stock_load;
mod tree;
mod usage;
#[path = "../../crates/brine/src/demo/wan.rs"]
mod wan;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};

use crate::report::Report;

/// Benchmark Brine. Exits with 1 if a target is missed, and with 2 if something could not be measured
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    worker: Option<Worker>,
}

#[derive(clap::Args)]
struct Options {
    /// What to measure
    #[arg(default_values = ["scale", "syndics", "wan", "highstate", "million", "nats"])]
    parts: Vec<Part>,
    /// The size of the fleet, and the floor's number of connections
    #[arg(long, default_value = "10000")]
    minions: NonZeroUsize,
    /// The fleet's syndics, each with a site of its own
    #[arg(long, default_value = "4")]
    syndics: NonZeroUsize,
    /// Timed rounds, after one that warms up
    #[arg(long, default_value = "11")]
    rounds: NonZeroUsize,
    /// How long nodes idle before their memory is read
    #[arg(long, default_value = "30", value_name = "SECONDS")]
    idle: u64,
    /// The binary to measure [default: the `brine` of this build]
    #[arg(long, value_name = "FILE")]
    brine: Option<PathBuf>,
    /// A virtual environment with stock Salt [default: $SALT_VENV]
    #[arg(long, value_name = "DIR")]
    salt_venv: Option<PathBuf>,
    /// Where to write the results [default: a new file in target/bench/]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Only bring the fleet up, print its config folder and pids, and wait for Ctrl-C
    #[arg(long)]
    hold: bool,
    /// For `history`: take the simulated fleet of `million`, and its options
    #[arg(long)]
    simulated_fleet: bool,
    #[command(flatten)]
    scale: parts::scale::Options,
    #[command(flatten)]
    chaos: parts::chaos::Options,
    #[command(flatten)]
    backlog: parts::backlog::Options,
    #[command(flatten)]
    million: parts::million::Options,
    #[command(flatten)]
    stock: parts::stock::Options,
    #[command(flatten)]
    real: parts::syndics::Options,
    #[command(flatten)]
    nats: parts::nats::Options,
    #[command(flatten)]
    highstate: parts::highstate::Options,
    #[command(flatten)]
    states: parts::states::Options,
    #[command(flatten)]
    reactor: parts::reactor::Options,
    #[command(flatten)]
    transfer: parts::transfer::Options,
    #[command(flatten)]
    wan: parts::wan::Options,
    #[command(flatten)]
    soak: parts::soak::Options,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A ping of the whole fleet, against bare QUIC
    Fleet,
    /// 50,000 minions: pings, idle cost and a restart of all relays, against bare QUIC
    Scale,
    /// `cmd.run uptime` on the whole fleet
    Command,
    /// A ping of one minion, against stock Salt
    Single,
    /// A ping of real minion processes behind two syndics, against stock Salt with its waits tuned
    Syndics,
    /// A ping of the fleet, against the same fan-out over NATS
    Nats,
    /// A highstate with per-minion pillar on the fleet, and the master's CPU against stock Salt's
    Highstate,
    /// Idle memory, against stock Salt
    Memory,
    /// Jobs under random crashes and partitions, counted from their side effects
    Chaos,
    /// A syndic that fills with returns and drains, against bare sled
    Backlog,
    /// One real master with a million minions, behind simulated syndics
    Million,
    /// Clients of Salt's protocol on one master, against stock Salt
    Stock,
    /// A highstate that changes nothing, against stock Salt, and its round trips
    States,
    /// A large file to a site's minions, and the bytes on the site's link
    Transfer,
    /// A site behind a long, lossy link: a ping's bytes and time, also beside a large file
    Wan,
    /// Mixed jobs for half an hour while minions come and go, and what the relays hold
    Soak,
    /// Reactions to an event from every minion, against stock Salt
    Reactor,
    /// A ping's returns into PostgreSQL, against a plain COPY, and the ping against sled alone
    History,
}

/// The processes that the harness starts from its own binary, and `chart`.
#[derive(Subcommand)]
enum Worker {
    /// Run many minions in this process
    Load(load::Args),
    /// Run many clients of Salt's protocol in this process
    StockLoad(stock_load::Args),
    /// Print one chart of saved reports, as SVG
    Chart(chart::Args),
    #[command(hide = true)]
    NatsFleet(nats::clients::Args),
    #[command(hide = true)]
    NatsRequest(nats::clients::Args),
    #[command(hide = true)]
    SimulatedSyndics(parts::million::syndics::Args),
    #[command(hide = true)]
    FloorServer(floor::Args),
    #[command(hide = true)]
    FloorClient {
        #[command(flatten)]
        args: floor::Args,
        server: std::net::SocketAddr,
    },
}

fn main() -> ExitCode {
    let Cli { options, worker } = Cli::parse();
    let outcome = match worker {
        Some(worker) => work(worker).map(|()| ExitCode::SUCCESS),
        None => measure(&options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn work(worker: Worker) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match worker {
        Worker::Load(args) => runtime.block_on(load::run(args)),
        Worker::StockLoad(args) => runtime.block_on(stock_load::run(args)),
        Worker::Chart(args) => chart::print(&args),
        Worker::NatsFleet(args) => runtime.block_on(nats::clients::answer(args)),
        Worker::NatsRequest(args) => runtime.block_on(nats::clients::request(args)),
        Worker::SimulatedSyndics(args) => runtime.block_on(parts::million::syndics::run(args)),
        Worker::FloorServer(args) => runtime.block_on(floor::server::run(args)),
        Worker::FloorClient { args, server } => runtime.block_on(floor::client::run(args, server)),
    };
    runtime.shutdown_background();
    outcome
}

fn measure(options: &Options) -> Result<ExitCode> {
    interrupt::catch()?;
    let brine = options.brine()?;
    if options.hold {
        parts::fleet::hold(options, &brine)?;
        return Ok(ExitCode::SUCCESS);
    }
    // Better to miss Salt now than after the fleet's minutes.
    let with_salt = [
        Part::Single,
        Part::Syndics,
        Part::Highstate,
        Part::Memory,
        Part::Stock,
        Part::States,
        Part::Reactor,
    ];
    if options.parts.iter().any(|part| with_salt.contains(part)) {
        options.salt_venv()?;
    }
    let mut report = Report::new(&brine)?;
    let path = options.json.clone().map_or_else(|| report.default_path(), Ok)?;
    println!("{}", report.machine());
    let mut has_failed = false;
    for part in &options.parts {
        let section = match part {
            Part::Command => parts::fleet::measure_command(options, &brine),
            Part::Fleet => parts::fleet::measure(options, &brine),
            Part::Scale => parts::scale::measure(options, &brine),
            Part::Single => parts::single::measure(options, &brine),
            Part::Syndics => parts::syndics::measure(options, &brine),
            Part::Nats => parts::nats::measure(options, &brine),
            Part::Highstate => parts::highstate::measure(options, &brine),
            Part::Memory => parts::memory::measure(options, &brine),
            Part::Chaos => parts::chaos::measure(&options.chaos, &brine),
            Part::Backlog => parts::backlog::measure(&options.backlog, &brine),
            Part::Million => parts::million::measure(&options.million, &brine),
            Part::Stock => parts::stock::measure(options, &brine),
            Part::States => parts::states::measure(options, &brine),
            Part::Reactor => parts::reactor::measure(options, &brine),
            Part::Transfer => parts::transfer::measure(&options.transfer, &brine),
            Part::Wan => parts::wan::measure(&options.wan, &brine),
            Part::History => parts::history::measure(options, &brine),
            Part::Soak => parts::soak::measure(&options.soak, &brine),
        };
        // One part's failure must not cost the others' minutes.
        let section = match section {
            Err(error) if !interrupt::has_come() => {
                eprintln!("error: {error:#}");
                has_failed = true;
                continue;
            }
            section => section?,
        };
        println!("\n{section}");
        report.sections.push(section);
        report.write(&path)?;
    }
    ensure!(!has_failed, "not everything could be measured");
    println!("Every sample is in {}", path.display());
    Ok(if report.is_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Options {
    fn brine(&self) -> Result<PathBuf> {
        let built = std::env::current_exe()?.with_file_name("../brine");
        fs_err::canonicalize(self.brine.as_ref().unwrap_or(&built)).context("build brine, or give --brine")
    }

    fn salt_venv(&self) -> Result<PathBuf> {
        let venv = self.salt_venv.clone().or_else(|| std::env::var_os("SALT_VENV").map(PathBuf::from));
        let venv = venv.context("stock Salt is needed: use bench/run, or give --salt-venv")?;
        ensure!(venv.join("bin/salt-master").is_file(), "{} has no bin/salt-master", venv.display());
        Ok(venv)
    }
}
