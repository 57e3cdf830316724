//! Jobs that minions may be running. Nothing acknowledges a job, so we ask now and then. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use brine_proto::{JobId, NodeId, Outcome};
use tokio::time::Instant;

use crate::own_jobs::OwnJob;

/// Most jobs return before they are asked after, which costs the minion a process.
pub(crate) const FIRST_QUESTION: Duration = Duration::from_secs(3);
/// A job that is not found may be just starting, or sending its return.
const MISSES_TO_GIVE_UP: u8 = 2;
const MAX_UNANSWERED: u8 = 3;

#[derive(Default)]
pub(crate) struct Watches(BTreeMap<NodeId, BTreeMap<JobId, Watch>>);

struct Watch {
    origin: NodeId,
    ask_at: Instant,
    misses: u8,
    unanswered: u8,
    stopping: Option<Stopping>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stopping {
    Wanted,
    /// The minion found the job, and signalled it.
    Signalled,
    Resisted,
}

pub(crate) struct Finding {
    pub id: NodeId,
    pub jid: JobId,
    pub origin: NodeId,
    pub outcome: Outcome,
}

impl Watches {
    pub fn start(&mut self, id: &NodeId, jid: JobId, origin: &NodeId, ask_at: Instant, must_stop: bool) {
        let new = || Watch { origin: origin.clone(), ask_at, misses: 0, unanswered: 0, stopping: None };
        let watch = self.0.entry(id.clone()).or_default().entry(jid).or_insert_with(new);
        watch.ask_at = watch.ask_at.min(ask_at);
        if must_stop {
            watch.stopping.get_or_insert(Stopping::Wanted);
        }
    }

    /// Returns the job's origin, if it was watched.
    pub fn end(&mut self, id: &NodeId, jid: JobId) -> Option<NodeId> {
        let jobs = self.0.get_mut(id)?;
        let watch = jobs.remove(&jid)?;
        if jobs.is_empty() {
            self.0.remove(id);
        }
        Some(watch.origin)
    }

    /// The relay orders its jobs again if it comes back.
    pub fn forget(&mut self, id: &NodeId) {
        self.0.remove(id);
    }

    /// The questions to publish, and the jobs of minions that have stopped answering them.
    pub fn due(&mut self, now: Instant, interval: Duration) -> (BTreeMap<OwnJob, Vec<NodeId>>, Vec<Finding>) {
        let (mut questions, mut silent) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (id, jobs) in &mut self.0 {
            let is_due = |watch: &Watch| watch.ask_at <= now && watch.unanswered <= MAX_UNANSWERED;
            for (&jid, watch) in jobs.iter_mut().filter(|(_, watch)| is_due(watch)) {
                (watch.ask_at, watch.unanswered) = (now + interval, watch.unanswered + 1);
                if watch.unanswered > MAX_UNANSWERED {
                    let origin = watch.origin.clone();
                    silent.push(Finding { id: id.clone(), jid, origin, outcome: Outcome::Unknown });
                    continue;
                }
                let question = match watch.stopping {
                    None | Some(Stopping::Signalled) => OwnJob::Find(jid),
                    Some(Stopping::Wanted) => OwnJob::Terminate(jid),
                    Some(Stopping::Resisted) => OwnJob::Kill(jid),
                };
                questions.entry(question).or_default().push(id.clone());
            }
        }
        (questions, silent)
    }

    /// Takes the minion's answer to any question about a job.
    pub fn answered(&mut self, now: Instant, id: &NodeId, jid: JobId, was_found: bool) -> Option<Finding> {
        let watch = self.0.get_mut(id)?.get_mut(&jid)?;
        (watch.unanswered, watch.misses) = (0, if was_found { 0 } else { watch.misses + 1 });
        if watch.stopping.is_some() || !was_found {
            watch.ask_at = watch.ask_at.min(now + FIRST_QUESTION / 3);
        }
        let (origin, was_signalled) =
            (watch.origin.clone(), watch.stopping.is_some_and(|it| it != Stopping::Wanted));
        let outcome = if was_found {
            watch.stopping = watch.stopping.map(|stopping| match stopping {
                Stopping::Wanted | Stopping::Resisted => Stopping::Signalled,
                Stopping::Signalled => Stopping::Resisted,
            });
            Outcome::Running
        } else if watch.misses >= MISSES_TO_GIVE_UP {
            self.end(id, jid);
            if was_signalled { Outcome::Interrupted } else { Outcome::Unknown }
        } else {
            if watch.stopping.is_none() {
                watch.ask_at = now + FIRST_QUESTION;
            }
            return None;
        };
        Some(Finding { id: id.clone(), jid, origin, outcome })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(10);

    /// The questions that a minion gets which gives these answers, and the outcomes that follow.
    fn converse(must_stop: bool, answers: &[Option<bool>]) -> (String, Vec<&'static str>) {
        let (id, jid, mut now) = ("a".parse().unwrap(), JobId::next(None, 1, 0), Instant::now());
        let (mut watches, mut asked, mut outcomes) = (Watches::default(), Vec::new(), Vec::new());
        watches.start(&id, jid, &id, now, must_stop);
        for answer in answers {
            let (questions, silent) = watches.due(now, INTERVAL);
            asked.extend(questions.keys().map(|it| it.to_string().split('_').nth(1).unwrap().to_owned()));
            let found = answer.and_then(|was_found| watches.answered(now, &id, jid, was_found));
            outcomes.extend(silent.into_iter().chain(found).map(|it| it.outcome.name()));
            now += INTERVAL;
        }
        (asked.join(" "), outcomes)
    }

    #[test]
    fn a_job_that_vanishes_is_unknown_and_one_that_we_killed_is_interrupted() {
        let [yes, no] = [Some(true), Some(false)];
        assert_eq!(
            converse(false, &[no, yes, no, no, no]),
            ("find find find find".into(), vec!["running", "unknown"])
        );
        assert_eq!(converse(true, &[no, no]), ("term term".into(), vec!["unknown"]));
        let (asked, outcomes) = converse(true, &[yes, yes, yes, no, no]);
        assert_eq!((asked.as_str(), outcomes.last()), ("term find kill find find", Some(&"interrupted")));
    }

    #[test]
    fn a_silent_minion_is_not_asked_for_ever_and_may_still_answer() {
        let answers = [None, None, None, None, None, Some(true), None];
        assert_eq!(converse(false, &answers), ("find find find find".into(), vec!["unknown", "running"]));
    }
}
