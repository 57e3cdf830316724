//! The listener for stock minions and syndics: when it runs, and which of them it serves.

mod guests;
mod jobs;
mod site_key;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use brine_classic::{Hash, Notice, Ports, PublicKey, Server, Settings, Standing, Stored};
use brine_pki::{Applicant, Identity};
use brine_proto::keys::{KeyName, Verdict};
use brine_proto::wire::Member;
use brine_proto::{Moment, NodeId, PeerClock, codec};
use brine_relay::{Below, Child, LinkId};
use brine_topology::{Config, Serving};
use bytes::Bytes;
use tokio::sync::oneshot;

use self::site_key::SiteKey;
pub use self::site_key::{check_site_key, stored_site_key};
use super::Hub;
use crate::{clock, enrolment};

/// Stands for the listener where an application's way back is kept.
pub(super) const LISTENER: LinkId = LinkId(0);
/// How often to try for ports that are taken.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Stock {
    /// With its ports.
    server: Option<(Server, [u16; 2])>,
    key: SiteKey,
    links: HashMap<NodeId, LinkId>,
    /// Minions that are kept on the line for the master's verdict.
    applying: HashMap<KeyName, Vec<oneshot::Sender<Standing>>>,
    /// Returns that are answered after the relay's next commit.
    pub unstored: Vec<Stored>,
    must_rotate: bool,
    /// Why it does not run, and when to try again.
    failure: Option<(String, Moment)>,
}

/// Fails if the config asks for ports that are taken.
pub(super) fn check_ports(config: &Config) -> Result<()> {
    if config.stock.serving == Serving::Yes { bind(config).map(drop) } else { Ok(()) }
}

impl Hub {
    /// Starts or stops the listener, as the config says.
    pub(super) fn tend_stock(&mut self, now: Moment) {
        let config = &self.enroller.config.stock;
        let wanted = (config.serving != Serving::No).then_some([config.ret_port, config.publish_port]);
        if self.stock.server.take_if(|(_, ports)| Some(*ports) != wanted).is_some() {
            std::mem::take(&mut self.stock.links)
                .into_values()
                .for_each(|link| self.relay.child_down(now, link));
            self.status_changed();
        }
        self.stock.applying.retain(|_, waiting| {
            waiting.retain(|answer| !answer.is_closed());
            !waiting.is_empty()
        });
        let is_due =
            self.stock.server.is_none() && self.stock.failure.as_ref().is_none_or(|(_, at)| *at <= now);
        let Some(ports) = wanted.filter(|_| is_due) else { return };
        match self.start_server(now) {
            Ok(server) => (self.stock.server, self.stock.failure) = (server.map(|it| (it, ports)), None),
            Err(error) => {
                let reason = format!("{error:#}");
                if self.stock.failure.as_ref().is_none_or(|(logged, _)| *logged != reason) {
                    log::warn!("stock minions are not served yet: {reason}");
                }
                self.stock.failure = Some((reason, now + RETRY));
            }
        }
    }

    pub(super) fn reconfigure_stock(&mut self) -> Result<()> {
        self.tend_stock(clock::now());
        if self.config().stock.serving != Serving::No {
            self.relay.vouch_for(&self.origins());
        }
        if let Some(server) = self.server() {
            server.reconfigure(self.stock_settings()?);
        }
        Ok(())
    }

    /// The member's key is gone, or it belongs elsewhere now.
    pub(super) fn dismiss_stock(&mut self, member: &Member) {
        if member.is_stock() && member.attaches_at(&self.credentials.identity.site) {
            self.server().inspect(|server| server.expel(&member.id));
            self.stock_left(&member.id);
            self.stock.must_rotate |= self.config().stock.rotate_aes_key;
        }
    }

    /// One rotation serves all the keys that were deleted together.
    pub(super) fn rotate_if_due(&mut self) {
        match (std::mem::take(&mut self.stock.must_rotate), self.server()) {
            (false, _) => {}
            (true, Some(server)) => server.rotate(),
            (true, None) => {
                let discarded = brine_classic::discard_secrets(&self.config().cache_dir);
                let _ = discarded.inspect_err(|error| log::error!("cannot rotate the publish key: {error}"));
            }
        }
    }

    pub(super) fn stock_verdict(&mut self, name: &KeyName, verdict: Verdict) {
        if matches!(verdict, Verdict::Pending(_) | Verdict::Barred(_)) {
            self.stock_key_disowned(name);
        }
        let standing = match verdict {
            Verdict::Granted { certificate, .. } => {
                self.enrol_stock(name, certificate).map(|()| Standing::Accepted)
            }
            Verdict::Pending(_) => Ok(Standing::Pending),
            Verdict::Refused(reason) => Err(anyhow::Error::msg(enrolment::printable(&reason))),
            Verdict::Barred(reason) => {
                self.gate.complain(format_args!("refused {}: {}", name.id, enrolment::printable(&reason)));
                Ok(Standing::Refused)
            }
        };
        let standing = standing.unwrap_or_else(|error| {
            self.gate.complain(format_args!("stock minion {} has to wait: {error:#}", name.id));
            Standing::Pending
        });
        for answer in self.stock.applying.remove(name).into_iter().flatten() {
            let _ = answer.send(standing);
        }
    }

    /// For a master that has lost its record of the key, or wants the certificate renewed.
    pub(super) fn reapply_for_stock(&mut self, id: &NodeId) {
        if let Some(key) = self.stock_key_of(id) {
            self.forward_application(LISTENER, &self.stock_applicant(id.clone(), &key), None);
        }
    }

    fn server(&self) -> Option<&Server> {
        self.stock.server.as_ref().map(|(server, _)| server)
    }

    /// `None` while the site's key has yet to come.
    fn start_server(&mut self, now: Moment) -> Result<Option<Server>> {
        // Before the key is made: a Salt master that has the ports may have one too.
        let ports = bind(self.config())?;
        let Some(key) = self.obtain_site_key(now)? else { return Ok(None) };
        self.rotate_if_due();
        let (hub, config) = (self.handle.clone(), self.config());
        let notify = move |notice| hub.tell(move |hub| hub.stock_said(notice));
        let server = Server::start(ports, key, &config.cache_dir, self.stock_settings()?, notify)?;
        log::info!(
            "serving stock minions on TCP {} and {}",
            config.stock.ret_port,
            config.stock.publish_port
        );
        Ok(Some(server))
    }

    fn stock_settings(&self) -> Result<Settings> {
        let stock = &self.config().stock;
        Ok(Settings {
            publish_session: stock.publish_session,
            publish_hash: if stock.publishes_with_sha224 { Hash::Sha224 } else { Hash::Sha1 },
            key_signatures: self.site_key_signatures()?,
            requires_signed_returns: stock.require_minion_sign_messages,
            drops_badly_signed_returns: stock.drop_messages_signature_fail,
            max_request_age: stock.request_server_ttl,
            allows_resigning: stock.allow_minion_key_revoke,
            poll_interval: stock.gather_job_timeout,
            syndic_wait: stock.syndic_wait,
            max_return_bytes: self.config().max_output_bytes,
        })
    }

    fn stock_said(&mut self, notice: Notice) {
        // Its key may have been deleted while the notice waited.
        let is_current =
            |member: &Member| self.server().is_some() && self.roster.get(&member.id) == Some(member);
        match notice {
            Notice::LookUp(id, done) => {
                self.admit_stock(&id);
                let _ = done.send(());
            }
            Notice::Apply(id, key, answer) => {
                let applicant = self.stock_applicant(id, &key);
                self.stock.applying.entry(applicant.name().clone()).or_default().push(answer);
                self.forward_application(LISTENER, &applicant, None);
            }
            Notice::Arrived(member) if is_current(&member) => self.stock_arrived(member),
            Notice::Left(member) if is_current(&member) => self.stock_left(&member.id),
            Notice::Grains(member, grains) if is_current(&member) => {
                let certificate = self.roster.certificate(&member.id).cloned().unwrap_or_default();
                match super::presence::check_grains(&codec::pack(&grains)) {
                    Ok(grains) => self.learn(&member, certificate, Some(grains)),
                    Err(bad) => log::warn!("ignoring news of {}: {}", member.id, bad.0),
                }
            }
            Notice::Outcome { member, jid, origin, outcome, stored } if is_current(&member) => {
                self.stock_outcome(member, jid, origin, outcome, stored);
            }
            Notice::Called { member, user, work, result, stored } if is_current(&member) => {
                self.record_call(member, user, work, result, stored);
            }
            Notice::Guests { syndic, jid, origin, returns, stored } if is_current(&syndic) => {
                self.guests_returned(&syndic, jid, origin, returns, stored);
            }
            Notice::Forwarded { syndic, jid, origin, guests } if is_current(&syndic) => {
                self.job_forwarded(syndic, jid, origin, guests);
            }
            Notice::Events { member, address, events, stored } if is_current(&member) => {
                self.fired_by_stock(&member, address, events, stored);
            }
            Notice::Wants(member, wanted, answer) if is_current(&member) => {
                let found = self.library.clone().answer_stock(member, wanted);
                tokio::spawn(async { drop(answer.send(found.await)) });
            }
            Notice::Resign(member) if is_current(&member) => self.resignation_received(member),
            _ => {}
        }
    }

    fn stock_applicant(&self, id: NodeId, key: &PublicKey) -> Applicant {
        Applicant::stock(id, key.der().clone(), self.credentials.identity.site.clone())
    }

    /// A syndic keeps the certificate, so it can let the minion in again while it is cut off.
    fn enrol_stock(&mut self, name: &KeyName, certificate: Bytes) -> Result<()> {
        let (identity, own) = (self.credentials.trust.verify(&certificate)?, &self.credentials.identity.site);
        let member = Some(identity.member()).filter(|it| it.is_stock() && it.key_name() == *name);
        let member = member.context("its certificate is for another key")?;
        anyhow::ensure!(
            member.attaches_at(own),
            "it belongs to site {}, and this is {own}; point its `master` there, or change topology.yaml and \
             delete its key",
            member.site
        );
        self.learn(&member, certificate, None);
        self.flush();
        self.admit_stock(&name.id);
        Ok(())
    }

    fn admit_stock(&self, id: &NodeId) {
        if let (Some(server), Some(member), Some(key)) =
            (self.server(), self.roster.get(id), self.stock_key_of(id))
        {
            server.admit(member.clone(), key);
        }
    }

    /// The accepted key of a stock member that may attach here.
    fn stock_key_of(&self, id: &NodeId) -> Option<PublicKey> {
        self.roster.get(id).filter(|it| it.is_stock() && it.attaches_at(&self.credentials.identity.site))?;
        match &self.office {
            Some(office) => PublicKey::from_der(&office.registry.accepted(id)?.public_key).ok(),
            None => PublicKey::from_der(&Identity::public_key_in(self.roster.certificate(id)?).ok()?).ok(),
        }
    }

    fn stock_arrived(&mut self, member: Member) {
        self.stock_left(&member.id);
        let (id, link, now) = (member.id.clone(), self.new_link(), clock::now());
        log::debug!("stock minion {id} is listening");
        if self.roster.can_have_grains(&id) && !self.roster.has_grains(&id) {
            self.server().inspect(|server| server.ask_for_grains(id.clone()));
        }
        self.stock.links.insert(id.clone(), link);
        let clock = PeerClock { theirs: now, ours: now };
        self.relay.child_up(
            now,
            link,
            Child { id, kind: Below::Minion(member), clock, round_trip: Duration::ZERO },
        );
    }

    fn stock_left(&mut self, id: &NodeId) {
        if let Some(link) = self.stock.links.remove(id) {
            log::debug!("stock minion {id} is gone");
            self.relay.child_down(clock::now(), link);
        }
    }
}

fn bind(Config { listen, stock, .. }: &Config) -> Result<Ports> {
    Ports::bind(listen.ip(), stock.ret_port, stock.publish_port)
}
