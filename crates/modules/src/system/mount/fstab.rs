//! The table of what is mounted at boot. An edit rewrites only the entry that it is about.

use std::path::Path;

use brine_value::{Map, Value, map};

use super::options::Options;
use super::{Field, escape, unescape};
use crate::error::{Error, Result};
use crate::file::shared::{self, push_line};
use crate::function::FromValue;

pub const PATH: &str = "/etc/fstab";
const KEYS: [&str; 6] = ["device", "name", "fstype", "opts", "dump", "pass_num"];
/// Types whose device does not tell one mount from another.
const MATCHED_BY_NAME: &str =
    "none tmpfs sysfs proc fusectl debugfs securityfs devtmpfs cgroup nfs nfs4 glusterfs btrfs ceph";

/// The fields of [`KEYS`], without their escapes.
#[derive(Clone)]
pub struct Entry([String; 6]);

/// The fields, as places in [`KEYS`], that make a line the one to change. `None` chooses by the type.
pub struct MatchOn(Option<Vec<usize>>);

/// An entry, and where it belongs.
pub struct Listing {
    pub entry: Entry,
    pub path: String,
    pub match_on: MatchOn,
    /// A matching line stays as it is.
    pub keeps_existing: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Change {
    Present,
    New,
    Update,
}

/// A missing file has none.
pub fn read(path: &str) -> Result<Vec<Entry>> {
    Ok(shared::lines(&shared::read(path)?.unwrap_or_default()).filter_map(Entry::parse).collect())
}

/// The return of `mount.fstab`, in which a name that is taken gets a `_`.
pub fn describe(path: &str) -> Result<Map> {
    let mut described = Map::new();
    for Entry([device, name, fstype, options, dump, pass]) in read(path)? {
        let mut name = escape(&name);
        while described.get_str(&name).is_some() {
            name.push('_');
        }
        let (device, options) = (escape(&device), options.split(',').map(escape).collect::<Value>());
        described.set(name, map! { "device" => device, "fstype" => fstype, "opts" => options, "dump" => dump, "pass" => pass });
    }
    Ok(described)
}

/// Says whether there was such an entry.
pub fn remove(path: &str, name: &str, device: Option<&str>) -> Result<bool> {
    let is_kept = |line: &&[u8]| !Entry::parse(line).is_some_and(|entry| entry.is_for(name, device));
    shared::edit(path, |old| {
        Ok(shared::lines(old.unwrap_or_default()).filter(is_kept).flatten().copied().collect())
    })
}

impl Entry {
    pub fn new(device: &str, name: &str, fstype: &str, options: &Options, [dump, pass]: [u64; 2]) -> Self {
        Self([
            device.into(),
            name.into(),
            fstype.into(),
            options.0.join(","),
            dump.to_string(),
            pass.to_string(),
        ])
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line);
        let mut fields =
            line.split_ascii_whitespace().take_while(|field| !field.starts_with('#')).map(unescape);
        let [device, name, fstype, options, dump, pass] = std::array::from_fn(|_| fields.next());
        let number = |field: Option<String>| field.unwrap_or("0".into());
        Some(Self([device?, name?, fstype?, options?, number(dump), number(pass)]))
    }

    pub fn device(&self) -> &str {
        &self.0[0]
    }

    pub fn fstype(&self) -> &str {
        &self.0[2]
    }

    pub fn options(&self) -> impl Iterator<Item = &str> {
        self.0[3].split(',')
    }

    pub fn is_for(&self, name: &str, device: Option<&str>) -> bool {
        Path::new(&self.0[1]) == Path::new(name) && device.is_none_or(|device| self.device() == device)
    }

    fn agrees(&self, other: &Self, field: usize) -> bool {
        let options =
            |entry: &Self| entry.options().map(String::from).collect::<std::collections::BTreeSet<_>>();
        match KEYS[field] {
            "name" => self.is_for(&other.0[1], None),
            "opts" => options(self) == options(other),
            _ => self.0[field] == other.0[field],
        }
    }

    fn line(&self) -> String {
        let [device, name, fstype, options, dump, pass] = self.0.each_ref().map(|field| escape(field));
        format!("{device}\t\t{name}\t{fstype}\t{options}\t{dump} {pass}")
    }
}

impl Listing {
    pub fn pending(&self) -> Result<Change> {
        Ok(self.edited(self.require(shared::read(&self.path)?.as_deref())?).0)
    }

    pub fn save(&self) -> Result<Change> {
        let mut change = self.pending()?;
        if change != Change::Present {
            shared::edit(&self.path, |old| {
                let new;
                (change, new) = self.edited(self.require(old)?);
                Ok(new)
            })?;
        }
        Ok(change)
    }

    fn require<'a>(&self, file: Option<&'a [u8]>) -> Result<&'a [u8]> {
        file.ok_or_else(|| Error::Execution(format!("Bad config file \"{}\"", self.path)))
    }

    fn edited(&self, old: &[u8]) -> (Change, Vec<u8>) {
        let ours = &self.entry;
        let by_type = [usize::from(MATCHED_BY_NAME.split(' ').any(|fstype| fstype == ours.fstype()))];
        let fields = self.match_on.0.as_deref().unwrap_or(&by_type);
        let lines: Vec<_> = shared::lines(old).collect();
        let entries = lines.iter().enumerate().filter_map(|(at, line)| Some((at, Entry::parse(line)?)));
        let matches = entries.filter(|(_, entry)| fields.iter().all(|&field| entry.agrees(ours, field)));
        let is_same = |entry: &Entry| (0..KEYS.len()).all(|field| entry.agrees(ours, field));
        // Of several, the one that is most like ours.
        let closest = matches.min_by_key(|(_, entry)| (!is_same(entry), !entry.is_for(&ours.0[1], None)));
        let (change, before, after) = match closest {
            Some((_, entry)) if self.keeps_existing || is_same(&entry) => {
                return (Change::Present, old.into());
            }
            Some((at, _)) => (Change::Update, &lines[..at], &lines[at + 1..]),
            None => (Change::New, &lines[..], &[][..]),
        };
        let mut new = before.concat();
        push_line(&mut new, ours.line().as_bytes());
        new.extend(after.concat());
        (change, new)
    }
}

impl Change {
    /// Adds to a state's result what `save` did.
    pub fn report(self, comment: &mut String, changes: &mut Map) {
        let (word, sentence) = match self {
            Self::Present => (None, "Entry already exists in the fstab"),
            Self::New => (Some("new"), "Added new entry to the fstab"),
            Self::Update => (Some("update"), "Updated the entry in the fstab"),
        };
        changes.extend(word.map(|word| ("persist".into(), word.into())));
        *comment += &format!(". {sentence}.");
    }

    /// As `mount.set_fstab` returns it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Present => "present",
            Self::New => "new",
            Self::Update => "change",
        }
    }
}

impl MatchOn {
    pub const AUTO: Self = Self(None);
}

impl FromValue for MatchOn {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        if value.as_str() == Some("auto") {
            return Ok(Self::AUTO);
        }
        let keys = Vec::<Field>::from_value(value)?;
        let fields: Option<Vec<_>> =
            keys.iter().map(|key| KEYS.iter().position(|known| *known == &**key)).collect();
        let fields = fields.filter(|fields| !fields.is_empty());
        fields.map(|it| Self(Some(it))).ok_or("auto, or any of device, name, fstype, opts, dump and pass_num")
    }
}
