//! The reactor's place in the log. An event is claimed on disk before its reactions begin, so none begins twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_proto::JobId;
use brine_proto::event::ReactorMark;
use brine_store::{Change, EventChange};
use brine_value::map;
use tokio::sync::Notify;

use super::Hub;
use crate::clock;
use crate::reactor::{Chain, Chains, Rules};

pub(super) struct Reacting {
    pub rules: Arc<Rules>,
    /// The position up to which the events are taken, by us or by the site's first relay.
    pub claimed: u64,
    /// The tags of the events whose reactions have not ended, by position.
    under_way: BTreeMap<u64, String>,
    /// The disk says less than that.
    is_unsaved: bool,
    /// What was under way when the node last stopped.
    cut_short: Vec<String>,
    chains: Chains,
    alarm: Arc<Notify>,
}

impl Reacting {
    pub fn new(mark: ReactorMark) -> Self {
        let (rules, under_way, chains, alarm) = Default::default();
        Self {
            rules,
            claimed: mark.position,
            under_way,
            is_unsaved: false,
            cut_short: mark.under_way,
            chains,
            alarm,
        }
    }

    pub fn wake(&self) {
        self.alarm.notify_one();
    }

    fn mark(&mut self) -> Change {
        self.is_unsaved = false;
        let under_way = self.under_way.values().cloned().collect();
        Change::Events(EventChange::Reactor(ReactorMark { position: self.claimed, under_way }))
    }
}

/// The reactor's task must notice that the hub has gone.
impl Drop for Reacting {
    fn drop(&mut self) {
        self.wake();
    }
}

impl Hub {
    /// Whether this relay runs its site's reactors and schedules.
    pub fn is_first_relay(&self) -> bool {
        let site = self.config().topology.as_ref().and_then(|it| it.site(&self.credentials.identity.site));
        site.and_then(|site| site.relays.first()).is_none_or(|(id, _)| *id == self.config().id)
    }

    pub(in crate::hub) fn configure_reactor(&mut self) {
        match Rules::read(self.config()) {
            Ok(rules) => self.events.reacting.rules = rules.into(),
            Err(error) => log::error!("keeping the old reactors: {error:#}"),
        }
        for tag in std::mem::take(&mut self.events.reacting.cut_short) {
            log::error!("the reaction to {tag:?} was cut short when the node stopped, and is not run again");
            self.fire("salt/reactor/interrupted".into(), map! { "tag" => tag }, None);
            self.events.reacting.is_unsaved = true;
        }
        self.events.reacting.wake();
    }

    /// The rules and the position to go on from, if there is work; and what to wait for if not.
    pub fn reactor_work(&self) -> Result<(Arc<Rules>, u64), Arc<Notify>> {
        let Reacting { rules, claimed, alarm, .. } = &self.events.reacting;
        let has_work = *claimed < self.events.stored && self.is_first_relay() && self.stop_at.is_none();
        if has_work { Ok((rules.clone(), *claimed)) } else { Err(alarm.clone()) }
    }

    /// Takes the log up to `position`, with these events in it, and gives `then` each one's chain once that is on disk.
    pub fn claim_events(
        &mut self,
        position: u64,
        events: Vec<(u64, String, Option<JobId>)>,
        then: impl FnOnce(Vec<Option<Arc<Chain>>>) + Send + 'static,
    ) {
        if self.reactor_work().is_err() {
            return;
        }
        let reacting = &mut self.events.reacting;
        let chains = events.iter().map(|(.., cause)| reacting.chains.of((*cause)?)).collect();
        (reacting.claimed, reacting.is_unsaved) = (position, true);
        if events.is_empty() {
            self.settle_senders();
            return then(chains);
        }
        reacting.under_way.extend(events.into_iter().map(|(position, tag, _)| (position, tag)));
        let mark = reacting.mark();
        self.commit(vec![mark], |hub, synced| {
            if synced.is_ok() {
                hub.settle_senders();
                then(chains);
            }
        });
    }

    pub fn reaction_ended(&mut self, position: u64) {
        let reacting = &mut self.events.reacting;
        reacting.under_way.remove(&position);
        reacting.is_unsaved = true;
        if reacting.under_way.is_empty() {
            self.unhurried.push(reacting.mark());
        }
    }

    pub(in crate::hub) fn is_reacting(&self) -> bool {
        !self.events.reacting.under_way.is_empty()
    }

    /// The reactions that led to a job, if any did.
    pub fn chain_of(&self, jid: JobId) -> Option<Arc<Chain>> {
        self.events.reacting.chains.of(jid)
    }

    /// For a job or a runner.
    pub fn next_jid(&mut self, chain: Option<Arc<Chain>>) -> JobId {
        let jid =
            JobId::next(self.last_jid, clock::since_epoch().as_millis() as u64, self.config().origin_tag());
        chain.into_iter().for_each(|chain| self.events.reacting.chains.insert(jid, chain));
        *self.last_jid.insert(jid)
    }

    /// Any other relay keeps its place where the first has claimed what it was sent, so that it could take over.
    pub(super) fn follow_first_relay(&mut self) {
        let first = self.relays_of(&self.credentials.identity.site).into_iter().next();
        let settled = first
            .filter(|_| !self.is_first_relay())
            .and_then(|(id, _)| self.events.settled.get(&id).copied());
        let reacting = &mut self.events.reacting;
        if let Some(settled) = settled.filter(|settled| *settled > reacting.claimed) {
            (reacting.claimed, reacting.is_unsaved) = (settled, true);
        }
        if reacting.is_unsaved {
            self.unhurried.push(reacting.mark());
        }
    }
}
