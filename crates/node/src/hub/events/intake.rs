//! Events from below: whose word is taken for what, and how fast.

use std::net::IpAddr;
use std::time::Duration;

use brine_classic::Stored;
use brine_proto::event::{
    self, Event, Fired, Kind, MAX_DATA_BYTES, MAX_FIRED_AT_ONCE, MAX_TAG_BYTES, Origin,
};
use brine_proto::record::IssuedJob;
use brine_proto::wire::{Down, Member};
use brine_proto::{Call, Job, JobId, Moment, NodeId, Return, TargetKind, TargetSpec, Work, codec};
use brine_relay::{Below, LinkId, Violation};
use brine_store::Change;
use brine_value::{Map, Value};

use super::{Hub, Way};
use crate::clock;
use crate::throttle::Throttle;

/// For one minion. An event counts once more for each of these many bytes.
const MINION_RATE: Throttle = Throttle::new(500, 5000);
const BYTES_PER_COUNT: usize = 4096;
/// Senders whose serials are remembered, beyond the minions that we know.
const MAX_UNKNOWN_SENDERS: usize = 100_000;
/// A job with a later id would stay in the cache for that much longer.
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(86_400);

/// A link that has sent events lately.
pub(super) struct Sender {
    rate: Throttle,
    is_writing: bool,
    /// Its oldest and its latest message that are not settled: the log's end after each, and the sender's place.
    unsettled: [Option<(u64, u64)>; 2],
}

impl Sender {
    pub fn settle(&mut self, position: u64) -> Option<u64> {
        let [oldest, latest] = &mut self.unsettled;
        let (_, through) = oldest.take_if(|(end, _)| *end <= position)?;
        let further = latest.take_if(|(end, _)| *end <= position);
        *oldest = latest.take();
        Some(further.map_or(through, |(_, through)| through))
    }

    pub fn is_idle(&self, now: Moment) -> bool {
        !self.is_writing && self.unsettled[0].is_none() && self.rate.is_rested(now)
    }
}

impl Hub {
    pub(in crate::hub) fn fired_by_minion(
        &mut self,
        link: LinkId,
        through: u64,
        all: Vec<Fired>,
    ) -> Result<(), Violation> {
        let Some(Member { id, site, .. }) = self.relay.child(link).and_then(|it| it.kind.minion()).cloned()
        else {
            return Err(Violation("it fired events as a minion, and is none".into()));
        };
        if all.len() > MAX_FIRED_AT_ONCE || all.iter().any(|fired| fired.kind == Kind::Relay) {
            return Err(Violation("its events are not those of a minion".into()));
        }
        let origin = Origin { id, address: self.children.get(&link).and_then(|child| child.address()), site };
        let events = all.into_iter().map(|fired| Event { origin: origin.clone(), fired });
        self.receive_events(link, through, events.collect(), 0)
    }

    pub(in crate::hub) fn passed_by_relay(
        &mut self,
        link: LinkId,
        through: u64,
        events: Vec<Event>,
        claimed: usize,
    ) -> Result<(), Violation> {
        let may_speak_for = |event: &Event| match self.relay.child(link).map(|child| &child.kind) {
            Some(Below::Syndic(site) | Below::Sibling(site)) => site.contains(&event.origin.site),
            _ => false,
        };
        match events.iter().find(|event| !may_speak_for(event)) {
            Some(Event { origin, .. }) => {
                Err(Violation(format!("it spoke for {} of site {}", origin.id, origin.site)))
            }
            None => self.receive_events(link, through, events, claimed),
        }
    }

    /// A stock minion has no serials, so we number its events.
    pub(in crate::hub) fn fired_by_stock(
        &mut self,
        member: &Member,
        address: IpAddr,
        events: Vec<(NodeId, String, Map)>,
        stored: Stored,
    ) {
        if !self.has_room_for_events() {
            return;
        }
        for (id, tag, data) in events {
            let cause = data.get_str("data").and_then(Value::as_map).and_then(|it| it.get_str("__pub_jid"));
            let cause = cause.and_then(|jid| jid.to_string().parse().ok());
            let is_its_own = id == member.id || self.config().assigns(member, &id);
            let origin = Origin { id, address: Some(address), site: member.site.clone() };
            let event = self.number_event(origin, Kind::Minion, tag, &data, cause);
            if is_its_own && self.is_believed(&event) {
                self.take_event(event, Way::Direct);
            }
        }
        self.when_stored(|_| stored.send(()).unwrap_or(()));
    }

    fn receive_events(
        &mut self,
        link: LinkId,
        through: u64,
        events: Vec<Event>,
        claimed: usize,
    ) -> Result<(), Violation> {
        let Some(kind) = self.relay.child(link).map(|child| child.kind.clone()) else { return Ok(()) };
        let has_room = events.is_empty() || self.has_room_for_events();
        let fresh = || Sender { rate: MINION_RATE, is_writing: false, unsettled: [None; 2] };
        let sender = self.events.senders.entry(link).or_insert_with(fresh);
        if sender.is_writing {
            return Err(Violation("it sent events before its last were answered".into()));
        }
        let weight = events.iter().map(|event| 1 + (event.fired.bytes() / BYTES_PER_COUNT) as u32).sum();
        if !has_room || (kind.minion().is_some() && !sender.rate.allow_many(clock::now(), weight)) {
            self.send_down(link, Down::EventsDeferred);
            return Ok(());
        }
        sender.is_writing = true;
        for (index, event) in events.into_iter().enumerate() {
            let way = if matches!(kind, Below::Sibling(_)) {
                Way::Sibling { is_claimed: index < claimed }
            } else {
                Way::Direct
            };
            if self.is_believed(&event) {
                self.take_event(event, way);
            }
        }
        self.when_stored(move |hub| {
            let Some(sender) = hub.events.senders.get_mut(&link) else { return };
            sender.is_writing = false;
            sender.unsettled[usize::from(sender.unsettled[0].is_some())] = Some((hub.events.stored, through));
            hub.send_down(link, Down::EventsStored(through));
        });
        Ok(())
    }

    pub(super) fn has_room_for_events(&mut self) -> bool {
        if self.is_event_log_full() {
            self.gate.complain(format_args!(
                "events have to wait below: a quarter of max_cache_bytes is waiting for a parent or the reactor"
            ));
        }
        !self.is_event_log_full() && self.disk.refusal().is_none()
    }

    /// It is no offence to fail this: the relay that passed it on may know less, or be of another release.
    fn is_believed(&mut self, event: &Event) -> bool {
        let Err(reason) = self.check_event(event) else { return true };
        let tag: String = event.fired.tag.chars().take(MAX_TAG_BYTES).collect();
        self.gate.complain(format_args!("refused the event {tag:?} of {}: {reason}", event.origin.id));
        false
    }

    fn check_event(&self, Event { origin, fired }: &Event) -> Result<(), &'static str> {
        let require = |holds: bool, reason| if holds { Ok(()) } else { Err(reason) };
        require(fired.kind == Kind::Return || fired.data.len() <= MAX_DATA_BYTES, "it is above 1 MiB")?;
        let data: Map = codec::unpack(&fired.data).map_err(|_| "its data are not a readable dict")?;
        let is_known_elsewhere =
            |id: &NodeId| self.roster.get(id).is_some_and(|it| !origin.site.contains(&it.site));
        // Reactors take an id for a target, so one that nobody has accepted must not stand for others.
        let is_its_to_name = |id: &NodeId| {
            let is_plain = || id.as_str().chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            !is_known_elsewhere(id) && (self.roster.get(id).is_some() || is_plain())
        };
        require(is_its_to_name(&origin.id), "that node is not in its site")?;
        if self.roster.get(&origin.id).is_none() {
            let may_be_guest = self.roster.stock_syndics().any(|syndic| syndic.site == origin.site);
            require(
                self.office.is_none() || fired.kind == Kind::Relay || may_be_guest,
                "it has no accepted key",
            )?;
            let has_room = self.events.marks.len() < self.roster.members().len() + MAX_UNKNOWN_SENDERS;
            require(
                has_room || self.events.marks.contains_key(&origin.id),
                "too many unknown nodes have fired",
            )?;
        }
        let is_its_own = match fired.kind {
            Kind::Minion => event::may_fire(&origin.id, &fired.tag),
            Kind::Return => event::returned_job(&origin.id, &fired.tag).is_some(),
            Kind::Relay if origin.site == self.credentials.identity.site => fired.tag.len() <= MAX_TAG_BYTES,
            Kind::Relay => {
                let subject = data.get_str("id").map(|id| id.to_string().parse()).transpose();
                let subject = subject.map_err(|_| "its `id` is no node's")?;
                let subject = subject.as_ref().unwrap_or(&origin.id);
                let is_of_own_work = matches!(
                    fired.tag.split('/').collect::<Vec<_>>()[..],
                    ["salt", "job", _, "new"] | ["salt", "run", _, "new" | "ret"] | ["salt", "reactor", _]
                );
                is_its_to_name(subject)
                    && fired.tag.len() <= MAX_TAG_BYTES
                    && (is_of_own_work
                        || event::returned_job(subject, &fired.tag).is_some()
                        || event::may_fire(subject, &fired.tag))
            }
        };
        require(is_its_own, "the tag is not its own")
    }

    /// Puts a job that a minion started by itself in the job cache.
    pub(super) fn record_own_return(&mut self, Event { origin, fired }: &Event) {
        let (Some(member), Some(jid), Ok(mut data)) = (
            self.roster.get(&origin.id).cloned(),
            event::returned_job(&origin.id, &fired.tag),
            codec::unpack::<Map>(&fired.data),
        ) else {
            return;
        };
        let jid = jid.min(JobId::next(None, (clock::since_epoch() + MAX_CLOCK_LEAD).as_millis() as u64, 0));
        let mut take = |name| data.remove_str(name).unwrap_or_default();
        let arguments = take("fun_args").as_list().unwrap_or_default().to_vec();
        let work = Work::Single(Call::from_salt(take("fun").to_string(), arguments));
        let job = Job { jid, origin: origin.id.clone(), user: take("user").to_string(), work };
        let retcode = take("retcode").as_int().and_then(|code| code.try_into().ok()).unwrap_or(1);
        let target = TargetSpec::new(TargetKind::Glob, origin.id.as_str());
        let issued = Box::new(IssuedJob { job, target, ttl: Duration::ZERO, batch: None });
        self.unhurried.push(Change::MinionsOwn(issued, member, Return::new(&take("return"), retcode)));
        self.refresh(jid);
    }
}
