//! Compares an archive's members with what is in the destination.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use brine_value::Map;
use rustix::fs::FileType;

use super::listing::Listing;
use super::read::Kind;
use crate::content::folder::Folder;
use crate::error::Result;
use crate::file::access::Access;
use crate::file::outcome::refuse;
use crate::file::path::shown;

/// Its paths are relative to the destination.
#[derive(Default)]
pub struct Survey {
    pub is_incomplete: bool,
    /// Where something of another kind is, with a slash after those that should be folders.
    pub misfits: Vec<String>,
    /// A misfit that is root's link, such as `/lib`, where the archive only passes through.
    pub thoroughfare: Option<PathBuf>,
    /// The first part of each member's path. An empty one stands for a member that is the destination itself.
    pub tops: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn new(listing: &Listing, destination: &Path) -> Result<Self> {
        let (places, root) = (listing.places()?, open(destination)?);
        let tops = places.iter().map(|(place, _)| place.iter().take(1).collect()).collect();
        let Some(root) = root else { return Ok(Self { is_incomplete: true, tops, ..Self::default() }) };
        let mut survey = Self { tops, ..Self::default() };
        // An archive need not list its folders.
        let above: BTreeSet<_> = places.iter().flat_map(|(place, _)| place.ancestors().skip(1)).collect();
        let listed = places.iter().filter(|(place, _)| !above.contains(place.as_path()));
        let all = above
            .iter()
            .map(|place| (*place, &Kind::Folder))
            .chain(listed.map(|(place, kind)| (place.as_path(), *kind)));
        let mut blocked = BTreeSet::new();
        for (place, kind) in all {
            if place.ancestors().any(|folder| blocked.contains(folder)) {
                continue;
            }
            let (folder, name) = root.locate(place, false)?;
            match (folder.type_of(name)?, kind) {
                (None, _) => survey.is_incomplete = true,
                (Some(FileType::Directory), Kind::Folder) => continue,
                (Some(FileType::Symlink), Kind::Symlink(_) | Kind::HardLink(_)) => continue,
                (Some(found), Kind::Folder) => {
                    if found == FileType::Symlink
                        && folder.has_owners(name, &Access::new(Some(0.into()), None, None))?
                        && !places.iter().any(|(listed, _)| listed == place)
                    {
                        survey.thoroughfare = Some(place.into());
                    }
                    survey.misfits.push(format!("{}/", shown(place)));
                }
                (Some(FileType::Directory | FileType::Symlink), _) | (_, Kind::Symlink(_)) => {
                    survey.misfits.push(shown(place));
                }
                _ => continue,
            }
            blocked.insert(place);
        }
        Ok(survey)
    }
}

/// The owners of what was extracted.
pub struct Ownership {
    pub access: Access,
    /// Each with all that it holds, but an empty one, the destination, without.
    pub places: Vec<PathBuf>,
    /// Whether they must exist. Options of `tar` may leave members out.
    pub is_required: bool,
}

impl Ownership {
    pub fn apply(&self, destination: &Path, changes: &mut Map) -> Result<()> {
        let mut differs = false;
        let enforced = self.enforce(destination, false, &mut differs);
        if differs {
            changes.set("updated ownership", true);
        }
        enforced
    }

    /// Sets `differs` as soon as anything does.
    pub fn enforce(&self, destination: &Path, is_trial: bool, differs: &mut bool) -> Result<()> {
        let is_asked = self.access.user.is_some() || self.access.group.is_some();
        let Some(root) = open(destination)?.filter(|_| is_asked) else { return Ok(()) };
        let mut visit = |folder: &Folder, name: &std::ffi::OsStr, _| {
            if !folder.has_owners(name, &self.access)? {
                if !is_trial {
                    folder.set_owners(name, &self.access)?;
                }
                *differs = true;
            }
            Ok(())
        };
        for place in &self.places {
            let found = root
                .locate(place, false)
                .ok()
                .filter(|(folder, name)| matches!(folder.type_of(name), Ok(Some(_))));
            let Some((folder, name)) = found else {
                if is_trial || !self.is_required {
                    continue;
                }
                refuse!(
                    "While trying to enforce user/group ownership, the following paths were missing:\n\n- {}",
                    destination.join(place).display()
                )
            };
            match place.as_os_str().is_empty() {
                true => visit(&folder, name, true)?,
                false => folder.walk(name, 0, &mut visit)?,
            }
        }
        Ok(())
    }
}

fn open(destination: &Path) -> Result<Option<Folder>> {
    match Folder::open(destination, None) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => Ok(Some(opened?)),
    }
}
