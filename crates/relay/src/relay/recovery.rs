//! Taking jobs up again after a restart, and letting go of those that nobody waits for.

use std::time::Duration;

use brine_proto::custody::{Anchor, Change, Note, Passed, Source};
use brine_proto::{JobId, Moment};

use super::custody::{Delivery, State};
use super::{Relay, Write};

/// After a reboot, how long a syndic waits for a parent to restate deadlines before it trusts its wall clock.
const ASK_PARENT: Duration = Duration::from_secs(5);

/// How long past its deadline a syndic tracks a job that is not known to run. The origin asks again anyway.
const LINGER: Duration = Duration::from_secs(600);

impl Relay {
    /// Replays a job's notes, each group with the clocks at its writing. Call it before any link is up.
    ///
    /// Nothing is decided until the next poll, so [`Relay::open_outcomes`] lists every turn that has no outcome
    /// on disk. A rollout that missed one would give that minion a second turn.
    pub fn restore(&mut self, now: Anchor, jid: JobId, log: Vec<(Anchor, Vec<Note>)>) {
        for (then, notes) in log {
            notes.into_iter().for_each(|note| self.replay(now, then, jid, note));
        }
        let Some(job) = self.jobs.get_mut(&jid).filter(|job| !job.deliveries.is_empty()) else {
            self.jobs.remove(&jid);
            return self.ledger.discharge(now.moment, jid);
        };
        job.deliveries
            .values_mut()
            .filter(|it| it.passed == Passed::Never)
            .for_each(|it| it.state = State::Held);
        self.restored.push(jid);
    }

    pub(super) fn take_up_restored(&mut self, now: Moment) {
        for jid in std::mem::take(&mut self.restored) {
            let deliveries = self.jobs.get(&jid).into_iter().flat_map(|job| &job.deliveries);
            let ids: Vec<_> =
                deliveries.filter(|(_, it)| it.via.is_none()).map(|(id, _)| id.clone()).collect();
            ids.iter().for_each(|id| self.advance(now, jid, id));
        }
    }

    /// Lets go of deliveries that nobody waits for: those long past their deadline and not known to run.
    /// Our own jobs are kept regardless until they fall below `oldest_kept`, and may leave the job cache.
    pub fn prune(&mut self, now: Moment, oldest_kept: Option<JobId>) {
        for serial in self.outbox.prune(now, &mut self.out) {
            self.ledger.write(now, Write::BatchDelivered(serial));
        }
        let mut doubtful = Vec::new();
        for (jid, id) in self.deliveries_where(|it| it.terms.deadline + LINGER <= now && !it.is_provisional) {
            let Some(&mut Delivery { source, state, .. }) = self.delivery(jid, &id) else { continue };
            match (source, state) {
                (Source::Own, State::Running) => {}
                (Source::Own, _) if oldest_kept.is_none_or(|oldest| jid >= oldest) => {}
                (_, State::Running) => doubtful.push((jid, id)),
                _ => self.finish(now, jid, &id),
            }
        }
        // The outcome may have gone up by another relay. Unless we hear that it still runs, it goes next time.
        doubtful.iter().for_each(|(jid, id)| self.detach_and_advance(now, *jid, id));
    }

    pub(super) fn trust_wall_clock_if_due(&mut self, now: Moment) {
        if self.trust_wall_clock_at.take_if(|due| *due <= now).is_some() {
            for (jid, id) in self.deliveries_where(|delivery| delivery.is_provisional) {
                self.delivery(jid, &id).into_iter().for_each(|delivery| delivery.is_provisional = false);
                self.advance(now, jid, &id);
            }
        }
    }

    fn replay(&mut self, now: Anchor, then: Anchor, jid: JobId, note: Note) {
        match note {
            Note::Taken { parcel, mut terms, source, from, targets } => {
                self.outbox.vouch_for(&parcel.origin);
                terms.deadline = then.carry(terms.deadline, now);
                let is_provisional = source != Source::Own && !then.is_same_boot(now);
                if is_provisional {
                    self.trust_wall_clock_at = Some(now.moment + ASK_PARENT);
                }
                self.hold(&parcel, &targets, |member| {
                    let fresh = Delivery::new(member, terms, source, from.clone());
                    Delivery { is_provisional, passed: Passed::Beyond, state: State::Lost, ..fresh }
                });
            }
            Note::Changed(change, ids) => {
                let Some(job) = self.jobs.get_mut(&jid) else { return };
                for id in ids {
                    match (&change, job.deliveries.get_mut(&id)) {
                        (_, None) => {}
                        (Change::Finished, Some(_)) => {
                            job.remove(&id);
                            self.open_deliveries -= 1;
                        }
                        (Change::Wish(wish), Some(delivery)) => delivery.terms.wish = *wish,
                        (Change::Passed(passed), Some(delivery)) => {
                            (delivery.passed, delivery.passed_on_disk) = (passed.clone(), passed.clone());
                        }
                    }
                }
            }
        }
    }
}
