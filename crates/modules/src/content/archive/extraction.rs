//! The change that `archive.extracted` makes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value};
use rustix::fs::FileType;

use super::extracted::Record;
use super::method::Method;
use super::read::Archive;
use super::survey::Ownership;
use crate::content::folder::Folder;
use crate::error::Result;
use crate::file::access::Access;
use crate::file::outcome::change;
use crate::file::source::Source;
use crate::function::{Context, Plan, Report};

pub struct Extraction {
    /// Holds on to a download that is not to be kept.
    pub _source: Source,
    pub url: String,
    pub archive: Archive,
    pub method: Method,
    /// The destination as Salt prints it, with a final slash.
    pub name: String,
    pub folder: PathBuf,
    pub cleaning: Cleaning,
    pub ownership: Ownership,
    pub record: Option<Record>,
    /// Ends the comment.
    pub reason: &'static str,
    /// How many names the changes may list.
    pub limit: Option<usize>,
}

/// What is removed first.
pub enum Cleaning {
    Misfits(Vec<String>),
    Tops(BTreeSet<PathBuf>),
    Destination,
}

impl Extraction {
    pub fn plan(self) -> Plan {
        let Self { url, name, reason, .. } = &self;
        let cleans = if let Cleaning::Misfits(_) = self.cleaning {
            ""
        } else {
            ", after cleaning destination path(s)"
        };
        let predicted = format!("Archive {url} would be extracted to {name}{cleans}{reason}");
        change(Report::pending(predicted, Map::new()), move |cx, changes| self.apply(cx, changes))
    }

    fn apply(self, cx: &Context, changes: &mut Map) -> Result<String> {
        let Self { url, name, folder, reason, .. } = &self;
        if folder.is_dir() {
            self.clean(changes)?;
        }
        let is_new = !folder.is_dir();
        let root = Folder::open(folder, Some(&Access { group: None, ..self.ownership.access.clone() }))?;
        if is_new {
            changes.set("directories_created", vec![name.as_str()]);
        }
        self.method.run(cx, &self.archive, (folder, &root), self.limit, changes)?;
        self.ownership.apply(folder, changes)?;
        self.record.as_ref().map_or(Ok(()), Record::save)?;
        let trimmed = self.limit.map(|limit| format!(". Output was trimmed to {limit} number of lines"));
        Ok(format!("{url} extracted to {name}{reason}{}", trimmed.unwrap_or_default()))
    }

    fn clean(&self, changes: &mut Map) -> Result<()> {
        let places: Vec<&Path> = match &self.cleaning {
            Cleaning::Misfits(places) => places.iter().map(Path::new).collect(),
            Cleaning::Tops(places) => places.iter().map(PathBuf::as_path).collect(),
            Cleaning::Destination => {
                if let Some((above, own)) = self.folder.parent().zip(self.folder.file_name()) {
                    Folder::open(above, None)?.remove(own)?;
                    changes.set(
                        "removed",
                        format!("Directory {} was removed prior to the extraction", self.name),
                    );
                }
                return Ok(());
            }
        };
        let (root, mut removed) = (Folder::open(&self.folder, None)?, Vec::<Value>::new());
        let cleaned = places.into_iter().filter(|place| place.file_name().is_some()).try_for_each(|place| {
            let (folder, name) = root.locate(place, false)?;
            let is_top = matches!(self.cleaning, Cleaning::Tops(_));
            let slash = if is_top && folder.type_of(name)? == Some(FileType::Directory) { "/" } else { "" };
            removed.extend(
                folder.remove(name)?.then(|| format!("{}{}{slash}", self.name, place.display()).into()),
            );
            Ok(())
        });
        if !removed.is_empty() {
            changes.set("removed", removed);
        }
        cleaned
    }
}
