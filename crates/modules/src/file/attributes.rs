//! The flags that `chattr` sets, such as `i` for an immutable file.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};
use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

use super::outcome::refuse;
use super::path::{Name, basename, resolve, shown};
use super::tree;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, Report, Rest, Unsupported, functions};

/// In the order of `lsattr`.
const LETTERS: [(char, u32); 15] = [
    ('s', 0x1),
    ('u', 0x2),
    ('S', 0x8),
    ('D', 0x1_0000),
    ('i', 0x10),
    ('a', 0x20),
    ('d', 0x40),
    ('A', 0x80),
    ('c', 0x4),
    ('j', 0x4000),
    ('t', 0x8000),
    ('T', 0x2_0000),
    ('e', EXTENTS),
    ('C', 0x80_0000),
    ('P', 0x2000_0000),
];
/// The file system's own choice, which a state leaves alone.
const EXTENTS: u32 = 0x8_0000;
/// `i` and `a`, under which a file can be neither replaced nor given another owner or mode.
const LOCKS: u32 = 0x30;

pub struct Attributes {
    written: String,
    bits: u32,
}

functions!(
    /// The attributes of a file, or of each entry of a folder, as the letters of `chattr`.
    ///
    /// CLI Example: `salt '*' file.lsattr /etc/resolv.conf`
    #[function("file.lsattr", Reads)]
    fn lsattr(_: &mut Context, path: Name) -> Result<Map> {
        if !path.exists() {
            return Err(Error::Invocation(format!("File or directory does not exist: {path}")));
        }
        let is_listed = |path: &PathBuf| !basename(&shown(path)).starts_with('.');
        let paths = match path.is_dir() {
            true => tree::walk(&path, Some(1))?.into_iter().map(|it| it.path).filter(is_listed).collect(),
            false => vec![path.to_path_buf()],
        };
        let describe = |bits| letters(bits).chars().map(String::from).collect::<Value>();
        Ok(paths.iter().filter_map(|path| Some((shown(path), describe(read(path).ok()?)))).collect())
    }

    /// Sets (`operator=add`) or clears (`operator=remove`) attributes of files. `flags=R` includes all in a folder.
    ///
    /// CLI Example: `salt '*' file.chattr /etc/resolv.conf operator=add attributes=i`
    #[function("file.chattr", Changes)]
    fn chattr(
        cx: &mut Context,
        files: Rest<Name>,
        operator: Option<String>,
        attributes: Option<Attributes>,
        #[default_to("")] flags: String,
        _version: Unsupported,
    ) -> Result<bool> {
        let invalid = |text: &str| Err(Error::Invocation(text.into()));
        let should_add = match operator.as_deref() {
            Some(word @ ("add" | "remove")) => word == "add",
            _ => return invalid("Need an operator: 'add' or 'remove' to modify attributes."),
        };
        let Some(Attributes { bits, .. }) = attributes else {
            return invalid("Need attributes: [aAcCdDeijPsStTu]");
        };
        if flags.contains(|flag| !"RVf".contains(flag)) {
            return invalid("flags may hold only R, V and f");
        }
        let mut has_worked = !files.0.is_empty();
        for file in files.0 {
            let inner =
                if flags.contains('R') && file.is_dir() { tree::walk(&file, None)? } else { Vec::new() };
            let inner = inner.iter().filter(|entry| entry.found.is_file() || entry.found.is_dir());
            for path in inner.map(|entry| &*entry.path).chain([&*file]) {
                if let Err(error) = alter(path, |old| if should_add { old | bits } else { old & !bits }) {
                    log::error!("job {}: {}", cx.job.jid, error.into_text());
                    has_worked = false;
                }
            }
        }
        Ok(has_worked)
    }
);

impl Attributes {
    /// Adds them to the plan for a file. A file that is locked is unlocked while that plan is carried out.
    pub fn add_to(self, plan: Plan, name: Name, follow_symlinks: bool) -> Result<Plan> {
        let (Plan::Settled(before) | Plan::Change { predicted: before, .. }) = &plan;
        let (mut predicted, is_pending) = (before.clone(), before.result.is_none());
        let path = if follow_symlinks { resolve(&name)? } else { name.to_path_buf() };
        let old = is_regular(&path).then(|| read(&path)).transpose()?;
        if predicted.result == Some(false) || (!is_pending && old.is_none_or(|old| self.over(old) == old)) {
            return Ok(plan);
        }
        if old.is_some_and(|old| self.over(old) != old) {
            predicted.changes.set("attrs", self.written.as_str());
        }
        if !is_pending {
            predicted = Report::pending(super::managed::pending_comment(&name), predicted.changes);
        }
        Ok(Plan::change(predicted, move |cx| {
            if is_pending && old.is_some() {
                alter(&path, |bits| bits & !LOCKS)?;
            }
            let report = plan.carry_out(cx, false);
            let mut report = report.unwrap_or_else(|error| Report::failed(error.into_text(), Map::new()));
            if !is_pending {
                report.comment = format!("File {name} updated");
            }
            if let Err(error) = self.settle(&path, old, &mut report) {
                report = Report::failed(
                    format!("Failed to change attributes to {}: {}", self.written, error.into_text()),
                    report.changes,
                );
            }
            Ok(report)
        }))
    }

    /// After a failure, the file gets its `old` ones back.
    fn settle(&self, path: &Path, old: Option<u32>, report: &mut Report) -> Result<()> {
        if !is_regular(path) {
            return Ok(());
        }
        let old = old.map_or_else(|| read(path), Ok)?;
        let has_failed = report.result == Some(false);
        alter(path, |bits| if has_failed { bits | (old & LOCKS) } else { self.over(bits) })?;
        if !has_failed && self.over(old) != old {
            let new = read(path)?;
            if self.over(new) != new {
                refuse!("the file system keeps '{}'", letters(new));
            }
            report.changes.set("attrs", map! { "old" => letters(old), "new" => self.written.as_str() });
        }
        Ok(())
    }

    /// Flags that have no letter stay.
    fn over(&self, old: u32) -> u32 {
        let managed = LETTERS.iter().fold(0, |all, (_, bit)| all | bit) & !EXTENTS;
        (old & !managed) | (self.bits & managed)
    }
}

impl FromValue for Attributes {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let written = Vec::<String>::from_value(value)?.concat();
        let bit = |letter| LETTERS.iter().find(|(known, _)| *known == letter).map(|(_, bit)| bit);
        let bits = written.chars().try_fold(0, |all, letter| Some(all | bit(letter)?));
        Ok(Self { bits: bits.ok_or("made of the letters aAcCdDeijPsStTu")?, written })
    }
}

fn is_regular(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}

fn letters(bits: u32) -> String {
    LETTERS.iter().filter(|(_, bit)| bits & bit != 0).map(|(letter, _)| letter).collect()
}

/// A device could take the request for one of its own.
fn open(path: &Path) -> Result<File> {
    if !is_regular(path) && !fs_err::symlink_metadata(path)?.is_dir() {
        refuse!("{} is neither a regular file nor a folder", path.display());
    }
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    file.map_err(|error| failure(path, error))
}

fn read(path: &Path) -> Result<u32> {
    ioctl_getflags(open(path)?).map(|flags| flags.bits()).map_err(|error| failure(path, error.into()))
}

fn alter(path: &Path, change: impl FnOnce(u32) -> u32) -> Result<()> {
    let old = read(path)?;
    match change(old) {
        new if new == old => Ok(()),
        new => ioctl_setflags(open(path)?, IFlags::from_bits_retain(new))
            .map_err(|error| failure(path, error.into())),
    }
}

fn failure(path: &Path, error: std::io::Error) -> Error {
    Error::Execution(format!("Cannot use the attributes of {}: {error}", path.display()))
}
