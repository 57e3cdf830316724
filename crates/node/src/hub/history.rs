//! Jobs issued at syndics, copied into the job cache of every relay above them.
//!
//! Each syndic keeps a log of pieces and each parent's place in it, and sends one message at a time.

use brine_proto::record::{HistoryEntry, HistoryPart};
use brine_proto::wire::{Down, Up};
use brine_proto::{JobId, NodeId, Outcome, Role};
use brine_relay::{Below, LinkId, Source, Violation};
use brine_store::Change;

use super::Hub;

/// Outcomes are cut into pieces of about this size.
const PIECE_BYTES: usize = 1 << 20;

/// Where the sending of history stands on one link.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) enum Archiving {
    #[default]
    Idle,
    /// `again`: more has been logged since the reading began.
    Reading {
        again: bool,
    },
    Sent(u64),
}

impl Hub {
    /// Logs a piece of a job issued here, with the next commit.
    pub(super) fn log_for_parents(&mut self, jid: JobId, part: impl FnOnce() -> HistoryPart) {
        let own = &self.credentials.identity;
        if own.role == Role::Syndic {
            self.unhurried.push(Change::ForParents(HistoryEntry {
                jid,
                site: own.site.clone(),
                part: part(),
            }));
            self.has_new_history = true;
        }
    }

    pub(super) fn log_outcomes_for_parents(&mut self, jid: JobId, mut outcomes: &[(NodeId, Outcome)]) {
        while self.office.is_none() && !outcomes.is_empty() {
            let mut bytes = 0;
            let is_last = |(_, outcome): &(NodeId, Outcome)| {
                bytes += if let Outcome::Returned(result) = outcome { result.data.len() } else { 0 };
                bytes >= PIECE_BYTES
            };
            let piece;
            (piece, outcomes) =
                outcomes.split_at(outcomes.iter().position(is_last).map_or(outcomes.len(), |it| it + 1));
            self.log_for_parents(jid, || HistoryPart::Outcomes(piece.to_vec()));
        }
    }

    pub(super) fn history_received(
        &mut self,
        link: LinkId,
        through: u64,
        mut entries: Vec<HistoryEntry>,
    ) -> Result<(), Violation> {
        let Some(Below::Syndic(subtree)) = self.relay.child(link).map(|child| &child.kind) else {
            return Err(Violation("it sent job history, and is no syndic below this relay".into()));
        };
        for HistoryEntry { jid, site, part } in &mut entries {
            let is_sound = match part {
                HistoryPart::Issued(issued, targets) => {
                    let is_sound = issued.job.jid == *jid && targets.iter().all(|it| site.contains(&it.site));
                    // Outcomes count only for a job's targets. It is no offence: the minion may have moved.
                    targets
                        .retain(|it| self.roster.get(&it.id).is_none_or(|known| site.contains(&known.site)));
                    is_sound
                }
                HistoryPart::Outcomes(outcomes) => outcomes.iter().all(|(_, outcome)| outcome.is_final()),
                HistoryPart::Guest(guest, _) => site.contains(&guest.site),
            };
            if !is_sound || !subtree.contains(site) {
                return Err(Violation(format!("its history of job {jid} at site {site} is not its to tell")));
            }
        }
        for entry in entries {
            let jid = entry.jid;
            if self.office.is_none() {
                self.unhurried.push(Change::ForParents(entry.clone()));
                self.has_new_history = true;
            }
            self.unhurried.push(Change::FromBelow(entry));
            self.refresh(jid);
        }
        self.commit_intake(Vec::new(), move |hub| hub.send_down(link, Down::Archived(through)));
        Ok(())
    }

    pub(super) fn history_archived(&mut self, link: LinkId, through: u64) {
        if let Some(parent) =
            self.parents.get_mut(&link).filter(|it| it.archiving == Archiving::Sent(through))
        {
            parent.archiving = Archiving::Idle;
            let change = Change::Archived { parent: parent.identity.id.clone(), through };
            self.commit(vec![change], move |hub, synced| {
                synced.into_iter().for_each(|()| hub.send_history(link))
            });
        }
    }

    /// Call it after a flush.
    pub(super) fn send_new_history(&mut self) {
        if std::mem::take(&mut self.has_new_history) {
            let links: Vec<_> = self.welcomed_parents().map(|(link, _)| link).collect();
            links.into_iter().for_each(|link| self.send_history(link));
        }
    }

    pub(super) fn send_history(&mut self, link: LinkId) {
        let Some(parent) = self.parents.get_mut(&link).filter(|it| it.source == Source::Parent) else {
            return;
        };
        match &mut parent.archiving {
            Archiving::Idle => parent.archiving = Archiving::Reading { again: false },
            Archiving::Reading { again } => return *again = true,
            Archiving::Sent(_) => return,
        }
        let (hub, id) = (self.handle.clone(), parent.identity.id.clone());
        self.store.read(move |cache| {
            let next = cache.history_for(&id).inspect_err(|error| log::error!("{error:#}"));
            hub.tell(move |hub| hub.history_read(link, next.ok().flatten()));
        });
    }

    fn history_read(&mut self, link: LinkId, next: Option<(u64, Vec<HistoryEntry>)>) {
        let Some(parent) = self.parents.get_mut(&link) else { return };
        if let Some((through, mut entries)) = next {
            // A parent would expel us for jobs from before the topology moved us.
            entries.retain(|entry| self.credentials.identity.site.contains(&entry.site));
            parent.archiving = Archiving::Sent(through);
            parent.sender.send(&Up::History { through, entries });
        } else if std::mem::take(&mut parent.archiving) == (Archiving::Reading { again: true }) {
            self.send_history(link);
        }
    }
}
