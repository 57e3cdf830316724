//! Jobs issued here: from a target to a stored job, and from its reports to the operator.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use brine_proto::local::{Exec, Response};
use brine_proto::record::IssuedJob;
use brine_proto::wire::{MAX_JOB_BYTES, Member, Parcel, Terms};
use brine_proto::{Job, JobId, Moment, NodeId, Outcome, SitePath, TargetSpec};
use brine_relay::{DEFAULT_TTL, Rollout, RolloutOutput, RolloutPlan, Source, first_terms};
use brine_store::{Change, OpenJob};
use brine_target::Target;

use super::Hub;
use crate::socket::Client;
use crate::{clock, profile};

pub(super) struct Execution {
    parcel: Parcel,
    rollout: Rollout,
    /// Absent once the operator has heard all, or has gone.
    client: Option<Client>,
}

impl Execution {
    pub fn next_deadline(&self) -> Option<Moment> {
        self.rollout.next_deadline()
    }
}

impl Hub {
    pub(super) fn preview(&self, target: &TargetSpec, client: &Client) {
        match self.resolve(target) {
            Ok(members) => {
                client.send(Response::Matched(members.into_iter().map(|member| member.id).collect()))
            }
            Err(error) => client.refuse(error),
        }
    }

    pub(super) fn exec(&mut self, exec: Exec, client: Client) {
        let _timer = profile::time("origin: new job");
        if self.stop_at.is_some() {
            return client.fail("the node is stopping; the job was not issued");
        }
        if self.relay.is_full() {
            return client.fail("too many jobs are waiting for minions; the job was not issued");
        }
        let minions = match self.resolve(&exec.target) {
            Ok(members) if members.is_empty() => return client.send(Response::NoMatch),
            Ok(members) => self.choose(members, exec.subset),
            Err(error) => return client.refuse(error),
        };
        let jid =
            JobId::next(self.last_jid, clock::since_epoch().as_millis() as u64, self.config().origin_tag());
        let user = exec.sudo_user.map_or(client.user.clone(), |name| format!("sudo_{name}"));
        let job = Job { jid, origin: self.config().id.clone(), user, work: exec.work };
        let parcel = Parcel::new(&job);
        if parcel.body.len() > MAX_JOB_BYTES {
            return client
                .refuse(format!("the job's arguments are above the limit of {MAX_JOB_BYTES} bytes"));
        }
        self.last_jid = Some(jid);
        let ttl = exec.ttl.unwrap_or(DEFAULT_TTL);
        let issued = Box::new(IssuedJob { job, target: exec.target, ttl, batched: exec.batch.is_some() });
        let targets = minions.iter().map(|(member, _)| member.clone()).collect();
        let plan = RolloutPlan { minions, ttl: exec.ttl, timeout: exec.timeout, batch: exec.batch };
        self.commit(vec![Change::Issued(issued, targets)], move |hub, synced| {
            if let Err(error) = synced {
                return client.fail(format!("the job was not issued: {error}"));
            }
            client.send(started(jid, &plan.minions));
            let client = Some(client).filter(|_| !exec.detach);
            hub.executions.insert(jid, Execution { parcel, rollout: Rollout::new(plan), client });
        });
    }

    /// Takes up the jobs that were open when the node stopped. Any of them may have reached its minion, so
    /// only the minion can say what became of it. A batch is not resumed: it starts nowhere else.
    pub(super) fn restore_jobs(&mut self, jobs: Vec<OpenJob>) {
        let now = clock::now();
        for OpenJob { issued, pending, withdrawn } in jobs {
            let (jid, parcel) = (issued.job.jid, Parcel::new(&issued.job));
            let age = clock::since_epoch().checked_sub(Duration::from_millis(jid.unix_millis()));
            // A clock that has gone back cannot say how much of the TTL is left.
            let deadline = now + age.map_or(Duration::ZERO, |age| issued.ttl.saturating_sub(age));
            let terms =
                Terms { deadline, repeat: true, withdrawn: issued.batched, ..first_terms(now, issued.ttl) };
            self.relay.issue(now, &parcel, terms, pending);
            self.relay.issue(now, &parcel, Terms { withdrawn: true, ..terms }, withdrawn);
            if !self.relay.holds(jid) {
                self.unhurried.push(Change::Discharged(jid));
            }
        }
        self.roster.members().for_each(|member| self.relay.member_moved(member));
    }

    /// Returns whether a rollout was listening.
    pub(super) fn observe(&mut self, now: Moment, jid: JobId, id: &NodeId, outcome: Outcome) -> bool {
        self.executions.get_mut(&jid).map(|execution| execution.rollout.observe(now, id, outcome)).is_some()
    }

    pub(super) fn poll_executions(&mut self, now: Moment) {
        for (&jid, Execution { parcel, rollout, .. }) in &mut self.executions {
            rollout.poll(now);
            while let Some(output) = rollout.next_output() {
                match output {
                    RolloutOutput::Issue(terms, members) => self.relay.issue(now, parcel, terms, members),
                    RolloutOutput::Withdraw(ids) => self.relay.withdraw(now, jid, &ids),
                }
            }
        }
    }

    pub(super) fn update_clients(&mut self) {
        let mut told = Vec::new();
        self.executions.retain(|jid, Execution { rollout, client, .. }| {
            let progress = rollout.take_progress();
            if let Some(slow) = client.take_if(|client| client.has_hung_up() || client.is_too_slow()) {
                slow.fail(format!("the output is not being read; see `brine run jobs.lookup_jid {jid}`"));
            }
            if let Some(client) = client.as_ref().filter(|_| !progress.is_empty()) {
                client.send(Response::Progress(progress));
            }
            told.extend(client.take_if(|_| rollout.is_told()));
            client.is_some() || rollout.waiting().next().is_some()
        });
        for client in told {
            self.flush();
            self.commit(Vec::new(), move |_, synced| match synced {
                Ok(()) => client.send(Response::Done),
                Err(error) => client.fail(format!("the returns are not in the job cache: {error}")),
            });
        }
    }

    pub(super) fn abandon_executions(&mut self) {
        for (jid, execution) in std::mem::take(&mut self.executions) {
            let message = format!("the node is stopping; when it is back, see `brine run jobs.status {jid}`");
            execution.client.inspect(|client| client.fail(message));
        }
    }

    pub(super) fn has_waiting_clients(&self) -> bool {
        self.executions.values().any(|execution| execution.client.is_some())
    }

    pub(super) fn is_unfinished(&self, jid: JobId) -> bool {
        self.relay.holds(jid)
            || self.executions.get(&jid).is_some_and(|it| it.rollout.waiting().next().is_some())
    }

    /// The outcomes of a job that are not final yet.
    pub fn open_outcomes(&self, jid: JobId) -> BTreeMap<NodeId, Outcome> {
        let before_their_turn = self.executions.get(&jid).into_iter().flat_map(|it| it.rollout.waiting());
        let open = self
            .relay
            .open_outcomes(clock::now(), jid)
            .chain(before_their_turn.map(|id| (id, Outcome::Queued)));
        open.map(|(id, outcome)| (id.clone(), outcome)).collect()
    }

    fn resolve(&self, spec: &TargetSpec) -> Result<Vec<Member>, String> {
        let target = Target::parse(spec, &self.config().nodegroups).map_err(|error| error.to_string())?;
        if let names @ [_, ..] = &target.sites()[..] {
            let sites = self.known_sites();
            let is_known =
                |name: &&str| sites.iter().flat_map(|site| site.names()).any(|known| known == *name);
            if let Some(name) = names.iter().find(|name| !is_known(name)) {
                let known: Vec<_> = sites.iter().map(|site| site.name()).collect();
                return Err(format!("there is no site `{name}` here; the sites are: {}", known.join(", ")));
            }
        }
        self.roster.select(&target).map_err(|error| error.to_string())
    }

    /// The minions to run on, in id order, each with whether it is connected.
    fn choose(&self, members: Vec<Member>, subset: Option<usize>) -> Vec<(Member, bool)> {
        let with_presence = |member: Member| {
            let is_connected = self.relay.route(&member, Source::Own).is_some();
            (member, is_connected)
        };
        let mut minions: Vec<_> = members.into_iter().map(with_presence).collect();
        if let Some(count) = subset {
            fastrand::shuffle(&mut minions);
            minions.sort_by_key(|(_, is_connected)| !is_connected);
            minions.truncate(count.max(1));
            minions.sort();
        }
        minions
    }
}

fn started(jid: JobId, minions: &[(Member, bool)]) -> Response {
    let (mut sites, mut indexes) = (Vec::new(), HashMap::new());
    let mut index_of = |site| {
        *indexes.entry(site).or_insert_with(|| {
            sites.push(SitePath::clone(site));
            sites.len() as u32 - 1
        })
    };
    let minions = minions.iter().map(|(member, _)| (member.id.clone(), index_of(&member.site))).collect();
    Response::Started { jid, sites, minions }
}
