//! Jobs at their origin: issued, rolled out, cancelled, and taken up again after a restart.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_proto::local::{Batch, Share};
use brine_proto::wire::{Member, Parcel, Wish};
use brine_proto::{JobId, NodeId};
use brine_relay::{DEFAULT_TTL, Rollout, RolloutOutput, RolloutPlan, Source};

use super::disk::{Change, Sequel};
use super::world::{Event, World};
use super::{SECOND, Scenario};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A job as its origin stores it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub targets: Vec<Member>,
    pub ttl: Option<Duration>,
    pub batch: Option<Batch>,
}

pub struct Execution {
    pub rollout: Rollout,
    /// The store has it as a batch with turns to come.
    is_resumable: bool,
}

impl World {
    pub fn issue(&mut self, at: Option<usize>) {
        // Half of the jobs cross the whole tree.
        let index = at.unwrap_or(if self.rng.bool() { 0 } else { self.rng.usize(..self.stations.len()) });
        self.drive_station(index);
        let plan = self.plan(index);
        let station = &mut self.stations[index];
        if !station.is_up || station.relay.is_full() || plan.targets.is_empty() {
            return;
        }
        assert!(self.now >= station.disk.full_until, "{} takes a job with a full disk", station.id);
        let is_endless = self.scenario == Scenario::Storm && self.rng.u8(..5) == 0;
        let jid = self.audit.issued(&station.id, &plan, is_endless);
        let with_presence = |it: &Member| (it.clone(), station.relay.route(it, Source::Own).is_some());
        let minions = plan.targets.iter().map(with_presence).collect();
        let rollout =
            Rollout::new(RolloutPlan { minions, ttl: plan.ttl, timeout: TIMEOUT, batch: plan.batch.clone() });
        station.executions.insert(jid, Execution { rollout, is_resumable: plan.batch.is_some() });
        station.disk.unhurried.push(Change::Issued(jid, plan));
        self.poll_executions(index);
        self.flush(index);
        self.commit(index, Vec::new(), Sequel::PrintId(jid));
        self.drive_station(index);
        if is_endless {
            let time = self.now + self.delay(30 * SECOND);
            self.schedule(time, Event::Cancel(index, jid));
        }
    }

    /// The operator tries until the origin confirms it.
    pub fn cancel(&mut self, index: usize, jid: JobId) {
        if !self.audit.awaits_cancel(jid) {
            return;
        }
        self.schedule(self.now + 20 * SECOND, Event::Cancel(index, jid));
        if !self.stations[index].is_up {
            return;
        }
        self.stations[index].executions.get_mut(&jid).into_iter().for_each(|it| it.rollout.halt());
        self.poll_executions(index);
        let station = &mut self.stations[index];
        let now = station.clock.read(self.now);
        let ids: Vec<_> = station.relay.open_outcomes(now, jid).map(|(id, ..)| id.clone()).collect();
        station.relay.withdraw(now, jid, &ids, Wish::Stop);
        self.flush(index);
        self.commit(index, Vec::new(), Sequel::ConfirmCancel(jid));
        self.drive_station(index);
    }

    pub fn poll_executions(&mut self, index: usize) {
        let station = &mut self.stations[index];
        let now = station.clock.read(self.now);
        for (&jid, Execution { rollout, .. }) in &mut station.executions {
            rollout.poll(now);
            self.audit.told(jid, rollout.take_progress());
            while let Some(output) = rollout.next_output() {
                match output {
                    RolloutOutput::Issue(terms, targets) => {
                        let deadline =
                            (terms.wish == Wish::Start).then(|| station.clock.true_time(terms.deadline));
                        self.audit.released(self.now, jid, &targets, deadline);
                        let parcel = Parcel {
                            jid,
                            origin: station.id.clone(),
                            body: Default::default(),
                            for_syndics: Vec::new(),
                        };
                        station.relay.issue(now, &parcel, terms, targets);
                    }
                    RolloutOutput::Withdraw(ids) => station.relay.withdraw(now, jid, &ids, Wish::Withdraw),
                }
            }
        }
    }

    pub fn retire_executions(&mut self, index: usize) {
        let mut released = Vec::new();
        self.stations[index].executions.retain(|jid, Execution { rollout, is_resumable }| {
            released.extend((rollout.is_released() && std::mem::take(is_resumable)).then_some(*jid));
            !(rollout.is_released() && rollout.is_told())
        });
        if !released.is_empty() {
            self.flush(index);
            self.stations[index].disk.unhurried.extend(released.into_iter().map(Change::Released));
        }
    }

    pub fn resume_executions(&mut self, index: usize) {
        let station = &mut self.stations[index];
        let (now, disk) = (station.clock.read(self.now), &station.disk);
        for jid in self.audit.jobs_of(&station.id) {
            let open: Vec<_> =
                station.relay.open_outcomes(now, jid).map(|(id, it, due)| (id.clone(), it, due)).collect();
            let deadlines = open.iter().map(|(id, _, due)| (id.clone(), station.clock.true_time(*due)));
            self.audit.restored(jid, disk.issued.contains_key(&jid), deadlines.collect());
            if disk.rollouts.contains(&jid) {
                let Plan { targets, ttl, batch } = disk.issued[&jid].clone();
                let ended = disk
                    .outcomes
                    .get(&jid)
                    .into_iter()
                    .flatten()
                    .map(|(id, it)| (id.clone(), it.clone(), now));
                let minions = targets.into_iter().map(|member| (member, true)).collect();
                let plan = RolloutPlan { minions, ttl: ttl.or(Some(DEFAULT_TTL)), timeout: TIMEOUT, batch };
                let rollout = Rollout::resume(now, plan, ended.chain(open).collect());
                station.executions.insert(jid, Execution { rollout, is_resumable: true });
            }
        }
    }

    fn plan(&mut self, index: usize) -> Plan {
        let (rng, station) = (&mut self.rng, &self.stations[index]);
        let targets: Vec<_> = (self.hosts.iter())
            .filter(|host| station.site.contains(&host.member.site) && rng.u8(..5) > 0)
            .filter(|host| !host.is_own || host.member.site != station.site || host.relays.start == index)
            .map(|host| host.member.clone())
            .collect();
        let (ttls, has_batches): (&[_], _) = match self.scenario {
            Scenario::Calm | Scenario::Absence => (&[None, Some(0), Some(2), Some(20)], true),
            Scenario::AbsenceAndRestarts => (&[Some(20), Some(100)], false),
            Scenario::CutOff => (&[Some(300)], false),
            Scenario::Storm => (&[None, None, Some(0), Some(1), Some(2), Some(20), Some(100)], true),
        };
        let sites: BTreeSet<_> = targets.iter().map(|member| member.site.name()).collect();
        let mut site_order: Vec<_> = sites.into_iter().filter(|_| rng.bool()).map(String::from).collect();
        rng.shuffle(&mut site_order);
        let batch = (has_batches && rng.u8(..3) == 0).then(|| Batch {
            size: Share::Count(rng.usize(1..4)),
            wait: Duration::from_millis(rng.u64(..300)),
            max_failures: rng.bool().then(|| Share::Count(rng.usize(1..4))),
            site_order,
        });
        Plan { targets, ttl: ttls[rng.usize(..ttls.len())].map(Duration::from_secs), batch }
    }
}

impl Plan {
    /// The minion's place in the order of sites.
    pub fn stage_of(&self, id: &NodeId) -> usize {
        let site = &self.targets.iter().find(|member| member.id == *id).expect("it was matched").site;
        let order = self.batch.iter().flat_map(|batch| &batch.site_order);
        order.take_while(|name| !site.names().any(|it| it == *name)).count()
    }
}
