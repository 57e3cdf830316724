//! Every named bound is reached, and what happens there is decided.

use std::time::Duration;

use brine_proto::wire::{Down, MAX_LIST_ITEMS, MAX_UNSETTLED_JOBS, Parcel, Up};
use brine_proto::{Outcome, Return};
use brine_relay::{Below, Child, LinkId, Output, Relay};

use crate::support::*;

/// A master that has just issued a job to `count` attached minions.
fn fanning_out(count: usize, round_trip: Duration, job_bytes: usize) -> Relay {
    let mut relay = master();
    for (link, member) in (0..).zip(members(count)) {
        let minion = child(member.id.as_str(), Below::Minion(member.clone()));
        relay.child_up(START, LinkId(link), Child { round_trip, ..minion });
    }
    let parcel = Parcel { body: vec![0; job_bytes].into(), ..parcel(1, "top-1") };
    relay.issue(START, &parcel, terms(), members(count));
    relay
}

fn batches_sent(outputs: &[Output]) -> usize {
    outputs.iter().filter(|output| matches!(output, Output::Up(_, Up::Batch(_)))).count()
}

#[test]
fn an_answer_or_a_lapse_frees_a_slot_in_the_window() {
    let mut relay = fanning_out(600, Duration::ZERO, 0);
    assert_eq!(count_orders(&poll(&mut relay, START)), 256);
    relay.minion_reported(START, LinkId(7), jid(1), id("top-1"), Outcome::Running).unwrap();
    assert_eq!(count_orders(&poll(&mut relay, at(1))), 1);
    assert_eq!(relay.next_deadline(), Some(at(100)));
    assert_eq!(count_orders(&poll(&mut relay, at(99))), 0);
    assert_eq!(count_orders(&poll(&mut relay, at(101))), 256);
    assert_eq!(relay.load().orders_waiting, 600 - 513);
}

#[test]
fn the_window_grows_with_distance_and_shrinks_for_large_jobs() {
    for (millis, job_bytes, window) in [(50, 0, 500), (900, 0, 1024), (0, 48 << 10, 64), (0, 16 << 20, 1)] {
        let mut relay = fanning_out(1100, Duration::from_millis(millis), job_bytes);
        assert_eq!(count_orders(&poll(&mut relay, START)), window);
    }
}

#[test]
fn word_of_settled_jobs_goes_out_in_bursts() {
    let mut relay = fanning_out(100, Duration::ZERO, 0);
    poll(&mut relay, START);
    for link in 0..100 {
        relay.minion_reported(START, LinkId(link), jid(1), id("top-1"), success()).unwrap();
    }
    poll(&mut relay, START);
    relay.committed(START, 1);
    assert_eq!([4999, 5000, 5010, 5020].map(|time| poll(&mut relay, at(time)).len()), [0, 64, 36, 0]);
}

#[test]
fn a_long_list_of_targets_is_split() {
    let (all, mut relay) = (members(MAX_LIST_ITEMS + 1), master());
    let link = attach_behind(&mut relay, 1, "eu-1", &all[0]);
    all.iter().for_each(|member| relay.member_arrived(START, link, member.clone()));
    relay.issue(START, &parcel(1, "top-1"), terms(), all);
    let lengths = poll(&mut relay, START).into_iter().filter_map(|output| match output {
        Output::Down(_, Down::Dispatch { targets, .. }) => Some(targets.len()),
        _ => None,
    });
    assert_eq!(lengths.collect::<Vec<_>>(), [MAX_LIST_ITEMS, 1]);
}

#[test]
fn a_full_relay_takes_no_new_job_but_still_takes_repeats() {
    let (mut relay, target, mut job) = (syndic(), members(1), parcel(0, "top-1"));
    for number in 0..100_000 {
        job.jid = jid(number);
        relay.dispatched(START, UPLINK, job.clone(), terms(), target.clone()).unwrap();
    }
    assert!(relay.is_full());
    assert!(relay.dispatched(START, UPLINK, parcel(100_000, "top-1"), terms(), target.clone()).is_err());
    assert_eq!(relay.dispatched(START, UPLINK, job, terms(), target), Ok(()));
}

#[test]
fn a_minion_cannot_report_unknown_jobs_without_end() {
    let mut relay = master();
    let link = attach(&mut relay, 1, &member("a", "top"));
    let is_taken =
        |number: &u64| relay.minion_reported(START, link, jid(*number), id("top-1"), success()).is_ok();
    assert_eq!((0..100_000).take_while(is_taken).count(), 4 * MAX_UNSETTLED_JOBS);
}

#[test]
fn made_up_origins_are_bounded_and_crowd_out_no_real_one() {
    let (below, mut relay) = (member("b", "top/eu/paris"), syndic());
    let minion = attach(&mut relay, 1, &member("a", "top/eu"));
    let mut is_taken =
        |origin: &str| relay.minion_reported(START, minion, jid(1), id(origin), success()).is_ok();
    assert_eq!((0..5000).filter(|number| is_taken(&format!("nobody-{number}"))).count(), 4096);
    assert!(is_taken("top-1") && is_taken("eu-1"));
    let link = attach_behind(&mut relay, 2, "paris-1", &below);
    relay.batch_received(START, link, batch("nobody-else", &below, success(), true)).unwrap();
    poll(&mut relay, at(10));
    assert_eq!(relay.load().batches_undelivered, 4096 + 1);
}

#[test]
fn batches_beyond_the_window_wait_on_disk() {
    let mut relay = syndic();
    let link = attach(&mut relay, 1, &member("a", "top/eu"));
    let megabyte = Outcome::Returned(Return { retcode: 0, data: vec![0; 1 << 20].into() });
    for number in 0..20 {
        relay.minion_reported(START, link, jid(number), id("top-1"), megabyte.clone()).unwrap();
    }
    assert_eq!(batches_sent(&poll(&mut relay, at(10))), 16);
    assert_eq!(relay.load().batches_undelivered, 20);
    // The backlog waits until half of the window is free.
    (1..=8).for_each(|serial| relay.delivered(at(10), UPLINK, serial));
    assert_eq!(poll(&mut relay, at(10)), []);
    relay.delivered(at(10), UPLINK, 9);
    assert_eq!(poll(&mut relay, at(10)), [Output::Load(17)]);
    relay.loaded(17, None);
    assert_eq!(poll(&mut relay, at(10)), [Output::Load(18)]);
}
