//! The packages that a host has.

use std::collections::{BTreeMap, BTreeSet};

use brine_value::{Map, map};

#[derive(Default)]
pub struct Inventory {
    /// Name → version. As in Salt, the versions of a package that has several are joined by commas.
    pub installed: Versions,
    /// Those of which only a part is there, such as the config files.
    pub remnants: Versions,
    /// Of those, the ones whose installation or removal was cut short, so that their files are still there.
    pub broken: BTreeSet<String>,
    /// What each package that the database knows is marked for: `install`, `hold`, `deinstall` or `purge`.
    pub selections: BTreeMap<String, String>,
    pub stamp: u64,
}

pub type Versions = BTreeMap<String, String>;

impl Inventory {
    /// Empty if it is not installed.
    pub fn version(&self, name: &str) -> &str {
        self.installed.get(name).map_or("", String::as_str)
    }

    /// Lowest first.
    pub fn versions(&self, name: &str) -> impl Iterator<Item = &str> {
        self.version(name).split_terminator(',')
    }

    pub fn is_marked(&self, name: &str, selection: &str) -> bool {
        self.selections.get(name).is_some_and(|marked| marked == selection)
    }
}

/// Salt's `changes`, in which an empty version stands for none.
pub fn differences(old: &Versions, new: &Versions) -> Map {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    let version = |versions: &Versions, name| versions.get(name).cloned().unwrap_or_default();
    changed.map(|name| (name.as_str(), transition(&version(old, name), &version(new, name)))).collect()
}

pub fn transition(old: &str, new: &str) -> Map {
    map! { "old" => old, "new" => new }
}
