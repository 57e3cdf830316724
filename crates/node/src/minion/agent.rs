//! Drives the [`Minion`] logic: writes its journal, runs its jobs, and reports over whichever link it has.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use brine_modules::{Host, JobControl, Replies};
use brine_proto::event::Kind;
use brine_proto::local::RunningJob;
use brine_proto::wire::{Down, MAX_GRAINS, MAX_GRAINS_BYTES, MAX_UNSETTLED_JOBS, Parcel, Terms, Up, Wish};
use brine_proto::{Job, JobId, Moment, NodeId, Outcome, Return};
use brine_relay::{Minion, MinionOutput};
use brine_store::Journal;
use brine_topology::Config;
use brine_value::{Map, msgpack};
use tokio::sync::mpsc;

use super::module_settings;
use super::orphans::Groups;
use super::outgoing::{Intake, Outgoing, Slot, cut};
use super::running::Running;
use crate::backoff::jittered;
use crate::clock::{self, Alarm};
use crate::library::Library;
use crate::logging::{self, Subject};
use crate::returners::Queue;
use crate::socket::Services;
use crate::standing::Standing;
use crate::{memory, profile};

/// Each takes a thread. One more fails with a clear return.
const MAX_RUNNING_JOBS: usize = 1024;
/// Templates recurse. Only the pages in use take memory.
const JOB_STACK_BYTES: usize = 16 << 20;
/// Returns held for an origin that has not confirmed them. Above it, new jobs fail with a clear return.
const MAX_HELD_BYTES: usize = 1 << 30;

/// A job that must stop gets SIGTERM, then SIGKILL, and then is left, with this between the steps.
const STOP_STEP: Duration = Duration::from_secs(2);
/// How often the journal is pruned, and the grains are detected again.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(60);
/// How soon after a new link the first upkeep is.
const SETTLE_IN: Duration = Duration::from_secs(1);
/// How long after its last job a minion sheds memory. Jobs that follow closely find their code still mapped.
const QUIET_TIME: Duration = Duration::from_secs(5);

pub struct Agent {
    minion: Minion,
    journal: Journal,
    groups: Groups,
    outgoing: Outgoing,
    host: Arc<Host>,
    handle: AgentHandle,
    events: mpsc::UnboundedReceiver<Event>,
    link: Option<Uplink>,
    upkeep_at: Moment,
    shed_at: Option<Moment>,
    /// False for a simulated host, whose grains are given and which shares its process.
    is_real_host: bool,
    stopping: Option<Stopping>,
    /// Shared with each thread whose job has returned, and which still runs its returners.
    returning: Arc<()>,
}

#[derive(Clone)]
pub struct AgentHandle {
    events: mpsc::UnboundedSender<Event>,
    running: Arc<Running>,
    pub library: Arc<Library>,
    pub id: NodeId,
    pub runtime: tokio::runtime::Handle,
    intake: Arc<Intake>,
    pub returns: Arc<Queue>,
    /// The node around it. A simulated host has none.
    pub services: Arc<OnceLock<Services>>,
    /// Weak, since the host holds this handle.
    pub host: Arc<OnceLock<std::sync::Weak<Host>>>,
}

struct Uplink {
    relay: String,
    send: Box<dyn Fn(Up) + Send + Sync>,
    /// Known once the relay has welcomed us, and only then does it take reports.
    max_return_bytes: Option<usize>,
    grains_sent: Option<Arc<Map>>,
}

struct Stopping {
    next_step_at: Moment,
    signals: std::array::IntoIter<i32, 2>,
}

type Sequel = Box<dyn FnOnce(&Job, &Return) + Send>;

enum Event {
    Linked(Uplink),
    Unlinked,
    Down(Down),
    Finished(JobId, Return),
    StartOwn(Box<Job>, Sequel),
    FinishedOwn(JobId),
    ReturnersEnded,
    Spooled(Slot),
    GrainsChanged,
    Refresh(Option<Arc<Config>>),
    LogState,
    Stop(Duration),
}

impl AgentHandle {
    /// The agent reports by `send` from now on. It starts with its clock and grains.
    pub fn linked(&self, relay: String, send: impl Fn(Up) + Send + Sync + 'static) {
        self.send(Event::Linked(Uplink {
            relay,
            send: Box::new(send),
            max_return_bytes: None,
            grains_sent: None,
        }));
    }

    pub fn unlinked(&self) {
        self.send(Event::Unlinked);
    }

    pub fn deliver(&self, message: Down) {
        self.send(Event::Down(message));
    }

    /// Reads the grains again, under a new config if one is given.
    pub fn refresh(&self, config: Option<Arc<Config>>) {
        self.send(Event::Refresh(config));
    }

    pub fn log_state(&self) {
        self.send(Event::LogState);
    }

    /// Blocks until the event is on disk, from where it will climb the tree.
    pub fn fire(&self, kind: Kind, tag: String, data: &Map, cause: Option<JobId>) -> Result<()> {
        self.intake.write(kind, tag, data, cause, |slot| self.send(Event::Spooled(slot)))
    }

    /// Starts a job that no relay has ordered, unless the minion is stopping. `then` runs on the job's thread.
    pub fn run_own(&self, job: Job, then: impl FnOnce(&Job, &Return) + Send + 'static) {
        self.send(Event::StartOwn(Box::new(job), Box::new(then)));
    }

    /// A simulated host has none.
    pub fn standing(&self) -> Option<&Arc<Standing>> {
        self.services.get()?.standing.get()
    }

    /// Starts no more jobs, and gives the running ones `grace` to end.
    pub fn stop(&self, grace: Duration) {
        self.send(Event::Stop(grace));
    }

    fn send(&self, event: Event) {
        // The agent ends only when the node does.
        let _ = self.events.send(event);
    }
}

impl brine_modules::Node for AgentHandle {
    fn running_jobs(&self) -> Vec<RunningJob> {
        self.running.list()
    }

    fn signal_job(&self, jid: JobId, signal: i32) -> bool {
        self.running.signal(jid, signal)
    }

    fn grains_changed(&self) {
        self.send(Event::GrainsChanged);
    }

    fn sources(
        &self,
        settings: &Arc<brine_modules::Settings>,
    ) -> Result<Arc<dyn brine_modules::Sources>, String> {
        self.library.sources(settings, &self.runtime, None)
    }

    fn queue_return(&self, returner: &str, fields: &Map) -> bool {
        self.returns.take(returner, fields)
    }

    fn submit(&self, user: &str, low: Map) -> Result<Box<dyn Replies>, String> {
        match self.services.get() {
            Some(services) => Ok(services.submit(user, low)),
            None => crate::lowstate::submit_to_agent(self, low),
        }
    }
}

impl Agent {
    pub fn new(config: &Config, library: Arc<Library>, detected: Option<Map>) -> Result<Self> {
        let (journal, groups) = (Journal::new(&config.cache_dir), Groups::new(&config.cache_dir));
        groups.kill_all()?;
        let minion = Minion::new(clock::now(), journal.entries()?);
        let mut outgoing = Outgoing::new(&config.cache_dir)?;
        let (sender, events) = mpsc::unbounded_channel();
        let own_host = Arc::<OnceLock<std::sync::Weak<Host>>>::default();
        let handle = AgentHandle {
            events: sender,
            running: Arc::default(),
            library,
            id: config.id.clone(),
            runtime: tokio::runtime::Handle::current(),
            intake: outgoing.intake.clone(),
            services: Arc::default(),
            host: own_host.clone(),
            returns: Queue::new(&config.cache_dir, move || own_host.get()?.upgrade()),
        };
        let (settings, node) = (module_settings(config), Arc::new(handle.clone()));
        let is_real_host = detected.is_none();
        let host = Arc::new(match detected {
            Some(detected) => Host::with_detected(settings, node, detected),
            None => Host::new(settings, node),
        });
        outgoing.started(&config.id, start_grains(config, &host));
        handle.host.get_or_init(|| Arc::downgrade(&host));
        let upkeep_at = clock::now() + UPKEEP_INTERVAL;
        Ok(Self {
            minion,
            journal,
            groups,
            outgoing,
            host,
            handle,
            events,
            link: None,
            upkeep_at,
            shed_at: None,
            is_real_host,
            stopping: None,
            returning: Arc::default(),
        })
    }

    pub fn handle(&self) -> AgentHandle {
        self.handle.clone()
    }

    pub async fn run(mut self) {
        if let Some(Services { standing, configs, .. }) = self.handle.services.get() {
            standing.get_or_init(|| Standing::start(self.handle(), self.host.clone(), configs.clone()));
        }
        let mut alarm = Alarm::default();
        self.refresh_custom_grains();
        self.handle.returns.resume();
        loop {
            let stop_step = self.stopping.as_ref().map(|stopping| stopping.next_step_at);
            let deadline = [
                self.minion.next_deadline(),
                self.outgoing.next_deadline(),
                stop_step,
                Some(self.upkeep_at),
                self.shed_at,
            ]
            .into_iter()
            .flatten()
            .min();
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => self.handle_event(event).await,
                () = alarm.at(deadline) => {}
            }
            let now = clock::now();
            self.minion.poll(now);
            if self.upkeep_at <= now {
                self.upkeep_at = now + jittered(UPKEEP_INTERVAL);
                self.minion.prune(now);
                if self.is_real_host {
                    self.refresh_grains();
                    self.shed_at.get_or_insert(now);
                }
            }
            if self.shed_at.take_if(|at| *at <= now).is_some() {
                memory::shed();
            }
            self.perform(None).await;
            self.outgoing.poll(now);
            if self.outgoing.has_message()
                && self.link.as_ref().is_some_and(|it| it.max_return_bytes.is_some())
            {
                Box::pin(self.outgoing.next_message())
                    .await
                    .into_iter()
                    .for_each(|message| self.report(message));
            }
            if self.has_drained(now) {
                return self.handle.returns.settle().await;
            }
        }
    }

    async fn handle_event(&mut self, event: Event) {
        let now = clock::now();
        match event {
            Event::Linked(link) => {
                (self.link.insert(link).send)(Up::Clock(now));
                self.send_grains();
            }
            Event::Unlinked => self.link = None,
            Event::Down(Down::Welcome { max_return_bytes, .. }) => {
                if self
                    .link
                    .as_mut()
                    .is_some_and(|it| it.max_return_bytes.replace(max_return_bytes).is_none())
                {
                    self.minion.linked();
                    self.outgoing.linked();
                    self.handle.standing().inspect(|standing| standing.linked.notify_one());
                    self.upkeep_at = self.upkeep_at.min(now + SETTLE_IN);
                }
            }
            // A stopping minion is sent the order again when it is back.
            Event::Down(Down::Order { parcel, terms })
                if self.stopping.is_none() || terms.wish != Wish::Start =>
            {
                self.order(&parcel, terms).await
            }
            Event::Down(Down::Settled(jids)) => self.minion.settled(now, &jids),
            Event::Down(answer @ (Down::EventsStored(_) | Down::EventsSettled(_) | Down::EventsDeferred)) => {
                Box::pin(self.outgoing.answered(&answer)).await
            }
            Event::Down(_) => {}
            Event::Spooled(slot) => self.outgoing.push(slot),
            Event::Finished(jid, result) => {
                self.thread_ended(now, jid);
                self.minion.finished(now, jid, result);
            }
            Event::StartOwn(..) if self.stopping.is_some() => {}
            Event::StartOwn(job, then) => {
                let jid = job.jid;
                let finish = move |job: &Job, result| {
                    then(job, &result);
                    Event::FinishedOwn(jid)
                };
                let _ =
                    self.start_thread(*job, finish).inspect_err(|reason| log::error!("job {jid}: {reason}"));
            }
            Event::FinishedOwn(jid) => self.thread_ended(now, jid),
            Event::ReturnersEnded => {}
            Event::GrainsChanged => self.send_grains(),
            Event::Refresh(config) => {
                config.as_ref().inspect(|config| self.host.reconfigure(module_settings(config)));
                if config.is_some() {
                    self.refresh_custom_grains();
                }
                // A relay's hub does this for its own minion.
                if let Some(config) = config.filter(|config| !config.role.is_relay()) {
                    let _ = self.handle.library.reconfigure(config, None);
                }
                self.refresh_grains();
                self.handle.returns.settings_changed();
            }
            Event::LogState => self.log_state(),
            Event::Stop(grace) => {
                let signals = [libc::SIGTERM, libc::SIGKILL].into_iter();
                self.stopping.get_or_insert(Stopping { next_step_at: now, signals }).next_step_at =
                    now + grace;
            }
        }
    }

    async fn order(&mut self, parcel: &Parcel, terms: Terms) {
        let job =
            parcel.open().map_err(|error| format!("this minion cannot read the job ({error}); upgrade it"));
        let read_only = job.as_ref().map_or(true, |job| self.host.traits(&job.work).read_only);
        if !self.minion.ordered(clock::now(), parcel, terms, read_only) {
            log::error!(
                "job {} was not taken: {MAX_UNSETTLED_JOBS} jobs await word from their origin",
                parcel.jid
            );
        }
        self.perform(Some(job)).await;
    }

    /// `ordered` is the job that the outputs may start.
    async fn perform(&mut self, mut ordered: Option<Result<Job, String>>) {
        while let Some(output) = self.minion.next_output() {
            match output {
                MinionOutput::Send(message) => self.report(message),
                MinionOutput::Admit(entry) => {
                    let jid = entry.jid;
                    let written = self.on_disk(move |journal| journal.write(&entry)).await;
                    let written =
                        written.map_err(|error| failure(&format!("the job was not started: {error}")));
                    self.minion.admitted(clock::now(), jid, written);
                }
                MinionOutput::Update(entry) => drop(self.on_disk(move |journal| journal.write(&entry)).await),
                MinionOutput::Forget(jid) => drop(self.on_disk(move |journal| journal.remove(jid)).await),
                MinionOutput::Stop(jid) => {
                    let running = self.handle.running.clone();
                    running.signal(jid, libc::SIGTERM);
                    tokio::spawn(async move {
                        tokio::time::sleep(STOP_STEP).await;
                        running.signal(jid, libc::SIGKILL);
                    });
                }
                MinionOutput::Start(jid) => {
                    let job = ordered.take().expect("a job starts only while its order is handled");
                    match job.and_then(|job| self.start(job)) {
                        Ok(None) => {}
                        Ok(Some(result)) => self.minion.finished(clock::now(), jid, result),
                        Err(reason) => self.minion.finished(clock::now(), jid, failure(&reason)),
                    }
                }
            }
        }
    }

    /// Returns the result of a job that is too quick to be worth a thread.
    fn start(&self, job: Job) -> Result<Option<Return>, String> {
        log::debug!("job {}: {} for {}", job.jid, job.work, job.origin);
        if self.minion.held_bytes() > MAX_HELD_BYTES {
            return Err("the job was not started: this minion holds too many undelivered returns".into());
        }
        if self.host.traits(&job.work).instant {
            let _timer = profile::time("minion: instant job");
            let run = || brine_modules::run_instant(&self.host, &job);
            return Ok(Some(logging::about(Subject::Job(job.jid), run)));
        }
        self.start_thread(job, |job, result| Event::Finished(job.jid, result)).map(|()| None)
    }

    fn start_thread(
        &self,
        job: Job,
        finish: impl FnOnce(&Job, Return) -> Event + Send + 'static,
    ) -> Result<(), String> {
        if self.handle.running.len() >= MAX_RUNNING_JOBS {
            return Err(format!("the job was not started: {MAX_RUNNING_JOBS} jobs are running already"));
        }
        let (jid, job, groups) = (job.jid, Arc::new(job), self.groups.clone());
        let control = Arc::new(JobControl::watched(move |child| groups.note(jid, child)));
        self.handle.running.insert(job.clone(), control.clone());
        let (host, handle, returning) =
            (self.host.clone(), self.handle.clone(), Arc::downgrade(&self.returning));
        let started =
            std::thread::Builder::new().name("job".into()).stack_size(JOB_STACK_BYTES).spawn(move || {
                let _timer = profile::time("minion: job");
                logging::about(Subject::Job(jid), || {
                    let (result, late) = brine_modules::run_promptly(&host, &job, &control);
                    let returning = (!late.is_empty()).then(|| returning.upgrade());
                    handle.send(finish(&job, result.clone()));
                    late.run(&host, &job, &result);
                    if returning.map(drop).is_some() {
                        handle.send(Event::ReturnersEnded);
                    }
                });
            });
        started.map(drop).map_err(|error| {
            self.handle.running.remove(jid);
            format!("the job was not started: no thread can be made ({error})")
        })
    }

    fn thread_ended(&mut self, now: Moment, jid: JobId) {
        self.shed_at = self.is_real_host.then(|| now + QUIET_TIME);
        self.handle.running.remove(jid);
    }

    async fn on_disk(
        &self,
        write: impl FnOnce(&Journal) -> std::io::Result<()> + Send + 'static,
    ) -> std::io::Result<()> {
        let _timer = profile::time("minion: journal write");
        let journal = self.journal.clone();
        let written = tokio::task::spawn_blocking(move || write(&journal)).await;
        written.unwrap_or_else(|error| Err(error.into())).inspect_err(|error| log::error!("journal: {error}"))
    }

    fn report(&self, mut message: Up) {
        let Some(Uplink { relay, send, max_return_bytes: Some(limit), .. }) = &self.link else { return };
        if let Up::Outcome { outcome: Outcome::Returned(result), .. } = &mut message
            && result.data.len() > *limit
        {
            *result = failure(&format!(
                "the return was cut: its {} bytes are above what {relay} takes; raise max_output_bytes there",
                result.data.len()
            ));
        }
        if let Up::Fired { events, .. } = &mut message {
            events.iter_mut().filter(|fired| fired.bytes() > *limit).for_each(|fired| cut(fired, relay));
        }
        send(message);
    }

    /// Addresses, for one, change without a word to us.
    fn refresh_grains(&mut self) {
        let _ =
            self.host.refresh_grains().inspect_err(|error| log::error!("keeping the old grains: {error}"));
        if self.link.as_ref().is_some_and(|link| link.grains_sent != Some(self.host.grains())) {
            self.send_grains();
        }
    }

    /// It does not wait for Python.
    fn refresh_custom_grains(&self) {
        if self.is_real_host {
            brine_modules::refresh_custom_grains(&self.host);
        }
    }

    fn send_grains(&mut self) {
        let Some(link) = &mut self.link else { return };
        let mut grains = Map::clone(link.grains_sent.insert(self.host.grains()));
        if grains.len() > MAX_GRAINS {
            log::error!("only the first {MAX_GRAINS} of {} grains can be targeted", grains.len());
            grains = grains.into_iter().take(MAX_GRAINS).collect();
        }
        let mut packed = msgpack::pack(&grains);
        while packed.len() > MAX_GRAINS_BYTES {
            let largest =
                grains.iter().max_by_key(|entry| msgpack::pack(entry).len()).map(|(name, _)| name.clone());
            let Some(name) = largest else { break };
            log::error!(
                "the grain {name} cannot be targeted: grains are limited to {MAX_GRAINS_BYTES} bytes"
            );
            grains.shift_remove(&name);
            packed = msgpack::pack(&grains);
        }
        (link.send)(Up::Grains(packed.into()));
    }

    fn has_drained(&mut self, now: Moment) -> bool {
        let Some(stopping) = &mut self.stopping else { return false };
        if self.handle.running.len() == 0 && Arc::strong_count(&self.returning) == 1 {
            return true;
        }
        if stopping.next_step_at <= now {
            let Some(signal) = stopping.signals.next() else { return true };
            log::warn!(
                "sending signal {signal} to {} jobs that are still running",
                self.handle.running.len()
            );
            self.handle.running.signal_all(signal);
            stopping.next_step_at = now + STOP_STEP;
        }
        false
    }

    fn log_state(&self) {
        let running = self.handle.running.list();
        let jobs =
            running.iter().map(|RunningJob { job, pid }| format!("\n  {} {} (pid {pid})", job.jid, job.work));
        log::warn!(
            "minion: link: {}; queue: {} jobs await word from their origin; running jobs: {}{}",
            self.link.as_ref().map_or("none", |link| &link.relay),
            self.minion.unsettled(),
            running.len(),
            jobs.collect::<String>()
        );
    }
}

/// Those that `start_event_grains` lists.
fn start_grains(config: &Config, host: &Host) -> Option<Map> {
    let (names, grains) = (config.minion_options.get_str("start_event_grains")?.as_list()?, host.grains());
    Some(names.iter().filter_map(|name| Some((name.clone(), grains.get(name)?.clone()))).collect())
}

fn failure(reason: &str) -> Return {
    Return::new(&format!("ERROR: {reason}").into(), 1)
}
