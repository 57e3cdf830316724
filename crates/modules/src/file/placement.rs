//! Brings one file's content, owner and mode into line. `managed`, `recurse` and `serialize` end here.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use super::access::{Access, Mode};
use super::outcome::{is_on, refuse, unchanged};
use super::path::{Name, resolve, shown};
use super::source::Source;
use super::write::{self, Content};
use super::{diff, tree};
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group};

pub struct Placement {
    pub name: Name,
    pub body: Body,
    pub access: Access,
    pub options: Options,
    pub dir_mode: Option<Mode>,
    pub follow_symlinks: bool,
    pub new_file_diff: bool,
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Body {
    /// Nothing was given, so a missing file is created empty.
    Empty,
    /// Given in the state or the pillar.
    Inline(Vec<u8>),
    Rendered(Vec<u8>),
    Copied(Source),
}

argument_group!(
    pub struct Options {
        #[default_to(false)]
        makedirs: bool,
        backup: Option<Value>,
        #[default_to(true)]
        show_changes: bool,
        #[default_to(true)]
        show_diff: bool,
        #[default_to(true)]
        create: bool,
        check_cmd: Option<Vec<String>>,
        tmp_dir: Option<Name>,
        tmp_ext: Option<String>,
    }
);

impl Options {
    pub fn shows_changes(&self) -> bool {
        // Salt has dropped the older name, and prints the secrets of trees that still use it.
        self.show_changes && self.show_diff
    }

    /// The whole plan, if `create` is off and there is no file.
    pub fn skip(&self, name: &Name) -> Option<Plan> {
        (!self.create && !name.is_file())
            .then(|| Plan::unchanged(format!("File {name} is not present and is not set for creation")))
    }
}

/// What is to be done.
struct Work {
    /// Behind any link that is followed.
    path: PathBuf,
    old: Option<Metadata>,
    /// Set if the content changes.
    diff: Option<String>,
}

impl Placement {
    /// `comment` is that of a pending change.
    pub fn plan(self, cx: &mut Context, comment: String) -> Result<Plan> {
        let name = &self.name;
        let path = if self.follow_symlinks { resolve(name)? } else { name.to_path_buf() };
        let old = path.symlink_metadata().ok();
        let diff = match &old {
            None if !self.new_file_diff || matches!(self.body, Body::Empty) => None,
            None => Some(self.diff(cx, Content::Bytes(Vec::new()))?),
            Some(found) if found.is_symlink() => Some(match path.metadata() {
                Ok(linked) if linked.is_file() && !self.is_at(cx, &path, &linked)? => {
                    self.diff(cx, Content::File(path.clone()))?
                }
                _ => "Replace symbolic link with regular file".into(),
            }),
            Some(found) if !found.is_file() => refuse!("Specified target {name} is not a regular file"),
            Some(found) if self.is_at(cx, &path, found)? => None,
            Some(_) => Some(self.diff(cx, Content::File(path.clone()))?),
        };
        let mut predicted: Map = diff.iter().map(|diff| ("diff", diff.as_str())).collect();
        match &old {
            Some(found) => predicted.extend(self.access.differences(found)),
            None if diff.is_none() => predicted.set("newfile", name.as_str()),
            None => {}
        }
        if predicted.is_empty() {
            let state = format!("{name} is in the correct state");
            return Ok(unchanged(format!("The file {state}"), format!("File {state}")));
        }
        Ok(Plan::change(Report::pending(comment, predicted), move |cx| {
            let mut report = Report::failed("", Map::new());
            match self.apply(cx, Work { path, old, diff }, &mut report) {
                Ok(comment) => (report.result, report.comment) = (Some(true), comment),
                Err(error) => report.comment = error.into_text(),
            }
            Ok(report)
        }))
    }

    fn is_at(&self, cx: &Context, path: &Path, found: &Metadata) -> Result<bool> {
        match &self.body {
            Body::Empty => Ok(true),
            Body::Inline(bytes) | Body::Rendered(bytes) => {
                Ok(Content::File(path.into()).head(bytes.len() + 1)? == *bytes)
            }
            Body::Copied(source) => source.is_at(cx, path, found.len()),
        }
    }

    pub fn content(&self, cx: &Context) -> Result<Content> {
        Ok(match &self.body {
            Body::Empty => Content::Bytes(Vec::new()),
            Body::Inline(bytes) | Body::Rendered(bytes) => Content::Bytes(bytes.clone()),
            Body::Copied(source) => Content::File(source.fetch(cx)?),
        })
    }

    fn diff(&self, cx: &Context, old: Content) -> Result<String> {
        if is_on(cx, "obfuscate_templates") {
            Ok("<Obfuscated Template>".into())
        } else if self.options.shows_changes() {
            diff::of_contents(&old, &self.content(cx)?, ["", ""])
        } else {
            Ok(diff::HIDDEN.into())
        }
    }

    fn apply(&self, cx: &mut Context, work: Work, report: &mut Report) -> Result<String> {
        self.access.require_accounts()?;
        let (name, updated) = (&self.name, format!("File {} updated", self.name));
        if let Some(complaint) = self.check(cx)? {
            report.extra.set("skip_watch", true);
            refuse!("{complaint}");
        }
        let changes = &mut report.changes;
        match (work.old, work.diff) {
            (Some(_), None) => self.access.apply(&work.path, true, changes)?,
            (Some(old), Some(diff)) => {
                let content = self.content(cx)?;
                if old.is_file() {
                    self.back_up(cx, &work.path)?;
                }
                // A file that takes a link's place must be no more open than what the link led to.
                let linked = name.metadata().ok().filter(|found| old.is_symlink() && found.is_file());
                let old = linked.unwrap_or(old);
                let kept = if old.is_file() { Access::of(&old) } else { Access::default() };
                let Access { user, group, mode } = self.access.clone();
                let access = Access {
                    user: user.or(kept.user),
                    group: group.or(kept.group),
                    mode: mode.or(kept.mode),
                };
                write::replace(&work.path, &content, &access)?;
                changes.set("diff", diff);
                changes.extend(self.access.differences(&old));
            }
            (None, diff) => {
                self.create(cx, &work.path, diff, changes)?;
                if let Body::Empty = self.body {
                    return Ok("Empty file".into());
                }
            }
        }
        Ok(updated)
    }

    fn create(&self, cx: &Context, path: &Path, diff: Option<String>, changes: &mut Map) -> Result<()> {
        let content = self.content(cx)?;
        let missing_folder = path.parent().filter(|folder| !folder.is_dir());
        if let Some(folder) = missing_folder {
            if !self.options.makedirs {
                refuse!("Parent directory not present");
            }
            let mode = self.dir_mode.or(self.access.mode.map(Mode::for_folders));
            tree::make_folders(folder, &self.access.with_mode(mode))?;
        }
        let born = write::replace(path, &content, &self.access).inspect_err(|_| {
            changes.extend(
                missing_folder.map(|folder| (shown(folder).into(), map! { "directory" => "new" }.into())),
            );
        })?;
        match self.body {
            Body::Empty => changes.set("new", format!("file {} created", self.name)),
            _ => changes.set("diff", diff.unwrap_or_else(|| "New file".into())),
        }
        // Salt reports the mode of a file from a source even if none was asked for.
        let has_source = matches!(self.body, Body::Rendered(_) | Body::Copied(_));
        let mode = if has_source { Some(Mode::of(&fs_err::metadata(path)?)) } else { self.access.mode };
        changes.extend(self.access.with_mode(mode).differences(&born));
        Ok(())
    }

    /// Runs `check_cmd` on a private copy of the new content, and returns its complaint.
    fn check(&self, cx: &mut Context) -> Result<Option<String>> {
        let Options { check_cmd: Some(commands), tmp_dir, tmp_ext, .. } = &self.options else {
            return Ok(None);
        };
        let folder = tmp_dir.as_ref().map_or_else(std::env::temp_dir, |folder| folder.to_path_buf());
        let mut copy =
            tempfile::Builder::new().suffix(tmp_ext.as_deref().unwrap_or("")).tempfile_in(folder)?;
        self.content(cx)?.copy_to(copy.as_file_mut())?;
        let copy = copy.into_temp_path();
        let private = self.access.with_mode(self.access.mode.map(|mode| Mode(mode.0 & 0o700)));
        private.apply(&copy, false, &mut Map::new())?;
        for command in commands.iter().filter(|command| !command.is_empty()) {
            let line = format!("{command} '{}'", shown(&copy).replace('\'', r"'\''"));
            let ran = cx.call("cmd.run_all", &[line.into()], &map! { "python_shell" => false })?;
            let field = |key| ran.as_map().and_then(|ran| ran.get_str(key)).filter(|it| it.is_truthy());
            if field("retcode").is_some() {
                let output = ["stdout", "stderr"].into_iter().filter_map(field);
                return Ok(Some(
                    output.fold("check_cmd execution failed".into(), |text, more| format!("{text}\n{more}")),
                ));
            }
        }
        Ok(None)
    }

    fn back_up(&self, cx: &Context, path: &Path) -> Result<()> {
        let asked = self.options.backup.as_ref().filter(|it| it.is_truthy());
        if !matches!(
            asked.or(cx.settings.options.get_str("backup_mode")).and_then(Value::as_str),
            Some("minion" | "both")
        ) {
            return Ok(());
        }
        super::backups::keep(cx, path)
    }
}
