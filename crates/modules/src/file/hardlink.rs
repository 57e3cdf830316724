//! `file.hardlink`.

use std::os::unix::fs::MetadataExt;

use brine_value::{Map, Value, map};

use super::access::{Access, Mode};
use super::outcome::{change, failed, refuse, unchanged};
use super::path::Name;
use super::{symlink, tree, write};
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, functions, states};

states!(
    /// Makes `name` a hard link to `target`. The owner and mode are for the folders that `makedirs` makes.
    #[state("file.hardlink")]
    fn hardlink(_: &mut Context, name: Name, target: Name, wanted: Wanted) -> Result<Plan> {
        name.require_absolute()?;
        if !target.is_absolute() {
            refuse!("Specified target {target} is not an absolute path");
        } else if !target.exists() {
            refuse!("Target {target} for hard link does not exist");
        } else if target.is_dir() {
            refuse!("Unable to hard link from directory {target}");
        } else if name.is_dir() {
            refuse!("Unable to hard link to directory {name}");
        }
        let original = fs_err::symlink_metadata(&target)?;
        let mut made = map! { "new" => name.as_str() };
        let mut comment = format!("Created new hard link {name} -> {target}");
        let predicted = match name.symlink_metadata() {
            Err(_) => {
                Report::pending(format!("Hard link {name} to {target} is set for creation"), made.clone())
            }
            Ok(found) if (found.dev(), found.ino()) == (original.dev(), original.ino()) => {
                return Ok(unchanged(
                    format!("The hard link {name} is presently targetting {target}"),
                    format!("Target of hard link {name} is already pointing to {target}"),
                ));
            }
            Ok(found) if found.nlink() > 1 => {
                comment = format!("Set target of hard link {name} -> {target}");
                Report::pending(
                    format!("Link {name} target is set to be changed to {target}"),
                    map! { "change" => name.as_str() },
                )
            }
            Ok(_) if wanted.force => {
                made.set("forced", "File for hard link was forcibly replaced");
                let way = format!("is set for removal to make way for a new hard link targeting {target}");
                Report::pending(format!("The file or directory {name} {way}"), Map::new())
            }
            Ok(_) => {
                return Ok(failed(
                    format!(
                        "File or directory exists where the hard link {name} should be. Did you \
                         mean to use force?"
                    ),
                    format!("File exists where the hard link {name} should be"),
                ));
            }
        };
        let access = Access::new(wanted.user.or(wanted.owner), wanted.group, wanted.dir_mode).or_own();
        Ok(change(predicted, move |_, changes| {
            symlink::require_accounts(&access)?;
            if !name.has_folder() && !wanted.makedirs {
                refuse!("Directory {} for hard link is not present", name.folder());
            }
            tree::make_folders(name.folder().as_ref(), &access)?;
            if let Err(error) = write::replace_with_link(&name, |link| std::fs::hard_link(&target, link)) {
                refuse!("Unable to create new hard link {name} -> {target}: {error}");
            }
            *changes = made;
            Ok(comment)
        }))
    }
);

functions!(
    /// Makes `path` a hard link to `src`.
    ///
    /// CLI Example: `salt '*' file.link /srv/data /srv/alias`
    #[function("file.link", Changes)]
    fn link(_: &mut Context, src: Name, path: Name) -> Result<bool> {
        src.require_absolute_argument()?;
        Ok(fs_err::hard_link(src, path).map(|()| true)?)
    }
);

argument_group!(
    pub struct Wanted {
        #[default_to(false)]
        force: bool,
        #[default_to(false)]
        makedirs: bool,
        user: Option<Value>,
        owner: Option<Value>,
        group: Option<Value>,
        dir_mode: Option<Mode>,
    }
);
