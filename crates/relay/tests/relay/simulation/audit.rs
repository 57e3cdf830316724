//! The promises, checked against what truly happened. Times are true times.
//!
//! These are the only allowances:
//!
//! - A relay that reboots and has no parent to ask must believe its wall clock. If that was set back, the jobs
//!   that it holds may start late by as much. A clock that is honest or jumps forward excuses nothing.
//!   A second start is never excused, though a copy that is later than a minion remembers its jobs could cause one.
//! - A minion that cannot write its journal fails the job, and cannot remember that through a crash. A copy that
//!   is still on its way may then start, once.
//! - Jobs start in order through any fault where one path leads to the minion. Where two relays share a site,
//!   each may hold a job that the other cannot know of.
//! - Through faults, a job on a stock minion may stay unknown. It still starts at most once, and in time.
//! - The jobs that a syndic issued lose their record with its disk. They still start at most once, and in time.

use std::collections::{BTreeMap, BTreeSet};

use brine_proto::local::Progress;
use brine_proto::wire::Member;
use brine_proto::{JobId, NodeId, Outcome, SitePath};
use brine_relay::LinkId;

use super::Scenario;
use super::operator::Plan;
use crate::support::jid;

/// The return code of a job that a minion could not journal.
pub const NO_JOURNAL: i32 = 28;

pub struct Audit {
    /// Minions that are away from the start.
    pub absent: BTreeSet<NodeId>,
    pub has_one_path: BTreeSet<NodeId>,
    scenario: Scenario,
    jobs: BTreeMap<JobId, Job>,
    /// By origin and minion.
    last_started: BTreeMap<(NodeId, NodeId), JobId>,
}

struct Job {
    origin: NodeId,
    plan: Plan,
    /// It runs until it is stopped.
    is_endless: bool,
    is_printed: bool,
    is_cancelled: bool,
    /// Its origin has no record of it.
    is_lost: bool,
    /// How much time wall clocks have hidden from its holders.
    hidden: u64,
    turns: BTreeMap<NodeId, Turn>,
    crossed: BTreeSet<LinkId>,
    told: BTreeSet<u32>,
}

#[derive(Default)]
struct Turn {
    deadline: u64,
    /// The deadline as the origin has it since its last restart.
    holds_place_until: u64,
    started: bool,
    retcode: Option<i32>,
    was_interrupted: bool,
    /// The final outcome that the origin has heard, which may not be on disk yet.
    heard: Option<Outcome>,
    recorded: Option<Outcome>,
}

impl Audit {
    pub fn new(scenario: Scenario) -> Self {
        let (absent, has_one_path, jobs, last_started) = Default::default();
        Self { absent, has_one_path, scenario, jobs, last_started }
    }

    pub fn issued(&mut self, origin: &NodeId, plan: &Plan, is_endless: bool) -> JobId {
        let (jid, origin, plan) = (jid(self.jobs.len() as u64 + 1), origin.clone(), plan.clone());
        let (is_printed, is_cancelled, is_lost, hidden, turns, crossed, told) = Default::default();
        self.jobs.insert(
            jid,
            Job { origin, plan, is_endless, is_printed, is_cancelled, is_lost, hidden, turns, crossed, told },
        );
        jid
    }

    pub fn printed(&mut self, jid: JobId) {
        self.job(jid).is_printed = true;
    }

    pub fn cancelled(&mut self, jid: JobId) {
        self.job(jid).is_cancelled = true;
    }

    pub fn is_endless(&self, jid: JobId) -> bool {
        self.jobs[&jid].is_endless && !self.jobs[&jid].is_lost
    }

    pub fn awaits_cancel(&self, jid: JobId) -> bool {
        self.is_endless(jid) && !self.jobs[&jid].is_cancelled
    }

    pub fn jobs_of(&self, origin: &NodeId) -> Vec<JobId> {
        self.jobs
            .iter()
            .filter(|(_, job)| job.origin == *origin && !job.is_lost)
            .map(|(jid, _)| *jid)
            .collect()
    }

    pub fn time_was_hidden(&mut self, jid: JobId, hidden: u64) {
        self.job(jid).hidden += hidden;
    }

    pub fn wiped(&mut self, origin: &NodeId) {
        self.jobs_of(origin).into_iter().for_each(|jid| self.job(jid).is_lost = true);
    }

    /// The origin has restarted, and these minions are the ones it waits for, until these deadlines.
    pub fn restored(&mut self, jid: JobId, is_on_disk: bool, open: BTreeMap<NodeId, u64>) {
        let job = self.job(jid);
        assert!(is_on_disk || !job.is_printed, "the id of {jid} was printed before its commit");
        job.is_lost = !is_on_disk;
        job.told.clear();
        job.turns.retain(|id, turn| {
            turn.holds_place_until = open.get(id).copied().unwrap_or(0);
            // An outcome that the restart has just proved is not on disk yet.
            turn.heard = turn.recorded.clone();
            let is_remembered = turn.recorded.is_some() || open.contains_key(id);
            assert!(is_remembered || !turn.started, "{jid} started on {id}, and its origin forgot");
            is_remembered
        });
    }

    /// `deadline` is absent where the turn is only to be recorded as cancelled.
    pub fn released(&mut self, now: u64, jid: JobId, members: &[Member], deadline: Option<u64>) {
        let job = self.job(jid);
        for Member { id, .. } in members {
            let deadline = deadline.unwrap_or(0);
            let turn = Turn { deadline, holds_place_until: deadline, ..Turn::default() };
            assert!(job.turns.insert(id.clone(), turn).is_none(), "{id} had two turns at {jid}");
        }
        let Some(batch) = job.plan.batch.as_ref().filter(|_| deadline.is_some()) else { return };
        assert!(!job.is_cancelled, "{jid} goes on after it was cancelled");
        let placed: Vec<_> =
            job.turns.iter().filter(|(_, it)| it.heard.is_none() && now < it.holds_place_until).collect();
        let (matched, stage) = (job.plan.targets.len(), job.plan.stage_of(&members[0].id));
        assert!(placed.len() <= batch.size.of(matched), "{jid} exceeds its window");
        assert!(placed.iter().all(|(id, _)| job.plan.stage_of(id) == stage), "{jid} is in two sites at once");
        let mut waiting = job.plan.targets.iter().filter(|it| !job.turns.contains_key(&it.id));
        assert!(waiting.all(|it| job.plan.stage_of(&it.id) >= stage), "{jid} skipped a site");
        let has_failed =
            |it: &&Outcome| matches!(it, Outcome::Returned(_) | Outcome::Interrupted) && !it.is_success();
        let failures = job.turns.values().flat_map(|turn| &turn.heard).filter(has_failed).count();
        assert!(
            batch.max_failures.is_none_or(|most| failures < most.of(matched)),
            "{jid} goes on after its failures"
        );
    }

    pub fn dispatched(&mut self, jid: JobId, link: LinkId) {
        let is_calm = self.scenario == Scenario::Calm;
        let job = self.job(jid);
        assert!(
            job.crossed.insert(link) || !is_calm || job.plan.batch.is_some(),
            "{jid} crossed a link twice"
        );
    }

    pub fn started(&mut self, now: u64, jid: JobId, id: &NodeId) {
        let hidden = self.job(jid).hidden;
        let turn = self.turn(jid, id);
        assert!(!std::mem::replace(&mut turn.started, true), "{jid} started twice on {id}");
        assert!(now < turn.deadline + hidden, "{jid} started on {id} after its deadline");
        let was_refused = |it: &Outcome| matches!(it, Outcome::Returned(it) if it.retcode == NO_JOURNAL);
        assert!(
            turn.heard.iter().chain(&turn.recorded).all(was_refused),
            "{jid} started on {id} after its outcome"
        );
        let (job, is_stormy) = (&self.jobs[&jid], self.scenario == Scenario::Storm);
        match &job.plan.batch {
            Some(batch) => {
                let running =
                    job.turns.values().filter(|turn| turn.started && turn.retcode.is_none()).count();
                assert!(
                    is_stormy || running <= batch.size.of(job.plan.targets.len()),
                    "{jid} runs on too many minions"
                );
            }
            None if !job.is_lost && (self.scenario == Scenario::Calm || self.has_one_path.contains(id)) => {
                let last = self.last_started.insert((job.origin.clone(), id.clone()), jid);
                assert!(last < Some(jid), "{jid} started out of order on {id}");
            }
            None => {}
        }
    }

    pub fn finished(&mut self, jid: JobId, id: &NodeId, retcode: i32) {
        self.turn(jid, id).retcode = Some(retcode);
    }

    /// The minion died while its journal had the job as started.
    pub fn interrupted(&mut self, jid: JobId, id: &NodeId) {
        self.turn(jid, id).was_interrupted = true;
    }

    pub fn heard(&mut self, jid: JobId, id: &NodeId, outcome: &Outcome) {
        if outcome.is_final() {
            self.turn(jid, id).heard = Some(outcome.clone());
        }
    }

    pub fn told(&mut self, jid: JobId, progress: Vec<(u32, Progress)>) {
        for (index, news) in progress {
            let told = &mut self.job(jid).told;
            assert!(!told.contains(&index), "{news:?} follows the last word on a minion of {jid}");
            told.extend(matches!(news, Progress::Ended(_) | Progress::Skipped).then_some(index));
        }
    }

    pub fn recorded(&mut self, jid: JobId, at: &NodeId, id: &NodeId, outcome: &Outcome) {
        assert_eq!(self.job(jid).origin, *at);
        let Plan { ttl, batch, .. } = &self.jobs[&jid].plan;
        let is_expected = match outcome {
            _ if self.scenario == Scenario::Storm => true,
            Outcome::Expired => self.absent.contains(id),
            // An operator who set no TTL gives up on the absent, which may also halt a batch.
            Outcome::Cancelled => {
                ttl.is_none() && (self.absent.contains(id) || batch.is_some() && !self.absent.is_empty())
            }
            _ => outcome.is_success(),
        };
        assert!(is_expected, "{jid} is {outcome:?} on {id} for no reason");
        let turn = self.turn(jid, id);
        let is_true = match outcome {
            Outcome::Returned(result) => turn.retcode == Some(result.retcode) || result.retcode == NO_JOURNAL,
            Outcome::Expired | Outcome::Cancelled => !turn.started,
            Outcome::Interrupted => turn.was_interrupted,
            Outcome::Running | Outcome::Queued | Outcome::Unknown => false,
        };
        assert!(is_true, "{jid} was wrongly recorded as {outcome:?} on {id}");
        assert_eq!(turn.recorded.replace(outcome.clone()), None, "{jid} was recorded twice for {id}");
    }

    /// A minion or syndic is told that it may let go of an outcome.
    pub fn acknowledged(&mut self, jid: JobId, id: &NodeId) {
        let is_safe = self.job(jid).is_lost || self.turn(jid, id).recorded.is_some();
        assert!(is_safe, "the outcome of {jid} on {id} was acknowledged before its commit");
    }

    pub fn assert_started_in(&self, site: &SitePath) {
        for (jid, job) in &self.jobs {
            for Member { id, .. } in job.plan.targets.iter().filter(|member| site.contains(&member.site)) {
                assert!(job.turns[id].started, "{jid} of {} has not reached {id} in {site}", job.origin);
            }
        }
    }

    pub fn assert_all_final(&self) {
        for (jid, job) in self.jobs.iter().filter(|(_, job)| !job.is_lost) {
            let is_certain = |it: &&Member| !it.is_stock() || self.scenario != Scenario::Storm;
            for Member { id, .. } in job.plan.targets.iter().filter(is_certain) {
                let is_final = job.turns.get(id).is_some_and(|turn| turn.recorded.is_some());
                assert!(is_final, "{jid} of {} has no final outcome on {id}", job.origin);
            }
        }
    }

    pub fn has_unknowns(&self, origin: &NodeId) -> bool {
        let mut turns =
            self.jobs.values().filter(|job| job.origin == *origin).flat_map(|job| job.turns.values());
        turns.any(|turn| turn.recorded.is_none())
    }

    fn job(&mut self, jid: JobId) -> &mut Job {
        self.jobs.get_mut(&jid).expect("the job was issued")
    }

    fn turn(&mut self, jid: JobId, id: &NodeId) -> &mut Turn {
        self.job(jid).turns.get_mut(id).unwrap_or_else(|| panic!("{id} has {jid} without a turn"))
    }
}
