//! What a host remembers of its extensions between jobs. None of it needs Python.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use brine_value::Map;

use super::files::Folders;
use super::{Kind, grains};
use crate::Settings;
use crate::function::Function;

#[derive(Default)]
pub struct Shared(Mutex<Known>);

#[derive(Default)]
struct Known {
    reach: Option<Reach>,
    grains: Option<Map>,
    /// The file of custom grains does not hold them.
    has_unsaved_grains: bool,
}

/// Which functions Python may answer.
struct Reach {
    overridden: BTreeSet<&'static str>,
    has_others: bool,
}

impl Shared {
    pub fn may_answer(&self, settings: &Settings, function: &str) -> bool {
        let mut known = self.known();
        let reach = known.reach.get_or_insert_with(|| Reach::read(settings));
        reach.overridden.contains(function) || (reach.has_others && Function::named(function).is_none())
    }

    /// As Python last gave them, perhaps to another process.
    pub fn grains(&self, settings: &Settings) -> Map {
        self.known().grains.get_or_insert_with(|| grains::read_saved(settings)).clone()
    }

    /// The files are read again when next needed.
    pub fn forget(&self) {
        let mut known = self.known();
        known.reach = None;
        if !known.has_unsaved_grains {
            known.grains = None;
        }
    }

    pub(super) fn set_grains(&self, grains: Map, is_saved: bool) {
        let mut known = self.known();
        (known.grains, known.has_unsaved_grains) = (Some(grains), !is_saved);
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reach {
    fn read(settings: &Settings) -> Self {
        let files = Folders(settings).files(Kind::Modules);
        let mut overridden = BTreeSet::new();
        for file in &files {
            let modules: BTreeSet<_> = file.likely_names().collect();
            let is_overridden = |name: &&str| {
                name.split_once('.')
                    .is_some_and(|(module, own)| modules.contains(module) && file.may_define(own))
            };
            overridden.extend(Function::all().map(|function| function.name).filter(is_overridden));
        }
        let has_others = !files.is_empty() || settings.flag("module_dirs") || settings.flag("salt_fallback");
        Self { overridden, has_others }
    }
}
