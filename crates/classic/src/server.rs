//! The server's state, and what its relay can ask of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use brine_proto::wire::{Kind, Member, SaltTarget, Wish};
use brine_proto::{Job, JobId, NodeId, Outcome};
use brine_value::map;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::audience::{Audience, Changes, SubscriberId};
use crate::forwarding::{Forwarding, Step};
use crate::own_jobs::OwnJob;
use crate::publisher::{self, Publication};
use crate::requests::{self, Account, Budgets};
use crate::secrets::{Secrets, since_epoch};
use crate::subscribers::{self, Outlet};
use crate::visitors::{Visitor, Visitors};
use crate::watches::{FIRST_QUESTION, Finding, Watches};
use crate::{Hash, KeyPair, Notice, PublicKey};

const TICK: Duration = Duration::from_millis(100);
pub const LISTEN_BACKLOG: i32 = 8192;
/// Open files that connections may not take.
const RESERVED_FILES: u64 = 256;
/// One connection in this many is kept for addresses that have authenticated.
const RESERVED_SHARE: u64 = 8;
/// From one address that has not authenticated.
const MAX_STRANGER_CONNECTIONS: usize = 2048;
/// A host that has died or stopped reading loses its connections after this long.
const SILENCE: Duration = Duration::from_secs(30);
/// A rotation makes every minion sign in, so the next waits until they have had time to.
const REST_PER_MINION: Duration = Duration::from_millis(50);
/// Anyone can cause a complaint in the log.
const COMPLAINTS_PER_MINUTE: u32 = 60;

#[derive(Clone, Debug)]
pub struct Settings {
    /// How long the keys last. Zero: for ever.
    pub publish_session: Duration,
    pub publish_hash: Hash,
    /// For minions that check our key against a signing key: its signature by SHA-1 and by SHA-224, in base64.
    pub key_signatures: Option<[String; 2]>,
    pub requires_signed_returns: bool,
    pub drops_badly_signed_returns: bool,
    /// Zero: any age, since minions' clocks may be wrong.
    pub max_request_age: Duration,
    pub allows_resigning: bool,
    /// How often minions are asked whether a job still runs.
    pub poll_interval: Duration,
    pub syndic_wait: Duration,
    pub max_return_bytes: usize,
}

/// A job for some minions, or for one syndic.
pub struct Order {
    pub job: Job,
    pub ids: Vec<NodeId>,
    /// What a syndic is to pass on.
    pub target: Option<SaltTarget>,
    /// The job has never been published to them, and may be until then. Otherwise it is only asked after.
    pub start_by: Option<Instant>,
    pub wish: Wish,
}

pub struct Ports {
    requests: std::net::TcpListener,
    publishing: std::net::TcpListener,
}

/// Serves until it is dropped.
pub struct Server {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

pub(crate) struct Shared {
    state: Mutex<State>,
    pub key: KeyPair,
    pub publish_port: u16,
    pub budgets: Budgets,
    visitors: Visitors,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
    publications: mpsc::UnboundedSender<Publication>,
    rsa_threads: Semaphore,
    /// Strangers queue here first, so that however many they are, few stand before a minion.
    strangers_at_rsa: Semaphore,
    connections: Arc<Semaphore>,
    /// Connections that only proven addresses may take.
    reserved_connections: usize,
    complaints: Mutex<(Instant, u32)>,
}

pub(crate) struct State {
    pub settings: Arc<Settings>,
    pub secrets: Secrets,
    pub accounts: HashMap<NodeId, Account>,
    /// If one of these is accepted again, its old session must not come back with it.
    expelled: HashSet<NodeId>,
    /// Where authenticated requests have come from.
    pub proven: HashSet<IpAddr>,
    /// Those of syndics, which send many returns in one request.
    pub syndic_addresses: HashSet<IpAddr>,
    pub audience: Audience,
    pub outlets: HashMap<SubscriberId, Outlet>,
    pub watches: Watches,
    pub forwardings: BTreeMap<(NodeId, JobId), Forwarding>,
    must_rotate: bool,
    rotate_not_before: Instant,
}

/// The open-file limit under which this many minions find room, with two connections each, before any of them
/// has authenticated.
pub fn open_files_for(minions: u64) -> u64 {
    (2 * minions * RESERVED_SHARE).div_ceil(RESERVED_SHARE - 1) + RESERVED_FILES
}

impl Ports {
    pub fn bind(interface: IpAddr, ret_port: u16, publish_port: u16) -> Result<Self> {
        let bind = |key, port| {
            let address = SocketAddr::new(interface, port);
            let listen = || -> io::Result<_> {
                let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
                socket.set_reuse_address(true)?;
                socket.bind(&address.into())?;
                socket.listen(LISTEN_BACKLOG).map(|()| socket.into())
            };
            listen().with_context(|| {
                format!("cannot listen on TCP {address} (stop a salt-master that has it, or change `{key}`)")
            })
        };
        Ok(Self { requests: bind("ret_port", ret_port)?, publishing: bind("publish_port", publish_port)? })
    }
}

impl Server {
    /// Keeps its secrets in `folder`. `notify` must not call back.
    pub fn start(
        ports: Ports,
        key: KeyPair,
        folder: &Path,
        settings: Settings,
        notify: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (publications, queue) = mpsc::unbounded_channel();
        let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).clamp(1, 16));
        let (open_files, _) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)?;
        let connections = open_files.saturating_sub(RESERVED_FILES).clamp(8, 1 << 24) as usize;
        let state = State {
            settings: settings.into(),
            secrets: Secrets::open(folder, &key)?,
            accounts: HashMap::new(),
            expelled: HashSet::new(),
            proven: HashSet::new(),
            syndic_addresses: HashSet::new(),
            audience: Audience::default(),
            outlets: HashMap::new(),
            watches: Watches::default(),
            forwardings: BTreeMap::new(),
            must_rotate: false,
            rotate_not_before: Instant::now(),
        };
        let shared = Arc::new(Shared {
            state: state.into(),
            key,
            publish_port: ports.publishing.local_addr()?.port(),
            budgets: Budgets::default(),
            visitors: Visitors::default(),
            notify: Box::new(notify),
            publications,
            rsa_threads: Semaphore::new(threads),
            strangers_at_rsa: Semaphore::new(threads + 1),
            connections: Semaphore::new(connections).into(),
            reserved_connections: connections / RESERVED_SHARE as usize,
            complaints: Mutex::new((Instant::now(), 0)),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(accept(shared.clone(), TcpListener::from_std(ports.requests)?, requests::serve));
        tasks.spawn(accept(shared.clone(), TcpListener::from_std(ports.publishing)?, subscribers::serve));
        tasks.spawn(publisher::run(shared.clone(), queue));
        tasks.spawn(keep_watch(shared.clone()));
        Ok(Self { shared, _tasks: tasks })
    }

    pub fn reconfigure(&self, settings: Settings) {
        self.shared.state().settings = settings.into();
    }

    /// Lets the holder of an accepted key sign in. Expel any other member with that id first.
    pub fn admit(&self, member: Member, key: PublicKey) {
        let state = &mut *self.shared.state();
        let new = || {
            Account::new(
                member.clone(),
                key,
                state.secrets.served_before,
                state.expelled.contains(&member.id),
            )
        };
        state.accounts.entry(member.id.clone()).or_insert_with(new);
    }

    /// Refuses the id's requests from now on, and sends it nothing more. No [`Notice::Left`] follows.
    pub fn expel(&self, id: &NodeId) {
        let mut state = self.shared.state();
        if state.accounts.remove(id).is_some() {
            state.expelled.insert(id.clone());
        }
        state.forget_jobs(id);
        for subscriber in state.audience.remove(id) {
            // Its connection stays, or it would only dial again.
            state.outlets.get(&subscriber).inspect(|outlet| outlet.probe());
        }
    }

    /// Makes the publish key that an expelled minion has useless.
    pub fn rotate(&self) {
        let mut state = self.shared.state();
        if state.rotate_not_before <= Instant::now() {
            self.shared.rotate(&mut state, false);
        } else if !std::mem::replace(&mut state.must_rotate, true) {
            state.secrets.disown();
        }
    }

    pub fn ask_for_grains(&self, id: NodeId) {
        self.shared.publish(Publication::own(OwnJob::Grains, vec![id], None));
    }

    pub fn order(&self, Order { job, ids, target, start_by, wish }: Order) {
        let (mut state, now) = (self.shared.state(), Instant::now());
        for id in &ids {
            let Some(target) = target.clone() else {
                let ask_at = if start_by.is_some() { now + FIRST_QUESTION } else { now };
                state.watches.start(id, job.jid, &job.origin, ask_at, wish == Wish::Stop);
                continue;
            };
            if wish == Wish::Stop {
                self.shared.publish(Publication::own(
                    OwnJob::Terminate(job.jid),
                    ids.clone(),
                    Some(target.clone()),
                ));
            }
            let new = Forwarding::new(
                now,
                job.origin.clone(),
                target,
                start_by.is_some(),
                state.settings.syndic_wait,
            );
            state.forwardings.entry((id.clone(), job.jid)).or_insert(new);
            let (id, origin) = (id.clone(), job.origin.clone());
            self.shared.report(&state, Finding { id, jid: job.jid, origin, outcome: Outcome::Running });
        }
        if let Some(deadline) = start_by {
            let mut fields = map! {
                "jid" => job.jid.to_string(), "fun" => job.function_value(), "arg" => job.arguments_value(),
                "ret" => job.work.returners(),
                // Echoed in the return, which can thus find its way by any relay.
                "user" => job.user.as_str(), "master_id" => job.origin.as_str(),
            };
            fields.extend(job.work.returner_fields());
            self.shared.publish(Publication { fields, ids, target, expiry: Some((deadline, job.jid)) });
        }
    }
}

impl Shared {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn notify(&self, notice: Notice) {
        (self.notify)(notice);
    }

    pub fn report(&self, state: &State, Finding { id, jid, origin, outcome }: Finding) {
        if let Some(member) = state.member(&id) {
            self.notify(Notice::Outcome { member, jid, origin: Some(origin), outcome, stored: None });
        }
    }

    pub fn announce(&self, state: &mut State, Changes { arrived, left }: Changes) {
        arrived.and_then(|id| state.member(&id)).into_iter().for_each(|it| self.notify(Notice::Arrived(it)));
        for id in left {
            state.forget_jobs(&id);
            state.member(&id).into_iter().for_each(|member| self.notify(Notice::Left(member)));
        }
    }

    /// Runs private-key operations off the node's thread, a few at a time.
    pub async fn rsa<T: Send + 'static>(
        self: &Arc<Self>,
        is_for_stranger: bool,
        work: impl FnOnce(&KeyPair) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _place = if is_for_stranger { Some(self.strangers_at_rsa.acquire().await?) } else { None };
        let (_thread, shared) = (self.rsa_threads.acquire().await?, self.clone());
        tokio::task::spawn_blocking(move || work(&shared.key)).await?
    }

    pub fn complain(&self, message: std::fmt::Arguments) {
        let (since, count) = &mut *self.complaints.lock().unwrap_or_else(PoisonError::into_inner);
        if since.elapsed() > Duration::from_secs(60) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        log::log!(
            if *count <= COMPLAINTS_PER_MINUTE { log::Level::Warn } else { log::Level::Debug },
            "{message}"
        );
    }

    fn publish(&self, publication: Publication) {
        let _ = self.publications.send(publication);
    }

    fn rotate(&self, state: &mut State, with_sessions: bool) {
        if let Err(error) = state.secrets.rotate(&self.key, with_sessions) {
            log::error!("stock minions will sign in again after a restart: {error:#}");
        }
        log::info!("rotated the publish key");
        state.must_rotate = false;
        state.rotate_not_before = Instant::now() + REST_PER_MINION * state.audience.present() as u32;
        // They sign in when a job fails to open. Better now, a few at a time, than all at the next real job.
        state.outlets.values().for_each(Outlet::probe);
    }

    fn tick(&self, now: Instant) {
        let state = &mut *self.state();
        let Settings { publish_session, poll_interval, .. } = *state.settings;
        if !publish_session.is_zero() && state.secrets.is_older_than(publish_session) {
            self.rotate(state, true);
        } else if state.must_rotate && state.rotate_not_before <= now {
            self.rotate(state, false);
        }
        let (questions, silent) = state.watches.due(now, poll_interval);
        questions.into_iter().for_each(|(question, ids)| self.publish(Publication::own(question, ids, None)));
        silent.into_iter().for_each(|finding| self.report(state, finding));
        let is_over = |(id, jid): &(NodeId, JobId), it: &mut Forwarding| {
            let step = it.step(now, poll_interval);
            if step == Step::Ask {
                self.publish(Publication::own(OwnJob::Find(*jid), vec![id.clone()], Some(it.target.clone())));
            }
            step == Step::End
        };
        for ((id, jid), ended) in state.forwardings.extract_if(.., is_over).collect::<Vec<_>>() {
            let Forwarding { origin, guests, is_heard_in_full, .. } = ended;
            match state.member(&id).filter(|_| is_heard_in_full) {
                Some(syndic) => {
                    self.notify(Notice::Forwarded { syndic, jid, origin, guests: Vec::from_iter(guests) })
                }
                None => self.report(state, Finding { id, jid, origin, outcome: Outcome::Unknown }),
            }
        }
    }
}

impl State {
    pub fn member(&self, id: &NodeId) -> Option<Member> {
        self.accounts.get(id).map(|account| account.member.clone())
    }

    /// Stops following a job, and returns its origin if it was followed.
    pub fn end_job(&mut self, id: &NodeId, jid: JobId) -> Option<NodeId> {
        match self.accounts.get(id)?.member.kind {
            Kind::StockSyndic => self.forwardings.remove(&(id.clone(), jid)).map(|it| it.origin),
            _ => self.watches.end(id, jid),
        }
    }

    fn forget_jobs(&mut self, id: &NodeId) {
        self.watches.forget(id);
        self.forwardings.retain(|(syndic, _), _| syndic != id);
    }
}

async fn keep_watch(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(TICK).await;
        shared.tick(Instant::now());
    }
}

async fn accept<F: Future<Output = io::Result<()>> + Send + 'static>(
    shared: Arc<Shared>,
    listener: TcpListener,
    serve: fn(Arc<Shared>, TcpStream, Arc<Visitor>) -> F,
) {
    let mut connections = JoinSet::new();
    // Requests are dated in whole seconds, and none of ours may share one with an earlier run's.
    let opening = Duration::from_secs(shared.state().secrets.served_before.try_into().unwrap_or(0));
    tokio::time::sleep(opening.saturating_sub(since_epoch()).min(Duration::from_secs(1))).await;
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let (stream, address) = match accepted {
            Ok((stream, address)) => (stream, address.ip().to_canonical()),
            Err(error) => {
                shared.complain(format_args!("cannot accept a stock minion's connection: {error}"));
                tokio::time::sleep(TICK).await;
                continue;
            }
        };
        let visitor = shared.visitors.at(address);
        let is_modest =
            Arc::strong_count(&visitor) <= MAX_STRANGER_CONNECTIONS.min(2 * shared.reserved_connections);
        let has_room = is_modest && shared.connections.available_permits() > shared.reserved_connections
            || shared.state().proven.contains(&address);
        let Some(place) = shared.connections.clone().try_acquire_owned().ok().filter(|_| has_room) else {
            shared.complain(format_args!("no room for a connection from {address}; raise max_open_files"));
            continue;
        };
        let _ = tune(&stream)
            .inspect_err(|error| log::debug!("cannot tune the connection from {address}: {error}"));
        let shared = shared.clone();
        connections.spawn(async move {
            match serve(shared.clone(), stream, visitor).await {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    shared.complain(format_args!("closed the connection from {address}: {error}"));
                }
                _ => {}
            }
            drop(place);
        });
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE / 2).with_interval(SILENCE / 6))?;
    socket.set_tcp_user_timeout(Some(SILENCE))
}
