//! Reads the `pki_dir` of a Salt master or minion. It never writes there.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use brine_proto::NodeId;
use brine_proto::local::KeyState;

use crate::{KeyPair, PublicKey};

/// An id's first entry in this order counts: as in Salt, a rejection beats an acceptance.
const LISTS: [(&str, KeyState); 4] = [
    ("minions_rejected", KeyState::Rejected),
    ("minions", KeyState::Accepted),
    ("minions_pre", KeyState::Pending),
    ("minions_denied", KeyState::Denied),
];

pub struct SaltPki<'a>(pub &'a Path);

pub struct ListedKey {
    pub id: NodeId,
    pub key: PublicKey,
    pub state: KeyState,
}

impl SaltPki<'_> {
    /// `NAME.pem`, with the text of `NAME.pub`.
    pub fn key_pair(&self, name: &str) -> Result<Option<KeyPair>> {
        let file = format!("{name}.pem");
        let Some(private) = self.read(&file)? else { return Ok(None) };
        let pair = KeyPair::from_pem(&private, self.read(&format!("{name}.pub"))?.as_deref());
        pair.map(Some).with_context(|| format!("cannot use {}", self.0.join(file).display()))
    }

    pub fn public_key(&self, file: &str) -> Result<Option<PublicKey>> {
        let key = self.read(file)?.map(|text| PublicKey::from_pem(&text)).transpose();
        key.with_context(|| format!("cannot use {}", self.0.join(file).display()))
    }

    /// A master's lists of keys. An entry that cannot be used is logged and left out.
    pub fn listed_keys(&self) -> Result<Vec<ListedKey>> {
        let (mut listed, mut rejected) = (Vec::new(), std::collections::BTreeSet::new());
        for (folder, state) in LISTS {
            let entries = match fs_err::read_dir(self.0.join(folder)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries?,
            };
            for entry in entries {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || rejected.contains(&name) {
                    continue;
                }
                let read = || anyhow::Ok((name.parse()?, PublicKey::from_pem(&fs_err::read(entry.path())?)?));
                match read() {
                    Ok((id, key)) => listed.push(ListedKey { id, key, state }),
                    Err(error) => log::warn!("not adopting {:?}: {error:#}", entry.path()),
                }
                if state == KeyState::Rejected {
                    rejected.insert(name);
                }
            }
        }
        Ok(listed)
    }

    pub fn read(&self, file: &str) -> Result<Option<Vec<u8>>> {
        match fs_err::read(self.resolve(file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(bytes?)),
        }
    }

    /// Salt 3008 links `master.pem` to its neighbour by an absolute path, which a copy of the folder breaks.
    fn resolve(&self, file: &str) -> PathBuf {
        let path = self.0.join(file);
        let neighbour = || Some(self.0.join(path.read_link().ok()?.file_name()?));
        if path.exists() { path } else { neighbour().unwrap_or(path) }
    }
}
