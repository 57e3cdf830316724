//! The minion's journal rules that a simulated tree seldom or never meets.

use brine_proto::Outcome;
use brine_proto::record::Stage;
use brine_proto::wire::{MAX_UNSETTLED_JOBS, Up};
use brine_relay::{Minion, MinionOutput};

use crate::support::*;

fn outputs(minion: &mut Minion) -> Vec<MinionOutput> {
    std::iter::from_fn(|| minion.next_output()).collect()
}

fn sent(outcome: Outcome) -> MinionOutput {
    MinionOutput::Send(Up::Outcome { jid: jid(1), origin: id("top-1"), outcome })
}

/// A minion that is writing job 1 to its journal.
fn admitting() -> Minion {
    let mut minion = Minion::new(START, Vec::new());
    assert!(minion.ordered(START, &parcel(1, "top-1"), terms(), false));
    assert!(
        matches!(&outputs(&mut minion)[..], [MinionOutput::Admit(entry)] if entry.stage == Stage::Started)
    );
    minion
}

#[test]
fn a_failed_or_slow_journal_starts_nothing() {
    let cases =
        [(START, Err(result(1)), Outcome::Returned(result(1))), (terms().deadline, Ok(()), Outcome::Expired)];
    for (now, written, outcome) in cases {
        let mut minion = admitting();
        minion.admitted(now, jid(1), written);
        assert!(
            matches!(&outputs(&mut minion)[..], [report, MinionOutput::Update(_)] if *report == sent(outcome))
        );
    }
}

#[test]
fn a_running_job_is_reported_after_a_moment_and_cannot_be_settled() {
    let mut minion = admitting();
    minion.admitted(START, jid(1), Ok(()));
    minion.settled(START, &[jid(1)]);
    minion.poll(at(19));
    assert_eq!(outputs(&mut minion), [MinionOutput::Start(jid(1))]);
    minion.poll(at(20));
    assert_eq!((outputs(&mut minion), minion.unsettled()), (vec![sent(Outcome::Running)], 1));
}

#[test]
fn a_settled_job_is_remembered_past_its_deadline() {
    let mut minion = admitting();
    minion.admitted(START, jid(1), Ok(()));
    minion.finished(START, jid(1), result(0));
    minion.settled(START, &[jid(1)]);
    outputs(&mut minion);
    minion.prune(at(179_999));
    assert!(minion.ordered(START, &parcel(1, "top-1"), terms(), false));
    assert_eq!(outputs(&mut minion), []);
    minion.prune(at(180_000));
    assert_eq!(outputs(&mut minion), [MinionOutput::Forget(jid(1))]);
}

#[test]
fn a_read_only_job_touches_no_disk() {
    let mut minion = Minion::new(START, Vec::new());
    assert!(minion.ordered(START, &parcel(1, "top-1"), terms(), true));
    minion.finished(START, jid(1), result(0));
    minion.settled(START, &[jid(1)]);
    minion.prune(at(3_600_000));
    assert_eq!(outputs(&mut minion), [MinionOutput::Start(jid(1)), sent(success())]);
}

#[test]
fn a_full_minion_takes_a_job_only_after_one_is_settled() {
    let (mut minion, full) = (Minion::new(START, Vec::new()), MAX_UNSETTLED_JOBS as u64);
    let takes = |minion: &mut Minion, number| minion.ordered(START, &parcel(number, "top-1"), terms(), true);
    assert!((0..full).all(|number| takes(&mut minion, number)));
    assert!(!takes(&mut minion, full) && takes(&mut minion, 0));
    minion.finished(START, jid(0), result(0));
    minion.settled(START, &[jid(0)]);
    assert!(takes(&mut minion, full));
}
