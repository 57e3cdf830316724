//! The RSA key that a site's stock minions pin: Salt's, if it had one here, or else the first-listed relay's.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use brine_classic::{Hash, KeyPair, SaltPki};
use brine_proto::wire::Down;
use brine_proto::{Fingerprint, Moment, NodeId, file, keys};
use brine_relay::{Below, LinkId, Source};
use brine_topology::{Config, KeySigning, Serving};
use bytes::Bytes;

use crate::hub::Hub;
use crate::{clock, succession};

const NAME: &str = "stock";
/// How long the first-listed relay gives the others to send it their key, before it makes one.
const SIBLING_WAIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct SiteKey {
    pair: Option<KeyPair>,
    wanted_since: Option<Moment>,
    /// Its signature on the CA with this fingerprint.
    endorsement: Option<(Fingerprint, Bytes)>,
}

pub fn stored_site_key(config: &Config) -> Result<Option<KeyPair>> {
    match SaltPki(&config.stock.master_pki_dir).key_pair("master")? {
        None => SaltPki(&config.pki_dir).key_pair(NAME),
        salts => Ok(salts),
    }
}

pub fn check_site_key(config: &Config) -> Result<()> {
    if config.stock.serving == Serving::No { Ok(()) } else { stored_site_key(config).map(drop) }
}

impl Hub {
    pub(super) fn obtain_site_key(&mut self, now: Moment) -> Result<Option<KeyPair>> {
        if self.site_key()?.is_none() {
            let (own, since) = (&self.credentials.identity, *self.stock.key.wanted_since.get_or_insert(now));
            let relays = self.relays_of(&own.site);
            let heard =
                self.welcomed_parents().filter(|(_, parent)| parent.source == Source::Sibling).count();
            match relays.first() {
                _ if heard + 1 < relays.len() && now < since + SIBLING_WAIT => return Ok(None),
                Some((first, _)) if *first != own.id => {
                    bail!("the site's RSA key has yet to come from {first}")
                }
                _ => log::info!("making an RSA key for stock minions in {}", self.config().pki_dir.display()),
            }
            self.keep_site_key(KeyPair::generate()?)?;
        }
        Ok(self.stock.key.pair.clone())
    }

    pub(in crate::hub) fn share_site_key(&mut self, link: LinkId) {
        if self.config().stock.serving != Serving::No
            && let Ok(Some(pair)) = self.site_key()
            && let Ok(private) = pair.private_pem()
        {
            self.send_down(link, Down::SiteKey(keys::SiteKey { private, public: pair.public_pem().into() }));
        }
    }

    pub(in crate::hub) fn site_key_received(&mut self, sibling: &NodeId, key: &keys::SiteKey) {
        let mut take = || -> Result<()> {
            let theirs = KeyPair::from_pem(key.private.as_bytes(), Some(key.public.as_bytes()))?;
            match self.site_key()? {
                None => self.keep_site_key(theirs)?,
                Some(ours) if ours.public() == theirs.public() => return Ok(()),
                Some(_) => bail!(
                    "it differs from ours, so they cannot fail over; at the relay whose key they have not pinned, \
                     remove {NAME}.pem, {NAME}.pub and any master.pem of Salt's, and restart"
                ),
            }
            self.stock.failure = None;
            self.tend_stock(clock::now());
            Ok(())
        };
        let _ = take()
            .inspect_err(|error| log::error!("{sibling} sent its RSA key for stock minions: {error:#}"));
    }

    /// Lets a node that knows the site's RSA key trust the CA too. False if it knows another.
    pub(in crate::hub) fn endorse_ca(&mut self, link: LinkId, pinned: Fingerprint) -> bool {
        let is_pinned = |pair: &KeyPair| brine_pki::fingerprint(pair.public().der()) == pinned;
        let Some(pair) = self.site_key().ok().flatten().filter(is_pinned) else { return false };
        let (trust, endorsement) = (&self.credentials.trust, &mut self.stock.key.endorsement);
        if endorsement.as_ref().is_none_or(|(ca, _)| *ca != trust.fingerprint()) {
            *endorsement = succession::endorse(&pair, trust).ok().map(|it| (trust.fingerprint(), it));
        }
        endorsement.clone().map(|(_, it)| self.send_down(link, Down::Endorsement(it))).is_some()
    }

    /// For `master_sign_pubkey`.
    pub(super) fn site_key_signatures(&self) -> Result<Option<[String; 2]>> {
        let Config { stock, pki_dir, id, .. } = self.config();
        let (Some(signing), Some(pair)) = (&stock.key_signing, &self.stock.key.pair) else { return Ok(None) };
        let salts = SaltPki(&stock.master_pki_dir);
        let name = match signing {
            KeySigning::Key(name) => name,
            KeySigning::Signature(file) => {
                // The second name is the one that Salt 3008 gives it.
                let text = salts.read(file)?.or(salts.read(&format!("{id}_pubkey_signature"))?);
                let text = text.with_context(|| format!("{} is missing", salts.0.join(file).display()))?;
                return Ok(Some([(); 2].map(|()| String::from_utf8_lossy(&text).into_owned())));
            }
        };
        let signer = match salts.key_pair(name)?.or(SaltPki(pki_dir).key_pair(name)?) {
            Some(signer) => signer,
            None => {
                log::warn!("making {name}.pem in {}; copy {name}.pub to the minions", pki_dir.display());
                save(pki_dir, name, KeyPair::generate()?)?
            }
        };
        let sign =
            |hash| signer.sign(hash, pair.public_pem().as_bytes()).map(|it| BASE64_STANDARD.encode(it));
        Ok(Some([sign(Hash::Sha1)?, sign(Hash::Sha224)?]))
    }

    fn site_key(&mut self) -> Result<Option<KeyPair>> {
        if self.stock.key.pair.is_none()
            && let Some(pair) = stored_site_key(self.config())?
        {
            self.keep_site_key(pair)?;
        }
        Ok(self.stock.key.pair.clone())
    }

    /// Salt's key is copied, so that Salt can be removed.
    fn keep_site_key(&mut self, pair: KeyPair) -> Result<()> {
        let folder = &self.config().pki_dir;
        let is_stored =
            SaltPki(folder).key_pair(NAME)?.is_some_and(|stored| stored.public() == pair.public());
        self.stock.key.pair = Some(if is_stored { pair } else { save(folder, NAME, pair)? });
        let is_sibling = |link: &&LinkId| matches!(self.relay.child(**link), Some(it) if matches!(it.kind, Below::Sibling(_)));
        let siblings: Vec<_> = self.children.keys().filter(is_sibling).copied().collect();
        siblings.into_iter().for_each(|link| self.share_site_key(link));
        Ok(())
    }
}

/// A key that was there is kept beside the new one. The private half comes last, as it is what counts.
fn save(folder: &Path, name: &str, pair: KeyPair) -> Result<KeyPair> {
    let [private, public, old] =
        ["pem", "pub", "pem.old"].map(|ending| folder.join(format!("{name}.{ending}")));
    if private.exists() {
        fs_err::rename(&private, old)?;
    }
    file::replace(&public, format!("{}\n", pair.public_pem()).as_bytes(), 0o644)?;
    file::replace(&private, pair.private_pem()?.as_bytes(), 0o600)?;
    Ok(pair)
}
