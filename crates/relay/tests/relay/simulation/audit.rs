//! The promises, checked against what truly happened. Times are true times.

use std::collections::{BTreeMap, BTreeSet};

use brine_proto::local::Progress;
use brine_proto::wire::Member;
use brine_proto::{JobId, NodeId, Outcome};
use brine_relay::LinkId;

pub struct Audit {
    pub has_faults: bool,
    jobs: BTreeMap<JobId, Job>,
    /// By origin and minion.
    last_started: BTreeMap<(NodeId, NodeId), JobId>,
}

struct Job {
    origin: NodeId,
    /// `None` once a restart of the origin has ended the rollout.
    matched: Option<usize>,
    window: Option<usize>,
    released: BTreeMap<NodeId, Turn>,
    running: usize,
    crossed: BTreeSet<LinkId>,
    told: BTreeSet<u32>,
}

struct Turn {
    member: Member,
    deadline: u64,
    started: bool,
    /// The origin has heard a final outcome, which may not be on disk yet.
    ended: bool,
    recorded: Option<Outcome>,
}

impl Audit {
    pub fn new(has_faults: bool) -> Self {
        Self { has_faults, jobs: BTreeMap::new(), last_started: BTreeMap::new() }
    }

    pub fn issued(&mut self, jid: JobId, origin: &NodeId, matched: usize, window: Option<usize>) {
        let (released, running, crossed, told) = Default::default();
        let job =
            Job { origin: origin.clone(), matched: Some(matched), window, released, running, crossed, told };
        assert!(self.jobs.insert(jid, job).is_none());
    }

    pub fn released(&mut self, now: u64, jid: JobId, members: &[Member], deadline: u64) {
        let job = self.job(jid);
        for member in members {
            let turn =
                Turn { member: member.clone(), deadline, started: false, ended: false, recorded: None };
            assert!(job.released.insert(member.id.clone(), turn).is_none(), "{} had two turns", member.id);
        }
        let in_window = job.released.values().filter(|turn| !turn.ended && now < turn.deadline).count();
        assert!(job.window.is_none_or(|window| in_window <= window), "{jid} exceeds its window");
    }

    pub fn dispatched(&mut self, jid: JobId, link: LinkId) {
        let has_faults = self.has_faults;
        let job = self.job(jid);
        assert!(job.crossed.insert(link) || has_faults || job.window.is_some(), "{jid} crossed a link twice");
    }

    pub fn started(&mut self, now: u64, jid: JobId, id: &NodeId) {
        let turn = self.turn(jid, id);
        assert!(!std::mem::replace(&mut turn.started, true), "{jid} started twice on {id}");
        assert!(now < turn.deadline, "{jid} started on {id} after its deadline");
        assert_eq!(turn.recorded, None, "{jid} started on {id} after its outcome");
        self.job(jid).running += 1;
        let job = &self.jobs[&jid];
        match job.window {
            _ if self.has_faults => {}
            Some(window) => assert!(job.running <= window, "{jid} runs on too many minions"),
            None => {
                let last = self.last_started.insert((job.origin.clone(), id.clone()), jid);
                assert!(last < Some(jid), "{jid} started out of order on {id}");
            }
        }
    }

    pub fn finished(&mut self, jid: JobId) {
        self.job(jid).running -= 1;
    }

    pub fn heard(&mut self, jid: JobId, id: &NodeId, outcome: &Outcome) {
        self.turn(jid, id).ended |= outcome.is_final();
    }

    pub fn told(&mut self, jid: JobId, progress: Vec<(u32, Progress)>) {
        for (index, news) in progress {
            let told = &mut self.job(jid).told;
            assert!(!told.contains(&index), "{news:?} follows the last word on a minion of {jid}");
            told.extend(matches!(news, Progress::Ended(_) | Progress::Skipped).then_some(index));
        }
    }

    pub fn recorded(&mut self, jid: JobId, at: &NodeId, outcomes: Vec<(NodeId, Outcome)>) {
        assert_eq!(self.job(jid).origin, *at);
        for (id, outcome) in outcomes {
            assert!(self.has_faults || outcome.is_success(), "{jid} is {outcome:?} on {id} for no reason");
            let turn = self.turn(jid, &id);
            let is_true = match outcome {
                Outcome::Returned(_) => turn.started,
                Outcome::Expired | Outcome::Cancelled => !turn.started,
                Outcome::Interrupted => true,
                Outcome::Running | Outcome::Queued | Outcome::Unknown => false,
            };
            assert!(is_true, "{jid} was wrongly recorded as {outcome:?} on {id}");
            assert_eq!(turn.recorded.replace(outcome), None, "{jid} was recorded twice for {id}");
        }
    }

    pub fn settled(&mut self, jid: JobId, id: &NodeId) {
        assert!(self.turn(jid, id).recorded.is_some(), "{jid} was settled on {id} before its commit");
    }

    /// The turns that have no outcome on the origin's disk, with their deadlines.
    pub fn origin_restarted(&mut self, origin: &NodeId) -> Vec<(JobId, Member, u64)> {
        let mut open = Vec::new();
        for (&jid, job) in self.jobs.iter_mut().filter(|(_, job)| job.origin == *origin) {
            job.matched = None;
            let turns = job.released.values().filter(|turn| turn.recorded.is_none());
            open.extend(turns.map(|turn| (jid, turn.member.clone(), turn.deadline)));
        }
        open
    }

    pub fn assert_all_final(&self) {
        for (jid, job) in &self.jobs {
            assert!(job.matched.is_none_or(|count| count == job.released.len()), "{jid} skipped a minion");
            for (id, turn) in &job.released {
                assert!(turn.recorded.is_some(), "{jid} of {} has no final outcome on {id}", job.origin);
            }
        }
    }

    fn job(&mut self, jid: JobId) -> &mut Job {
        self.jobs.get_mut(&jid).expect("the job was issued")
    }

    fn turn(&mut self, jid: JobId, id: &NodeId) -> &mut Turn {
        self.job(jid).released.get_mut(id).expect("the job was released to this minion")
    }
}
