//! Keeps a minion linked to a relay of its site, enrolling it first where that is needed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use brine_pki::{Credentials, Identity, Trust};
use brine_proto::keys::Verdict;
use brine_proto::wire::{Close, Down, Up};
use brine_proto::{Address, Moment};
use brine_quic::{Incoming, Introduction, LinkError, Sender};
use brine_topology::Config;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::AgentHandle;
use crate::backoff::{Backoff, STEADY_LINK, jittered};
use crate::clock;
use crate::enrolment::{self, CLOCK_INTERVAL, CatchUp, Enroller, FROM_PARENT};
use crate::whereabouts::Whereabouts;

/// How long one relay has to answer before the next is dialled as well.
const HEAD_START: Duration = Duration::from_secs(2);
/// How often a minion that is not at its first choice of relay tries to go back.
const RETURN_INTERVAL: Duration = Duration::from_secs(30);
/// How long a stopping minion waits for its last reports to arrive. They are in its journal in any case.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Attachment {
    enroller: Enroller,
    config: watch::Receiver<Arc<Config>>,
    agent: AgentHandle,
    credentials: Option<Credentials>,
    whereabouts: Whereabouts,
    stopped: Arc<Notify>,
}

type Answer = (Address, Introduction);

/// What follows an attempt that did not fail.
enum Next {
    Redial,
    /// Try the other relays before this one.
    Avoid(Address, anyhow::Error),
    Switch(Box<Answer>),
    Stop,
}

impl Attachment {
    pub fn new(enroller: Enroller, config: watch::Receiver<Arc<Config>>, agent: AgentHandle) -> Result<Self> {
        let mut whereabouts = Whereabouts::load(&enroller.config.pki_dir)?;
        whereabouts.set_masters(&enroller.config.masters);
        let credentials = enroller.stored_credentials()?;
        Ok(Self { enroller, config, agent, credentials, whereabouts, stopped: Arc::default() })
    }

    pub fn stopper(&self) -> Arc<Notify> {
        self.stopped.clone()
    }

    pub async fn run(mut self) {
        let stopped = self.stopper();
        let (mut backoff, mut answer, mut avoid) = (Backoff::default(), None, None);
        loop {
            self.reconfigure();
            let reloaded = next_reload(self.config.clone());
            let found = match answer.take() {
                Some(answer) => Ok(Some(answer)),
                None => tokio::select! {
                    found = Box::pin(self.find_relay(&mut avoid)) => found,
                    () = reloaded => continue,
                    () = stopped.notified() => return,
                },
            };
            let started = clock::now();
            let next = match found {
                Ok(Some(answer)) => self.serve(answer).await,
                Ok(None) => Ok(Next::Redial),
                Err(error) => Err(error),
            };
            let failure = match next {
                Ok(Next::Stop) => return,
                Ok(Next::Redial) => {
                    backoff.reset();
                    continue;
                }
                Ok(Next::Switch(better)) => {
                    answer = Some(*better);
                    continue;
                }
                Ok(Next::Avoid(address, error)) => {
                    if clock::now().since(started) > STEADY_LINK {
                        backoff.reset();
                    }
                    avoid = Some(address);
                    error
                }
                Err(error) => error,
            };
            let longest = enrolment::longest_wait(&self.enroller.config, &failure);
            tokio::select! {
                () = backoff.after(format!("{failure:#}"), longest) => {}
                () = next_reload(self.config.clone()) => {}
                () = stopped.notified() => return,
            }
        }
    }

    /// Returns whether `master` has changed.
    fn reconfigure(&mut self) -> bool {
        self.enroller.config = self.config.borrow_and_update().clone();
        self.whereabouts.set_masters(&self.enroller.config.masters)
    }

    /// A link to a relay of our site; or `None` after learning, from any other, something worth a new dial.
    /// `avoid` is dialled last, and becomes the address of a relay that answered and was of no use.
    async fn find_relay(&mut self, avoid: &mut Option<Address>) -> Result<Option<Answer>> {
        let mut candidates = self.whereabouts.candidates();
        // Going round the list lets no number of such relays hide a good one.
        let last = avoid.take().and_then(|avoid| candidates.iter().position(|address| *address == avoid));
        candidates.rotate_left(last.map_or(0, |last| last + 1));
        let (address, mut introduction) = self.first_answer(candidates).await?;
        let is_sent_here = self.whereabouts.is_sent_to(&address, &introduction.relay.site);
        let identity = self.credentials.as_ref().map(|credentials| credentials.identity.clone());
        if identity.as_ref().is_some_and(|identity| identity.obeys(&introduction.relay)) {
            return Ok(Some((address, introduction)));
        }
        *avoid = Some(address.clone());
        if identity.is_some() {
            introduction = self.enroller.dial(&address, None).await?;
        }
        let relay = introduction.relay.clone();
        let move_from = identity.as_ref().filter(|_| is_sent_here).map(|identity| identity.generation);
        let grant = self.enroller.apply(introduction, move_from).await?;
        let has_new_relays = self.whereabouts.set_relays(&self.enroller.config.id, &grant.relays);
        let granted = &self.credentials.insert(grant.credentials).identity;
        if !has_new_relays && identity.is_some_and(|old| old.is_same_node(granted)) {
            bail!(
                "no relay of this minion's site {} answers; {} at {address} is of site {}",
                granted.site,
                relay.id,
                relay.site
            );
        }
        *avoid = None;
        Ok(None)
    }

    async fn first_answer(&self, candidates: Vec<Address>) -> Result<Answer> {
        let (mut candidates, mut dials, mut failures) = (candidates.into_iter(), JoinSet::new(), Vec::new());
        loop {
            if let Some(address) = candidates.next() {
                let (enroller, credentials) = (self.enroller.clone(), self.credentials.clone());
                dials.spawn(async move { (enroller.dial(&address, credentials.as_ref()).await, address) });
            }
            match timeout(HEAD_START, dials.join_next()).await {
                Ok(Some(Ok((Ok(answer), address)))) if !self.whereabouts.is_revoked(&answer.relay) => {
                    return Ok((address, answer));
                }
                Ok(Some(Ok((Ok(_), address)))) => failures.push(format!("the relay at {address} is revoked")),
                Ok(Some(Ok((Err(error), _)))) => failures.push(format!("{error:#}")),
                Ok(Some(Err(panic))) => failures.push(panic.to_string()),
                Ok(None) => bail!("{}", failures.join("; ")),
                Err(_) => {}
            }
        }
    }

    async fn serve(&mut self, (address, Introduction { link, relay, trust }): Answer) -> Result<Next> {
        let Some(identity) = self.follow_cas(&relay, &trust)? else { return Ok(Next::Redial) };
        log::info!("linked to {} at {address}", relay.id);
        self.agent.library.linked(0, link.queries());
        let (sender, pump) = link.split::<Up>();
        let (sender, (inbox, mut from_relay)) = (Arc::new(sender), mpsc::channel(8));
        let (agent, to_relay) = (self.agent.clone(), sender.clone());
        agent.linked(format!("{} at {address}", relay.id), move |message| to_relay.send(&message));
        // Jobs go straight to the agent, and wake nothing here.
        let sort = move |Incoming { message, .. }| match message {
            Down::Order { .. }
            | Down::Settled(_)
            | Down::EventsStored(_)
            | Down::EventsSettled(_)
            | Down::EventsDeferred => {
                agent.deliver(message);
                None
            }
            Down::Welcome { .. } => {
                agent.deliver(message.clone());
                Some(message)
            }
            _ => Some(message),
        };
        let mut link = JoinSet::new();
        link.spawn(async move { pump.run(&FROM_PARENT, &inbox, sort).await });
        let mut session = Session {
            renew_at: enrolment::renewal_due(&identity),
            clock_at: clock::now() + CLOCK_INTERVAL,
            return_at: None,
            must_relink: false,
            catch_up: CatchUp::default(),
            sender: sender.clone(),
            identity,
            relay,
        };
        session.hurry_if_behind(&self.enroller.config);
        let (stopped, mut better) = (self.stopper(), JoinSet::new());
        let next = loop {
            tokio::select! {
                biased;
                Some(message) = from_relay.recv() => {
                    if let Some(next) = self.heed(message, &mut session).transpose() {
                        break next;
                    }
                }
                Some(ended) = link.join_next() => break self.after(ended.unwrap_or(LinkError::ClosedByUs), address, &session.relay),
                () = clock::sleep_until(Some(session.next_deadline())) => {
                    let now = clock::now();
                    if session.clock_at <= now {
                        session.clock_at = now + CLOCK_INTERVAL;
                        sender.send(&Up::Clock(now));
                    }
                    if session.renew_at <= now {
                        session.renew_at = enrolment::next_renewal(&session.identity);
                        session.hurry_if_behind(&self.enroller.config);
                        match self.enroller.draft(&session.relay.site, None).and_then(|it| self.enroller.sign(&it)) {
                            Ok(application) => sender.send(&application),
                            Err(error) => log::error!("cannot renew the certificate: {error:#}"),
                        }
                    }
                    if session.return_at.is_some_and(|due| due <= now) {
                        session.return_at = Some(now + jittered(RETURN_INTERVAL));
                        self.dial_better(&session.relay, &mut better);
                    }
                }
                Some(dialled) = better.join_next() => {
                    let is_fit = |(_, it): &Answer| {
                        session.identity.obeys(&it.relay) && it.relay.id != session.relay.id && !self.whereabouts.is_revoked(&it.relay)
                    };
                    if let Some(answer) = dialled.ok().flatten().filter(is_fit) {
                        break Ok(Next::Switch(Box::new(answer)));
                    }
                }
                () = next_reload(self.config.clone()) => {
                    if self.reconfigure() {
                        break Ok(Next::Redial);
                    }
                }
                () = stopped.notified() => {
                    let _ = timeout(FAREWELL, sender.finish_reports()).await;
                    sender.close(Close::Stopping, "it is stopping");
                    break Ok(Next::Stop);
                }
            }
        };
        self.agent.unlinked();
        next
    }

    /// Handles what the relay says of the link itself. `Some` ends the link.
    fn heed(&mut self, message: Down, session: &mut Session) -> Result<Option<Next>> {
        match message {
            Down::Welcome { relays, .. } => {
                let has_changed = self.whereabouts.set_relays(&session.identity.id, &relays);
                let wait = jittered(if has_changed { HEAD_START } else { RETURN_INTERVAL });
                let has_better = !self.whereabouts.better_than(&session.relay.id).is_empty();
                session.return_at = has_better.then(|| clock::now() + wait);
            }
            Down::Revoked(revocations) => {
                self.whereabouts.revoke(revocations);
                if self.whereabouts.is_revoked(&session.relay) {
                    bail!("the key of {} is revoked", session.relay.id);
                }
            }
            Down::Chain(chain) => {
                let Some(own) = &self.credentials else { return Ok(None) };
                let (relay, trust) = own.trust.verify_again(&session.relay, &chain)?;
                if own.trust.has_retired(0) && chain[1..] != trust.chain() {
                    // It may have been restored from before the retirement.
                    session.sender.send(&Up::Chain(own.chain()));
                }
                if self.follow_cas(&relay, &trust)?.is_none() {
                    return Ok(Some(Next::Redial));
                }
                (session.relay, session.catch_up) = (relay, CatchUp::default());
                session.hurry_if_behind(&self.enroller.config);
            }
            Down::Reapply(_) if !session.must_relink => {
                session.must_relink = true;
                session.renew_at = clock::now() + jittered(HEAD_START);
            }
            Down::Verdict { verdict: Verdict::Granted { certificate, .. }, .. } => {
                let Some(old) = &self.credentials else { return Ok(None) };
                let new = self.enroller.accept(certificate, old.trust.clone())?;
                let is_same = new.identity.is_same_node(&session.identity);
                if is_same && new.identity.ca != session.identity.ca {
                    session.sender.send(&Up::Chain(new.chain()));
                }
                session.renew_at = enrolment::next_renewal(&new.identity);
                session.identity = self.credentials.insert(new).identity.clone();
                session.hurry_if_behind(&self.enroller.config);
                return Ok((session.must_relink || !is_same).then_some(Next::Redial));
            }
            Down::Verdict {
                verdict: Verdict::Pending(reason) | Verdict::Refused(reason) | Verdict::Barred(reason),
                ..
            } => {
                log::warn!("the certificate is not renewed yet: {}", enrolment::printable(&reason));
                if session.must_relink {
                    session.renew_at = clock::now() + jittered(self.enroller.config.acceptance_wait_time);
                }
            }
            Down::Reapply(_) | Down::Endorsement(_) | Down::Order { .. } | Down::Settled(_) => {}
            Down::EventsStored(_) | Down::EventsSettled(_) | Down::EventsDeferred => {}
            Down::Dispatch { .. }
            | Down::NumberedDispatch { .. }
            | Down::Delivered(_)
            | Down::Hail
            | Down::SiteKey(_)
            | Down::Archived(_)
            | Down::Closed(..) => {
                bail!("{} took this minion for a relay", session.relay.id)
            }
        }
        Ok(None)
    }

    /// Takes what our relay knows of CAs. Gives our own identity, unless we now have to apply for another.
    fn follow_cas(&mut self, relay: &Identity, theirs: &Trust) -> Result<Option<Identity>> {
        let Some(own) = &mut self.credentials else { return Ok(None) };
        ensure!(own.trust.honours(relay, theirs), "the certificate of {} is from a retired CA", relay.id);
        let trust = own.trust.follow(&theirs.chain())?;
        if !Arc::ptr_eq(&trust, &own.trust) {
            self.enroller.remember(&trust);
            own.trust = trust;
        }
        if self.credentials.take_if(|own| own.trust.has_retired(own.identity.ca)).is_some() {
            log::warn!("this minion's certificate is from a retired CA; applying for another");
        }
        Ok(self.credentials.as_ref().map(|own| own.identity.clone()))
    }

    fn dial_better(&self, relay: &Identity, dials: &mut JoinSet<Option<Answer>>) {
        for (address, place) in self.whereabouts.better_than(&relay.id).into_iter().zip(0..) {
            let (enroller, credentials) = (self.enroller.clone(), self.credentials.clone());
            dials.spawn(async move {
                sleep(HEAD_START * place).await;
                let introduction = enroller.dial(&address, credentials.as_ref()).await.ok()?;
                Some((address, introduction))
            });
        }
    }

    fn after(&mut self, ended: LinkError, address: Address, relay: &Identity) -> Result<Next> {
        if ended.is_closed_with(Close::Revoked) {
            self.credentials = None;
            self.enroller.folder().discard_certificate()?;
            bail!("{} says that this minion's certificate is revoked; applying for another", relay.id);
        }
        let error = anyhow!("lost the link to {} at {address}: {ended}", relay.id);
        Ok(Next::Avoid(address, error))
    }
}

/// One link's timers.
struct Session {
    identity: Identity,
    relay: Identity,
    renew_at: Moment,
    clock_at: Moment,
    return_at: Option<Moment>,
    /// A master wants to see a new certificate on a new link.
    must_relink: bool,
    catch_up: CatchUp,
    sender: Arc<Sender<Up>>,
}

impl Session {
    /// The relay's certificate shows which CA a master can issue under.
    fn hurry_if_behind(&mut self, config: &Config) {
        if self.identity.ca < self.relay.ca {
            self.renew_at = self.renew_at.min(self.catch_up.next(config));
        }
    }

    fn next_deadline(&self) -> Moment {
        self.renew_at.min(self.clock_at).min(self.return_at.unwrap_or(self.clock_at))
    }
}

/// Ends when the config is reloaded, and so never if nothing can reload it.
async fn next_reload(mut config: watch::Receiver<Arc<Config>>) {
    if config.changed().await.is_err() {
        std::future::pending().await
    }
}
