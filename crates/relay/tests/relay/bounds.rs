//! Every named bound is reached, and what happens there is decided.

use std::time::Duration;

use brine_proto::wire::{Down, MAX_JOB_BYTES, MAX_LIST_ITEMS, MAX_UNSETTLED_JOBS, Parcel, Up};
use brine_proto::{Outcome, Return};
use brine_relay::{Below, Child, LinkId, Output, Parent, Relay, Source, Write};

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
    relay.commit_now();
    relay.committed(START, 1);
    relay
}

fn answer(relay: &mut Relay, now: brine_proto::Moment, links: std::ops::Range<u64>) {
    links.for_each(|link| {
        relay.minion_reported(now, LinkId(link), jid(1), id("top-1"), Outcome::Running).unwrap()
    });
}

fn batches_sent(outputs: &[Output]) -> usize {
    outputs.iter().filter(|output| matches!(output, Output::Up(_, Up::Batch(_)))).count()
}

#[test]
fn an_answer_or_a_lapse_frees_a_slot_in_the_window() {
    let mut relay = fanning_out(600, Duration::ZERO, 0);
    assert_eq!(count_orders(&poll(&mut relay, START)), 128);
    answer(&mut relay, START, 0..63);
    assert_eq!(count_orders(&poll(&mut relay, at(1))), 0);
    answer(&mut relay, START, 63..64);
    assert_eq!(count_orders(&poll(&mut relay, at(1))), 64);
    assert_eq!(relay.next_deadline(), Some(at(100)));
    assert_eq!(count_orders(&poll(&mut relay, at(99))), 0);
    assert_eq!(count_orders(&poll(&mut relay, at(101))), 128);
    assert_eq!(relay.load().orders_waiting, 600 - 320);
}

#[test]
fn slots_lapse_later_while_answers_come_late() {
    let mut relay = fanning_out(600, Duration::ZERO, 0);
    poll(&mut relay, START);
    assert_eq!(count_orders(&poll(&mut relay, at(250))), 128);
    answer(&mut relay, at(300), 0..128);
    assert_eq!([400, 849, 850].map(|time| count_orders(&poll(&mut relay, at(time)))), [0, 0, 128]);
}

#[test]
fn reports_gather_longer_while_orders_are_still_going_out() {
    let commits =
        |relay: &mut Relay, time| poll(relay, at(time)).iter().any(|it| matches!(it, Output::Commit(..)));
    for (minions, bytes, expected) in [
        (100, 1, [false, true, false]),
        (2000, 1, [false, false, true]),
        (2000, 4 << 20, [true, false, false]),
    ] {
        let mut relay = fanning_out(minions, Duration::ZERO, 0);
        poll(&mut relay, START);
        let outcome = Outcome::Returned(Return { retcode: 0, data: vec![0; bytes].into() });
        relay.minion_reported(START, LinkId(0), jid(1), id("top-1"), outcome).unwrap();
        assert_eq!([9, 10, 250].map(|time| commits(&mut relay, time)), expected);
    }
}

#[test]
fn the_window_widens_with_distance_but_not_into_a_queue() {
    // The round trip, what each order under way adds to the delay, and the window that it ends with.
    for (millis, micros_each, expected) in
        [(0, 0, 128..=128), (50, 0, 500..=500), (200, 0, 1024..=1024), (200, 500, 128..=330)]
    {
        let mut relay = fanning_out(8000, Duration::from_millis(millis), 0);
        let (mut now, mut sent, mut window) = (START, 0, 0);
        for _ in 0..8 {
            window = count_orders(&poll(&mut relay, now)) as u64;
            now = now
                + Duration::from_micros(if micros_each > 0 { micros_each * window } else { 1000 * millis });
            answer(&mut relay, now, sent..sent + window);
            sent += window;
        }
        assert!(expected.contains(&window), "{millis} ms: {window}");
    }
}

#[test]
fn the_window_shrinks_for_large_jobs() {
    for (job_bytes, window) in [(48 << 10, 32), (16 << 20, 1)] {
        let mut relay = fanning_out(1100, Duration::ZERO, job_bytes);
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
    relay.committed(START, 2);
    assert_eq!(
        [4999, 5000, 5010, 5020, 5030].map(|time| poll(&mut relay, at(time)).len()),
        [0, 32, 32, 32, 4]
    );
}

#[test]
fn a_long_list_of_targets_is_split() {
    let (all, mut relay) = (members(MAX_LIST_ITEMS + 1), master());
    let link = attach_behind(&mut relay, 1, "eu-1", &all[0]);
    all.iter().for_each(|member| relay.member_arrived(START, link, member.clone()));
    relay.issue(START, &parcel(1, "top-1"), terms(), all);
    let lengths = poll_synced(&mut relay, START).into_iter().filter_map(|output| match output {
        Output::Down(_, Down::Dispatch { targets, .. }) => Some(targets.len()),
        _ => None,
    });
    assert_eq!(lengths.collect::<Vec<_>>(), [MAX_LIST_ITEMS, 1]);
}

#[test]
fn a_full_relay_holds_no_new_job_but_still_serves_minions_that_are_there() {
    let (mut relay, both) = (syndic(), members(2));
    for number in 0..100_000 {
        relay.dispatched(START, UPLINK, parcel(number, "top-1"), terms(), both[..1].into()).unwrap();
    }
    assert!(relay.is_full());
    attach(&mut relay, 1, &both[1]);
    relay.dispatched(START, UPLINK, parcel(100_000, "top-1"), terms(), both.clone()).unwrap();
    let open: Vec<_> = relay.open_outcomes(START, jid(100_000)).map(|(id, ..)| id).collect();
    assert_eq!(open, [&both[1].id]);
}

#[test]
fn large_jobs_for_a_slow_minion_go_one_at_a_time_and_in_order() {
    let (mut relay, target) = (master(), members(1));
    let link = attach(&mut relay, 1, &target[0]);
    let large = Parcel { body: vec![0; MAX_JOB_BYTES].into(), ..parcel(0, "top-1") };
    (1..=3).for_each(|number| {
        relay.issue(START, &Parcel { jid: jid(number), ..large.clone() }, terms(), target.clone())
    });
    relay.issue(START, &parcel(4, "top-1"), terms(), target);
    let ordered = |relay: &mut Relay, seconds: u64| -> Vec<_> {
        let jid = |output| {
            if let Output::Down(_, Down::Order { parcel, .. }) = output { Some(parcel.jid) } else { None }
        };
        poll_synced(relay, at(seconds * 1000)).into_iter().filter_map(jid).collect()
    };
    assert_eq!([0, 1, 600].map(|seconds| ordered(&mut relay, seconds)), [vec![jid(1)], vec![], vec![]]);
    relay.minion_reported(at(600_000), link, jid(1), id("top-1"), Outcome::Running).unwrap();
    assert_eq!([600, 601].map(|seconds| ordered(&mut relay, seconds)), [vec![jid(2)], vec![]]);
    // An order that is never answered does not block the rest for ever.
    assert_eq!(relay.next_deadline(), Some(at(1_624_000)));
    assert_eq!(ordered(&mut relay, 1624), [jid(3)]);
    relay.minion_reported(at(1_625_000), link, jid(3), id("top-1"), success()).unwrap();
    assert_eq!(ordered(&mut relay, 1625), [jid(4)]);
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
fn made_up_origins_never_reach_the_disk_and_crowd_out_no_real_one() {
    for (count, bytes, kept) in [(5000, 0, 4096), (100, (1 << 20) - 200, 65)] {
        let mut relay = Relay::new(id("paris-1"), Vec::new());
        let link = attach(&mut relay, 1, &member("a", "top/eu/paris"));
        let outcome = Outcome::Returned(Return { retcode: 0, data: vec![0; bytes].into() });
        for number in 0..count {
            relay
                .minion_reported(START, link, jid(1), id(&format!("nobody-{number}")), outcome.clone())
                .unwrap();
        }
        assert_eq!(poll(&mut relay, at(10)).pop(), Some(Output::Commit(1, Vec::new())));
        relay.minion_reported(at(10), link, jid(2), id("top-1"), success()).unwrap();
        poll(&mut relay, at(20));
        relay.parent_up(UPLINK, Parent { id: id("eu-1"), source: Source::Parent, is_master: false });
        assert_eq!(batches_sent(&poll(&mut relay, at(20))), kept);
        relay.delivered(at(20), UPLINK, count + 1);
        assert_eq!(poll(&mut relay, at(5020)), [Output::Down(link, Down::Settled(vec![jid(2)]))]);
    }
}

#[test]
fn reports_wait_a_week_for_an_unknown_origin_and_for_ever_for_a_neighbour() {
    const WEEK_MILLIS: u64 = 7 * 86_400_000;
    let mut relay = Relay::new(id("eu-1"), vec![(1, id("top-1")), (2, id("retired"))]);
    relay.set_neighbours(vec![id("top-1")]);
    let undelivered = [0, WEEK_MILLIS - 1, WEEK_MILLIS, 100 * WEEK_MILLIS].map(|millis| {
        relay.prune(at(millis), None);
        relay.load().batches_undelivered
    });
    assert_eq!(undelivered, [2, 2, 1, 1]);
    assert_eq!(poll(&mut relay, at(100 * WEEK_MILLIS)), [Output::Commit(1, vec![Write::BatchDelivered(2)])]);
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
