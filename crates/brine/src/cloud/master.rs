//! What `brine cloud` asks of the local node: tokens, keys and events.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brine_proto::local::{KeyDecision, KeyInfo, KeyState, Request, Response};
use brine_proto::{NodeId, Role};
use brine_topology::Config;
use brine_value::{Map, map};

use crate::client;
use crate::key::{self, decide};
use crate::printer::to_stderr;

pub struct LocalMaster<'a> {
    config: &'a Config,
    has_failed: AtomicBool,
    has_lost_event: AtomicBool,
}

impl<'a> LocalMaster<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, has_failed: false.into(), has_lost_event: false.into() }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    fn keys_of(&self, id: &str) -> Result<Vec<KeyInfo>> {
        key::require_master(self.config)?;
        let mut keys = key::fetch(self.config)?.1;
        keys.retain(|key| key.id.as_str() == id);
        Ok(keys)
    }

    /// A folder with only cloud files has no tree, and so no keys and no events.
    fn is_alone(&self) -> bool {
        self.config.role == Role::Minion
    }
}

impl brine_cloud::Master for LocalMaster<'_> {
    fn check_reachable(&self) -> Result<()> {
        if self.is_alone() { Ok(()) } else { self.keys_of("").map(drop) }
    }

    fn relays_for(&self, id: &str) -> Result<Vec<String>> {
        let Some(topology) = &self.config.topology else {
            if !self.config.listen.ip().is_unspecified() {
                return Ok(vec![self.config.listen.to_string()]);
            }
            self.warn(&format!("{id} will dial the host `salt`, since `minion` sets no `master`"));
            return Ok(vec!["salt".into()]);
        };
        let (id, own) = (id.parse::<NodeId>()?, topology.site_of_relay(&self.config.id));
        let site = own.and_then(|own| topology.place_minion(&id, &own.path));
        let site =
            site.with_context(|| format!("no site takes the id {id}\nhint: see `minions` in topology.yaml"))?;
        Ok(site.relays.iter().map(|(_, address)| address.to_string()).collect())
    }

    fn make_room_for(&self, id: &str) -> Result<()> {
        let (parsed, keys) = (id.parse::<NodeId>()?, self.keys_of(id)?);
        let is_relay = self.config.topology.as_ref().is_some_and(|it| it.site_of_relay(&parsed).is_some());
        ensure!(
            !is_relay && parsed != self.config.id,
            "{id} is the id of a relay, and a token admits only minions"
        );
        for (state, words) in [(KeyState::Accepted, "an accepted"), (KeyState::Rejected, "a rejected")] {
            if keys.iter().any(|key| key.state == state) {
                bail!(
                    "the id {id} already has {words} key, so no host was created\n\
                     hint: choose another name, or delete the key with `brine key -d {}`",
                    brine_node::key_argument(&parsed)
                );
            }
        }
        // A destroyed host applies once more while it shuts down, and that key would bar the new one.
        if !keys.is_empty() {
            decide::send(self.config, KeyDecision::Delete, &keys)?;
        }
        Ok(())
    }

    fn create_token(&self, id: &str, lifetime: Duration) -> Result<String> {
        let request = Request::CreateToken { lifetime, uses: Some(1), ids: Some(id.into()) };
        let Response::Token(token) = client::ask(self.config, &request)? else {
            return Err(client::unexpected());
        };
        Ok(token)
    }

    fn delete_keys(&self, id: &str) -> Result<()> {
        if self.is_alone() {
            self.warn(&format!("any key of {id} stays, since this is not a master"));
            return Ok(());
        }
        let (of_relay, keys): (Vec<_>, Vec<_>) =
            self.keys_of(id)?.into_iter().partition(|key| key.role.is_relay());
        if !of_relay.is_empty() {
            self.warn(&format!("the key of {id} stays, since it is a relay's"));
        }
        if !keys.is_empty() {
            decide::send(self.config, KeyDecision::Delete, &keys)?;
        }
        Ok(())
    }

    fn fire(&self, tag: &str, data: Map) {
        let request = Request::Low(map! { "client" => "fire", "tag" => tag, "data" => data });
        if !self.is_alone()
            && let Err(error) = client::ask(self.config, &request)
            && !self.has_lost_event.swap(true, Ordering::Relaxed)
        {
            self.warn(&format!("the event {tag} was not fired, and later ones may not be: {error:#}"));
        }
    }

    fn warn(&self, text: &str) {
        to_stderr(format_args!("warning: {text}"));
    }

    fn fail(&self, text: &str) {
        self.has_failed.store(true, Ordering::Relaxed);
        to_stderr(format_args!("error: {text}"));
    }
}
