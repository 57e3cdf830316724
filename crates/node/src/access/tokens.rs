//! The tokens of those who have logged in. Each is a file, so that it outlasts a restart.
//!
//! Only a token's hash is kept, so nobody who reads the folder can use one.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use aws_lc_rs::digest::{SHA256, digest};
use brine_proto::{file, record};
use serde::{Deserialize, Serialize};

use crate::clock;

/// Beyond it, a new token ends the oldest of the user who has the most.
const MAX_TOKENS: usize = 50_000;

/// A disk format: fields are only ever appended.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Login {
    pub eauth: String,
    pub user: String,
    /// As they were at the login.
    pub groups: Vec<String>,
    /// Both since the Unix epoch.
    pub start: Duration,
    pub expire: Duration,
}

pub struct Tokens {
    folder: PathBuf,
    by_hash: Mutex<HashMap<String, Arc<Login>>>,
    capacity: usize,
}

/// Those that change anything block.
impl Tokens {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("tokens"), by_hash: Mutex::default(), capacity: MAX_TOKENS }
    }

    /// A token that cannot be read only means a new login.
    pub fn load(&self) {
        for entry in self.folder.read_dir().into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
            match record::decode(&std::fs::read(&path).unwrap_or_default()) {
                Ok(login) => drop(self.held().insert(name, Arc::new(login))),
                Err(error @ record::Unreadable::Newer(_)) => {
                    log::warn!("ignoring {}: {error}", path.display())
                }
                Err(record::Unreadable::Damaged(_)) => drop(std::fs::remove_file(path)),
            }
        }
    }

    pub fn issue(&self, login: Arc<Login>) -> Result<String> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| anyhow!("there are no random bytes"))?;
        let token = hex::encode(secret);
        if let Some(surplus) = self.surplus() {
            self.remove(&surplus)?;
        }
        file::replace(&self.folder.join(hash(&token)), &record::encode(&login), 0o600)?;
        self.held().insert(hash(&token), login);
        Ok(token)
    }

    pub fn find(&self, token: &str) -> Option<Arc<Login>> {
        self.held().get(&hash(token)).filter(|login| login.expire > clock::since_epoch()).cloned()
    }

    /// For good, even through a power cut.
    pub fn revoke(&self, token: &str) -> io::Result<()> {
        self.remove(&hash(token))?;
        fs_err::File::open(&self.folder)?.sync_all()
    }

    pub fn has_expired(&self) -> bool {
        let now = clock::since_epoch();
        self.held().values().any(|login| login.expire <= now)
    }

    pub fn remove_expired(&self) -> io::Result<()> {
        let now = clock::since_epoch();
        let expired: Vec<_> = self.held().extract_if(|_, login| login.expire <= now).collect();
        expired.iter().try_for_each(|(hash, _)| self.remove(hash))
    }

    fn surplus(&self) -> Option<String> {
        let held = Some(self.held()).filter(|held| held.len() >= self.capacity)?;
        let mut counts = HashMap::<_, usize>::new();
        held.values().for_each(|login| *counts.entry(&login.user).or_default() += 1);
        let (greediest, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
        let theirs = held.iter().filter(|(_, login)| login.user == *greediest);
        theirs.min_by_key(|(_, login)| login.start).map(|(hash, _)| hash.clone())
    }

    fn remove(&self, hash: &str) -> io::Result<()> {
        self.held().remove(hash);
        fs_err::remove_file(self.folder.join(hash))
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    fn held(&self) -> MutexGuard<'_, HashMap<String, Arc<Login>>> {
        self.by_hash.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn hash(token: &str) -> String {
    hex::encode(digest(&SHA256, token.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(user: &str, start: u64) -> Login {
        let (start, expire) = (Duration::from_secs(start), Duration::from_secs(1 << 40));
        Login { eauth: "pam".into(), user: user.into(), groups: vec!["ops".into()], start, expire }
    }

    #[test]
    fn a_full_store_ends_the_oldest_token_of_the_user_with_the_most() {
        let folder = tempfile::tempdir().unwrap();
        let tokens = Tokens { capacity: 3, ..Tokens::new(folder.path()) };
        let logins = [login("ann", 1), login("bot", 2), login("bot", 3), login("bot", 4)];
        let issued = logins.map(|login| tokens.issue(login.into()).unwrap());
        let restarted = Tokens::new(folder.path());
        restarted.load();
        for tokens in [tokens, restarted] {
            assert_eq!(
                issued.each_ref().map(|token| tokens.find(token).is_some()),
                [true, false, true, true]
            );
        }
    }

    #[test]
    fn version_1_stays_readable() {
        let stored =
            hex::decode("010000001c0000001c95a370616da3616e6e91a36f707392010092cf000001000000000000")
                .unwrap();
        assert_eq!(record::decode::<Login>(&stored).unwrap(), login("ann", 1));
    }
}
