//! A native node that takes a stock minion's or syndic's place. Each side proves its old RSA key to the other.

use anyhow::{Result, ensure};
use brine_classic::{Hash, KeyPair, PublicKey, SaltPki};
use brine_pki::{Applicant, Trust, fingerprint};
use brine_proto::keys::{KeyName, Predecessor};
use brine_proto::{Role, codec};
use brine_topology::Config;
use bytes::Bytes;

pub const OTHER_SITE_KEY: &str = "that relay does not have the master's key that Salt pinned on this host; if it is \
     the right relay, set master_finger to what `brine key -f master.pub` prints at its master";
const SUCCESSOR: &[u8] = b"brine successor 1\0";
const AUTHORITY: &[u8] = b"brine authority 1\0";

/// `None` unless Salt's minion has left a key on this host.
pub fn predecessor(config: &Config, name: &KeyName, is_first_use: bool) -> Result<Option<Predecessor>> {
    let Some(old) = SaltPki(&config.stock.minion_pki_dir).key_pair("minion")? else { return Ok(None) };
    let signature = old.sign(Hash::Sha256, &[SUCCESSOR, &codec::pack(name)].concat())?;
    let site_key = pinned_by_salt(config)?.filter(|_| is_first_use).map(|key| fingerprint(key.der()));
    Ok(Some(Predecessor { public_key: old.public().der().clone(), signature: signature.into(), site_key }))
}

/// The old key that has named the applicant its successor.
pub fn proven_predecessor(applicant: &Applicant) -> Option<KeyName> {
    let (Predecessor { public_key, signature, .. }, name) =
        (applicant.application().predecessor.as_ref()?, applicant.name());
    let old = PublicKey::from_der(public_key).ok()?;
    old.verify(Hash::Sha256, &[SUCCESSOR, &codec::pack(name)].concat(), signature)
        .then(|| KeyName { id: name.id.clone(), key: fingerprint(old.der()) })
}

/// The master's key that Salt had pinned here. A config in Brine's own folder is a fresh start.
pub fn pinned_by_salt(config: &Config) -> Result<Option<PublicKey>> {
    let file = if config.role == Role::Syndic { "syndic_master.pub" } else { "minion_master.pub" };
    let salts = SaltPki(&config.stock.minion_pki_dir);
    if config.dir.ends_with("etc/brine") || !salts.0.join("minion.pem").exists() {
        return Ok(None);
    }
    salts.public_key(file)
}

pub fn endorse(site_key: &KeyPair, trust: &Trust) -> Result<Bytes> {
    Ok(site_key.sign(Hash::Sha256, &[AUTHORITY, &trust.fingerprint().0].concat())?.into())
}

/// Holds a CA that would be trusted on first use to what Salt had pinned.
pub fn check_endorsement(config: &Config, trust: &Trust, endorsement: Option<&[u8]>) -> Result<()> {
    let Some(pinned) = pinned_by_salt(config)? else { return Ok(()) };
    let message = [AUTHORITY, &trust.fingerprint().0].concat();
    ensure!(
        endorsement.is_some_and(|signature| pinned.verify(Hash::Sha256, &message, signature)),
        OTHER_SITE_KEY
    );
    Ok(())
}
