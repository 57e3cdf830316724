//! Clients of Salt's protocol on one Brine master, and the same clients on a stock one.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::fleet::wrong_answers;
use crate::process::{self, Finished};
use crate::report::{Section, Series, Target};
use crate::rounds::{self, Round};
use crate::salt::{Ports, Salt};
use crate::sandbox::{LOOPBACK, START_TIMEOUT, Sandbox};
use crate::tree::Tree;
use crate::{stock_load, usage};

const MIN_CPU_SAVING: f64 = 50.0;
const MIN_MEMORY_SAVING: f64 = 10.0;

const LOAD: &str = "load";
const START_TIMEOUT_PER_MINION: Duration = Duration::from_secs(1);
/// With a shorter timeout, Salt would ask the clients that it has not yet read whether they run the job.
const PING: [&str; 5] = ["*", "test.ping", "--out=json", "--static", "--timeout=600"];

#[derive(clap::Args)]
#[group(id = "stock")]
pub struct Options {
    /// Clients of Salt's protocol on one Brine master
    #[arg(long, default_value = "5000")]
    stock_minions: NonZeroUsize,
    /// Those under which Brine and Salt are compared [default: as many]
    #[arg(long)]
    compared_minions: Option<NonZeroUsize>,
}

/// A master that listens for stock minions. It is the first daemon of its sandbox.
trait Master {
    const NAME: &str;
    fn sandbox(&mut self) -> &mut Sandbox;
    fn ping(&self) -> Result<Finished>;
}

/// What a master cost under so many clients.
struct Costs {
    ping: Series,
    start: Series,
    cpu: Series,
    memory: Series,
}

/// One master runs at a time.
pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let (most, rounds) = (options.stock.stock_minions.get(), options.rounds.get());
    let compared = options.stock.compared_minions.map_or(most, NonZeroUsize::get);
    let measure_brine = |minions| {
        let ports = Ports::choose()?;
        Costs::measure(&mut Tree::for_stock_minions(brine, ports)?, ports, minions, rounds)
    };
    let alone = (most != compared).then(|| measure_brine(most)).transpose()?;
    let ours = measure_brine(compared)?;
    let ports = Ports::choose()?;
    let mut salt = Salt::master(&options.salt_venv()?, ports, serde_json::json!({}))?;
    let theirs = Costs::measure(&mut salt, ports, compared, rounds)?;

    let targets = vec![
        Target::at_least("CPU per return: Salt / Brine", theirs.cpu.over(&ours.cpu), MIN_CPU_SAVING),
        Target::at_least("memory: Salt / Brine", theirs.memory.over(&ours.memory), MIN_MEMORY_SAVING),
    ];
    let all = alone.into_iter().chain([ours, theirs]);
    let notes = [
        "every client answered true to every ping, which is timed from the CLI's spawn to its exit.",
        "CPU is that of all the master's processes, during a ping and the pause after it, without the CLI's.",
        "PSS is that of all the master's processes after each ping, with the clients connected.",
        "the clients share one RSA key. Unlike stock minions they never time out and resend, which favours the \
         slower master.",
    ];
    Ok(Section {
        title: format!("Clients of Salt's protocol on one master, against {}", salt.version()?),
        series: all.flat_map(|costs| [costs.start, costs.ping, costs.cpu, costs.memory]).collect(),
        targets,
        notes: notes.map(String::from).into(),
    })
}

impl Costs {
    fn measure<M: Master>(master: &mut M, ports: Ports, minions: usize, count: usize) -> Result<Self> {
        let name = format!("{}, {minions} clients", M::NAME);
        eprintln!("stock: starting {name}");
        let start = start_clients(master.sandbox(), ports, minions)?;
        let ids: Vec<_> = (0..minions).map(stock_load::minion_id).collect();
        let root = master.sandbox().daemons[0].pid();
        let mut round = || {
            master.sandbox().check_running()?;
            let processes = usage::process_tree(root)?;
            let watched: Vec<(String, Pid)> = processes.iter().map(|pid| (pid.to_string(), *pid)).collect();
            let round = Round::measure(&watched, || check_ping(&ids, &master.ping()?))?;
            anyhow::Ok((round, usage::tree_pss_mib(root)?))
        };
        round().with_context(|| format!("{name}: the ping that warms up"))?;
        let (pings, memory): (Vec<_>, _) = (0..count).map(|_| round()).collect::<Result<_>>()?;
        let cpu = pings.iter().map(|ping| ping.daemons_cpu().as_secs_f64() * 1e6 / minions as f64);
        Ok(Self {
            start: Series::milliseconds(format!("{name}: starting them"), [start]),
            ping: rounds::wall_series(&format!("{name}: test.ping"), &pings),
            cpu: Series::new(format!("{name}: CPU per return"), "µs", cpu.collect()),
            memory: Series::new(format!("{name}: PSS"), "MiB", memory),
        })
    }
}

/// Returns how long it took until all had signed in, fetched their pillar and sent their start events.
pub fn start_clients(sandbox: &mut Sandbox, ports: Ports, minions: usize) -> Result<Duration> {
    let (started, mut generator) = (sandbox.dir("started"), process::worker("stock-load")?);
    generator.arg(format!("{LOOPBACK}:{}", ports.ret)).arg(minions.to_string()).arg(&started);
    let start = Instant::now();
    sandbox.start(LOAD, &mut generator)?;
    sandbox.wait_for(START_TIMEOUT + START_TIMEOUT_PER_MINION * minions.try_into()?, || {
        ensure!(started.exists(), "not every client has started");
        Ok(())
    })?;
    Ok(start.elapsed())
}

/// Returns the time of a ping that all answered.
pub fn check_ping(ids: &[String], ping: &Finished) -> Result<Duration> {
    let wrong = wrong_answers(ids, &ping.json()?, |answer| answer == true);
    ensure!(wrong.is_empty(), "{} minions did not answer the ping, such as {}", wrong.len(), wrong[0]);
    ping.text().context("the ping failed")?;
    Ok(ping.wall)
}

impl Master for Tree {
    const NAME: &str = "Brine";

    fn sandbox(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }

    fn ping(&self) -> Result<Finished> {
        self.run(&[&["exec"][..], &PING].concat())
    }
}

impl Master for Salt {
    const NAME: &str = "Salt";

    fn sandbox(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }

    fn ping(&self) -> Result<Finished> {
        self.run(&PING)
    }
}
