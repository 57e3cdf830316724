//! The mine, and the other things that a minion asks of the relays on its own account.

use std::collections::BTreeMap;
use std::time::Duration;

use brine_value::{MAX_DEPTH, Map, Value, map};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::wire::Member;
use crate::{NodeId, TargetKind, TargetSpec, codec};

/// All of one minion's entries, packed.
pub const MAX_DEPOSIT_BYTES: usize = 1 << 20;
/// Leaves room for the messages that carry an entry.
const MAX_ENTRY_DEPTH: usize = MAX_DEPTH - 16;
/// In one request to read.
const MAX_NAMES: usize = 256;

pub const ALLOW_TARGET: &str = "allow_tgt";
pub const ALLOW_TYPE: &str = "allow_tgt_type";
const RESTRICTED: &str = "__saltmine_acl__";
const DATA: &str = "__data__";

/// Its sender is known from the link.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Petition {
    #[serde(rename = "1")]
    ChangeMine(Change),
    #[serde(rename = "2")]
    ReadMine(Wanted),
    /// A job for other minions, under `peer`.
    #[serde(rename = "3")]
    Publish { target: TargetSpec, function: String, arg: Vec<Value>, timeout: Duration },
    /// A runner, under `peer_run`.
    #[serde(rename = "4")]
    Run { function: String, arg: Vec<Value> },
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Change {
    /// The old entries go first.
    pub clear: bool,
    pub set: Entries,
    pub delete: Option<String>,
}

pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Entry {
    /// A packed value.
    pub data: Bytes,
    /// `None`: every minion.
    pub readers: Option<TargetSpec>,
}

/// All that one minion has in the mine.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Deposit {
    pub member: Member,
    /// By the clock of the relay that took the last change. Of two deposits, the later holds.
    pub unix_micros: u64,
    pub entries: Entries,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Wanted {
    pub target: TargetSpec,
    pub names: Vec<String>,
    /// The answer has a dict for each name.
    pub is_by_name: bool,
    /// Leaves out what has `allow_tgt`, whoever asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_open: bool,
}

/// What a site may read of the mine outside it, for use in a partition.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Mirror {
    /// The master's `mine_get` and `nodegroups`.
    pub options: Map,
    /// Each with its minion's packed grains, for targeting.
    pub deposits: Vec<(Deposit, Bytes)>,
}

impl Change {
    /// From Salt's dict of names and values, of which some may be [`restricted`]. An entry whose target is
    /// malformed goes to `complain` and is left out, so that it does not cost the others.
    pub fn setting(data: Map, clear: bool, complain: impl Fn(String)) -> Result<Self, String> {
        let read = |(name, value): (Value, Value)| {
            let (value, readers) = split_restricted(value);
            let readers = readers.map(|(target, kind)| target_from_salt(&target, &kind)).transpose();
            let readers =
                readers.map_err(|reason| format!("`{ALLOW_TARGET}` of {:?}: {reason}", name.to_string()))?;
            Ok((name.to_string(), Entry { data: codec::pack(&value).into(), readers }))
        };
        let entries: Vec<Result<_, String>> = data.into_iter().map(read).collect();
        let set = match entries.iter().any(Result::is_ok) {
            true => entries.into_iter().filter_map(|entry| entry.map_err(&complain).ok()).collect(),
            false => entries.into_iter().collect::<Result<_, _>>()?,
        };
        check(&set).map(|()| Self { clear, set, delete: None })
    }

    pub fn apply(self, entries: &mut Entries) {
        entries.retain(|name, _| !self.clear && self.delete.as_ref() != Some(name));
        entries.extend(self.set);
    }
}

/// One minion's entries must not spoil the answers that have others' too.
pub fn check(entries: &Entries) -> Result<(), String> {
    let bytes = codec::pack(entries).len();
    if bytes > MAX_DEPOSIT_BYTES {
        return Err(format!(
            "the minion would have {bytes} bytes in the mine, and the limit is {MAX_DEPOSIT_BYTES}"
        ));
    }
    let is_sound =
        |entry: &Entry| codec::unpack(&entry.data).is_ok_and(|value| fits(&value, MAX_ENTRY_DEPTH));
    match entries.iter().find(|(_, entry)| !is_sound(entry)) {
        Some((name, _)) => Err(format!("{name:?} is malformed, or nests over {MAX_ENTRY_DEPTH} levels deep")),
        None => Ok(()),
    }
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::List(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Map(map) => levels > 0 && map.keys().chain(map.values()).all(|item| fits(item, levels - 1)),
        _ => true,
    }
}

impl Wanted {
    /// `fun` is a list of names, or a text with commas.
    pub fn from_salt(tgt: &Value, tgt_type: &str, fun: &Value) -> Result<Self, String> {
        let names: Vec<_> = match fun {
            Value::List(names) => names.iter().map(Value::to_string).collect(),
            text => text.to_string().split(',').map(str::to_owned).collect(),
        };
        let is_by_name = fun.as_list().is_some() || names.iter().any(|name| *name != names[0]);
        let wanted = Self { target: target_from_salt(tgt, tgt_type)?, names, is_by_name, only_open: false };
        wanted.check().map(|()| wanted)
    }

    pub fn check(&self) -> Result<(), String> {
        if self.names.len() > MAX_NAMES { Err(format!("ask for at most {MAX_NAMES} names")) } else { Ok(()) }
    }

    /// Gives names, ids and values the shape of Salt's answer.
    pub fn arrange(&self, found: impl Iterator<Item = (String, NodeId, Value)>) -> Map {
        let mut answer = Map::new();
        for (name, id, value) in found {
            if !self.is_by_name {
                answer.set(id.as_str(), value);
            } else if let Value::Map(by_id) = answer.entry(name.into()).or_insert(Map::new().into()) {
                by_id.set(id.as_str(), value);
            }
        }
        answer
    }
}

pub fn target_from_salt(tgt: &Value, tgt_type: &str) -> Result<TargetSpec, String> {
    let kind = TargetKind::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(tgt_type));
    let kind = kind.ok_or_else(|| format!("there is no tgt_type {tgt_type:?}"))?;
    let words = |items: &[Value]| items.iter().map(Value::to_string).collect::<Vec<_>>();
    let expression = match (tgt, kind) {
        (Value::List(ids), TargetKind::List) => words(ids).join(","),
        (Value::List(items), TargetKind::Compound) => words(items).join(" "),
        (Value::List(_) | Value::Map(_), _) => {
            return Err("a target must be text, unless its type is list".into());
        }
        (text, _) => text.to_string(),
    };
    Ok(TargetSpec::new(kind, expression))
}

/// A value that only the target's minions may read, as a Salt minion sends it.
pub fn restricted(value: Value, target: Value, kind: Option<Value>) -> Value {
    let mut entry = map! { DATA => value, RESTRICTED => 1, ALLOW_TARGET => target };
    entry.extend(kind.map(|kind| (ALLOW_TYPE.into(), kind)));
    entry.into()
}

/// The value, and if it is [`restricted`], the target and its type.
pub fn split_restricted(entry: Value) -> (Value, Option<(Value, String)>) {
    match entry {
        Value::Map(mut fields) if fields.get_str(RESTRICTED).is_some() => {
            let kind = fields.remove_str(ALLOW_TYPE).map_or("glob".to_owned(), |kind| kind.to_string());
            (
                fields.remove_str(DATA).unwrap_or_default(),
                fields.remove_str(ALLOW_TARGET).map(|it| (it, kind)),
            )
        }
        value => (value, None),
    }
}
