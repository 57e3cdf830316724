//! The events that a relay fires itself: of jobs, runners, keys and presence.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_pki::Identity;
use brine_proto::event::{self, Event, Fired, Kind, MAX_DATA_BYTES, Origin};
use brine_proto::keys::{KeyName, KeyRecord};
use brine_proto::local::{KeyDecision, KeyState};
use brine_proto::record::IssuedJob;
use brine_proto::wire::{self, Member};
use brine_proto::{Call, Job, JobId, Moment, NodeId, Outcome, Return, TargetKind, TargetSpec, Work, codec};
use brine_relay::{Source, marks};
use brine_store::Change;
use brine_value::{Map, Value, map};
use pem::{EncodeConfig, LineEnding, Pem};

use super::{Hub, Way};
use crate::clock;
use crate::socket::Client;

const DEFAULT_PRESENCE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Presence {
    due: Moment,
    present: BTreeSet<NodeId>,
}

impl Hub {
    /// A master keeps its own event only for a reactor or a returner. A syndic's climbs the tree.
    pub fn fire(&mut self, tag: String, mut data: Map, cause: Option<JobId>) {
        let is_kept = self.office.is_none() && !tag.starts_with("salt/presence/");
        let is_kept = is_kept || self.events.reacting.rules.cover(&tag) || self.exporting.takes_event(&tag);
        if !is_kept && !self.events.listeners.iter().any(|listener| listener.wants(&tag)) {
            return;
        }
        trim(&mut data);
        let own = &self.credentials.identity;
        let origin = Origin { id: own.id.clone(), address: None, site: own.site.clone() };
        let event = self.number_event(origin, Kind::Relay, tag, &data, cause);
        if is_kept && self.has_room_for_events() {
            self.take_event(event, Way::Direct)
        } else {
            self.tell_listeners(&event)
        }
    }

    /// The same for an operator, who is told when the event is on disk.
    pub fn fire_durably(
        &mut self,
        tag: String,
        data: Map,
        cause: Option<JobId>,
        then: impl FnOnce(bool) + Send + 'static,
    ) {
        if !self.has_room_for_events() {
            return then(false);
        }
        let own = &self.credentials.identity;
        let origin = Origin { id: own.id.clone(), address: None, site: own.site.clone() };
        let event = self.number_event(origin, Kind::Relay, tag, &data, cause);
        self.take_event(event, Way::Direct);
        self.when_stored(|_| then(true));
    }

    pub(super) fn number_event(
        &self,
        origin: Origin,
        kind: Kind,
        tag: String,
        data: &Map,
        cause: Option<JobId>,
    ) -> Event {
        let heard = self.events.marks.get(&origin.id).map_or(&[][..], |marks| &marks.heard);
        let (serial, unix_micros) =
            (marks::next_serial(heard, self.events.series), clock::since_epoch().as_micros() as u64);
        Event {
            origin,
            fired: Fired { serial, kind, unix_micros, cause, tag, data: codec::pack(data).into() },
        }
    }

    /// Most jobs at a master have nobody who cares, and their returns are then not even unpacked.
    pub(in crate::hub) fn wants_job_events(&self) -> bool {
        self.office.is_none()
            || !self.events.listeners.is_empty()
            || self.exporting.takes_events()
            || self.events.reacting.rules.may_cover("salt/job/")
    }

    /// The tag and data of `salt/job/JID/new`, to be fired once the job is on disk.
    pub(in crate::hub) fn new_job_event(
        &self,
        issued: &IssuedJob,
        targets: &[Member],
    ) -> Option<(String, Map)> {
        let IssuedJob { job, target, .. } = issued;
        let minions = targets.iter().filter(|it| it.kind != wire::Kind::StockSyndic).map(|it| it.id.as_str());
        self.wants_job_events().then(|| {
            let data = map! {
                "jid" => job.jid.to_string(),
                "tgt_type" => target.kind.as_str(),
                "tgt" => target.value(),
                "user" => job.user.as_str(),
                "fun" => job.function_value(),
                "arg" => job.arguments_value(),
                "minions" => minions.collect::<Value>(),
                "missing" => Value::List(Vec::new()),
            };
            (format!("salt/job/{}/new", job.jid), data)
        })
    }

    pub(in crate::hub) fn fire_returns(&mut self, jid: JobId, outcomes: &[(NodeId, Outcome)]) {
        let is_minion = |id: &NodeId| self.roster.can_have_grains(id);
        let returns = outcomes.iter().filter_map(|(id, outcome)| match outcome {
            Outcome::Returned(result) if is_minion(id) => Some((id.clone(), result.clone())),
            _ => None,
        });
        let (returns, hub): (Vec<_>, _) = (returns.collect(), self.handle.clone());
        self.store.read(move |cache| {
            let Ok(Some(cached)) = cache.job(jid) else { return };
            hub.tell(move |hub| {
                returns.iter().for_each(|(id, result)| hub.fire_return(&cached.issued.job, id, result))
            });
        });
    }

    pub(in crate::hub) fn fire_return(&mut self, job: &Job, id: &NodeId, result: &Return) {
        let value = if result.data.len() > MAX_DATA_BYTES { TRIMMED.into() } else { result.value() };
        let mut data = event::return_data(job, id, value, result.retcode);
        data.set("ts", clock::since_epoch().as_secs());
        self.fire(event::return_tag(job.jid, id), data, Some(job.jid));
    }

    /// Puts a runner that nobody waited for in the job cache. As in Salt, its return is the data of its last event.
    pub fn record_runner(&mut self, jid: JobId, data: Map) {
        if let Some(reason) = self.disk.refusal() {
            return log::error!("the result of the runner {jid} is not kept: {reason}");
        }
        let field = |name| data.get_str(name).cloned().unwrap_or_default();
        let Identity { id, key, site, .. } = self.credentials.identity.clone();
        let work = Work::Single(Call::from_salt(field("fun").to_string(), Vec::new()));
        let job = Job { jid, origin: id.clone(), user: field("user").to_string(), work };
        let (target, retcode) =
            (TargetSpec::new(TargetKind::Glob, id.as_str()), !field("success").is_truthy());
        let issued = Box::new(IssuedJob { job, target, ttl: Duration::ZERO, batch: None });
        let (member, result) =
            (Member { id, key, site, kind: Default::default() }, Return::new(&data.into(), retcode.into()));
        self.refresh(jid);
        self.commit(vec![Change::MinionsOwn(issued, member, result)], |_, _| {});
    }

    /// `salt/auth`, for an application that has had its verdict.
    pub(in crate::hub) fn fire_auth(&mut self, name: &KeyName) {
        let Some(record) = self.office.as_ref().and_then(|office| office.registry.get(name)) else { return };
        let (result, act) = match record.state {
            Some(KeyState::Accepted) => (true, "accept"),
            Some(KeyState::Pending) => (true, "pend"),
            Some(KeyState::Rejected) => (false, "reject"),
            Some(KeyState::Denied) | None => (false, "denied"),
        };
        let data = map! { "result" => result, "act" => act, "id" => name.id.as_str(), "pub" => public_pem(&record.public_key) };
        self.fire("salt/auth".into(), data, None);
    }

    pub(in crate::hub) fn fire_key_decision(
        &mut self,
        record: &KeyRecord,
        decision: KeyDecision,
        client: &Client,
    ) {
        let (id, key) = (record.name.id.as_str(), public_pem(&record.public_key));
        let cause = client.chain.clone().map(|chain| self.next_jid(Some(chain)));
        self.fire(
            "salt/key".into(),
            map! { "result" => true, "act" => decision.name(), "id" => id, "pub" => key },
            cause,
        );
    }

    pub(super) fn report_presence(&mut self, now: Moment) {
        let option = |key| self.enroller.config.master_options.get_str(key);
        if !option("presence_events").is_some_and(Value::is_truthy) || now < self.events.presence.due {
            return;
        }
        let seconds = option("loop_interval").and_then(|it| it.to_string().parse().ok());
        let interval = seconds.and_then(|seconds| Duration::try_from_secs_f32(seconds).ok());
        let is_present = |it: &&Member| self.relay.route(it, Source::Own).is_some();
        let present: BTreeSet<_> = self.roster.members().filter(is_present).map(|it| it.id.clone()).collect();
        let due = now + interval.unwrap_or(DEFAULT_PRESENCE_INTERVAL).min(Duration::from_secs(86_400));
        let before =
            std::mem::replace(&mut self.events.presence, Presence { due, present: present.clone() }).present;
        let listed = |ids: &mut dyn Iterator<Item = &NodeId>| ids.map(NodeId::as_str).collect::<Value>();
        if before != present {
            let (new, lost) =
                (listed(&mut present.difference(&before)), listed(&mut before.difference(&present)));
            self.fire("salt/presence/change".into(), map! { "new" => new, "lost" => lost }, None);
        }
        self.fire("salt/presence/present".into(), map! { "present" => listed(&mut present.iter()) }, None);
    }
}

const TRIMMED: &str = "VALUE_TRIMMED";

/// As Salt does, gives up the largest fields until the event fits.
fn trim(data: &mut Map) {
    while codec::pack(data).len() > MAX_DATA_BYTES {
        match data
            .values_mut()
            .max_by_key(|value| codec::pack(value).len())
            .filter(|it| it.as_str() != Some(TRIMMED))
        {
            Some(largest) => *largest = TRIMMED.into(),
            None => *data = Map::new(),
        }
    }
}

pub fn public_pem(der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new("PUBLIC KEY", der), config).trim_end().to_owned()
}
