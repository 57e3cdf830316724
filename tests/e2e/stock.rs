//! Unmodified Salt daemons of each supported release, on a network of the test's own.
//!
//! They take seconds to start, so a test follows one fleet through several steps.

mod adoption;
mod calls;
mod events;
mod failover;
mod inventory;
mod jobs;
mod keys;
mod mine;
mod outages;
mod rotation;
mod states;
mod syndics;

use serde_json::Value;

use crate::fleet::{Fleet, MARKING_JOB, Node, RELEASES, Stock, wait_for};

/// One minion for each of [`RELEASES`].
const IDS: [&str; 3] = ["s3006", "s3007", "s3008"];

/// A master `top`, the syndic `eu-1` under it, and under that the stock minions [`IDS`].
struct Site {
    minions: [Stock; 3],
    syndic: Node,
    top: Node,
    fleet: Fleet,
}

impl Site {
    fn start() -> Self {
        Self::start_in(Fleet::with_default_ports())
    }

    fn start_in(fleet: Fleet) -> Self {
        Self::without_minions_running(fleet).with_minions_running()
    }

    /// Sets a key on each minion.
    fn with(self, key: &str, value: impl Into<Value> + Clone) -> Self {
        Self { minions: self.minions.map(|minion| minion.with(key, value.clone())), ..self }
    }

    fn with_minions_running(self) -> Self {
        self.minions.iter().for_each(Stock::start);
        self.top.accept(&IDS);
        wait_for_answers(&self.top, &IDS);
        self
    }

    fn without_minions_running(fleet: Fleet) -> Self {
        let fleet = fleet.site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
        let fleet = fleet.serving_stock("eu");
        let (top, syndic) = (fleet.relay("top").started(), fleet.relay("eu-1").started());
        top.accept(&["eu-1"]);
        Self { minions: one_of_each(&fleet, IDS, "eu-1"), syndic, top, fleet }
    }
}

/// Minions that are not started yet, in the order of [`RELEASES`].
fn one_of_each(fleet: &Fleet, ids: [&str; 3], relay: &str) -> [Stock; 3] {
    std::array::from_fn(|index| fleet.stock_minion(ids[index], RELEASES[index], relay))
}

/// The same value for each id.
fn each(ids: &[&str], value: impl Into<Value> + Clone) -> Value {
    ids.iter().map(|id| (*id, value.clone())).collect()
}

/// Waits until these are all the connected minions, and they answer.
#[track_caller]
fn wait_for_answers(relay: &Node, ids: &[&str]) {
    // Pinging sooner would keep the first ones busy while the rest start.
    relay.wait_for_connected(ids.len() as u64);
    // A minion that is reconnecting may drop the return, so no one ping is awaited for long.
    relay.wait_for_json(&format!("exec --static -t 10 -L {} test.ping", ids.join(",")), &each(ids, true));
}

/// How many marking or held jobs have started on each.
fn starts<const N: usize>(minions: &[Stock; N]) -> [usize; N] {
    minions.each_ref().map(|minion| minion.node.starts())
}

/// Asserts [`starts`] after one more job, by which time an earlier one has started or never will.
#[track_caller]
fn assert_starts<const N: usize>(origin: &Node, minions: &[Stock; N], counts: [usize; N]) {
    origin.exec(&format!("-L {} {MARKING_JOB}", minions.each_ref().map(Stock::id).join(",")));
    assert_eq!(starts(minions), counts.map(|count| count + 1), "starts, with the one that checked");
}

/// Waits until all return one job, and asserts that it ran once on each. It does not count in [`starts`].
///
/// A minion that finds its connection gone may start over more than once, and drop a job or a return each time.
#[track_caller]
fn wait_for_recovery(origin: &Node, minions: &[Stock; 3]) {
    let file = wait_for("the minions to return a job", || {
        let file = format!("attempt-{}", fastrand::u64(..));
        let job = format!("cmd.run 'echo ran >> $SALT_CONFIG_DIR/{file}'");
        let ran = origin.brine(&format!("exec -t 10 -L {} {job}", IDS.join(",")));
        if ran.code == Some(0) { Ok(file) } else { Err(ran.to_string()) }
    });
    let runs = minions.each_ref().map(|minion| fs_err::read_to_string(minion.node.path(&file)).unwrap());
    assert_eq!(runs, ["ran\n"; 3]);
}

fn sign_ins(relay: &Node) -> [usize; 3] {
    let log = relay.log();
    IDS.map(|id| log.matches(&format!("stock minion {id} signed in")).count())
}
