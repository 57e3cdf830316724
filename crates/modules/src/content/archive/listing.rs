//! What an archive holds, and where its members would go.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use brine_value::{Map, map};

use super::read::{Archive, Format, Kind, Member};
use crate::error::{Error, Result};
use crate::file::outcome::refuse;
use crate::file::path::shown;
use crate::function::Context;
use crate::process::Tool;

const MAX_MEMBERS: usize = 2_000_000;

pub struct Listing {
    members: Vec<Member>,
    format: Format,
    /// How many leading parts of each name are dropped.
    strip: usize,
}

/// The names as `archive.list` gives them, in order. Those of folders end in a slash.
#[derive(Default)]
pub struct Names {
    pub dirs: BTreeSet<String>,
    pub files: BTreeSet<String>,
    pub links: BTreeSet<String>,
}

impl Listing {
    pub fn of(cx: &Context, archive: &Archive, strip: usize) -> Result<Self> {
        let mut members = Vec::new();
        archive.visit(cx.control, &mut |member, _| {
            if members.len() == MAX_MEMBERS {
                refuse!("it has over {MAX_MEMBERS} members");
            }
            members.push(Member { owners: None, ..member });
            Ok(())
        })?;
        Ok(Self { members, format: archive.format, strip })
    }

    /// `decompressor` is a command that prints the plain tar, for a compression that we do not know.
    pub fn with_fallback(
        cx: &Context,
        archive: &Archive,
        strip: usize,
        decompressor: Option<&str>,
    ) -> Result<Self> {
        let listed = Self::of(cx, archive, strip).or_else(|error| {
            let Some(words) = decompressor.filter(|_| archive.format == Format::Tar).and_then(shlex::split)
            else {
                return Err(error);
            };
            let plain = tempfile::NamedTempFile::new()?;
            let redirecting = Tool::find("sh")?.args(["-c", r#"exec "$@" >"$0""#, &shown(plain.path())]);
            redirecting.args(words).args([shown(&archive.path)]).run(cx)?.checked()?;
            Self::of(cx, &Archive { path: plain.path().into(), format: Format::Tar, password: None }, strip)
        });
        listed.map_err(|error| {
            Error::Execution(format!(
                "Unable to list contents of {}: {}",
                archive.path.display(),
                error.into_text()
            ))
        })
    }

    pub fn is_encrypted(&self) -> bool {
        self.members.iter().any(|member| member.is_encrypted)
    }

    pub fn names(&self) -> Names {
        let mut names = Names::default();
        let add = |set: &mut BTreeSet<String>, name: &str| {
            let rest = name.splitn(self.strip.saturating_add(1), '/').nth(self.strip);
            set.extend(rest.filter(|rest| !rest.is_empty()).map(str::to_owned));
        };
        for member in &self.members {
            let name = shown(&member.name);
            match member.kind {
                Kind::Folder => add(&mut names.dirs, &format!("{}/", name.trim_end_matches('/'))),
                Kind::Symlink(_) => add(&mut names.links, &name),
                _ => add(&mut names.files, &name),
            }
            if let (Format::Zip, Kind::File, Some((folder, _))) =
                (self.format, &member.kind, name.rsplit_once('/'))
            {
                add(&mut names.dirs, &format!("{folder}/"));
            }
        }
        names
    }

    /// Each member with its place under the destination. It fails if any would land, or lead a write, outside.
    pub fn places(&self) -> Result<Vec<(PathBuf, &Kind)>> {
        let mut places = Vec::new();
        for member in &self.members {
            places.extend(place_of(&member.name, self.strip)?.map(|place| (place, &member.kind)));
        }
        let is_link = |(_, kind): &&(PathBuf, &Kind)| matches!(kind, Kind::Symlink(_) | Kind::HardLink(_));
        let links: HashSet<_> = places.iter().filter(is_link).map(|(place, _)| place.as_path()).collect();
        for (place, kind) in &places {
            let target = if let Kind::HardLink(target) = kind { place_of(target, self.strip)? } else { None };
            let mut above = [place].into_iter().chain(&target).flat_map(|path| path.ancestors().skip(1));
            if let Some(link) = above.find(|folder| links.contains(folder)) {
                refuse!(
                    "Illegal path in the archive: {} goes through the link {}",
                    place.display(),
                    link.display()
                );
            }
        }
        Ok(places)
    }
}

impl Names {
    pub fn top_level_dirs(&self) -> Vec<&str> {
        let mut tops: Vec<_> = at_depth(&self.dirs, 1);
        let all = || self.dirs.iter().chain(&self.files).chain(&self.links);
        let common = all().next().and_then(|name| name.split_inclusive('/').next());
        tops.extend(
            common.filter(|top| tops.is_empty() && top.ends_with('/') && all().all(|it| it.starts_with(top))),
        );
        tops
    }

    pub fn has_single_top(&self) -> bool {
        self.top_level_dirs().len() <= 1 && at_depth(&self.files, 0).is_empty()
    }

    pub fn report(&self) -> Map {
        let list = |names: &BTreeSet<String>| names.iter().cloned().collect::<Vec<_>>();
        map! {
            "dirs" => list(&self.dirs),
            "files" => list(&self.files),
            "links" => list(&self.links),
            "top_level_dirs" => self.top_level_dirs(),
            "top_level_files" => at_depth(&self.files, 0),
            "top_level_links" => at_depth(&self.links, 0),
        }
    }
}

/// A relative path of plain names, which is empty for the destination itself. `None` if stripping leaves nothing.
pub fn place_of(name: &Path, strip: usize) -> Result<Option<PathBuf>> {
    if name.components().any(|part| matches!(part, Component::RootDir | Component::ParentDir)) {
        refuse!("Illegal path in the archive: {} leads out of the destination", name.display());
    }
    // As for tar, `.` counts among the parts to strip.
    let parts = name.as_os_str().as_bytes().split(|byte| *byte == b'/').filter(|part| !part.is_empty());
    let mut kept = parts.skip(strip).peekable();
    Ok(kept.peek().is_some().then(|| kept.filter(|part| *part != b".").map(OsStr::from_bytes).collect()))
}

fn at_depth(names: &BTreeSet<String>, slashes: usize) -> Vec<&str> {
    names.iter().filter(|name| name.matches('/').count() == slashes).map(String::as_str).collect()
}
