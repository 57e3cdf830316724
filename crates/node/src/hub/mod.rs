//! A master's or syndic's state, and the loop that feeds it.
//!
//! The [`Relay`] logic decides; the hub checks who is speaking, and performs what the logic asks for.

mod adoption;
mod applications;
mod authority;
mod autosign;
mod backlog;
mod census;
mod children;
mod disk;
mod events;
mod exec;
mod exports;
mod headcount;
mod history;
mod key_office;
mod keys;
mod lifecycle;
mod mine;
mod parents;
mod permits;
mod pillar;
mod presence;
mod roster;
mod rotation;
mod stock;
mod survey;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brine_pki::{Credentials, Revocations};
use brine_proto::local::Request;
use brine_proto::wire::{Close, Down, Up};
use brine_proto::{JobId, Moment, NodeId};
use brine_quic::{Budget, Incoming, Link, LinkError, Listener};
use brine_relay::{LinkId, Output, Relay};
use brine_store::{Cache, Change, Contents, Store};
use brine_topology::Config;
use tokio::sync::{mpsc, oneshot, watch};

pub use self::adoption::has_keys_to_hand_over;
use self::applications::Applicants;
use self::backlog::Backlog;
use self::children::{ChildLink, Gate};
use self::disk::Disk;
use self::events::Events;
pub use self::events::public_pem;
use self::exec::Execution;
use self::exports::Exporting;
use self::key_office::KeyOffice;
pub use self::lifecycle::RelayNode;
use self::parents::{Dials, ParentLink};
use self::roster::Roster;
use self::rotation::Rotation;
use self::stock::Stock;
pub use self::stock::{check_site_key, stored_site_key};
use crate::access::Acl;
use crate::enrolment::{self, Enroller};
use crate::library::{self, Library};
use crate::metrics::PULSE;
use crate::minion::AgentHandle;
use crate::socket::Client;
use crate::{clock, profile};

/// Messages from links that wait for the hub. While it is full, peers are made to wait.
const INBOX_MESSAGES: usize = 1024;
/// Large frames from minions that are being read or handled.
const MINION_FRAMES_BYTES: usize = 1 << 30;

/// The pace of everything that need not be exact.
const TICK: Duration = Duration::from_millis(500);
/// A relay stops sooner than a minion: the jobs go on without it, and their returns wait.
const MAX_DRAIN: Duration = Duration::from_secs(10);

pub struct Hub {
    /// Its `config` is the current one.
    enroller: Enroller,
    credentials: Credentials,
    listener: Arc<Listener>,
    pub library: Arc<Library>,
    relay: Relay,
    store: Store,
    roster: Roster,
    /// At a syndic: those whose pillar is to be fetched ahead of a partition.
    newcomers: BTreeSet<NodeId>,
    revocations: Revocations,
    acl: Acl,
    /// Masters only.
    office: Option<KeyOffice>,
    own_minion: Option<AgentHandle>,

    children: foldhash::HashMap<LinkId, ChildLink>,
    child_by_id: HashMap<NodeId, LinkId>,
    parents: BTreeMap<LinkId, ParentLink>,
    last_link: u64,
    dials: Dials,
    gate: Gate,
    applicants: Applicants,
    rotation: Rotation,
    minion_frames: Budget,
    stock: Stock,

    events: Events,
    exporting: Exporting,
    executions: BTreeMap<JobId, Execution>,
    last_jid: Option<JobId>,

    handle: HubHandle,
    traffic: mpsc::Sender<Traffic>,
    /// Changes that nothing waits for. They go to disk with the next commit or tick.
    unhurried: Vec<Change>,
    disk: Disk,
    backlog: Backlog,
    has_new_history: bool,

    status_due: Moment,
    renew_at: Moment,
    stop_at: Option<Moment>,
    /// This relay's certificate has changed or is void, or its store has failed, so it must start afresh.
    must_restart: bool,
}

enum Traffic {
    FromChild(LinkId, Incoming<Up>),
    ChildEnded(LinkId, LinkError),
    FromParent(LinkId, Incoming<Down>),
    ParentEnded(LinkId),
}

type Errand = Box<dyn FnOnce(&mut Hub) + Send>;

/// Runs code on the hub from another task or thread.
#[derive(Clone)]
pub struct HubHandle(mpsc::UnboundedSender<Errand>);

impl HubHandle {
    /// The errand is dropped if the hub has stopped.
    pub fn tell(&self, errand: impl FnOnce(&mut Hub) + Send + 'static) {
        let _ = self.0.send(Box::new(errand));
    }

    pub async fn stops(&self) {
        self.0.closed().await
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Hub) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.tell(move |hub| drop(answer.send(question(hub))));
        answered.await.map_err(|_| anyhow::anyhow!("the node is stopping"))
    }

    /// Looks at the hub, and then reads the job cache as it stood at that moment.
    pub async fn read<S: Send + 'static, T: Send + 'static>(
        &self,
        look: impl FnOnce(&Hub) -> S + Send + 'static,
        read: impl FnOnce(&Cache, S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.tell(move |hub| {
            hub.flush();
            let seen = look(hub);
            hub.store.read(move |cache| drop(answer.send(read(cache, seen))));
        });
        answered.await.map_err(|_| anyhow::anyhow!("the node is stopping"))?
    }
}

/// What the hub's loop listens to.
struct Inputs {
    errands: mpsc::UnboundedReceiver<Errand>,
    traffic: mpsc::Receiver<Traffic>,
}

/// What outlives a hub.
struct Surroundings {
    enroller: Enroller,
    listener: Arc<Listener>,
    library: Arc<Library>,
    own_minion: Option<AgentHandle>,
    configs: watch::Receiver<Arc<Config>>,
    stop: watch::Receiver<Option<Duration>>,
    accepted: mpsc::Receiver<(SocketAddr, Result<Link, LinkError>)>,
}

impl Hub {
    fn new(
        surroundings: &Surroundings,
        credentials: Credentials,
        office: Option<KeyOffice>,
        (store, contents): (Store, Contents),
    ) -> Result<(Self, Inputs)> {
        let (errand_sender, errands) = mpsc::unbounded_channel();
        let (traffic_sender, traffic) = mpsc::channel(INBOX_MESSAGES);
        let mut revocations = Revocations::default();
        revocations.merge(contents.revocations);
        let now = clock::now();
        let mut hub = Self {
            enroller: surroundings.enroller.clone(),
            listener: surroundings.listener.clone(),
            relay: Relay::new(credentials.identity.id.clone(), contents.undelivered),
            store,
            library: surroundings.library.clone(),
            roster: Roster::default(),
            newcomers: BTreeSet::new(),
            revocations,
            acl: Acl::default(),
            office,
            own_minion: surroundings.own_minion.clone(),
            children: Default::default(),
            child_by_id: HashMap::new(),
            parents: BTreeMap::new(),
            last_link: 0,
            dials: Dials::default(),
            gate: Gate::default(),
            applicants: Applicants::default(),
            rotation: Rotation::default(),
            minion_frames: Budget::new(MINION_FRAMES_BYTES),
            stock: Stock::default(),
            events: Events::new(contents.events),
            exporting: Exporting::default(),
            executions: BTreeMap::new(),
            last_jid: contents.last_jid,
            handle: HubHandle(errand_sender),
            traffic: traffic_sender,
            unhurried: Vec::new(),
            disk: Disk::default(),
            backlog: Backlog::new(contents.sealed),
            has_new_history: false,
            status_due: now,
            renew_at: enrolment::renewal_due(&credentials.identity),
            stop_at: None,
            must_restart: false,
            credentials,
        };
        hub.restore_roster()?;
        hub.restore_jobs(contents.notes, contents.rollouts);
        hub.adopt_listed_keys()?;
        if hub.office.is_none() && has_keys_to_hand_over(hub.config()) {
            hub.renew_at = now;
        }
        hub.apply_config()?;
        hub.link_own_minion();
        if hub.office.is_none() {
            tokio::spawn(library::keep_up(hub.library.clone(), hub.handle.clone()));
            tokio::spawn(hub.library.clone().keep_mirror(hub.handle.clone()));
        }
        Ok((hub, Inputs { errands, traffic }))
    }

    pub fn config(&self) -> &Config {
        &self.enroller.config
    }

    /// Runs until the node has stopped, or must start afresh.
    async fn run(mut self, mut inputs: Inputs, surroundings: &mut Surroundings) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !self.must_restart && !self.has_drained() {
            self.settle();
            PULSE.beat(self.refusal(false));
            let has_room = self.disk.is_keeping_up();
            let deadline = self.next_deadline();
            tokio::select! {
                Some(errand) = inputs.errands.recv() => errand(&mut self),
                Some(first) = inputs.traffic.recv(), if has_room => self.receive_all(first, &mut inputs.traffic),
                Some((address, link)) = surroundings.accepted.recv() => self.accept(address, link),
                () = clock::sleep_until(deadline) => {}
                _ = ticks.tick() => self.tick(),
                Ok(()) = surroundings.configs.changed() => {
                    self.enroller.config = surroundings.configs.borrow().clone();
                    let _ = self.apply_config().inspect_err(|error| log::error!("after the reload: {error:#}"));
                }
                Ok(()) = surroundings.stop.changed() => {
                    let grace = surroundings.stop.borrow().unwrap_or_default();
                    // The relay's own minion needs it until that has drained.
                    self.stop_at = Some(clock::now() + if self.own_minion.is_some() { grace } else { grace.min(MAX_DRAIN) });
                }
            }
        }
        PULSE.end();
        self.listener.refuse_all();
        self.write_events();
        self.flush();
        self.children.values().for_each(|child| child.close(Close::Stopping, "it is stopping"));
        self.parents.values().for_each(|parent| parent.sender.close(Close::Stopping, "it is stopping"));
        self.abandon_executions();
    }

    pub fn answer(&mut self, request: Request, client: Client) {
        match request {
            Request::Exec(ref exec) => self.with_pillar(&exec.target.clone(), request, client),
            Request::Preview(ref target) => self.with_pillar(&target.clone(), request, client),
            Request::Tree => self.send_tree(&client),
            Request::ListKeys => self.list_keys(&client),
            Request::DecideKeys { decision, keys } => self.decide_keys(decision, keys, client),
            Request::CreateToken { lifetime, uses, ids } => self.create_token(lifetime, uses, ids, &client),
            Request::Ca(request) => self.manage_ca(request, client),
            Request::Run(_)
            | Request::RunningJobs
            | Request::SignalJob { .. }
            | Request::RefreshGrains
            | Request::Library(_)
            | Request::Low(_)
            | Request::As(_)
            | Request::LogIn(_) => {
                client.refuse("that request is not for the relay");
            }
        }
    }

    fn answer_with_target(&mut self, request: Request, client: Client) {
        match request {
            Request::Exec(exec) => self.exec(*exec, client),
            Request::Preview(target) => self.preview(&target, &client),
            other => self.answer(other, client),
        }
    }

    /// Stops where the disk falls behind. The links' own tasks share this thread, and must not wait for long.
    fn receive_all(&mut self, first: Traffic, inbox: &mut mpsc::Receiver<Traffic>) {
        self.receive(first);
        for _ in 1..INBOX_MESSAGES {
            let Some(Ok(next)) = self.disk.is_keeping_up().then(|| inbox.try_recv()) else { return };
            self.receive(next);
        }
    }

    fn receive(&mut self, traffic: Traffic) {
        match traffic {
            Traffic::FromChild(link, Incoming { message, hold }) => {
                self.disk.count_intake(hold.bytes);
                if let Err(violation) = self.child_said(link, message) {
                    self.expel(link, Close::Violation, &violation.0);
                }
            }
            Traffic::ChildEnded(link, reason) => self.child_ended(link, &reason),
            Traffic::FromParent(link, Incoming { message, .. }) => {
                if let Err(violation) = self.parent_said(link, message) {
                    self.leave_parent(link, &violation.0);
                }
            }
            Traffic::ParentEnded(link) => self.parent_ended(link),
        }
    }

    /// Lets the relay logic and the rollouts answer each other until both are quiet.
    fn settle(&mut self) {
        let _timer = profile::time("relay: routing");
        let now = clock::now();
        self.rotate_if_due();
        loop {
            self.poll_executions(now);
            self.relay.poll(now);
            if !self.perform(now) {
                break;
            }
        }
        self.write_events();
        self.update_clients();
        self.send_new_history();
        self.announce_changes();
        self.send_status_if_due(now);
    }

    /// Returns whether a rollout has had news.
    fn perform(&mut self, now: Moment) -> bool {
        let mut has_news = false;
        while let Some(output) = self.relay.next_output() {
            match output {
                Output::Down(link, message) => self.send_down(link, message),
                Output::Up(link, message) => {
                    // A job that changed a minion's grains must not return before the change is known.
                    self.announce_changes();
                    self.report_up(link, message);
                }
                Output::Commit(serial, writes) => self.commit_writes(serial, writes),
                Output::Load(serial) => {
                    let (hub, site) = (self.handle.clone(), self.credentials.identity.site.clone());
                    self.store.read(move |cache| {
                        let batch = cache.batch(serial).inspect_err(|error| log::error!("{error:#}"));
                        let mut batch = batch.ok().flatten();
                        // A parent would expel us, on every link, for reports from before the topology moved us.
                        batch
                            .iter_mut()
                            .for_each(|it| it.reports.retain(|it| site.contains(&it.member.site)));
                        hub.tell(move |hub| hub.relay.loaded(serial, batch));
                    });
                }
                Output::Progress(jid, id, outcome) => has_news |= self.observe(now, jid, &id, outcome),
                Output::Publish(parcel, terms, members) => self.publish(&parcel, terms, members),
                Output::Guest(jid, guest, result) => self.record_guest(jid, guest, result),
                Output::RouteChanged(id) => self.presence_changed(id),
            }
        }
        has_news
    }

    fn tick(&mut self) {
        let now = clock::now();
        self.gate.forget_rested(now);
        self.applicants.forget_stale(now);
        self.send_clock_if_due(now);
        if self.renew_at <= now {
            self.renew();
        }
        self.tend_rotation(now);
        self.tend_events(now);
        self.tend_disk(now);
        self.tend_stock(now);
    }

    fn next_deadline(&self) -> Option<Moment> {
        let rollouts = self.executions.values().map(Execution::next_deadline);
        let status = (!self.parents.is_empty()).then_some(self.status_due);
        rollouts.chain([self.relay.next_deadline(), status, self.stop_at]).flatten().min()
    }

    /// Makes the hub agree with the config and its own certificate. Safe to repeat.
    fn apply_config(&mut self) -> Result<()> {
        self.acl = Acl::read(self.config())?;
        self.dismiss_acl_listeners();
        self.listener.present(&self.credentials, enrolment::timing(self.config()))?;
        self.library.reconfigure(self.enroller.config.clone(), Some(self.credentials.identity.member()))?;
        self.dial_neighbours();
        self.welcome_again();
        self.reload_authority();
        self.place_keys();
        self.prune_soon();
        self.configure_exports()?;
        self.configure_reactor();
        self.relay.set_neighbours(self.neighbours().into_iter().map(|(id, _)| id).collect());
        self.reconfigure_stock()
    }

    fn has_drained(&self) -> bool {
        let is_busy = || {
            self.disk.syncing_commits > 0
                || self.has_waiting_clients()
                || self.relay.is_expecting_returns()
                || self.is_reacting()
        };
        self.stop_at.is_some_and(|stop_at| stop_at <= clock::now() || !is_busy())
    }

    fn new_link(&mut self) -> LinkId {
        self.last_link += 1;
        LinkId(self.last_link)
    }
}
