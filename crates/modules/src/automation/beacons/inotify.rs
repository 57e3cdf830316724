//! The beacon `inotify`.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use brine_target::Glob;
use brine_value::{Map, Value, map};
use fancy_regex::Regex;
use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};
use rustix::io::Errno;

use super::beacon::{Probe, flag, flatten};
use crate::error::Result;
use crate::function::{Context, FromValue};

type Checked<T> = std::result::Result<T, String>;

/// The rest wait in the kernel's queue.
const MAX_EVENTS_PER_POLL: usize = 4096;
const BUFFER_BYTES: usize = 16 << 10;
const MASKS: [(&str, u32); 18] = [
    ("access", libc::IN_ACCESS),
    ("attrib", libc::IN_ATTRIB),
    ("close_nowrite", libc::IN_CLOSE_NOWRITE),
    ("close_write", libc::IN_CLOSE_WRITE),
    ("create", libc::IN_CREATE),
    ("delete", libc::IN_DELETE),
    ("delete_self", libc::IN_DELETE_SELF),
    ("excl_unlink", libc::IN_EXCL_UNLINK),
    ("ignored", libc::IN_IGNORED),
    ("modify", libc::IN_MODIFY),
    ("moved_from", libc::IN_MOVED_FROM),
    ("moved_to", libc::IN_MOVED_TO),
    ("move_self", libc::IN_MOVE_SELF),
    ("oneshot", libc::IN_ONESHOT),
    ("onlydir", libc::IN_ONLYDIR),
    ("open", libc::IN_OPEN),
    ("unmount", libc::IN_UNMOUNT),
    ("isdir", libc::IN_ISDIR),
];
/// Reported whatever the mask says. An editor that replaces a watched file causes only the first.
const ALWAYS: u32 = libc::IN_IGNORED | libc::IN_UNMOUNT;

pub struct Inotify {
    rules: Vec<Rule>,
    coalesces: bool,
    descriptor: Option<OwnedFd>,
    /// Several rules may cover one file. Each is given by its index, with the path that it knows.
    watches: BTreeMap<i32, BTreeMap<usize, PathBuf>>,
}

struct Rule {
    path: PathBuf,
    mask: u32,
    recurses: bool,
    adds_new_folders: bool,
    exclusions: Vec<Exclusion>,
}

enum Exclusion {
    Prefix(String),
    Glob(Glob),
    Regex(Regex),
}

/// A rule's index, the watched path, the file's path, and what happened to it.
type Change = (usize, PathBuf, PathBuf, u32);

impl Inotify {
    pub fn new(config: &Map) -> Checked<Self> {
        let files = config.get_str("files").ok_or("Configuration for inotify beacon must include files.")?;
        let files =
            flatten(files).ok_or("Configuration for inotify beacon invalid, files must be a dict.")?;
        let rules =
            files.into_iter().map(|(path, own)| Rule::new(&path.to_string(), own)).collect::<Checked<_>>()?;
        Ok(Self {
            rules,
            coalesces: flag(config, "coalesce", false),
            descriptor: None,
            watches: BTreeMap::new(),
        })
    }

    fn read(&mut self, descriptor: &OwnedFd) -> io::Result<Vec<Change>> {
        let mut buffer = vec![MaybeUninit::uninit(); BUFFER_BYTES];
        let (mut reader, mut changes, mut count) = (Reader::new(descriptor, &mut buffer), Vec::new(), 0);
        while count < MAX_EVENTS_PER_POLL || !reader.is_buffer_empty() {
            count += 1;
            let event = match reader.next() {
                Err(Errno::AGAIN | Errno::INTR) => break,
                event => event?,
            };
            let (watch, mask) = (event.wd(), event.events().bits());
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            if mask & libc::IN_Q_OVERFLOW != 0 {
                log::warn!("the inotify beacon has missed changes; raise fs.inotify.max_queued_events");
            }
            for (index, watched) in self.watches.get(&watch).cloned().unwrap_or_default() {
                let path = name.map_or_else(|| watched.clone(), |name| watched.join(name));
                changes.push((index, watched, path.clone(), mask));
                let is_new_folder =
                    mask & libc::IN_ISDIR != 0 && mask & (libc::IN_CREATE | libc::IN_MOVED_TO) != 0;
                if is_new_folder && self.rules[index].adds_new_folders {
                    // What was made in it before the watch began would go unseen.
                    let found = self.watch(descriptor, index, &path, true);
                    changes.extend(found.into_iter().filter(|_| mask & libc::IN_CREATE != 0));
                }
                // The watch would follow the file, and it is the path that was asked for.
                if mask & libc::IN_MOVE_SELF != 0 && path == self.rules[index].path {
                    let _ = inotify::remove_watch(descriptor, watch);
                }
            }
            if mask & libc::IN_IGNORED != 0 {
                self.watches.remove(&watch);
            }
        }
        Ok(changes)
    }

    /// Gives what it finds in the folders, as if it had just been made. Below the rule's path it follows no link.
    fn watch(&mut self, descriptor: &OwnedFd, index: usize, top: &Path, recurses: bool) -> Vec<Change> {
        let (rule, mut found, mut pending) = (&self.rules[index], Vec::new(), vec![top.to_owned()]);
        while let Some(path) = pending.pop() {
            let mut mask = rule.mask & !ALWAYS | libc::IN_MASK_ADD | libc::IN_MOVE_SELF;
            mask |= if rule.adds_new_folders { libc::IN_CREATE | libc::IN_MOVED_TO } else { 0 };
            mask |= if path == rule.path { 0 } else { libc::IN_DONT_FOLLOW | libc::IN_ONLYDIR };
            if rule.excludes(&path) {
                continue;
            }
            match inotify::add_watch(descriptor, &path, WatchFlags::from_bits_retain(mask)) {
                Ok(watch) => drop(self.watches.entry(watch).or_default().insert(index, path.clone())),
                Err(Errno::NOENT | Errno::NOTDIR) => continue,
                Err(error) => {
                    log::error!("the inotify beacon cannot watch {}: {error}", path.display());
                    if error == Errno::NOSPC { break } else { continue }
                }
            }
            for entry in
                recurses.then(|| std::fs::read_dir(&path).ok()).flatten().into_iter().flatten().flatten()
            {
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                pending.extend(is_folder.then(|| entry.path()));
                if top != rule.path && found.len() < MAX_EVENTS_PER_POLL {
                    let mask = libc::IN_CREATE | if is_folder { libc::IN_ISDIR } else { 0 };
                    found.push((index, path.clone(), entry.path(), mask));
                }
            }
        }
        found
    }
}

impl Probe for Inotify {
    fn poll(&mut self, _: &mut Context) -> Result<Vec<Map>> {
        let descriptor = match self.descriptor.take() {
            Some(descriptor) => descriptor,
            None => inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(io::Error::from)?,
        };
        let mut changes = self.read(&descriptor).inspect_err(|_| self.watches.clear())?;
        for index in 0..self.rules.len() {
            let (path, recurses) = (self.rules[index].path.clone(), self.rules[index].recurses);
            if !self.watches.values().any(|paths| paths.get(&index) == Some(&path)) {
                self.watch(&descriptor, index, &path, recurses);
            }
        }
        self.descriptor = Some(descriptor);
        let mut seen = HashSet::new();
        changes.retain(|(index, _, path, mask)| {
            let rule = &self.rules[*index];
            mask & (rule.mask | ALWAYS) != 0
                && !rule.excludes(path)
                && (!self.coalesces || seen.insert((path.clone(), *mask)))
        });
        Ok(changes.into_iter().map(describe).collect())
    }

    fn looks_back(&self) -> bool {
        true
    }
}

fn describe((_, watched, path, mask): Change) -> Map {
    let names = MASKS
        .iter()
        .filter(|(_, bit)| mask & bit != 0)
        .map(|(name, _)| format!("IN_{}", name.to_uppercase()));
    map! {
        "tag" => &*watched.to_string_lossy(),
        "path" => &*path.to_string_lossy(),
        "change" => names.collect::<Vec<_>>().join("|"),
    }
}

impl Rule {
    fn new(path: &str, own: Value) -> Checked<Self> {
        let own = Option::<Map>::from_value(own);
        let own = own.map_err(|_| "Configuration for inotify beacon must be a list of dictionaries.")?;
        let own = own.unwrap_or_default();
        let list = |key| own.get_str(key).cloned().and_then(|given| Vec::<Value>::from_value(given).ok());
        let mut mask = 0;
        for name in list("mask").unwrap_or_else(|| ["create", "delete", "modify"].map(Value::from).into()) {
            let known =
                MASKS.iter().find(|(known, bit)| name.as_str() == Some(known) && *bit != libc::IN_ISDIR);
            mask |= known.ok_or(format!("Configuration for inotify beacon invalid mask option {name}."))?.1;
        }
        Ok(Self {
            path: Path::new(path).components().collect(),
            mask,
            recurses: flag(&own, "recurse", false),
            adds_new_folders: flag(&own, "auto_add", false),
            exclusions: list("exclude")
                .unwrap_or_default()
                .iter()
                .map(Exclusion::new)
                .collect::<Checked<_>>()?,
        })
    }

    fn excludes(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.exclusions.iter().any(|exclusion| match exclusion {
            Exclusion::Prefix(prefix) => path.starts_with(prefix.as_str()),
            Exclusion::Glob(glob) => glob.matches(&path),
            Exclusion::Regex(regex) => regex.is_match(&*path).unwrap_or(false),
        })
    }
}

impl Exclusion {
    fn new(given: &Value) -> Checked<Self> {
        let (text, is_regex) = match given.as_map().and_then(|given| given.first()) {
            Some((text, own)) => {
                (text.to_string(), own.as_map().is_some_and(|own| flag(own, "regex", false)))
            }
            None => (given.to_string(), false),
        };
        if is_regex {
            let wrong = |error| format!("Configuration for inotify beacon cannot exclude {text}: {error}.");
            return Regex::new(&text).map(Self::Regex).map_err(wrong);
        }
        Ok(if text.contains('*') { Self::Glob(Glob::new(&text)) } else { Self::Prefix(text) })
    }
}
