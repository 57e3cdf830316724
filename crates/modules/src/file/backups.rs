//! The copies that `backup: minion` keeps in the minion's cache.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};
use jiff::civil::DateTime;

use super::access::{Access, Mode};
use super::path::{Name, resolve, shown};
use super::tree;
use super::write::{self, Content};
use crate::error::Result;
use crate::function::{Context, functions};

const STAMP: &str = "%a_%b_%d_%H:%M:%S_%6f_%Y";

functions!(
    /// The backups of a file by their ids, of which 0 is the newest.
    ///
    /// CLI Example: `salt '*' file.list_backups /etc/app.conf`
    #[function("file.list_backups" | "file.list_backup", Reads)]
    fn list_backups(cx: &mut Context, path: Name, limit: Option<u64>) -> Result<Map> {
        let describe = |(id, (time, entry)): (u64, (DateTime, tree::Entry))| {
            let time = time.strftime("%a %b %d %Y %H:%M:%S.%6f").to_string();
            (
                id,
                map! { "Backup Time" => time, "Size" => entry.found.len(), "Location" => shown(&entry.path) },
            )
        };
        Ok((0..limit.unwrap_or(u64::MAX)).zip(list(cx, &path)?).map(describe).collect())
    }

    /// Gives a file the content of one of its backups, after making a backup of what it has now.
    ///
    /// CLI Example: `salt '*' file.restore_backup /etc/app.conf 0`
    #[function("file.restore_backup", Changes)]
    fn restore_backup(cx: &mut Context, path: Name, backup_id: Value) -> Result<Map> {
        with_backup(cx, &path, &backup_id, |backup| {
            let access = if path.exists() { Access::default() } else { Access::of(&backup.found) };
            if path.exists() {
                keep(cx, &path)?;
            }
            write::replace(&resolve(&path)?, &Content::File(backup.path.clone()), &access)?;
            Ok(format!("Successfully restored {} to {path}", backup.path.display()))
        })
    }

    /// Removes one of a file's backups.
    ///
    /// CLI Example: `salt '*' file.delete_backup /etc/app.conf 0`
    #[function("file.delete_backup" | "file.remove_backup", Changes)]
    fn delete_backup(cx: &mut Context, path: Name, backup_id: Value) -> Result<Map> {
        with_backup(cx, &path, &backup_id, |backup| {
            fs_err::remove_file(&backup.path)?;
            Ok(format!("Successfully removed {}", backup.path.display()))
        })
    }
);

pub fn keep(cx: &Context, path: &Path) -> Result<()> {
    let backup = PathBuf::from(format!("{}{}", prefix(cx, path), jiff::ZonedDateTime::now().strftime(STAMP)));
    // The original may owe its privacy to its folder.
    let private = Access::default().with_mode(Some(Mode(0o700)));
    tree::make_folders(backup.parent().unwrap_or(&backup), &private)?;
    write::back_up(path, &backup)
}

/// The path of each backup, up to its time.
fn prefix(cx: &Context, path: &Path) -> String {
    let original = shown(&path.canonicalize().unwrap_or(path.into()));
    shown(&cx.settings.cache_dir.join(format!("file_backup{original}_")))
}

/// The newest first.
fn list(cx: &Context, path: &Name) -> Result<Vec<(DateTime, tree::Entry)>> {
    path.require_absolute_argument()?;
    let prefix = prefix(cx, path);
    let time = |path: &Path| DateTime::strptime(STAMP, shown(path).strip_prefix(&prefix)?).ok();
    let entries = tree::walk(super::path::dirname(&prefix).as_ref(), Some(1))?.into_iter();
    let mut backups: Vec<_> = entries.filter_map(|entry| Some((time(&entry.path)?, entry))).collect();
    backups.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    Ok(backups)
}

fn with_backup(
    cx: &Context,
    path: &Name,
    id: &Value,
    act: impl FnOnce(&tree::Entry) -> Result<String>,
) -> Result<Map> {
    let backups = list(cx, path)?;
    let (result, comment) = match id.to_string().parse::<usize>().map(|id| backups.get(id)) {
        Ok(Some((_, backup))) => (true, act(backup)?),
        Ok(None) => (false, format!("backup_id '{id}' does not exist for {path}")),
        Err(_) => (false, format!("Invalid backup_id '{id}'")),
    };
    Ok(map! { "result" => result, "comment" => comment })
}
