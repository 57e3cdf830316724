//! `clean: True`: removes from a folder whatever no state accounts for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use super::filter::Patterns;
use super::path::{Name, shown};
use super::{requisites, selection, tree};
use crate::error::Result;
use crate::function::Context;

/// What is to be removed, each folder before what it holds.
#[derive(Default)]
pub struct Sweep(Vec<PathBuf>);

impl Sweep {
    /// The folders above something that is kept or excluded stay too.
    pub fn new(root: &Path, kept: &[PathBuf], excluded: &Patterns) -> Result<Self> {
        let entries = tree::walk(root, None)?;
        let mut spared: HashSet<&Path> = kept.iter().flat_map(|path| path.ancestors()).collect();
        for entry in &entries {
            if excluded.matches(&shown(entry.path.strip_prefix(root).unwrap_or(&entry.path)))? {
                spared.extend(entry.path.ancestors());
            }
        }
        Ok(Self(
            entries
                .iter()
                .map(|entry| &entry.path)
                .filter(|path| !spared.contains(path.as_path()))
                .cloned()
                .collect(),
        ))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|path| shown(path))
    }

    pub fn predicted(&self) -> impl Iterator<Item = (Value, Value)> {
        self.paths().map(|path| (path.into(), map! { "removed" => "Removed due to clean" }.into()))
    }

    /// Notes under `removed` the top of each tree that went.
    pub fn carry_out(&self, changes: &mut Map) -> Result<()> {
        let mut removed = Vec::new();
        let result = self.0.iter().try_for_each(|path| {
            tree::remove(path).map(|was_there| removed.extend(was_there.then(|| shown(path))))
        });
        if !removed.is_empty() {
            changes.set("removed", removed);
        }
        result
    }
}

/// What the `file` states that the running one requires have put under `root`.
pub fn required(cx: &Context, root: &Path) -> Result<Vec<PathBuf>> {
    let mut kept = Vec::new();
    for chunk in requisites::required_files(cx) {
        let field = |key| chunk.get_str(key).map(Value::to_string).unwrap_or_default();
        let name = Name::new(&field("name"));
        if name.is_dir() && name.starts_with(root) {
            match field("fun").as_str() {
                "recurse" => kept.extend(selection::paths_of(cx, &name, chunk)?),
                _ => kept.extend(tree::walk(&name, None)?.into_iter().map(|entry| entry.path)),
            }
        }
        kept.push(name.to_path_buf());
    }
    Ok(kept)
}
