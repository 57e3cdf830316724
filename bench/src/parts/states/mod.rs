//! A highstate with nothing to change: against stock Salt, at ten times the size, and over a slow line.

mod formulas;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::formulas::{Formulas, STATES_EACH};
use crate::interrupt;
use crate::line::Line;
use crate::process::Finished;
use crate::report::{Section, Series, Target};
use crate::rounds::PAUSE;
use crate::salt::Salt;
use crate::sandbox::START_TIMEOUT;
use crate::tree::Tree;

const MIN_SPEED_UP: f64 = 50.0;
const GROWTH: usize = 10;
const MAX_SLOWDOWN: f64 = 12.0;
const MAX_EXTRA_ROUND_TRIPS: f64 = 1.0;

/// Brine's minion that dials the master, its minion on the line, and Salt's minion.
const NEAR: &str = "near";
const FAR: &str = "far";
const STOCK: &str = "stock";
/// With a long timeout, neither command line interrupts the minion to ask how the job is going.
const APPLY: [&str; 4] = ["state.apply", "--out=json", "-t", "900"];

#[derive(clap::Args)]
#[group(id = "highstate")]
pub struct Options {
    /// States in the smaller tree, rounded up to whole formulas of 20
    #[arg(long, default_value = "200")]
    states: NonZeroUsize,
    /// The round-trip time that is added to count a run's round trips
    #[arg(long, default_value = "100", value_name = "MILLISECONDS")]
    states_delay: NonZeroU64,
}

/// A master with two minions, on which the formulas have been applied.
struct Estate {
    tree: Tree,
    line: Line,
    formulas: Formulas,
}

#[derive(Clone, Copy)]
enum Expect {
    AllChanged,
    NoneChanged,
}

pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let (count, rounds) = (options.states.states.get().div_ceil(STATES_EACH), options.rounds.get());
    let delay = Duration::from_millis(options.states.states_delay.get());
    let (small, large) = (Estate::start(brine, count)?, Estate::start(brine, count * GROWTH)?);
    let (few, many) = (small.formulas.states(), large.formulas.states());

    eprintln!("states: applying {few} states with Salt");
    let salt = Salt::with_one_minion(&options.salt_venv()?, STOCK, small.formulas.roots())?;
    let apply_with_salt = |expect| {
        interrupt::sleep(PAUSE)?;
        check(&salt.run(&[&[STOCK], &APPLY[..]].concat())?, STOCK, &small.formulas, expect)
    };
    apply_with_salt(Expect::AllChanged)?;

    eprintln!("states: timing runs that change nothing");
    let take_turns =
        || anyhow::Ok([small.reapply(NEAR)?, large.reapply(NEAR)?, apply_with_salt(Expect::NoneChanged)?]);
    take_turns()?;
    let turns = (0..rounds).map(|_| take_turns()).collect::<Result<Vec<_>>>()?;
    let times = |name: String, index: usize| Series::milliseconds(name, turns.iter().map(|it| it[index]));
    let ours = times(format!("brine exec ID state.apply, {few} states"), 0);
    let ours_large = times(format!("brine exec ID state.apply, {many} states"), 1);
    let theirs = times(format!("salt ID state.apply, {few} states"), 2);
    let version = salt.version()?;
    drop(salt);

    let [trips, uncached] = small.count_round_trips(delay, rounds)?;
    let [trips_large, uncached_large] = large.count_round_trips(delay, rounds)?;
    let extra_trips = trips_large.median() - trips.median();
    Ok(Section {
        title: format!("A highstate that changes nothing, against {version}"),
        targets: vec![
            Target::at_least("Salt / Brine", theirs.over(&ours), MIN_SPEED_UP),
            Target::at_most(&format!("time, {many} / {few} states"), ours_large.over(&ours), MAX_SLOWDOWN),
            Target::at_most(
                &format!("round trips, {many} - {few} states"),
                extra_trips,
                MAX_EXTRA_ROUND_TRIPS,
            ),
        ],
        series: vec![ours, theirs, ours_large, trips, trips_large, uncached, uncached_large],
        notes: vec![
            "the runs take turns, and each is timed from the CLI's spawn to its exit, with --out=json."
                .into(),
            "every result, and every file that the states manage, is checked after each run.".into(),
            format!(
                "round trips are (time with {delay:?} added - time without) / {delay:?}, through a UDP \
                 forwarder. The job and its return make one."
            ),
            "ten times the states come with ten times the files and pillar.".into(),
        ],
    })
}

impl Estate {
    fn start(brine: &Path, count: usize) -> Result<Self> {
        let formulas = Formulas::generate(count)?;
        eprintln!("states: applying {} states with Brine", formulas.states());
        let (mut tree, address, line) = Tree::lone_master(brine, formulas.roots())?;
        tree.add_minion(NEAR, address)?;
        tree.add_minion(FAR, line.address)?;
        tree.wait_for_minions(2, START_TIMEOUT)?;
        let estate = Self { tree, line, formulas };
        estate.apply(NEAR, Expect::AllChanged)?;
        estate.apply(FAR, Expect::AllChanged)?;
        Ok(estate)
    }

    /// With the files in the minion's cache, and then once with that cache empty.
    fn count_round_trips(&self, delay: Duration, rounds: usize) -> Result<[Series; 2]> {
        let name = format!("round trips, {} states", self.formulas.states());
        eprintln!("states: counting {name}");
        let count = |run: &dyn Fn() -> Result<Duration>| {
            self.line.set_round_trip(Duration::ZERO);
            let without = run()?.as_secs_f64();
            self.line.set_round_trip(delay);
            // QUIC takes a sudden delay for loss, until it has measured the line again.
            self.tree.run(&["exec", FAR, "test.ping"])?.text()?;
            anyhow::Ok((run()?.as_secs_f64() - without) / delay.as_secs_f64())
        };
        let cached = || count(&|| self.reapply(FAR));
        cached()?;
        let cached = (0..rounds).map(|_| cached()).collect::<Result<_>>()?;
        let uncached = count(&|| {
            self.tree.empty_file_cache(FAR)?;
            self.reapply(FAR)
        })?;
        Ok([Series::new(&name, "", cached), Series::new(name + ", empty file cache", "", vec![uncached])])
    }

    fn reapply(&self, id: &str) -> Result<Duration> {
        self.apply(id, Expect::NoneChanged)
    }

    fn apply(&self, id: &str, expect: Expect) -> Result<Duration> {
        interrupt::sleep(PAUSE)?;
        check(&self.tree.run(&[&["exec", id], &APPLY[..]].concat())?, id, &self.formulas, expect)
    }
}

/// Returns the time of a run that was right.
fn check(run: &Finished, id: &str, formulas: &Formulas, expect: Expect) -> Result<Duration> {
    check_results(&run.json()?[id], formulas.states(), expect).with_context(|| format!("the run on {id}"))?;
    run.text()?;
    formulas.check_host(id)?;
    Ok(run.wall)
}

fn check_results(results: &Value, count: usize, expect: Expect) -> Result<()> {
    let states = results.as_object().with_context(|| format!("no state ran: {results}"))?;
    for (name, state) in states {
        ensure!(state["result"] == true, "{name} failed: {state}");
        let is_changed = state["changes"] != json!({});
        match expect {
            Expect::AllChanged => ensure!(is_changed, "{name} changed nothing: {state}"),
            Expect::NoneChanged => ensure!(!is_changed, "{name} made a change: {state}"),
        }
    }
    ensure!(states.len() == count, "{} of {count} states ran", states.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_counts_only_if_every_state_was_already_right() {
        let counts = |results: Value| check_results(&results, 1, Expect::NoneChanged).is_ok();
        assert!(counts(json!({"a": {"result": true, "changes": {}}})));
        assert!(!counts(json!({"a": {"result": true, "changes": {"mode": "0644"}}})));
        assert!(!counts(json!({"a": {"result": false, "changes": {}}})));
        assert!(!counts(json!({})) && !counts(json!(["Rendering failed"])));
    }
}
