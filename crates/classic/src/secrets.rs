//! A relay's symmetric keys. They outlive a restart, so that minions need not sign in again.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_lc_rs::hkdf;
use brine_proto::record::{self, Unreadable};
use brine_proto::{NodeId, codec};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::seal::{KEY_BYTES, SealKey, random};
use crate::{KeyPair, PublicKey};

const FILE: &str = "stock.secrets";
/// Serial numbers that one run may use: more than it can sign in months, and an hour's worth of the clock.
const SERIALS_PER_RUN: u64 = 1 << 32;

pub(crate) struct Secrets {
    path: PathBuf,
    stored: Stored,
    pub publish_key: SealKey,
    /// Shows minions that the publish key is ours.
    pub publish_key_signature: Vec<u8>,
    last_serial: u64,
    /// Requests from before this, in Unix seconds, may have been served by an earlier run.
    pub served_before: i64,
}

#[derive(Clone, Deserialize, Serialize)]
struct Stored {
    sessions: [u8; 32],
    publishing: [u8; 32],
    renewed_since_epoch: Duration,
    /// No job has had a higher one. A minion drops a job whose serial does not rise.
    serial_ceiling: u64,
}

/// Makes the next server on this folder start with new keys.
pub fn discard_secrets(folder: &Path) -> io::Result<()> {
    match fs_err::remove_file(folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

impl Secrets {
    pub fn open(folder: &Path, key: &KeyPair) -> Result<Self> {
        let (path, now) = (folder.join(FILE), since_epoch());
        let inherited = match fs_err::read(&path).map(|bytes| record::decode::<Stored>(&bytes)) {
            Ok(Ok(stored)) => Some(stored),
            Ok(Err(newer @ Unreadable::Newer(_))) => {
                return Err(newer).with_context(|| format!("cannot use {}", path.display()));
            }
            Ok(Err(damaged)) => {
                log::warn!("stock minions will sign in again, as {} is lost: {damaged}", path.display());
                None
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        let served_before = inherited.as_ref().map_or(i64::MIN, |_| now.as_secs() as i64 + 1);
        let mut stored = inherited.unwrap_or_else(|| Stored {
            sessions: random(),
            publishing: random(),
            renewed_since_epoch: now,
            serial_ceiling: 0,
        });
        // The clock covers a file that was restored from a backup, and the file a clock that was set back.
        let last_serial = stored.serial_ceiling.max(now.as_micros() as u64);
        stored.serial_ceiling = last_serial.saturating_add(SERIALS_PER_RUN);
        let (publish_key, publish_key_signature) = publish_key(&stored, key)?;
        let secrets = Self { path, stored, publish_key, publish_key_signature, last_serial, served_before };
        secrets.save().map(|()| secrets)
    }

    /// `turn` gives one minion a new key without touching the others'.
    pub fn session_key(&self, id: &NodeId, key: &PublicKey, turn: u64) -> SealKey {
        derive(&self.stored.sessions, &codec::pack(&(id, key.der(), turn)))
    }

    pub fn next_serial(&mut self) -> u64 {
        self.last_serial = self.last_serial.saturating_add(1);
        self.last_serial
    }

    pub fn is_older_than(&self, lifetime: Duration) -> bool {
        since_epoch().abs_diff(self.stored.renewed_since_epoch) >= lifetime
    }

    /// The new keys are in use even if they cannot be stored.
    pub fn rotate(&mut self, key: &KeyPair, with_sessions: bool) -> Result<()> {
        self.stored.publishing = random();
        if with_sessions {
            (self.stored.sessions, self.stored.renewed_since_epoch) = (random(), since_epoch());
        }
        (self.publish_key, self.publish_key_signature) = publish_key(&self.stored, key)?;
        self.save().inspect_err(|_| self.disown())
    }

    /// Keeps the stored keys from coming back with a restart.
    pub fn disown(&self) {
        let _ = std::fs::remove_file(&self.path);
    }

    fn save(&self) -> Result<()> {
        Ok(brine_proto::file::replace(&self.path, &record::encode(&self.stored), 0o600)?)
    }
}

pub(crate) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn publish_key(stored: &Stored, key: &KeyPair) -> Result<(SealKey, Vec<u8>)> {
    let publish_key = derive(&stored.publishing, b"");
    let signature = key.sign_x931(hex::encode(Sha256::digest(publish_key.text())).as_bytes())?;
    Ok((publish_key, signature))
}

fn derive(secret: &[u8; 32], purpose: &[u8]) -> SealKey {
    struct Length;
    impl hkdf::KeyType for Length {
        fn len(&self) -> usize {
            KEY_BYTES
        }
    }
    let (secret, mut key) = (hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret), [0; KEY_BYTES]);
    secret.expand(&[purpose], Length).and_then(|it| it.fill(&mut key)).expect("within HKDF's limit");
    SealKey(key)
}
