//! `file.symlink`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use super::access::{Access, Mode, group_name, user_name};
use super::outcome::{change, failed, refuse, unchanged};
use super::path::{Name, is_taken, normpath, shown};
use super::{tree, write};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, functions, states};

states!(
    /// Makes `name` a symbolic link to `target`. A link is always replaced atomically.
    #[state("file.symlink")]
    fn symlink(_: &mut Context, name: Name, target: String, wanted: Wanted) -> Result<Plan> {
        let found = name.symlink_metadata().ok();
        let old_link = found.as_ref().filter(|found| found.is_symlink());
        let mut access =
            Access::new(wanted.user.clone().or(wanted.owner.clone()), wanted.group.clone(), None);
        if let Some(old) = old_link.filter(|_| wanted.inherit_user_and_group).map(Access::of) {
            (access.user, access.group) = (access.user.or(old.user), access.group.or(old.group));
        }
        let access = access.or_own();
        name.require_absolute()?;

        let backup =
            if found.is_some() && old_link.is_none() { wanted.backup(&name, &target)? } else { None };
        let (comment, changes) = match (&found, old_link) {
            (None, _) => {
                (format!("Symlink {name} to {target} is set for creation"), map! { "new" => name.as_str() })
            }
            (_, Some(old)) if points_to(&name, &target) => return Ok(plan_ownership(name, access, old)),
            (_, Some(_)) => (
                format!("Link {name} target is set to be changed to {target}"),
                map! { "change" => name.as_str() },
            ),
            _ if name.is_dir() && backup.is_none() && (wanted.force || wanted.atomic) => {
                refuse!(
                    "Unable to create new symlink {name} -> {target}: a directory is there; set \
                     backupname, or remove it first"
                )
            }
            _ if wanted.force || wanted.atomic || backup.is_some() => (
                format!(
                    "The file or directory {name} is set for removal to make way for a new symlink \
                     targeting {target}"
                ),
                Map::new(),
            ),
            _ => {
                let kind = if name.is_dir() { "Directory" } else { "File" };
                return Ok(failed(
                    format!(
                        "File or directory exists where the symlink {name} should be. Did you mean \
                         to use force?"
                    ),
                    format!("{kind} exists where the symlink {name} should be"),
                ));
            }
        };
        let no_folder = format!("Directory {} for symlink is not present", name.folder());
        let comment = match name.has_folder() {
            true => comment,
            false if wanted.makedirs => format!("{comment}\n{} will be created", name.folder()),
            false => format!("{comment}\n{no_folder}"),
        };
        Ok(change(Report::pending(comment, changes), move |_, changes| {
            require_accounts(&access)?;
            if !name.has_folder() && !wanted.makedirs {
                refuse!("{no_folder}");
            }
            tree::make_folders(name.folder().as_ref(), &access.with_mode(wanted.mode))?;
            if let Some(backup) = backup {
                tree::remove(&backup)?;
                if wanted.disallow_copy_and_unlink {
                    fs_err::rename(&name, &backup)?
                } else {
                    tree::relocate(&name, &backup)?
                }
                changes.set("backup", shown(&backup));
            }
            if let Err(error) = place(&target, &name) {
                refuse!("Unable to create new symlink {name} -> {target}: {error}");
            }
            *changes = map! { "new" => name.as_str() };
            access.apply(&name, false, &mut Map::new())?;
            Ok(format!("Created new symlink {name} -> {target}"))
        }))
    }
);

functions!(
    /// Makes `path` a symbolic link to `src`. With `force` or `atomic`, it replaces a file or another link.
    ///
    /// CLI Example: `salt '*' file.symlink /opt/app-2 /opt/app`
    #[function("file.symlink", Changes)]
    fn make_symlink(
        _: &mut Context,
        src: String,
        path: Name,
        #[default_to(false)] force: bool,
        #[default_to(false)] atomic: bool,
        #[default_to(true)] _follow_symlinks: bool,
    ) -> Result<bool> {
        if !path.is_absolute() {
            return Err(Error::Invocation(format!("Link path must be absolute: {path}")));
        }
        match (force || atomic, path.is_symlink()) {
            _ if points_to(&path, &src) => Ok(true),
            (false, true) => refuse!("Found existing symlink: {path}"),
            (false, false) if path.exists() => refuse!("Existing path is not a symlink: {path}"),
            _ => Ok(place(&src, &path).map(|()| true)?),
        }
    }
);

argument_group!(
    pub struct Wanted {
        #[default_to(false)]
        force: bool,
        backupname: Option<String>,
        #[default_to(false)]
        makedirs: bool,
        user: Option<Value>,
        owner: Option<Value>,
        group: Option<Value>,
        mode: Option<Mode>,
        #[default_to(false)]
        atomic: bool,
        #[default_to(false)]
        disallow_copy_and_unlink: bool,
        #[default_to(false)]
        inherit_user_and_group: bool,
        // Salt asks this only about a path that it knows to be no link.
        _follow_symlinks: Option<bool>,
    }
);

impl Wanted {
    /// Where to move what is in the link's way.
    fn backup(&self, name: &Name, target: &str) -> Result<Option<PathBuf>> {
        let Some(backup) = &self.backupname else { return Ok(None) };
        if !backup.starts_with('/') && backup.contains('/') {
            refuse!("Backupname must be an absolute path or a file name: {backup}");
        }
        let backup = name.with_file_name(backup);
        if is_taken(&backup) && !self.force {
            refuse!(
                "Symlink & backup dest exists and Force not set. {name} -> {target} - backup: {}",
                backup.display()
            );
        }
        tree::require_apart(name, &backup)?;
        Ok(Some(backup))
    }
}

fn plan_ownership(name: Name, access: Access, old: &std::fs::Metadata) -> Plan {
    let owners: Vec<_> =
        [&access.user, &access.group].into_iter().flatten().map(|it| it.given.to_string()).collect();
    let (new, present) = (owners.join(":"), format!("The symlink {name} is present"));
    if access.differences(old).is_empty() {
        return unchanged(present, format!("Symlink {name} is present and owned by {new}"));
    }
    let old = format!("{}:{}", user_name(old.uid()), group_name(old.gid()));
    let comment = format!("{present}, but the ownership of the symlink would be changed from {old} to {new}");
    change(Report::pending(comment, map! { "ownership" => old }), move |_, changes| {
        require_accounts(&access)?;
        access.apply(&name, false, &mut Map::new())?;
        changes.set("ownership", new.as_str());
        Ok(format!("Set ownership of symlink {name} to {new}"))
    })
}

/// In the words of Salt's link states.
pub(super) fn require_accounts(access: &Access) -> Result<()> {
    let problems: Vec<_> =
        access.unknown_accounts().map(|(kind, name)| format!("{kind} {name} does not exist")).collect();
    match &problems[..] {
        [] => Ok(()),
        [problem] => refuse!("{problem}"),
        _ => refuse!("{}.", problems.join(". ")),
    }
}

fn points_to(link: &Path, target: &str) -> bool {
    link.read_link().is_ok_and(|old| normpath(&shown(&old)) == normpath(target))
}

fn place(target: &str, path: &Path) -> std::io::Result<()> {
    write::replace_with_link(path, |link| fs_err::os::unix::fs::symlink(target, link))
}
