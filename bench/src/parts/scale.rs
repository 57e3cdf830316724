//! A fleet of 50,000: its ping, one minion out of it, what it costs when idle, and a restart of all its relays.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use brine_topology::Config;
use serde_json::json;

use super::fleet::Fleet;
use crate::floor::Floor;
use crate::report::{Section, Series, Side, Target};
use crate::rounds::{self, PAUSE, Round};
use crate::sandbox::START_TIMEOUT;
use crate::tree::MASTER;
use crate::{interrupt, load, usage};

const SYNDICS: usize = 10;
/// The smaller fleet is this part of the large one.
const SMALLER_BY: usize = 10;

const MAX_RATIO_TO_FLOOR: f64 = 1.3;
const MAX_GROWTH: f64 = 11.0;
const MAX_RATIO_TO_FLEET_OF_ONE: f64 = 3.0;
/// A thousandth of the least that stock Salt's master has been measured to need.
const MAX_MICROS_PER_RETURN: f64 = 11.0;
const MAX_HANDSHAKE_TIMES: f64 = 2.0;

#[derive(clap::Args)]
#[group(id = "scale")]
pub struct Options {
    /// The size of the large fleet, and the floor's number of connections
    #[arg(long, default_value = "50000")]
    scale_minions: NonZeroUsize,
}

/// The floor runs before and after the fleet, never beside it, so that neither's keep-alives load the other.
pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let (minions, count) = (options.scale.scale_minions.get(), options.rounds.get());
    let smaller = minions.div_ceil(SMALLER_BY);
    let alone = one_minion(&Fleet::of(brine, 1, 1)?, count)?;
    let small_ping = rounds::wall_series(&format!("test.ping of {smaller}"), &{
        let fleet = Fleet::of(brine, smaller, SYNDICS)?;
        Round::repeat(count, &[], || fleet.ping())?
    });

    let mut floor = Floor::open(minions)?;
    let floor_idle = floor.idle_cpu()?;
    let floor_memory = Series::new("floor: memory per connection", "KiB", vec![floor.kib_per_connection()?]);
    let (mut floor_rounds, mut handshakes) = (floor.rounds(count.div_ceil(2))?, vec![floor.handshakes]);
    drop(floor);

    let mut fleet = Fleet::of(brine, minions, SYNDICS)?;
    let relays: Vec<_> = fleet.tree.relays().into_iter().map(|(_, pid)| pid).collect();
    let idle = usage::idle_cpu("idle: CPU of all relays", &relays)?;
    let [master_memory, syndic_memory] = fleet.kib_per_minion()?;
    let pings = Round::repeat(count, &rounds::watched(&fleet.tree.sandbox), || fleet.ping())?;
    let picked = one_minion(&fleet, count)?;
    let failover = failover_time(&fleet)?;
    let (enrolment, restart) = (fleet.enrolment, restart(&mut fleet)?);
    drop(fleet);

    let mut floor = Floor::open(minions)?;
    floor_rounds.extend(floor.rounds(count.div_ceil(2))?);
    handshakes.push(floor.handshakes);
    let huge_rounds = floor.rounds_on_huge_pages(count.div_ceil(2))?;
    drop(floor);

    let ping = rounds::wall_series(&format!("test.ping of {minions}"), &pings);
    let floor = rounds::wall_series("floor", &floor_rounds);
    let huge_floor = rounds::wall_series("floor, on huge pages", &huge_rounds);
    let per_return = pings.iter().map(|it| it.cpu_of(MASTER).as_secs_f64() * 1e6 / minions as f64).collect();
    let per_return = Series::new("master's CPU per return", "µs", per_return);
    let handshakes = Series::milliseconds("floor: all handshakes", handshakes);
    let restart = Series::milliseconds("from killing all relays until all answer", [restart]);
    let allowed = MAX_HANDSHAKE_TIMES * handshakes.median() + failover.as_secs_f64() * 1000.0;

    let mut targets = vec![
        Target::at_most("test.ping / floor", ping.over(&floor), MAX_RATIO_TO_FLOOR),
        Target::at_most("ten times the minions: time", ping.over(&small_ping), MAX_GROWTH),
    ];
    for (way, (picked, alone)) in ["id", "grain"].into_iter().zip(picked.iter().zip(&alone)) {
        let name = format!("one by {way} / in a fleet of one");
        targets.push(Target::at_most(&name, picked.over(alone), MAX_RATIO_TO_FLEET_OF_ONE));
    }
    targets.extend([
        Target::at_most("master's CPU per return, µs", per_return.median(), MAX_MICROS_PER_RETURN),
        Target::at_most(
            "memory per idle minion / floor",
            syndic_memory.over(&floor_memory),
            MAX_RATIO_TO_FLOOR,
        ),
        Target::at_most("idle CPU / floor", idle.over(&floor_idle), MAX_RATIO_TO_FLOOR),
        Target::at_most("restart / (2 × handshakes + failover)", restart.median() / allowed, 1.0),
    ]);
    let notes = vec![
        "every minion answered true to every ping, which is timed from the CLI's spawn to its exit.".into(),
        "the floor is timed inside its server, and has no CLI, second hop or disk.".into(),
        format!(
            "relays and the load generator use huge pages. With them, the floor is {:.2} of its time, and the \
             ping {:.2} times that.",
            huge_floor.over(&floor),
            ping.over(&huge_floor)
        ),
        format!("the failover time is link_timeout, {failover:?}."),
        format!("the load generator has at most {} dials under way.", load::MAX_DIALS),
    ];
    let mut series =
        vec![ping.headline(Side::Brine), floor.headline(Side::Reference), huge_floor, small_ping, per_return];
    series.extend(picked.into_iter().chain(alone));
    series.extend([syndic_memory, master_memory, floor_memory, idle, floor_idle, restart, handshakes]);
    series.push(Series::milliseconds("enrolling and connecting the fleet", [enrolment]));
    series.extend(rounds::cpu_series("test.ping", &pings));
    series.extend(rounds::cpu_series("floor", &floor_rounds));
    Ok(Section { title: format!("{minions} minions behind {SYNDICS} syndics"), series, targets, notes })
}

/// A ping of one minion by its id, and by a grain. Each round takes another.
fn one_minion(fleet: &Fleet, rounds: usize) -> Result<[Series; 2]> {
    let (mut by_id, mut by_grain, mut random) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(1));
    for _ in 0..=rounds {
        let id = &fleet.ids[random.usize(..fleet.ids.len())];
        let grain = format!("host:{}", id.split('.').next().unwrap_or_default());
        for (target, times) in [(&[id.as_str()][..], &mut by_id), (&["-G", &grain], &mut by_grain)] {
            interrupt::sleep(PAUSE / 4)?;
            let ping =
                fleet.tree.run(&[&["exec", "--out=json", "--static"], target, &["test.ping"]].concat())?;
            ensure!(ping.json()? == json!({id: true}), "{target:?} gives {}", ping.json()?);
            times.push(ping.wall);
        }
    }
    let series = |(way, times): (_, Vec<_>)| {
        Series::milliseconds(format!("one of {} by {way}", fleet.ids.len()), times.into_iter().skip(1))
    };
    Ok([("id", by_id), ("grain", by_grain)].map(series))
}

fn failover_time(fleet: &Fleet) -> Result<Duration> {
    Ok(Config::load(&fleet.tree.sandbox.dir(MASTER), None)?.link_timeout)
}

fn restart(fleet: &mut Fleet) -> Result<Duration> {
    eprintln!("scale: killing all relays");
    let start = Instant::now();
    fleet.tree.restart_relays()?;
    fleet.tree.wait_for_minions(fleet.ids.len(), 5 * START_TIMEOUT)?;
    fleet.ping()?;
    // That every minion lost its link is no news.
    fleet.tree.sandbox.daemons.iter_mut().for_each(|daemon| drop(daemon.read_log()));
    Ok(start.elapsed())
}
