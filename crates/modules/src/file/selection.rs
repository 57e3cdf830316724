//! Which of the master's files `file.recurse` copies, and where to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use brine_value::Map;

use super::filter::Patterns;
use super::outcome::refuse;
use super::path::shown;
use crate::error::{Error, Result};
use crate::function::{Argument, Context, Keywords, SaltUrl, Signature, argument_group};

argument_group!(
    /// The arguments that decide what is copied.
    pub struct Selection {
        source: Vec<String>,
        #[default_to(false)]
        include_empty: bool,
        include_pat: Option<Vec<String>>,
        pub exclude_pat: Option<Vec<String>>,
        maxdepth: Option<u64>,
        #[default_to(false)]
        keep_symlinks: bool,
        #[default_to(false)]
        merge: bool,
    }
);

/// By destination.
#[derive(Default)]
pub struct Listing {
    pub folders: BTreeSet<PathBuf>,
    /// Each with its URL.
    pub files: BTreeMap<PathBuf, String>,
    /// Each with its target.
    pub links: BTreeMap<PathBuf, String>,
}

impl Listing {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().chain(self.files.keys()).chain(self.links.keys()).cloned()
    }

    /// Whether a file or link has been listed at or above `path`.
    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.files.contains_key(above) || self.links.contains_key(above))
    }

    fn has_room_for(&self, path: &Path) -> bool {
        let next_folder = self.folders.range(path.to_owned()..).next();
        !self.covers(path) && !next_folder.is_some_and(|folder| folder.starts_with(path))
    }
}

impl Selection {
    pub fn list(&self, cx: &Context, name: &Path) -> Result<Listing> {
        let (included, excluded) =
            (Patterns::new(self.include_pat.clone())?, Patterns::new(self.exclude_pat.clone())?);
        let mut listing = Listing::default();
        for SaltUrl { saltenv, path: root } in self.roots(cx)? {
            let names = cx.sources()?.names(&saltenv).map_err(Error::Execution)?;
            let prefix = if root.is_empty() { root } else { root + "/" };
            let destination = |path: &str| -> Result<Option<PathBuf>> {
                let Some(relative) = path.strip_prefix(&prefix) else { return Ok(None) };
                let is_wanted = brine_files::is_relative_path(relative)
                    && self.maxdepth.is_none_or(|most| relative.matches('/').count() as u64 <= most)
                    && (included.is_empty() || included.matches(relative)?)
                    && !excluded.matches(relative)?;
                Ok(is_wanted.then(|| name.join(relative)))
            };
            let is_linked = |path: &str| {
                self.keep_symlinks
                    && Path::new(path).ancestors().any(|above| names.links.contains_key(&shown(above)))
            };
            for (path, target) in names.links.iter().filter(|_| self.keep_symlinks) {
                if let Some(place) = destination(path)?.filter(|place| listing.has_room_for(place)) {
                    listing.links.insert(place, target.clone());
                }
            }
            for path in &names.files {
                if let Some(place) =
                    destination(path)?.filter(|place| !is_linked(path) && listing.has_room_for(place))
                {
                    listing.folders.extend(place.parent().map(Path::to_owned));
                    listing.files.insert(place, format!("salt://{path}?saltenv={saltenv}"));
                }
            }
            for path in names.folders.iter().filter(|_| self.include_empty) {
                let place =
                    destination(path)?.filter(|place| !is_linked(path) && listing.has_room_for(place));
                listing.folders.extend(place);
            }
        }
        Ok(listing)
    }

    /// The first source that exists, or with `merge` all of them.
    fn roots(&self, cx: &Context) -> Result<Vec<SaltUrl>> {
        let mut roots = Vec::new();
        for source in &self.source {
            let Some(url) = SaltUrl::parse(source, &cx.saltenv()) else {
                refuse!(
                    "Recurse failed: Invalid source '{}' (must be a salt:// URI)",
                    source.trim_end_matches('/')
                )
            };
            let names = cx.sources()?.names(&url.saltenv).map_err(Error::Execution)?;
            let exists =
                names.folders.contains(&url.path) || (url.path.is_empty() && !names.files.is_empty());
            if exists && (self.merge || roots.is_empty()) {
                roots.push(url);
            }
        }
        if roots.is_empty() {
            refuse!("Recurse failed: none of the specified sources were found");
        }
        Ok(roots)
    }
}

/// The paths that the `file.recurse` state with this low chunk manages.
pub fn paths_of(cx: &Context, name: &Path, chunk: &Map) -> Result<Vec<PathBuf>> {
    let mut signature = Signature::default();
    Selection::declare("", &mut signature);
    Keywords::declare("", &mut signature);
    let selection = Selection::take("", &mut signature.bind("file.recurse", &[], chunk)?)?;
    Ok(selection.list(cx, name)?.paths().collect())
}
