//! The minion: an agent that runs jobs, and, unless it lives inside a relay, its attachment to the tree.

mod agent;
mod attachment;
mod orphans;
mod outgoing;
mod running;

use std::sync::Arc;

use anyhow::Result;
use brine_pki::PkiFolder;
use brine_quic::Dialer;
use brine_topology::Config;
use brine_value::Map;
use tokio::sync::watch;

pub use self::agent::{Agent, AgentHandle};
use self::attachment::Attachment;
use crate::enrolment::Enroller;
use crate::library::Library;

/// A whole minion. A load generator runs many in one process.
pub struct MinionNode {
    agent: Agent,
    attachment: Attachment,
}

impl MinionNode {
    /// `detected` takes the place of the host's own grains.
    pub fn new(config: watch::Receiver<Arc<Config>>, dialer: Dialer, detected: Option<Map>) -> Result<Self> {
        let current = config.borrow().clone();
        let key = Arc::new(PkiFolder::new(&current.pki_dir).key_or_new()?);
        let agent = Agent::new(&current, Library::new(current.clone())?, detected)?;
        let attachment = Attachment::new(Enroller { config: current, key, dialer }, config, agent.handle())?;
        Ok(Self { agent, attachment })
    }

    pub(crate) fn agent(&self) -> AgentHandle {
        self.agent.handle()
    }

    /// Runs until the agent has been stopped and has drained.
    pub async fn run(self) {
        let stopped = self.attachment.stopper();
        let mut attachment = tokio::spawn(self.attachment.run());
        let detached = tokio::select! {
            biased;
            () = self.agent.run() => {
                stopped.notify_one();
                attachment.await
            }
            detached = &mut attachment => detached,
        };
        // A minion that lived on without its link would never be restarted.
        if let Err(Ok(panic)) = detached.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
    }
}

pub fn module_settings(config: &Config) -> brine_modules::Settings {
    let for_grains = config.clone();
    brine_modules::Settings {
        id: config.id.clone(),
        config_dir: config.dir.clone(),
        root_dir: config.root_dir.clone(),
        cache_dir: config.cache_dir.clone(),
        is_call: false,
        is_rehearsal: false,
        options: config.minion_options.clone(),
        max_output_bytes: config.max_output_bytes,
        static_grains: Box::new(move || for_grains.static_grains().map_err(|problems| problems.to_string())),
    }
}
