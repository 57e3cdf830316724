//! Trees of real relays, minions and rollouts on one thread, with this module in the daemon's place.
//!
//! A failure names its seed. `BRINE_SEEDS=17..18` replays one, and a wider range searches further.
//! `BRINE_TRACE=1` prints every event.

mod audit;
mod clock;
mod disk;
mod faults;
mod host;
mod network;
mod operator;
mod station;
mod stock;
mod world;

use std::ops::Range;
use std::panic;

use self::world::World;

const MILLISECOND: u64 = 1000;
const SECOND: u64 = 1000 * MILLISECOND;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Scenario {
    /// Nothing goes wrong.
    Calm,
    /// Some minions stay away until long after every TTL.
    Absence,
    /// The same, and relays restart while they hold the jobs.
    AbsenceAndRestarts,
    /// A site is cut off while its minions are away, and they come back before it does.
    CutOff,
    /// Every fault, at random.
    Storm,
}

/// A mistake for the simulated daemon to make.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Flaw {
    AcknowledgesBeforeSync,
    SkipsJournal,
    PublishesAgain,
}

#[test]
fn without_faults_jobs_return_in_order_with_one_copy_per_link() {
    run_seeds(0..40, Scenario::Calm);
}

#[test]
fn expiry_is_proved_without_the_minion() {
    run_seeds(0..40, Scenario::Absence);
}

#[test]
fn expiry_is_proved_after_a_restart_of_holder_or_origin() {
    run_seeds(0..200, Scenario::AbsenceAndRestarts);
}

#[test]
fn a_site_that_is_cut_off_runs_queued_jobs_and_its_own() {
    run_seeds(0..60, Scenario::CutOff);
}

#[test]
fn the_promises_hold_through_faults() {
    run_seeds(0..300, Scenario::Storm);
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    assert_caught(Flaw::AcknowledgesBeforeSync, "before its commit");
}

#[test]
fn skipping_the_journal_is_caught() {
    assert_caught(Flaw::SkipsJournal, "started twice");
}

#[test]
fn publishing_again_to_a_stock_minion_is_caught() {
    assert_caught(Flaw::PublishesAgain, "started twice");
}

fn run_seeds(default: Range<u64>, scenario: Scenario) {
    let seeds = std::env::var("BRINE_SEEDS").map_or(default, |text| {
        let (first, end) = text.split_once("..").expect("BRINE_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let failed = seeds.filter_map(|seed| Some(format!("seed {seed}: {}", failure(seed, scenario, None)?)));
    let failed: Vec<_> = failed.take(10).collect();
    assert!(failed.is_empty(), "these failed:\n{}", failed.join("\n"));
}

fn assert_caught(flaw: Flaw, complaint: &str) {
    let mut failures = (0..1000).filter_map(|seed| failure(seed, Scenario::Storm, Some(flaw)));
    assert!(failures.any(|it| it.contains(complaint)), "no seed catches {flaw:?}");
}

fn failure(seed: u64, scenario: Scenario, flaw: Option<Flaw>) -> Option<String> {
    let panic = panic::catch_unwind(|| World::new(seed, scenario, flaw).run()).err()?;
    Some(panic.downcast_ref::<String>().cloned().unwrap_or_default())
}
