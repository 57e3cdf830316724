//! Getting and renewing this node's certificate, as a minion or a syndic.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_pki::{Applicant, Credentials, Identity, JoinToken, NodeKey, PkiFolder, Trust};
use brine_proto::keys::{Application, Generation, KeyName, Verdict};
use brine_proto::wire::{Down, MAX_JOB_BYTES, Up};
use brine_proto::{Address, Fingerprint, Moment, NodeId, Role, SitePath};
use brine_quic::{Dialer, Introduction, Limits, LinkError, Pin, Timing};
use brine_topology::Config;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::backoff::doubled;
use crate::hub::has_keys_to_hand_over;
use crate::{clock, succession};

/// How long an applicant stays on the line, so that it hears at once when an operator accepts it.
pub const APPLICANT_HOLD: Duration = Duration::from_secs(30);

/// The longest wait between two requests for a certificate of a newer CA.
const MAX_CATCH_UP_WAIT: Duration = Duration::from_secs(300);

/// A job, and the members that it is for.
pub const FROM_PARENT: Limits = Limits {
    control_frame_bytes: MAX_JOB_BYTES + (48 << 20),
    report_frame_bytes: 0,
    control_interval: None,
    budget: None,
    takes_reports: None,
};

/// How often a child tells its parent the time, so that their clocks' drift stays well under a second.
pub const CLOCK_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Enroller {
    pub config: Arc<Config>,
    pub key: Arc<NodeKey>,
    pub dialer: Dialer,
}

pub struct Grant {
    pub credentials: Credentials,
    pub relays: Vec<(NodeId, Address)>,
}

impl Enroller {
    pub fn folder(&self) -> PkiFolder {
        PkiFolder::new(&self.config.pki_dir)
    }

    pub fn key_name(&self) -> KeyName {
        KeyName { id: self.config.id.clone(), key: self.key.fingerprint() }
    }

    /// The certificate on disk, unless it is for an id, role, key or CA that this node no longer has.
    pub fn stored_credentials(&self) -> Result<Option<Credentials>> {
        let (Some(trust), Some(certificate)) = (self.folder().trust()?, self.folder().certificate()?) else {
            return Ok(None);
        };
        let credentials = self.credentials(certificate, Arc::new(trust));
        Ok(credentials.inspect_err(|error| log::warn!("applying for a new certificate: {error:#}")).ok())
    }

    /// Dials with `credentials`, or else as an applicant.
    pub async fn dial(&self, address: &Address, credentials: Option<&Credentials>) -> Result<Introduction> {
        let pin = match credentials {
            Some(credentials) => Pin::Known(credentials.trust.clone()),
            None => match (self.folder().trust()?, expected_cas(&self.config)?) {
                (Some(trust), _) => Pin::Known(Arc::new(trust)),
                (None, expected) if expected.is_empty() => Pin::FirstUse,
                (None, expected) => Pin::Fingerprints(expected),
            },
        };
        let dialled = self.dialer.dial(address, &pin, credentials, timing(&self.config)).await;
        dialled.with_context(|| format!("cannot link to {address}"))
    }

    /// Applies over a link that was dialled without credentials.
    pub async fn apply(&self, introduction: Introduction, move_from: Option<Generation>) -> Result<Grant> {
        let Introduction { link, relay, trust } = introduction;
        let (sender, pump) = link.split();
        let mut application = self.draft(&relay.site, move_from)?;
        let is_first_use = self.folder().trust()?.is_none() && expected_cas(&self.config)?.is_empty();
        if self.folder().certificate()?.is_none() {
            let predecessor = succession::predecessor(&self.config, &self.key_name(), is_first_use);
            let unusable = |error: &anyhow::Error| log::warn!("applying without Salt's key: {error:#}");
            application.predecessor = predecessor.inspect_err(unusable).ok().flatten();
        }
        sender.send(&self.sign(&application)?);
        let mut endorsement = None;
        let accept = |certificate, relays, endorsement: Option<Bytes>| {
            if is_first_use {
                succession::check_endorsement(&self.config, &trust, endorsement.as_deref())?;
            }
            Ok(Grant { credentials: self.accept(certificate, trust.clone())?, relays })
        };
        let (inbox, mut answers) = mpsc::channel(1);
        let link = tokio::time::timeout(
            APPLICANT_HOLD,
            pump.run::<Down, _>(&FROM_PARENT, &inbox, |it| Some(it.message)),
        );
        tokio::pin!(link);
        let mut note = None;
        loop {
            let answer = tokio::select! {
                biased;
                Some(answer) = answers.recv() => answer,
                ended = &mut link => {
                    // The grant and the link's end may have been read together.
                    if let Ok(Down::Verdict { verdict: Verdict::Granted { certificate, relays }, .. }) = answers.try_recv() {
                        return accept(certificate, relays, endorsement);
                    }
                    let ended = ended.unwrap_or(LinkError::Silent);
                    return Err(match note {
                        Some(note) => Waiting(note).into(),
                        None => anyhow!("{} gave no answer to our application: {ended}", relay.id),
                    });
                }
            };
            match answer {
                Down::Verdict { verdict: Verdict::Granted { certificate, relays }, .. } => {
                    return accept(certificate, relays, endorsement);
                }
                Down::Verdict { verdict: Verdict::Pending(reason), .. } => {
                    let (id, key) = (key_argument(&self.config.id), self.key.fingerprint());
                    let text = format!(
                        "waiting for this node's key to be accepted: run `brine key -a {id}` at the master. \
                         Its fingerprint is {key}. {}",
                        printable(&reason)
                    );
                    log::warn!("{}", note.insert(text).trim_end());
                }
                Down::Endorsement(signature) => endorsement = Some(signature),
                Down::Verdict { verdict: Verdict::Refused(reason) | Verdict::Barred(reason), .. } => {
                    bail!(Waiting(format!("no certificate through {}: {}", relay.id, printable(&reason))));
                }
                _ => bail!("{} answered our application with something else", relay.id),
            }
        }
    }

    pub fn draft(&self, asked_at: &SitePath, move_from: Option<Generation>) -> Result<Application> {
        let token = self.config.join_token.as_deref().map(JoinToken::parse).transpose()?;
        Ok(Application {
            id: self.config.id.clone(),
            role: self.config.role,
            public_key: self.key.public_key().into(),
            asked_at: asked_at.clone(),
            move_from,
            token: token.map(|token| token.prove(&self.key_name())),
            predecessor: None,
            adoption: (self.config.role == Role::Syndic && has_keys_to_hand_over(&self.config))
                .then(Vec::new),
        })
    }

    pub fn sign(&self, application: &Application) -> Result<Up> {
        Ok(Up::Apply(Applicant::sign(application, &self.key)?))
    }

    /// Checks a new certificate and stores it, with the CAs behind it.
    pub fn accept(&self, certificate: Bytes, trust: Arc<Trust>) -> Result<Credentials> {
        let credentials = self.credentials(certificate, trust)?;
        let folder = self.folder();
        if let Some(held) = folder.certificate()?.and_then(|held| Identity::claimed_by(&held).ok()) {
            // A relay that we have left could replay one to win us back. A master that has lost its records
            // also counts generations afresh, but at a later date.
            let new = &credentials.identity;
            let is_older = new.key_name() == held.key_name()
                && new.generation < held.generation
                && new.issued <= held.issued;
            ensure!(!is_older, "the certificate that was granted is older than the one that this node has");
        }
        // Another link may have brought news of CAs while this one waited.
        let trust = folder.pin(&credentials.trust)?;
        let credentials = self.credentials(credentials.certificate, trust.into())?;
        folder.save_certificate(&credentials.certificate)?;
        let Identity { role, site, ca, .. } = &credentials.identity;
        log::info!("received a certificate as a {role} of site {site}, from CA {ca}");
        Ok(credentials)
    }

    /// Stores news of CAs. If that fails, the next link after a restart brings it again.
    pub fn remember(&self, trust: &Trust) {
        let newest = trust.newest();
        let oldest = (0..newest).find(|ca| !trust.has_retired(*ca)).unwrap_or(newest);
        log::info!(
            "trusting the CAs from {oldest} to {newest}, the last of which is {}",
            trust.fingerprint()
        );
        let _ = self.folder().pin(trust).inspect_err(|error| log::error!("cannot store the CAs: {error:#}"));
    }

    fn credentials(&self, certificate: Bytes, trust: Arc<Trust>) -> Result<Credentials> {
        let credentials = Credentials::new(self.key.clone(), certificate, trust)?;
        let (Identity { id, role, .. }, config) = (&credentials.identity, &self.config);
        ensure!(*id == config.id, "the certificate is for {id}, and this node is {}", config.id);
        ensure!(
            *role == config.role,
            "the certificate is for a {role}, and this node's config makes it a {}; \
             give it the master's topology.yaml",
            config.role
        );
        Ok(credentials)
    }
}

/// An application was heard and not granted, so it is up to an operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Waiting(String);

/// How long to wait at most before trying again after `error`.
pub fn longest_wait(config: &Config, error: &anyhow::Error) -> Duration {
    if error.is::<Waiting>() { config.acceptance_wait_time } else { crate::backoff::MAX_REDIAL_WAIT }
}

/// The CAs that `master_finger` and the join token name. They differ if one is from before a rotation.
pub fn expected_cas(config: &Config) -> Result<Vec<Fingerprint>> {
    let from_token = config.join_token.as_deref().map(JoinToken::parse).transpose()?.map(|token| token.ca());
    // A config from Salt's time names the RSA key, which vouches for the CA in its turn.
    let salts = config.master_finger.and_then(|_| succession::pinned_by_salt(config).ok().flatten());
    let finger =
        config.master_finger.filter(|it| salts.is_none_or(|key| brine_pki::fingerprint(key.der()) != *it));
    Ok(finger.into_iter().chain(from_token).collect())
}

pub fn timing(config: &Config) -> Timing {
    Timing { keepalive_interval: config.keepalive_interval, link_timeout: config.link_timeout }
}

/// When to renew: halfway through the certificate's life.
pub fn renewal_due(identity: &Identity) -> Moment {
    clock::now() + Duration::from_secs(identity.renew_at()).saturating_sub(clock::since_epoch())
}

/// When to renew after an attempt. The pause matters when no master answers, or when our clock is far ahead.
pub fn next_renewal(identity: &Identity) -> Moment {
    let pause = Duration::from_secs((identity.expires.saturating_sub(identity.issued) / 10).clamp(1, 3600));
    renewal_due(identity).max(clock::now() + pause)
}

/// Spaces out the requests for a certificate of a newer CA, which a whole site makes at once.
#[derive(Default)]
pub struct CatchUp {
    attempts: u32,
}

impl CatchUp {
    pub fn next(&mut self, config: &Config) -> Moment {
        let wait = doubled(config.acceptance_wait_time, self.attempts, MAX_CATCH_UP_WAIT);
        self.attempts = self.attempts.saturating_add(1);
        clock::now() + wait
    }
}

/// A peer's words, made safe for a log.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(500).collect()
}

/// The id for a `brine key` command that is to be pasted: one word to a shell, and no wildcard or list to the command.
pub fn key_argument(id: &NodeId) -> String {
    let id = id.as_str();
    if !id.starts_with('-') && id.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) {
        return id.to_owned();
    }
    let literal = |(index, c): (usize, char)| match c {
        '[' | '*' | '?' => format!("[{c}]"),
        '-' if index == 0 => "[-]".to_owned(),
        // Even within brackets, a comma would part a list.
        ',' => "?".to_owned(),
        '\'' => r"'\''".to_owned(),
        c => c.to_string(),
    };
    format!("'{}'", id.char_indices().map(literal).collect::<String>())
}
