//! Files and pillar, as minions ask for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use brine_value::{Map, Value};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::mine::{Deposit, Petition};
use crate::wire::Member;
use crate::{NodeId, SitePath};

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

impl Names {
    pub fn empty_folders(&self) -> impl Iterator<Item = &str> {
        let has_below = |paths: &BTreeSet<String>, prefix: &String| {
            paths.range(prefix.clone()..).next().is_some_and(|path| path.starts_with(prefix))
        };
        let is_empty =
            move |prefix: String| !has_below(&self.files, &prefix) && !has_below(&self.folders, &prefix);
        self.folders.iter().filter(move |folder| is_empty(format!("{folder}/"))).map(String::as_str)
    }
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

/// One environment at one moment.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Catalogue {
    pub names: Names,
    /// Lacks the files that could not be read.
    pub infos: BTreeMap<String, FileInfo>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Overview {
    pub environments: Vec<String>,
    /// The master's settings for state runs.
    pub options: Map,
    /// Without it, every minion's pillar is empty.
    pub has_pillar: bool,
}

/// From child to parent, on a stream of its own.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Query {
    #[serde(rename = "1")]
    Overview,
    /// `known` names the packed catalogue that the asker has.
    #[serde(rename = "2")]
    Catalogue { saltenv: String, known: Option<ContentId> },
    #[serde(rename = "3")]
    Content { file: FileInfo, offset: u64 },
    /// Only a relay names a member.
    #[serde(rename = "4")]
    Pillar { member: Option<Member>, request: PillarRequest },
    /// Small files that will soon be needed, to be had in one round trip.
    #[serde(rename = "5")]
    Bundle(Vec<FileInfo>),
    #[serde(rename = "6")]
    Upload { member: Option<Member>, piece: Piece },
    /// Only from the same host.
    #[serde(rename = "7")]
    ClearCache,
    #[serde(rename = "8")]
    Petition { member: Option<Member>, petition: Petition },
    /// From a relay, to a parent or a sibling.
    #[serde(rename = "9")]
    Deposits(Vec<Deposit>),
    /// The mine outside a syndic's site. If `known` is the current version, the answer is `Done`.
    #[serde(rename = "10")]
    Mirror { site: SitePath, known: Option<u64> },
}

/// Part of a file that a minion sends up.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Piece {
    /// Below the minion's own folder.
    pub path: String,
    pub offset: u64,
    pub bytes: Bytes,
}

/// Set if the master was out of reach, and this is a copy that was current so long ago.
pub type Age = Option<Duration>;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Answer {
    /// Sent now and then before the real answer, so that slow work is not taken for a partition.
    #[serde(rename = "1")]
    Wait,
    #[serde(rename = "2")]
    Failed(String),
    #[serde(rename = "3")]
    Overview(Overview, Age),
    /// A packed [`Catalogue`], unless the asker has it.
    #[serde(rename = "4")]
    Catalogue(Option<Bytes>, Age),
    /// The file's bytes follow, from the offset to the stream's end.
    #[serde(rename = "5")]
    Content,
    /// To the same host, in place of `Content`: where the file is.
    #[serde(rename = "6")]
    Stored(PathBuf),
    #[serde(rename = "7")]
    Pillar(Map, Age),
    /// One file of a bundle. After the last that the parent has comes `Done`.
    #[serde(rename = "8")]
    Whole(Bytes),
    #[serde(rename = "9")]
    Done,
    /// To a petition.
    #[serde(rename = "10")]
    Value(Value),
    /// The minions whose deposits were not taken.
    #[serde(rename = "11")]
    Refused(Vec<NodeId>),
    /// A version, and a packed [`Mirror`](crate::mine::Mirror).
    #[serde(rename = "12")]
    Mirror(u64, Bytes),
}
