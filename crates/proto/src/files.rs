//! Files and pillar, as minions ask for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use brine_value::Map;
use serde::{Deserialize, Serialize};

/// The SHA-256 of a file's bytes.
#[derive(Clone, Copy, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct ContentId(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl fmt::Display for ContentId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for ContentId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}…", hex::encode(&self.0[..4]))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct FileInfo {
    pub content: ContentId,
    pub size: u64,
    /// The permission bits.
    pub mode: u32,
}

/// What an environment holds, by relative path.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Names {
    pub files: BTreeSet<String>,
    /// Without the root itself.
    pub folders: BTreeSet<String>,
    /// Each with its target as written. One that leads to a file in the roots is among `files` too.
    pub links: BTreeMap<String, String>,
}

/// What a minion says when it asks for its pillar. Its id comes from its link.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct PillarRequest {
    pub grains: Map,
    pub saltenv: Option<String>,
    pub pillarenv: Option<String>,
    /// `pillar=` on the command line, which pillar templates see too.
    pub overrides: Map,
}
