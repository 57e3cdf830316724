//! Passes each request to the part of the node that answers it.

use std::sync::{Arc, Mutex, OnceLock};

use brine_modules::{Host, Node};
use brine_proto::local::{Request, Response};
use brine_topology::Config;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::Client;
use crate::access::{Family, Logins};
use crate::hub::HubHandle;
use crate::library::Library;
use crate::minion::AgentHandle;
use crate::returners::Queue;
use crate::standing::Standing;
use crate::survey::Surveys;
use crate::{lowstate, runners};

/// The hub is absent while a relay waits for its certificate, and says why.
type Hubs = watch::Receiver<Result<HubHandle, String>>;
/// With the config that it was made for.
type Desk = (Arc<Config>, Arc<Host>);

#[derive(Clone)]
pub struct Services {
    pub configs: watch::Receiver<Arc<Config>>,
    pub library: Arc<Library>,
    pub agent: Option<AgentHandle>,
    pub hub: Option<Hubs>,
    pub runtime: Handle,
    /// Set once the agent runs.
    pub standing: Arc<OnceLock<Arc<Standing>>>,
    pub logins: Arc<Logins>,
    /// See [`crate::desk`].
    pub desk: Arc<Mutex<Option<Desk>>>,
    pub desk_returns: Arc<OnceLock<Arc<Queue>>>,
    pub surveys: Arc<Surveys>,
}

impl Services {
    pub fn new(
        configs: watch::Receiver<Arc<Config>>,
        library: Arc<Library>,
        agent: Option<AgentHandle>,
        hub: Option<Hubs>,
    ) -> Self {
        let logins = Logins::new(&configs.borrow()).into();
        let services = Self {
            logins,
            configs,
            library,
            agent,
            hub,
            runtime: Handle::current(),
            desk: Arc::default(),
            desk_returns: Arc::default(),
            surveys: Arc::default(),
            standing: Arc::default(),
        };
        let _ = services.library.services.set(services.clone());
        services.agent.iter().for_each(|agent| drop(agent.services.set(services.clone())));
        drop(services.library.desk.set(Arc::new(crate::desk::Desk(services.clone()))));
        services
    }

    pub fn config(&self) -> Arc<Config> {
        self.configs.borrow().clone()
    }

    pub fn serving_hub(&self) -> Result<HubHandle, String> {
        match self.hub.as_ref().map(|hub| hub.borrow().clone()) {
            None => Err(format!("{} is a minion; run this at a master or a syndic", self.config().id)),
            Some(hub) => hub.map_err(|reason| format!("{} is not serving yet: {reason}", self.config().id)),
        }
    }

    pub fn running_agent(&self) -> Result<&AgentHandle, String> {
        let absent = || format!("{} runs no jobs, as it has no `minion` file; use --local", self.config().id);
        self.agent.as_ref().ok_or_else(absent)
    }

    /// From any thread.
    pub fn answer(&self, request: Request, client: Client) {
        let Some(client) = self.authorise(&request, client) else { return };
        let agent = self.agent.as_ref();
        match request {
            Request::RunningJobs => {
                client.send(Response::Running(agent.map(Node::running_jobs).unwrap_or_default()))
            }
            Request::SignalJob { jid, signal } => {
                let was_running = agent.is_some_and(|agent| agent.signal_job(jid, signal));
                client.send(Response::Value { value: was_running.into(), retcode: 0 });
            }
            Request::RefreshGrains => {
                agent.inspect(|agent| agent.refresh(None));
                client.send(Response::Done);
            }
            Request::Library(query) => match self.running_agent().map(|agent| agent.library.clone()) {
                Ok(library) => drop(self.runtime.spawn(async move {
                    client.send(Response::Library(library.answer_locally(query, None).await))
                })),
                Err(reason) => client.fail(reason),
            },
            Request::Low(low) => drop(self.runtime.spawn(lowstate::serve(self.clone(), low, client))),
            request => match (self.serving_hub(), request) {
                (Err(reason), _) => client.fail(reason),
                (Ok(hub), Request::Run(call)) => {
                    drop(self.runtime.spawn(runners::run(self.clone(), hub, Family::Runner, call, client)))
                }
                (Ok(hub), request) => hub.tell(move |hub| hub.answer(request, client)),
            },
        }
    }
}
