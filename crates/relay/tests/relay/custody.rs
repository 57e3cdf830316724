//! Who holds a job, and whose word on it counts.

use std::time::Duration;

use brine_proto::custody::{Anchor, Change, Note, Passed, Source};
use brine_proto::wire::{Down, Member, Precedent, Terms, Up};
use brine_proto::{Fingerprint, Outcome};
use brine_relay::{LinkId, Output, Write};

use crate::support::*;

fn rebuilt(member: &Member) -> Member {
    Member { key: Fingerprint([2; 32]), ..member.clone() }
}

#[test]
fn a_rebuilt_host_inherits_no_job() {
    let (a, mut relay) = (member("a", "top"), master());
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![a.clone()]);
    let link = attach(&mut relay, 1, &rebuilt(&a));
    assert_eq!(count_orders(&poll_synced(&mut relay, START)), 0);
    relay.minion_reported(START, link, jid(1), id("top-1"), success()).unwrap();
    assert_eq!(progress(poll_synced(&mut relay, terms().deadline)), [Outcome::Expired]);
}

#[test]
fn a_job_running_on_a_host_that_is_replaced_becomes_unknown() {
    let (a, mut relay) = (member("a", "top/eu"), master());
    let link = attach_behind(&mut relay, 1, "eu-1", &a);
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![a.clone()]);
    relay.batch_received(START, link, batch("top-1", &a, Outcome::Running, true)).unwrap();
    relay.member_arrived(START, link, rebuilt(&a));
    assert_eq!(progress(poll_synced(&mut relay, START)), [Outcome::Running, Outcome::Unknown]);
}

#[test]
fn a_revoked_minion_is_sent_nothing_more() {
    let (a, mut relay) = (member("a", "top"), master());
    attach(&mut relay, 1, &a);
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![a.clone()]);
    relay.member_revoked(START, &a);
    let outputs = poll_synced(&mut relay, START);
    assert_eq!(count_orders(&outputs), 0);
    assert_eq!(progress(outputs).last(), Some(&Outcome::Cancelled));
}

#[test]
fn a_queued_job_follows_its_minion_to_another_site() {
    let (moved, mut relay) = (member("a", "top"), master());
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![member("a", "top/eu")]);
    relay.member_moved(&moved);
    attach(&mut relay, 1, &moved);
    assert_eq!(count_orders(&poll_synced(&mut relay, START)), 1);
}

#[test]
fn no_timer_expires_a_job_that_was_passed_on() {
    let (a, mut relay) = (member("a", "top"), master());
    let link = attach(&mut relay, 1, &a);
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![a.clone()]);
    poll_synced(&mut relay, START);
    relay.child_down(START, link);
    assert_eq!(progress(poll_synced(&mut relay, at(3_600_000))), [Outcome::Unknown]);
    assert_eq!(
        relay.open_outcomes(at(3_600_000), jid(1)).collect::<Vec<_>>(),
        [(&a.id, Outcome::Unknown, terms().deadline)]
    );
}

#[test]
fn only_the_holder_of_the_only_copy_may_say_that_a_job_expired() {
    for (has_second_copy, expected) in [(false, vec![Outcome::Expired]), (true, vec![])] {
        let (a, mut relay) = (member("a", "top/eu"), master());
        let link = attach_behind(&mut relay, 1, "eu-1", &a);
        relay.issue(START, &parcel(1, "top-1"), terms(), vec![a.clone()]);
        if has_second_copy {
            attach_behind(&mut relay, 2, "eu-2", &a);
        }
        relay.batch_received(START, link, batch("top-1", &a, Outcome::Expired, false)).unwrap();
        assert_eq!(progress(poll_synced(&mut relay, START)), expected);
    }
}

#[test]
fn a_repeat_is_passed_on_when_it_voids_the_proof_below() {
    let (a, mut relay) = (member("a", "top/eu/paris"), syndic());
    let link = attach_behind(&mut relay, 1, "paris-1", &a);
    for precedent in [Precedent::None, Precedent::Others] {
        let (parcel, terms, targets) = (parcel(1, "top-1"), Terms { precedent, ..terms() }, vec![a.clone()]);
        relay.dispatched(START, UPLINK, parcel.clone(), terms, targets.clone()).unwrap();
        assert!(
            poll_synced(&mut relay, START)
                .contains(&Output::Down(link, Down::Dispatch { parcel, terms, targets }))
        );
    }
}

#[test]
fn a_batch_is_acknowledged_only_after_its_commit() {
    let (a, mut relay) = (member("a", "top/eu"), master());
    let link = attach_behind(&mut relay, 1, "eu-1", &a);
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![a.clone()]);
    poll_synced(&mut relay, START);
    relay.batch_received(START, link, batch("top-1", &a, success(), true)).unwrap();
    let writes = vec![Write::Discharged(jid(1)), Write::Outcomes(jid(1), vec![(a.id.clone(), success())])];
    assert_eq!(
        poll(&mut relay, START),
        [Output::Progress(jid(1), a.id, success()), Output::Commit(2, writes)]
    );
    relay.committed(START, 2);
    assert_eq!(poll_synced(&mut relay, START), [Output::Down(link, Down::Delivered(1))]);
}

#[test]
fn only_the_link_that_took_a_batch_can_acknowledge_it() {
    let mut relay = syndic();
    let link = attach(&mut relay, 1, &member("a", "top/eu"));
    relay.minion_reported(START, link, jid(1), id("top-1"), success()).unwrap();
    assert!(poll_synced(&mut relay, at(10)).iter().any(|it| matches!(it, Output::Up(UPLINK, Up::Batch(_)))));
    relay.delivered(at(10), LinkId(7), 1);
    assert_eq!(relay.load().batches_undelivered, 1);
    relay.delivered(at(10), UPLINK, 1);
    assert_eq!(relay.load().batches_undelivered, 0);
}

#[test]
fn an_old_job_is_let_go_only_once_it_cannot_start() {
    let mut relay = master();
    relay.issue(START, &parcel(1, "top-1"), Terms { precedent: Precedent::Others, ..terms() }, members(1));
    relay.prune(START, Some(jid(2)));
    relay.prune(at(3_600_000), Some(jid(1)));
    assert!(relay.holds(jid(1)));
    relay.prune(at(3_600_000), Some(jid(2)));
    assert!(poll(&mut relay, at(3_601_000)).contains(&Output::Commit(1, vec![Write::Discharged(jid(1))])));
}

#[test]
fn after_a_reboot_a_parents_word_beats_a_wall_clock_that_stood_still() {
    for (has_parent, orders) in [(true, 0), (false, 1)] {
        let (a, mut relay) = (member("a", "top/eu"), syndic());
        let then = Anchor { boot: 1, moment: START, since_epoch: Duration::ZERO };
        let (from, targets) = (Some(id("top-1")), vec![a.clone()]);
        let taken =
            Note::Taken { parcel: parcel(1, "top-1"), terms: terms(), source: Source::Parent, from, targets };
        let held = Note::Changed(Change::Passed(Passed::Never), vec![a.id.clone()]);
        relay.restore(Anchor { boot: 2, ..then }, jid(1), vec![(then, vec![taken, held])]);
        attach(&mut relay, 1, &a);
        assert_eq!(count_orders(&poll_synced(&mut relay, at(4999))), 0);
        if has_parent {
            let over = Terms { deadline: START, precedent: Precedent::Yours, ..terms() };
            relay.dispatched(at(4999), UPLINK, parcel(1, "top-1"), over, vec![a]).unwrap();
        }
        assert_eq!(count_orders(&poll_synced(&mut relay, at(5000))), orders);
    }
}
