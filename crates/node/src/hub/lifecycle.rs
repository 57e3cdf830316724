//! A relay's life around its hub: getting a certificate, serving, and starting afresh if that changes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use brine_pki::{Authority, Credentials, PkiFolder};
use brine_proto::{Address, Role};
use brine_quic::{Dialer, LinkError, Listener, Pin};
use brine_store::{Contents, Store};
use brine_topology::Config;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::key_office::KeyOffice;
use super::{Hub, HubHandle, Surroundings};
use crate::backoff::Backoff;
use crate::clock;
use crate::enrolment::{self, Enroller};
use crate::library::Library;
use crate::minion::Agent;

/// How long the first master listens for another that has a CA, before it makes one.
const PEER_PROBE: Duration = Duration::from_secs(2);
/// How often a master without the CA looks for it.
const CA_POLL: Duration = Duration::from_secs(1);
const GOODBYE: Duration = Duration::from_millis(500);
const LINKS_WAITING: usize = 64;

pub struct RelayNode {
    surroundings: Surroundings,
    agent: Option<Agent>,
    opened: Option<(Store, Contents)>,
    /// The hub, or why there is none.
    hub: watch::Sender<Result<HubHandle, String>>,
}

impl RelayNode {
    /// Opens the store and binds the port, so that a failure of either is a failure to start.
    pub fn new(
        configs: watch::Receiver<Arc<Config>>,
        stop: watch::Receiver<Option<Duration>>,
        dialer: Dialer,
        library: Arc<Library>,
        agent: Option<Agent>,
    ) -> Result<Self> {
        let config = configs.borrow().clone();
        let key = Arc::new(PkiFolder::new(&config.pki_dir).key_or_new()?);
        let listener = Arc::new(Listener::bind(config.listen, &key)?);
        super::stock::check_ports(&config)?;
        let opened = Some(Store::open(&config.cache_dir, &config.pki_dir)?);
        let (links, accepted) = mpsc::channel(LINKS_WAITING);
        tokio::spawn(listener.accept(links));
        let (enroller, own_minion) = (Enroller { config, key, dialer }, agent.as_ref().map(Agent::handle));
        let surroundings = Surroundings { enroller, listener, library, own_minion, configs, stop, accepted };
        Ok(Self { surroundings, agent, opened, hub: watch::Sender::new(Err("it is starting".into())) })
    }

    pub fn hub(&self) -> watch::Receiver<Result<HubHandle, String>> {
        self.hub.subscribe()
    }

    pub async fn run(mut self) -> Result<()> {
        let agent = self.agent.take().map(|agent| tokio::spawn(agent.run()));
        let served = self.serve().await;
        if let Some(agent) = agent.filter(|_| served.is_ok()) {
            agent.await?;
        }
        let _ = tokio::time::timeout(GOODBYE, self.surroundings.listener.close()).await;
        served
    }

    async fn serve(&mut self) -> Result<()> {
        let mut stop = self.surroundings.stop.clone();
        while stop.borrow().is_none() {
            let config = self.surroundings.configs.borrow().clone();
            let reopen = || Store::open(&config.cache_dir, &config.pki_dir);
            let (store, mut contents) = self.opened.take().map_or_else(reopen, Ok)?;
            let identify = async {
                if config.role == Role::Syndic {
                    return anyhow::Ok((self.enrol().await?, None));
                }
                let mut office = KeyOffice::new(self.authority().await?, std::mem::take(&mut contents.keys));
                Ok((office.certify_self(&self.surroundings.enroller)?, Some(office)))
            };
            let (credentials, office) = tokio::select! {
                identified = identify => identified?,
                _ = stop.wait_for(Option::is_some) => break,
            };
            let (hub, inputs) = Hub::new(&self.surroundings, credentials, office, (store, contents))?;
            self.hub.send_modify(|slot| *slot = Ok(hub.handle.clone()));
            hub.run(inputs, &mut self.surroundings).await;
            self.say_waiting("it is stopping, or starting afresh");
            self.surroundings.own_minion.iter().for_each(|agent| agent.unlinked());
        }
        Ok(())
    }

    async fn enrol(&mut self) -> Result<Credentials> {
        if let Some(credentials) = self.current_enroller().stored_credentials()? {
            return Ok(credentials);
        }
        let mut backoff = Backoff::default();
        loop {
            let enroller = self.current_enroller();
            self.say_waiting(&format!(
                "its key must first be accepted: run `brine key -a {}` at the master",
                crate::key_argument(&enroller.config.id)
            ));
            let mut applications = JoinSet::new();
            for address in enroller.config.masters.clone() {
                let enroller = enroller.clone();
                applications
                    .spawn(async move { enroller.apply(enroller.dial(&address, None).await?, None).await });
            }
            let mut failure = anyhow!("this syndic has no parent to dial");
            while let Some(applied) = applications.join_next().await {
                match applied? {
                    Ok(grant) => return Ok(grant.credentials),
                    Err(error) => failure = error,
                }
            }
            backoff.after(format!("{failure:#}"), enrolment::longest_wait(&enroller.config, &failure)).await;
        }
    }

    /// Only the first-listed master makes a CA, and never when it or a peer knows of one.
    async fn authority(&mut self) -> Result<Authority> {
        let mut logged = String::new();
        loop {
            let enroller = self.current_enroller();
            let (config, folder) = (&enroller.config, enroller.folder());
            let flaw = match folder.authority() {
                Ok(Some(authority)) => return Ok(authority),
                Ok(None) => String::new(),
                // An operator may be halfway through copying the files that we asked for.
                Err(error) if !logged.is_empty() => format!(" ({error:#})"),
                Err(error) => return Err(error),
            };
            let site = config.topology.as_ref().and_then(|topology| topology.site_of_relay(&config.id));
            let masters = site.map_or(&[][..], |site| &site.relays);
            let holder = match masters {
                _ if folder.ca_paths().iter().any(|path| path.exists()) => {
                    Some("a backup or another master".into())
                }
                [(first, _), ..] if *first != config.id => Some(first.to_string()),
                [] => None,
                [_, peers @ ..] => peer_with_ca(&enroller, peers.iter().map(|(_, address)| address)).await,
            };
            let Some(holder) = holder else {
                log::info!("making a new CA in {}", folder.path().display());
                return folder.create_authority(clock::since_epoch().as_secs()).context("cannot make the CA");
            };
            let wanted = format!(
                "it needs the CA: copy ca.crt and ca.key from {holder} to {}{flaw}",
                folder.path().display()
            );
            if wanted != logged {
                log::warn!("{} is not serving yet: {wanted}", config.id);
                self.say_waiting(&wanted);
                logged = wanted;
            }
            tokio::time::sleep(CA_POLL).await;
        }
    }

    fn current_enroller(&mut self) -> Enroller {
        self.surroundings.enroller.config = self.surroundings.configs.borrow().clone();
        self.surroundings.enroller.clone()
    }

    fn say_waiting(&self, reason: &str) {
        self.hub.send_modify(|slot| *slot = Err(reason.to_owned()));
    }
}

async fn peer_with_ca(enroller: &Enroller, peers: impl Iterator<Item = &Address>) -> Option<String> {
    let mut probes = JoinSet::new();
    for address in peers {
        let address = address.clone();
        let (dialer, timing) = (enroller.dialer.clone(), enrolment::timing(&enroller.config));
        probes.spawn(async move {
            let answer =
                tokio::time::timeout(PEER_PROBE, dialer.dial(&address, &Pin::FirstUse, None, timing)).await;
            matches!(answer, Ok(Ok(_) | Err(LinkError::OtherVersion)))
                .then(|| format!("the master at {address}"))
        });
    }
    probes.join_all().await.into_iter().flatten().next()
}
