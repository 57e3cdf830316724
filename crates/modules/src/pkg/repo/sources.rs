//! All of apt's sources. They are edited in memory, so that a state knows what would change before anything does.

use std::path::{Path, PathBuf};

use brine_value::Map;

use super::entry::{Address, Entry, is_same_set, stanza_for, stanzas_without, with_words};

use super::{files_in, save};
use crate::error::{Error, Result};
use crate::file::shared::{self, end_line, lines};

pub const MAIN_LIST: &str = "/etc/apt/sources.list";
const PARTS: &str = "/etc/apt/sources.list.d";

pub struct Sources(Vec<File>);

struct File {
    path: PathBuf,
    old: Vec<u8>,
    /// Its lines, or in the deb822 format its stanzas and the blank lines between them.
    blocks: Vec<Vec<u8>>,
}

/// An entry, and where it is.
pub struct Found {
    pub entry: Entry,
    address: Address,
    file: usize,
    block: usize,
}

/// What a repository's definition should be.
pub struct Wanted {
    pub entry: Entry,
    /// As it may be now, before arguments such as `dist` have changed it.
    pub alias: Entry,
    pub file: Option<PathBuf>,
    /// It gives all the addresses of its stanza, and not one among others.
    pub is_whole_stanza: bool,
    pub clean_file: bool,
    pub consolidate: bool,
}

pub fn paths() -> Vec<PathBuf> {
    [MAIN_LIST.into()].into_iter().chain(files_in(Path::new(PARTS), &["list", "sources"])).collect()
}

pub fn is_deb822(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sources")
}

impl Sources {
    pub fn read(extra: Option<&Path>) -> Result<Self> {
        let mut paths = paths();
        let is_known = |extra: &Path| {
            let real = extra.canonicalize().ok();
            paths.iter().any(|path| path == extra || (real.is_some() && path.canonicalize().ok() == real))
        };
        let extra = extra.filter(|extra| !is_known(extra));
        paths.extend(extra.map(Path::to_path_buf));
        paths.into_iter().map(File::read).collect::<Result<_>>().map(Self)
    }

    /// Every address of every entry.
    pub fn all(&self) -> impl Iterator<Item = Found> {
        self.entries().flat_map(|(file, block, entry)| {
            let found = |address| Found { entry: entry.clone(), address, file, block };
            entry.addresses().map(found).collect::<Vec<_>>()
        })
    }

    /// Those that are enabled come first.
    pub fn find(&self, sought: &Entry) -> Vec<Found> {
        let found = |(file, block, entry): (_, _, Entry)| {
            Some(Found { address: entry.overlap(sought)?, entry, file, block })
        };
        let mut found: Vec<_> = self.entries().filter_map(found).collect();
        found.sort_by_key(|found| found.entry.is_disabled);
        found
    }

    pub fn describe(&self, found: &Found) -> Map {
        let (file, mut details) = (&self.0[found.file], found.entry.describe(&found.address));
        details.set("file", &*file.path.to_string_lossy());
        if !is_deb822(&file.path) {
            details.set("line", String::from_utf8_lossy(&file.blocks[found.block]).trim());
            details.set("signedby", found.entry.option("signed-by").unwrap_or_default());
        }
        details
    }

    pub fn is_changed(&self) -> bool {
        self.0.iter().any(|file| file.blocks.concat() != file.old)
    }

    /// The entry that is as wanted, or else the one to make so.
    pub fn best(&self, wanted: &Wanted) -> Option<Found> {
        let found = self.find(&wanted.entry).into_iter().chain(self.find(&wanted.alias));
        // A disabled line that is as wanted must not hide an enabled one.
        let rank = |it: &Found| {
            (it.entry.is_disabled, !self.meets(it, wanted), Some(it.file) != self.target(wanted))
        };
        found.min_by_key(rank)
    }

    /// As in Salt, an entry that is right stays in the file where it is.
    pub fn ensure(&mut self, wanted: &Wanted) {
        let (mut found, target) = (self.best(wanted), self.target(wanted));
        let dirty = target.filter(|_| wanted.clean_file).filter(|target| {
            let is_other = |(file, block): &(_, _)| {
                found.as_ref().is_none_or(|it| (it.file, it.block) != (*file, *block))
            };
            let blocks = self.0[*target].blocks.iter().enumerate().filter(|(_, it)| !is_inert(it));
            blocks.map(|(block, _)| (*target, block)).any(|place| is_other(&place))
        });
        if dirty.is_none() && found.as_ref().is_some_and(|found| self.meets(found, wanted)) {
            return;
        }
        if let Some(target) = target.filter(|_| wanted.clean_file) {
            self.0[target].blocks.clear();
            found = self.best(wanted);
        }
        match found {
            Some(found) if target.is_none_or(|target| target == found.file) => self.rewrite(&found, wanted),
            found => {
                if let Some(found) = found {
                    self.0[found.file].replace(&found, None);
                }
                self.0[target.unwrap_or_default()].append(&wanted.entry);
            }
        }
        if wanted.consolidate {
            self.consolidate();
        }
    }

    /// Takes the components of `unwanted` from every entry for its address and architectures. Gives each file that
    /// had one, and whether that leaves it with no use.
    pub fn remove(&mut self, unwanted: &Entry) -> Vec<(PathBuf, bool)> {
        let is_target = |it: &Found| is_same_set(&it.entry.architectures(), &unwanted.architectures());
        let mut touched = std::collections::BTreeSet::new();
        while let Some(found) = self.find(unwanted).into_iter().find(is_target) {
            let (file, mut rest) = (&mut self.0[found.file], found.entry.clone());
            rest.comps.retain(|comp| !unwanted.comps.is_empty() && !unwanted.comps.contains(comp));
            let block = (!rest.comps.is_empty()).then(|| match is_deb822(&file.path) {
                true => with_words(
                    &stanza_for(&file.blocks[found.block], &found.address),
                    "Components",
                    &rest.comps,
                ),
                false => line_of(&rest),
            });
            file.replace(&found, block);
            touched.insert(found.file);
        }
        touched.into_iter().map(|file| (self.0[file].path.clone(), self.0[file].is_useless())).collect()
    }

    /// Adds `file` to `written` once it has changed. Those that gain come first, so that a failure loses no entry.
    pub fn save(&self, written: &mut Vec<PathBuf>) -> Result<()> {
        let mut changed: Vec<_> = self.0.iter().filter(|file| file.blocks.concat() != file.old).collect();
        changed.sort_by_key(|file| file.blocks.concat().len() < file.old.len());
        for file in changed {
            save(&file.path, &file.old, (!file.is_useless()).then(|| file.blocks.concat()))?;
            written.push(file.path.clone());
        }
        Ok(())
    }

    fn entries(&self) -> impl Iterator<Item = (usize, usize, Entry)> {
        self.0.iter().enumerate().flat_map(|(number, file)| {
            file.blocks
                .iter()
                .enumerate()
                .filter_map(move |(block, text)| Some((number, block, file.parse(text)?)))
        })
    }

    fn target(&self, wanted: &Wanted) -> Option<usize> {
        let path = wanted.file.as_ref()?;
        let real = path.canonicalize().ok();
        self.0
            .iter()
            .position(|file| file.path == *path || (real.is_some() && file.path.canonicalize().ok() == real))
    }

    fn meets(&self, found: &Found, wanted: &Wanted) -> bool {
        let (file, mut entry) = (&self.0[found.file], wanted.entry.clone());
        // Consolidating gives a line the components of others.
        if wanted.consolidate && entry.comps.iter().all(|comp| found.entry.comps.contains(comp)) {
            entry.comps.clone_from(&found.entry.comps);
        }
        if is_deb822(&file.path) {
            let stanza = &file.blocks[found.block];
            let has_addresses = match wanted.is_whole_stanza {
                true => entry.write_addresses(stanza) == *stanza,
                false => entry.addresses().all(|address| address == found.address),
            };
            return has_addresses && entry.write_settings(stanza) == *stanza;
        }
        entry.has_settings_of(&found.entry)
            && is_same_set(&entry.comps, &found.entry.comps)
            && entry.comment.is_none_or(|it| Some(&*it) == found.entry.comment.as_deref().map(str::trim))
    }

    fn rewrite(&mut self, found: &Found, wanted: &Wanted) {
        let (file, mut entry) = (&mut self.0[found.file], wanted.entry.clone());
        if wanted.consolidate {
            add_comps(&mut entry, &found.entry);
        }
        if !is_deb822(&file.path) {
            entry.comment = entry.comment.or_else(|| found.entry.comment.clone());
            file.blocks[found.block] = line_of(&entry);
            return;
        }
        let stanza = entry.write_settings(&entry.write_addresses(&file.blocks[found.block]));
        if wanted.is_whole_stanza {
            file.blocks[found.block] = stanza;
        } else {
            file.replace(found, Some(stanza));
        }
    }

    /// Moves every line to the main list, as one line for those that differ only in their components.
    fn consolidate(&mut self) {
        let mut merged = Vec::<(usize, Entry)>::new();
        let entries: Vec<_> = self.entries().filter(|(file, ..)| !is_deb822(&self.0[*file].path)).collect();
        for (file, block, entry) in entries {
            let line = std::mem::take(&mut self.0[file].blocks[block]);
            let main = &mut self.0[0].blocks;
            if let Some((place, twin)) = merged.iter_mut().find(|(_, twin)| twin.has_settings_of(&entry)) {
                add_comps(twin, &entry);
                main[*place] = line_of(twin);
            } else if file == 0 {
                main[block] = line;
                merged.push((block, entry));
            } else {
                self.0[0].append(&entry);
                merged.push((self.0[0].blocks.len() - 1, entry));
            }
        }
    }
}

impl File {
    fn read(path: PathBuf) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::Execution(format!("{} is a folder", path.display())));
        }
        let old = shared::read(&path)?.unwrap_or_default();
        let (mut blocks, mut is_open) = (Vec::<Vec<u8>>::new(), false);
        for line in lines(&old) {
            let is_in_stanza = is_deb822(&path) && !line.trim_ascii().is_empty();
            match blocks.last_mut().filter(|_| is_open && is_in_stanza) {
                Some(stanza) => stanza.extend(line),
                None => blocks.push(line.to_vec()),
            }
            is_open = is_in_stanza;
        }
        Ok(Self { path, old, blocks })
    }

    fn parse(&self, block: &[u8]) -> Option<Entry> {
        if is_deb822(&self.path) {
            Entry::from_stanza(block)
        } else {
            Entry::from_line(&String::from_utf8_lossy(block))
        }
    }

    fn is_useless(&self) -> bool {
        self.path.starts_with(PARTS)
            && self.blocks.iter().all(|block| is_inert(block) && self.parse(block).is_none())
    }

    fn append(&mut self, entry: &Entry) {
        if let Some(last) = self.blocks.iter_mut().rfind(|block| !block.is_empty()) {
            end_line(last);
        }
        if !is_deb822(&self.path) {
            return self.blocks.push(line_of(entry));
        }
        if self.blocks.last().is_some_and(|last| !last.trim_ascii().is_empty()) {
            self.blocks.push(b"\n".to_vec());
        }
        self.blocks.push(entry.write_settings(&entry.write_addresses(b"")));
    }

    /// Puts `block` in the place of one address, and keeps a stanza's other addresses as they are.
    fn replace(&mut self, found: &Found, block: Option<Vec<u8>>) {
        let old = &self.blocks[found.block];
        let others = if is_deb822(&self.path) { stanzas_without(old, &found.address) } else { Vec::new() };
        let mut blocks = Vec::<Vec<u8>>::new();
        for next in others.into_iter().chain(block) {
            if let Some(last) = blocks.last_mut() {
                end_line(last);
                blocks.push(b"\n".to_vec());
            }
            blocks.push(next);
        }
        self.blocks.splice(found.block..=found.block, blocks);
    }
}

fn line_of(entry: &Entry) -> Vec<u8> {
    entry.addresses().flat_map(|address| format!("{}\n", entry.to_line(&address)).into_bytes()).collect()
}

fn add_comps(entry: &mut Entry, other: &Entry) {
    let new: Vec<_> = other.comps.iter().filter(|comp| !entry.comps.contains(comp)).cloned().collect();
    entry.comps.extend(new);
}

/// Whether apt passes over all of it.
fn is_inert(block: &[u8]) -> bool {
    lines(block).all(|line| line.trim_ascii().first().is_none_or(|first| *first == b'#'))
}
