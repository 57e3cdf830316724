//! The reactor: it follows the relay's log of events, and turns each that has a rule into requests.

mod chain;
mod rules;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use brine_modules::{Reaction, Stimulus};
use brine_proto::event::{Kind, Logged};
use brine_proto::local::{Request, Response};
use brine_value::{Value, map};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

pub use self::chain::{Chain, Chains};
pub use self::rules::Rules;
use crate::hub::HubHandle;
use crate::socket::{Client, Services};

/// Salt's name for it.
pub const USER: &str = "Reactor";
/// Events whose reactions run at once. Only these can be cut short by a crash: the others wait in the log.
const DEFAULT_WORKERS: usize = 32;
const MAX_WORKERS: usize = 256;
const RENDER_PATIENCE: Duration = Duration::from_millis(500);

/// Outlasts each hub.
pub async fn run(services: Services) {
    let Some(mut hubs) = services.hub.clone() else { return };
    loop {
        let hub = hubs.borrow_and_update().clone();
        if let Ok(hub) = hub {
            let Err(error) = Reactor { services: services.clone(), hub: hub.clone() }.follow().await;
            if hub.ask(|_| ()).await.is_ok() {
                log::error!("the reactor waits: {error:#}");
                tokio::time::sleep(Duration::from_secs(5)).await;
                continue;
            }
        }
        if hubs.changed().await.is_err() {
            return;
        }
    }
}

#[derive(Clone)]
struct Reactor {
    services: Services,
    hub: HubHandle,
}

/// An event that is claimed.
struct Task {
    position: u64,
    tag: String,
    chain: Arc<Chain>,
    _worker: OwnedSemaphorePermit,
}

impl Reactor {
    async fn follow(self) -> Result<std::convert::Infallible> {
        let configured =
            self.services.config().master_options.get_str("reactor_worker_threads").and_then(Value::as_int);
        let count = configured.map_or(DEFAULT_WORKERS, |count| count.clamp(1, MAX_WORKERS as i128) as usize);
        let workers = Arc::new(Semaphore::new(count));
        loop {
            let (rules, claimed) = match self.hub.ask(|hub| hub.reactor_work()).await? {
                Ok(work) => work,
                Err(alarm) => {
                    alarm.notified().await;
                    continue;
                }
            };
            let entries = self.hub.read(|_| (), move |cache, ()| cache.events_after(claimed)).await?;
            let end = entries.last().ok_or_else(|| anyhow!("the log of events ends too soon"))?.0;
            let mut due = entries
                .into_iter()
                .filter(|(_, it)| it.is_news && rules.cover(&it.event.fired.tag))
                .peekable();
            loop {
                let mut taken = Vec::new();
                while due.peek().is_some() && (taken.is_empty() || workers.available_permits() > 0) {
                    let worker = workers.clone().acquire_owned().await?;
                    taken.extend(due.next().map(|(position, entry)| (position, entry, worker)));
                }
                let position = due.peek().and(taken.last()).map_or(end, |(position, ..)| *position);
                if !self.begin(position, taken, &rules).await? || position == end {
                    break;
                }
            }
        }
    }

    /// False if the relay no longer reacts.
    async fn begin(
        &self,
        position: u64,
        taken: Vec<(u64, Logged, OwnedSemaphorePermit)>,
        rules: &Rules,
    ) -> Result<bool> {
        let claims = taken
            .iter()
            .map(|(position, it, _)| (*position, it.event.fired.tag.clone(), it.event.fired.cause));
        let (claims, (answer, answered)) = (claims.collect(), oneshot::channel());
        self.hub.tell(move |hub| hub.claim_events(position, claims, |chains| drop(answer.send(chains))));
        let Ok(chains) = answered.await else { return Ok(false) };
        let mut tasks = VecDeque::new();
        for ((position, Logged { event, .. }, _worker), before) in taken.into_iter().zip(chains) {
            let (tag, data) = (event.fired.tag.clone(), event.payload().unwrap_or_default());
            // As in Salt, the reactor ignores what is said of its own runners.
            let is_own = event.fired.kind == Kind::Relay
                && data.get_str("user") == Some(&USER.into())
                && (tag.starts_with("salt/run/") || tag.starts_with("salt/wheel/"));
            let files = rules.files_for(&tag);
            match Chain::extend(before.clone(), files.clone()) {
                Ok(chain) if !is_own => {
                    let stimulus = Stimulus { files, tag: tag.clone(), data };
                    tasks.push_back((Task { position, tag, chain, _worker }, stimulus));
                    continue;
                }
                Err(path) if !is_own => self.report_loop(tag, path, before),
                _ => {}
            }
            self.hub.tell(move |hub| hub.reaction_ended(position));
        }
        self.render(tasks).await;
        Ok(true)
    }

    /// In order, on one thread. If a template keeps that waiting, another takes the rest.
    async fn render(&self, tasks: VecDeque<(Task, Stimulus)>) {
        let queue = Arc::new(Mutex::new(tasks));
        while !queue.lock().is_ok_and(|queue| queue.is_empty()) {
            let (reactor, queue) = (self.clone(), queue.clone());
            let rendering = tokio::task::spawn_blocking(move || {
                let tasks = std::iter::from_fn(|| queue.lock().ok()?.pop_front());
                brine_modules::render_reactions(&reactor.services.desk(), USER, tasks, |task, reactions| {
                    reactor.services.runtime.spawn(reactor.clone().react(task, reactions));
                });
            });
            let _ = tokio::time::timeout(RENDER_PATIENCE, rendering).await;
        }
    }

    /// The requests start in order, and do not wait for each other.
    async fn react(self, task: Task, reactions: Vec<Result<Reaction, String>>) {
        let mut begun = Vec::new();
        for reaction in reactions {
            match reaction {
                Ok(Reaction { place, low }) => {
                    let (mut client, responses) = Client::new(USER.into());
                    client.chain = Some(task.chain.clone());
                    self.services.answer(Request::Low(low), client);
                    begun.push((place, responses));
                }
                Err(error) => self.report_failure(&task, error),
            }
        }
        for (place, mut responses) in begun {
            while let Some(response) = responses.next().await {
                match response {
                    Response::Error { message, .. } => {
                        self.report_failure(&task, format!("{message}{place}"))
                    }
                    // Its return may be secret, and is in the runner's own event.
                    Response::Value { retcode: 1.., .. } => {
                        self.report_failure(&task, format!("it returned a failure{place}"))
                    }
                    _ => {}
                }
            }
        }
        self.hub.tell(move |hub| hub.reaction_ended(task.position));
    }

    fn report_failure(&self, task: &Task, error: String) {
        log::error!("the reaction to {:?} failed: {error}", task.tag);
        let (data, chain) = (map! { "tag" => task.tag.as_str(), "error" => error }, task.chain.clone());
        self.hub.tell(move |hub| {
            let cause = hub.next_jid(Some(chain));
            hub.fire("salt/reactor/failed".into(), data, Some(cause));
        });
    }

    /// Once for each loop. A reaction to the report may run, but can lead to no further one.
    fn report_loop(&self, tag: String, files: Vec<String>, chain: Option<Arc<Chain>>) {
        if chain.as_ref().is_some_and(|chain| chain.is_first_stop()) {
            log::error!(
                "a loop of reactions was stopped at {tag:?}; it leads through {}",
                files.join(" -> ")
            );
            self.hub.tell(move |hub| {
                let cause = hub.next_jid(chain.map(|chain| chain.with_one_left()));
                hub.fire("salt/reactor/loop".into(), map! { "tag" => tag, "files" => files }, Some(cause));
            });
        }
    }
}
