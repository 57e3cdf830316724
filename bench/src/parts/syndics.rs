//! A ping of real minion processes behind two syndics, against stock Salt in the same shape with its waits tuned.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use serde_json::json;

use super::stock::check_ping;
use crate::groups::{self, GroupRound, Groups};
use crate::report::{Section, Series, Side, Target};
use crate::salt::minions::SYNDIC_TRANSPORT;
use crate::salt::{self, Ports, Salt};
use crate::sandbox::{LOOPBACK, START_TIMEOUT};
use crate::tree::{Binaries, Tree};
use crate::{interrupt, load};

const MIN_SPEED_UP: f64 = 50.0;
const SITES: usize = 2;
const PING: [&str; 4] = ["*", "test.ping", "--out=json", "--static"];
/// Salt stops waiting once all have answered, so a lower one would only add its `find_job` to a slow round.
const SALT_TIMEOUT_SECONDS: u32 = 15;

/// The last is Salt's default.
const LADDER: [Waits; 5] = [
    Waits { syndic_wait: 0, forward: 0.005 },
    Waits { syndic_wait: 0, forward: 0.02 },
    Waits { syndic_wait: 0, forward: 0.1 },
    Waits { syndic_wait: 1, forward: 0.1 },
    Waits { syndic_wait: 5, forward: 0.5 },
];

#[derive(clap::Args)]
#[group(id = "syndics-part")]
pub struct Options {
    /// Real minion processes behind two syndics, of Brine and of Salt
    #[arg(long, default_value = "30")]
    real_minions: NonZeroUsize,
}

/// In seconds.
#[derive(Clone, Copy)]
struct Waits {
    /// The least time for which the command line listens. Salt takes only whole numbers.
    syndic_wait: u32,
    /// How often a syndic passes on what it has gathered.
    forward: f64,
}

/// A master of masters, and for each site a master with its syndic and its minions.
struct SaltTree<'a> {
    sites: Vec<Salt>,
    top: Salt,
    top_ports: Ports,
    ids: &'a [String],
    minions: Vec<Pid>,
}

struct Timing {
    wall: Series,
    cpu: Vec<Series>,
}

/// One product runs at a time.
pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let (minions, count) = (options.real.real_minions.get(), options.rounds.get());
    ensure!(minions >= SITES, "--real-minions must be at least {SITES}, one for each site");
    let ids: Vec<_> = (0..minions).map(|index| load::minion_id(index, SITES)).collect();
    let ours = time_brine(brine, &ids, count)?;

    let mut salt = SaltTree::start(&options.salt_venv()?, &ids)?;
    let (mut working, mut tried) = (Vec::new(), Vec::new());
    for waits in LADDER {
        eprintln!("syndics: trying Salt with {waits}");
        match salt.time(waits, count) {
            Ok(timing) => {
                tried.push(format!("{waits}: {:.0} ms", timing.wall.median()));
                working.push((waits, timing));
            }
            Err(error) => {
                eprintln!("syndics: {error:#}");
                salt.check_running()?;
                tried.push(format!("{waits}: failed"));
            }
        }
    }
    let fastest = working.into_iter().min_by(|(_, a), (_, b)| a.wall.median().total_cmp(&b.wall.median()));
    let (waits, theirs) = fastest.context("Salt failed with every setting, its default too")?;

    let targets = vec![Target::at_least("Salt / Brine", theirs.wall.over(&ours.wall), MIN_SPEED_UP)];
    let walls = [ours.wall.headline(Side::Brine), theirs.wall.headline(Side::Reference)];
    Ok(Section {
        title: format!("{minions} real minions behind {SITES} syndics, against {}", salt.top.version()?),
        series: walls.into_iter().chain(ours.cpu).chain(theirs.cpu).collect(),
        targets,
        notes: vec![
            "every minion answered true to every ping, which is timed from the CLI's spawn to its exit."
                .into(),
            format!("Salt has {waits}, the fastest at which every round had every answer."),
            format!("tried: {}.", tried.join("; ")),
            format!(
                "each Salt syndic has the id of one of its minions, so the CLI ends with the last answer, and \
                 never waits out its `timeout` of {SALT_TIMEOUT_SECONDS} s."
            ),
            "Salt's syndics reach their parent over its TCP transport, since over ZeroMQ they hung at their start.".into(),
            "CPU is that of all of a role's processes, during a ping and the pause after it.".into(),
        ],
    })
}

fn time_brine(brine: &Path, ids: &[String], count: usize) -> Result<Timing> {
    eprintln!("syndics: starting Brine with {} minions", ids.len());
    let mut tree = Tree::start(brine, SITES, Binaries::Shared)?;
    for (index, id) in ids.iter().enumerate() {
        tree.add_minion(id, tree.syndics[index % SITES])?;
    }
    tree.wait_for_minions(ids.len(), START_TIMEOUT)?;
    let pids: Vec<_> = tree.sandbox.daemons.iter().map(|daemon| daemon.pid()).collect();
    let groups = Groups(vec![
        ("the master", pids[..1].into()),
        ("the syndics", pids[1..=SITES].into()),
        ("the minions", pids[SITES + 1..].into()),
    ]);
    let rounds = groups.repeat(count, || check_ping(ids, &tree.run(&[&["exec"], &PING[..]].concat())?))?;
    Ok(Timing::new("Brine", &groups, &rounds))
}

impl<'a> SaltTree<'a> {
    fn start(venv: &Path, ids: &'a [String]) -> Result<Self> {
        eprintln!("syndics: starting Salt with {} minions", ids.len());
        let top_ports = Ports::choose()?;
        let top = Salt::master(
            venv,
            top_ports,
            json!({"order_masters": true, "transport": SYNDIC_TRANSPORT, "timeout": SALT_TIMEOUT_SECONDS}),
        )?;
        let (mut sites, mut minions) = (Vec::new(), Vec::new());
        for first in 0..SITES {
            let ports = Ports::choose()?;
            let settings = json!({"syndic_master": LOOPBACK, "syndic_master_port": top_ports.ret});
            let site = sites.push_mut(Salt::master(venv, ports, settings)?);
            for id in ids.iter().skip(first).step_by(SITES) {
                minions.push(site.add_minion(id, ports, json!({}))?);
            }
        }
        Ok(Self { sites, top, top_ports, ids, minions })
    }

    /// Fails if a round lacks an answer.
    fn time(&mut self, waits: Waits, count: usize) -> Result<Timing> {
        let (mut masters, mut syndics) = (Vec::new(), Vec::new());
        // The top master expects an answer from each key that it holds, so from each syndic's id too.
        for (site, id) in self.sites.iter_mut().zip(self.ids) {
            masters.push(site.sandbox.pid(salt::MASTER)?);
            syndics.push(site.start_syndic(id, self.top_ports, waits.forward)?);
        }
        // With the most patient setting, so that a tree that is not up yet is not taken for one that loses answers.
        self.top.set_for_commands("syndic_wait", LADDER[LADDER.len() - 1].syndic_wait.into())?;
        self.top
            .sandbox
            .wait_for(START_TIMEOUT, || self.ping().map(drop))
            .context("Salt's tree is not whole")?;
        self.top.set_for_commands("syndic_wait", waits.syndic_wait.into())?;
        // What a syndic says until it is connected is no news.
        self.sites.iter_mut().flat_map(|site| &mut site.sandbox.daemons).for_each(|it| drop(it.read_log()));

        let groups = Groups(vec![
            ("the master", vec![self.top.sandbox.pid(salt::MASTER)?]),
            ("the syndics", syndics),
            ("the syndics' masters", masters),
            ("the minions", self.minions.clone()),
        ]);
        Ok(Timing::new("Salt", &groups, &groups.repeat(count, || self.ping())?))
    }

    /// Tells a setting that does not work from a run that cannot go on.
    fn check_running(&self) -> Result<()> {
        ensure!(!interrupt::has_come(), "interrupted");
        self.sites.iter().chain([&self.top]).try_for_each(|salt| salt.sandbox.check_running())
    }

    fn ping(&self) -> Result<Duration> {
        check_ping(self.ids, &self.top.run(&PING)?)
    }
}

impl Timing {
    fn new(name: &str, groups: &Groups, rounds: &[GroupRound]) -> Self {
        Self {
            wall: groups::wall_series(format!("{name}: test.ping"), rounds),
            cpu: groups.cpu_series(name, rounds),
        }
    }
}

impl fmt::Display for Waits {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "syndic_wait {} and syndic_event_forward_timeout {}", self.syndic_wait, self.forward)
    }
}
