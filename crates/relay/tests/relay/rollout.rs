//! Whose turn it is, and how long the operator waits.

use std::time::Duration;

use brine_proto::Outcome;
use brine_proto::local::{Batch, Progress, Share};
use brine_proto::wire::Wish;
use brine_relay::{Rollout, RolloutOutput, RolloutPlan};

use crate::support::*;

/// A rollout with a timeout of five seconds, whose minions go by their indexes.
struct Run(Rollout);

#[derive(Debug, PartialEq)]
enum Step {
    Issue(Vec<usize>),
    Cancel(Vec<usize>),
    Withdraw(Vec<usize>),
}

impl Run {
    fn new(connected: &[bool], ttl_seconds: Option<u64>, batch: Option<Batch>) -> Self {
        let minions = members(connected.len()).into_iter().zip(connected.iter().copied()).collect();
        let (ttl, timeout) = (ttl_seconds.map(Duration::from_secs), Duration::from_secs(5));
        Self(Rollout::new(RolloutPlan { minions, ttl, timeout, batch }))
    }

    fn poll(&mut self, millis: u64) -> Vec<Step> {
        self.0.poll(at(millis));
        let index = |id: &brine_proto::NodeId| id.as_str()[1..].parse().unwrap();
        let step = |output| match output {
            RolloutOutput::Issue(terms, members) => {
                let step = if terms.wish != Wish::Start { Step::Cancel } else { Step::Issue };
                step(members.iter().map(|member| index(&member.id)).collect())
            }
            RolloutOutput::Withdraw(ids) => Step::Withdraw(ids.iter().map(index).collect()),
        };
        std::iter::from_fn(|| self.0.next_output()).map(step).collect()
    }

    fn hear(&mut self, millis: u64, index: usize, outcome: Outcome) -> Vec<Step> {
        self.0.observe(at(millis), &members(index + 1)[index].id, outcome);
        self.poll(millis)
    }

    /// The last word on each minion since the previous call.
    fn told(&mut self) -> Vec<(u32, Progress)> {
        let is_last = |(_, news): &(u32, Progress)| matches!(news, Progress::Ended(_) | Progress::Skipped);
        self.0.take_progress().into_iter().filter(is_last).collect()
    }
}

fn one_by_one(wait_millis: u64, failhard: bool) -> Option<Batch> {
    let (wait, max_failures) = (Duration::from_millis(wait_millis), failhard.then_some(Share::Count(1)));
    Some(Batch { size: Share::Count(1), wait, max_failures, site_order: Vec::new() })
}

#[test]
fn silence_is_counted_from_the_last_first_answer_and_a_running_job_is_awaited() {
    let mut run = Run::new(&[true; 2], None, None);
    assert_eq!(run.poll(0), [Step::Issue(vec![0, 1])]);
    run.hear(3000, 0, Outcome::Running);
    assert_eq!(run.poll(7999), []);
    assert_eq!(run.poll(8000), [Step::Withdraw(vec![1])]);
    assert_eq!(run.told(), [(1, Progress::Ended(Outcome::Unknown))]);
    assert_eq!((run.poll(3_600_000), run.0.is_told()), (vec![], false));
    run.hear(3_600_000, 0, success());
    run.hear(3_600_000, 1, success());
    assert_eq!((run.told(), run.0.is_told()), (vec![(0, Progress::Ended(success()))], true));
}

#[test]
fn without_a_ttl_the_job_is_withdrawn_from_an_absent_minion() {
    let mut run = Run::new(&[false], None, None);
    run.poll(0);
    assert_eq!(run.hear(0, 0, Outcome::Queued), [Step::Withdraw(vec![0])]);
    run.hear(0, 0, Outcome::Cancelled);
    assert_eq!(run.told(), [(0, Progress::Ended(Outcome::Cancelled))]);
}

#[test]
fn the_answer_to_a_withdrawal_is_awaited_while_others_keep_coming() {
    let mut run = Run::new(&[false, false, true], None, None);
    run.poll(0);
    run.hear(0, 0, Outcome::Queued);
    run.hear(0, 1, Outcome::Queued);
    run.hear(900, 2, success());
    run.poll(1800);
    run.hear(1800, 0, Outcome::Cancelled);
    run.poll(2800);
    let ended = [(2, success()), (0, Outcome::Cancelled), (1, Outcome::Unknown)];
    assert_eq!(run.told(), ended.map(|(index, outcome)| (index, Progress::Ended(outcome))));
}

#[test]
fn a_slow_disk_at_the_origin_makes_no_minion_unknown() {
    let mut run = Run::new(&[false, true], None, None);
    run.poll(0);
    run.hear(0, 0, Outcome::Queued);
    run.0.decided(&members(1)[0].id);
    run.0.start_waiting(at(8000));
    run.poll(12_999);
    assert_eq!(run.told(), []);
    run.poll(13_000);
    run.hear(20_000, 0, Outcome::Cancelled);
    assert_eq!(
        run.told(),
        [(1, Progress::Ended(Outcome::Unknown)), (0, Progress::Ended(Outcome::Cancelled))]
    );
}

#[test]
fn with_a_ttl_nothing_is_withdrawn() {
    let mut run = Run::new(&[false, true], Some(600), None);
    run.poll(0);
    assert_eq!((run.hear(0, 0, Outcome::Queued), run.poll(5000)), (vec![], vec![]));
    assert_eq!(run.told(), [(0, Progress::Ended(Outcome::Queued)), (1, Progress::Ended(Outcome::Unknown))]);
}

#[test]
fn a_lost_minions_last_word_is_awaited_briefly() {
    let mut run = Run::new(&[true; 2], None, None);
    run.poll(0);
    run.hear(0, 0, Outcome::Unknown);
    run.hear(0, 1, Outcome::Unknown);
    run.hear(999, 0, success());
    assert_eq!(run.poll(1000), [Step::Withdraw(vec![1])]);
    assert_eq!(run.told(), [(0, Progress::Ended(success())), (1, Progress::Ended(Outcome::Unknown))]);
}

#[test]
fn a_window_holds_at_least_one_minion_and_at_most_all() {
    use Share::{Count, Percent};
    let cases = [
        (Count(0), 1),
        (Count(usize::MAX), 10),
        (Percent(25.0), 2),
        (Percent(1.0), 1),
        (Percent(f64::NAN), 1),
    ];
    for (size, window) in cases {
        let mut run = Run::new(&[true; 10], None, one_by_one(0, false).map(|batch| Batch { size, ..batch }));
        assert_eq!(run.poll(0), [Step::Issue((0..window).collect())], "{size:?}");
    }
}

#[test]
fn connected_minions_go_first_and_a_place_stays_empty_for_the_batch_wait() {
    let mut run = Run::new(&[false, true, true], None, one_by_one(2000, false));
    assert_eq!(run.poll(0), [Step::Issue(vec![1])]);
    assert_eq!((run.hear(100, 1, Outcome::Returned(result(1))), run.poll(2099)), (vec![], vec![]));
    assert_eq!(run.poll(2100), [Step::Issue(vec![2])]);
    // Nothing ran, so there is nothing to wait for.
    assert_eq!(run.hear(2200, 2, Outcome::Expired), [Step::Issue(vec![0])]);
}

#[test]
fn a_silent_minion_keeps_its_place_while_it_may_start_and_the_ttl_counts_from_each_turn() {
    let mut run = Run::new(&[true; 3], Some(30), one_by_one(0, false));
    run.poll(0);
    assert_eq!((run.poll(29_999), run.poll(30_000)), (vec![], vec![Step::Issue(vec![1])]));
    assert_eq!((run.poll(59_999), run.poll(60_000)), (vec![], vec![Step::Issue(vec![2])]));
}

#[test]
fn the_operator_does_not_watch_absent_minions_take_turns() {
    let mut run = Run::new(&[false; 2], Some(600), one_by_one(0, false));
    run.poll(0);
    run.hear(0, 0, Outcome::Queued);
    assert_eq!((run.0.is_told(), run.0.waiting().count()), (true, 1));
    assert_eq!(run.hear(600_000, 0, Outcome::Expired), [Step::Issue(vec![1])]);
}

#[test]
fn failhard_cancels_those_whose_turn_has_not_come() {
    for failure in [Outcome::Returned(result(1)), Outcome::Interrupted] {
        let mut run = Run::new(&[true; 3], None, one_by_one(0, true));
        run.poll(0);
        assert_eq!(run.hear(0, 0, failure.clone()), [Step::Cancel(vec![1, 2])]);
        run.hear(0, 1, Outcome::Cancelled);
        assert_eq!(
            run.told(),
            [(0, Progress::Ended(failure)), (1, Progress::Skipped), (2, Progress::Skipped)]
        );
    }
    let mut run = Run::new(&[true; 2], None, one_by_one(0, true));
    run.poll(0);
    assert_eq!(run.poll(5000), [Step::Cancel(vec![1]), Step::Withdraw(vec![0])]);
}
