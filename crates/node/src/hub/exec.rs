//! Jobs issued here: from a target to a stored job, and from its reports to the operator.

use std::collections::{BTreeMap, HashMap};

use brine_proto::local::{Exec, Response};
use brine_proto::record::{HistoryPart, IssuedJob};
use brine_proto::wire::{Kind, MAX_JOB_BYTES, Member, Parcel, Wish};
use brine_proto::{Job, JobId, Moment, NodeId, Outcome, SitePath, TargetSpec};
use brine_relay::{DEFAULT_TTL, Rollout, RolloutOutput, RolloutPlan, Source};
use brine_store::{Change, NoteLog, OpenRollout};
use brine_target::Target;
use brine_value::map;

use super::Hub;
use crate::access::audit;
use crate::metrics::METERS;
use crate::socket::Client;
use crate::{clock, profile};

pub(super) struct Execution {
    parcel: Parcel,
    rollout: Rollout,
    /// Absent once the operator has heard all, or has gone.
    client: Option<Client>,
    /// Until the job is on disk, the operator hears nothing of it.
    is_stored: bool,
    /// The store has it as a batch with turns to come.
    is_resumable: bool,
}

impl Execution {
    pub fn next_deadline(&self) -> Option<Moment> {
        self.rollout.next_deadline()
    }
}

impl Hub {
    pub(super) fn preview(&self, target: &TargetSpec, client: &Client) {
        match self.resolve(target) {
            Ok(mut members) => {
                self.keep_visible(client, &mut members);
                client.send(Response::Matched(members.into_iter().map(|member| member.id).collect()))
            }
            Err(error) => client.refuse(error),
        }
    }

    pub(super) fn exec(&mut self, exec: Exec, client: Client) {
        let site_order = exec.batch.iter().flat_map(|batch| &batch.site_order).map(String::as_str);
        match self.check_sites(&site_order.collect::<Vec<_>>()).and_then(|()| self.resolve(&exec.target)) {
            Ok(members) => self.issue(members, exec, client),
            Err(error) => client.refuse(error),
        }
    }

    /// As `exec`, on exactly these minions, which are in id order. The target is for the record, and for stock syndics.
    pub fn exec_on(&mut self, ids: &[NodeId], exec: Exec, client: Client) {
        let members =
            ids.iter().filter_map(|id| self.roster.get(id)).filter(|it| it.kind != Kind::StockSyndic);
        self.issue(members.cloned().collect(), exec, client);
    }

    /// Halts a batch, withdraws the job and has it signalled. Runs `then` once a restart would not undo that.
    pub fn cancel(&mut self, jid: JobId, then: impl FnOnce(Result<(), String>) + Send + 'static) {
        let now = clock::now();
        self.executions.get_mut(&jid).into_iter().for_each(|execution| execution.rollout.halt());
        self.poll_executions(now);
        let ids: Vec<_> = self.relay.open_outcomes(now, jid).map(|(id, ..)| id.clone()).collect();
        self.relay.withdraw(now, jid, &ids, Wish::Stop);
        self.flush();
        self.commit(Vec::new(), move |_, synced| then(synced));
    }

    /// Why no job can be issued now.
    pub(super) fn refusal(&self, is_reaction: bool) -> Option<String> {
        match self.disk.refusal() {
            // A reaction that has begun is never begun again.
            _ if self.stop_at.is_some() && !is_reaction => Some("the node is stopping".into()),
            None if self.relay.is_full() => Some("too many jobs are waiting for minions".into()),
            refusal => refusal.cloned(),
        }
    }

    fn issue(&mut self, mut members: Vec<Member>, exec: Exec, client: Client) {
        let _timer = profile::time("origin: new job");
        let for_syndics = match self.syndics_for(&exec.target) {
            Ok(for_syndics) => for_syndics,
            Err(error) => return client.refuse(error),
        };
        if let Some((Member { id, site, .. }, _)) = for_syndics.first() {
            if exec.batch.is_some() || exec.subset.is_some() {
                return client.refuse(format!(
                    "a batch or subset cannot count the minions below the stock syndic {id}; leave them out, \
                     as with -C '… and not C@{}'",
                    site.name()
                ));
            }
            members.retain(|member| !for_syndics.iter().any(|(syndic, _)| self.is_behind(syndic, member)));
            members.extend(for_syndics.iter().map(|(syndic, _)| syndic.clone()));
            members.sort();
        }
        if exec.work.calls().is_empty() {
            return client.refuse("the job names no function");
        }
        // Only root's word is taken for who ran `sudo`.
        let sudo_user = exec.sudo_user.filter(|_| client.rights.is_none());
        let user = sudo_user.map_or(client.user.clone(), |name| format!("sudo_{name}"));
        let (functions, expression) =
            (audit::shortened(&exec.work.to_string()), audit::shortened(&exec.target.expression));
        if !self.permits(&client, &user, &exec.work, &members) {
            return client.fail(audit::refusal(
                self.config(),
                &client,
                &format!("{functions} on {expression}"),
            ));
        }
        if members.is_empty() {
            return client.send(Response::NoMatch);
        }
        if let Some(reason) = self.refusal(client.chain.is_some()) {
            METERS.job_refused();
            return client.fail(format!("the job was not issued: {reason}"));
        }
        let jid = self.next_jid(client.chain.clone());
        let job = Job { jid, origin: self.config().id.clone(), user, work: exec.work };
        let parcel = Parcel { for_syndics, ..Parcel::new(&job) };
        if parcel.body.len() > MAX_JOB_BYTES {
            return client
                .refuse(format!("the job's arguments are above the limit of {MAX_JOB_BYTES} bytes"));
        }
        let minions = self.choose(members, exec.subset);
        let details = map! {
            "jid" => jid.to_string(),
            "function" => functions,
            "target" => expression,
            "target_type" => exec.target.kind.as_str(),
            "minions" => minions.len(),
        };
        audit::record(self.config(), &job.user, "job", details);
        let (announcement, is_resumable) = (started(jid, &minions), exec.batch.is_some());
        let ttl = exec.ttl.unwrap_or(DEFAULT_TTL);
        let issued = Box::new(IssuedJob { job, target: exec.target, ttl, batch: exec.batch.clone() });
        let targets: Vec<_> = minions.iter().map(|(member, _)| member.clone()).collect();
        self.log_for_parents(jid, || HistoryPart::Issued(issued.clone(), targets.clone()));
        let event = self.new_job_event(&issued, &targets);
        self.unhurried.push(Change::Issued(issued, targets));
        let mut rollout =
            Rollout::new(RolloutPlan { minions, ttl: exec.ttl, timeout: exec.timeout, batch: exec.batch });
        if exec.detach {
            rollout.detach();
        }
        let watcher = (!exec.detach).then(|| client.clone());
        self.executions
            .insert(jid, Execution { parcel, rollout, client: watcher, is_stored: false, is_resumable });
        // The job and its first release share one commit, which the relay waits for before it sends anything.
        self.poll_executions(clock::now());
        self.flush();
        self.commit(Vec::new(), move |hub, synced| match synced {
            Ok(()) => {
                METERS.job_issued();
                event.into_iter().for_each(|(tag, data)| hub.fire(tag, data, Some(jid)));
                client.send(announcement);
                hub.executions.entry(jid).and_modify(|execution| {
                    execution.is_stored = true;
                    execution.rollout.start_waiting(clock::now());
                });
            }
            Err(error) => {
                METERS.job_refused();
                hub.executions.remove(&jid);
                client.fail(format!(
                    "the job was not sent, since it could not be stored: {error} \
                     If it reached the disk after all, it will show in jobs.list_jobs"
                ));
            }
        });
    }

    /// Takes up the jobs and batches that were open when the node stopped.
    pub(super) fn restore_jobs(&mut self, notes: BTreeMap<JobId, NoteLog>, rollouts: Vec<OpenRollout>) {
        let now = clock::anchor();
        notes.into_iter().for_each(|(jid, log)| self.relay.restore(now, jid, log));
        self.roster.members().for_each(|member| self.relay.member_moved(member));
        for OpenRollout { issued: IssuedJob { job, ttl, batch, .. }, targets, outcomes } in rollouts {
            let open = self
                .relay
                .open_outcomes(now.moment, job.jid)
                .map(|(id, it, deadline)| (id.clone(), it, deadline));
            let released =
                outcomes.into_iter().map(|(id, outcome)| (id, outcome, now.moment)).chain(open).collect();
            let minions = targets.into_iter().map(|member| (member, true)).collect();
            let plan = RolloutPlan { minions, ttl: Some(ttl), timeout: self.config().timeout, batch };
            let (parcel, rollout) = (Parcel::new(&job), Rollout::resume(now.moment, plan, released));
            self.executions.insert(
                job.jid,
                Execution { parcel, rollout, client: None, is_stored: true, is_resumable: true },
            );
        }
    }

    /// Returns whether a rollout was listening.
    pub(super) fn observe(&mut self, now: Moment, jid: JobId, id: &NodeId, outcome: Outcome) -> bool {
        self.executions.get_mut(&jid).map(|execution| execution.rollout.observe(now, id, outcome)).is_some()
    }

    pub(super) fn observe_guest(&mut self, jid: JobId, syndic: &NodeId, guest: NodeId, outcome: Outcome) {
        if let Some(execution) = self.executions.get_mut(&jid) {
            execution.rollout.observe_guest(syndic, guest, outcome);
        }
    }

    pub(super) fn poll_executions(&mut self, now: Moment) {
        for (&jid, Execution { parcel, rollout, is_stored, is_resumable, .. }) in &mut self.executions {
            if !*is_stored {
                rollout.start_waiting(now);
            }
            rollout.poll(now);
            while let Some(output) = rollout.next_output() {
                match output {
                    RolloutOutput::Issue(terms, mut members) => {
                        // The topology may have moved some since the batch began.
                        for member in members.iter_mut().filter(|_| *is_resumable) {
                            let current = self.roster.get(&member.id).filter(|it| it.key == member.key);
                            current.into_iter().for_each(|current| member.site = current.site.clone());
                        }
                        self.relay.issue(now, parcel, terms, members);
                    }
                    RolloutOutput::Withdraw(ids) => {
                        self.relay.withdraw(now, jid, &ids, Wish::Withdraw);
                        ids.iter()
                            .filter(|id| !self.relay.awaits(jid, id))
                            .for_each(|id| rollout.decided(id));
                    }
                }
            }
        }
    }

    pub(super) fn update_clients(&mut self) {
        let (mut told, mut released) = (Vec::new(), Vec::new());
        self.executions.retain(|jid, Execution { rollout, client, is_stored, is_resumable, .. }| {
            if !*is_stored {
                return true;
            }
            if rollout.is_released() && std::mem::take(is_resumable) {
                released.push(Change::Released(*jid));
            }
            let progress = rollout.take_progress();
            if let Some(slow) = client.take_if(|client| client.has_hung_up() || client.is_too_slow()) {
                rollout.detach();
                slow.fail(format!("the output is not being read; see `brine run jobs.lookup_jid {jid}`"));
            }
            if let Some(client) = client.as_ref().filter(|_| !progress.is_empty()) {
                client.send(Response::Progress(progress));
            }
            told.extend(client.take_if(|_| rollout.is_told()));
            client.is_some() || !rollout.is_released()
        });
        if !released.is_empty() {
            // The notes of the last release must not reach the disk later than this.
            self.flush();
            self.unhurried.extend(released);
        }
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
            let message = format!("the node is stopping; when it is back, see `brine run jobs.wait {jid}`");
            execution.client.inspect(|client| client.fail(message));
        }
    }

    pub(super) fn has_waiting_clients(&self) -> bool {
        self.executions.values().any(|execution| execution.client.is_some())
    }

    /// The outcomes of a job that are not final yet, each with the job's deadline there.
    pub fn open_outcomes(&self, jid: JobId) -> impl Iterator<Item = (&NodeId, Outcome, Moment)> {
        let before_their_turn = self.executions.get(&jid).into_iter().flat_map(|it| it.rollout.waiting());
        let queued = before_their_turn.map(|id| (id, Outcome::Queued, Moment(u64::MAX)));
        self.relay.open_outcomes(clock::now(), jid).chain(queued)
    }

    fn resolve(&self, spec: &TargetSpec) -> Result<Vec<Member>, String> {
        let target = Target::parse(spec, &self.config().nodegroups).map_err(|error| error.to_string())?;
        self.check_sites(&target.sites())?;
        self.roster.select(&target).map_err(|error| error.to_string())
    }

    fn check_sites(&self, names: &[&str]) -> Result<(), String> {
        let sites = if names.is_empty() { Vec::new() } else { self.known_sites() };
        let is_known = |name: &str| sites.iter().flat_map(|site| site.names()).any(|known| known == name);
        let Some(name) = names.iter().find(|name| !is_known(name)) else { return Ok(()) };
        let known: Vec<_> = sites.iter().map(|site| site.name()).collect();
        Err(format!("there is no site `{name}` here; the sites are: {}", known.join(", ")))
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
