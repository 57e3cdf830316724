//! `file.copy`.

use std::fs::Metadata;

use brine_value::{Map, Value, map};

use super::access::{Access, Mode};
use super::digest::hash;
use super::outcome::{change, refuse};
use super::path::{Name, basename, is_taken, resolve, shown};
use super::tree;
use super::write::{self, Content};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, functions, states};

states!(
    /// Copies a local file or folder to `name`, unless that exists. With `force`, it copies on every run.
    #[state("file.copy")]
    fn copy(_: &mut Context, name: Name, source: Name, wanted: Wanted) -> Result<Plan> {
        name.require_absolute()?;
        let Ok(original) = source.metadata() else { refuse!("Source file \"{source}\" is not present") };
        let mut comment = format!("Copied \"{source}\" to \"{name}\"");
        let name = match wanted.subdir && name.is_dir() {
            true => Name::new(&shown(&name.join(basename(source.as_str().trim_end_matches('/'))))),
            false => name,
        };
        if is_taken(&name) && !wanted.force {
            return Ok(Plan::unchanged(format!(
                "The target file \"{name}\" exists and will not be overwritten"
            )));
        }
        tree::require_apart(&fs_err::canonicalize(&source)?, &name)?;
        let access = match wanted.preserve {
            true => Access::of(&original),
            false => Access::new(
                wanted.user.or(wanted.owner),
                wanted.group,
                wanted.mode.or(Some(Mode::of(&original))),
            )
            .or_own(),
        };
        let predicted =
            Report::pending(format!("File \"{source}\" is set to be copied to \"{name}\""), Map::new());
        Ok(change(predicted, move |_, changes| {
            access.require_accounts()?;
            if !name.has_folder() && !wanted.makedirs {
                refuse!("The target directory {} is not present", name.folder());
            }
            let dir_mode = wanted.dir_mode.or(access.mode.map(Mode::for_folders));
            tree::make_folders(name.folder().as_ref(), &access.with_mode(dir_mode))?;
            let content = Content::File(source.to_path_buf());
            if name.is_file()
                && source.is_file()
                && hash(&content, "sha256")? == hash(&Content::File(name.to_path_buf()), "sha256")?
            {
                comment += " - files are identical but force flag is set";
            }
            if (name.is_dir() || original.is_dir()) && tree::remove(&name)? {
                changes.set("removed", name.as_str());
            }
            let mut made = map! { name.as_str() => source.as_str() };
            if !wanted.preserve {
                // Salt copies with the source's mode as its own user, and then reports what it alters.
                let copied = Access::default().or_own();
                let owners = [("user", &access.user, copied.uid()), ("group", &access.group, copied.gid())];
                for (key, owner, id) in owners {
                    made.extend(
                        owner.iter().filter(|it| it.id != id).map(|it| (key.into(), it.given.clone())),
                    );
                }
                made.extend(Access::default().with_mode(access.mode).differences(&original));
            }
            if original.is_dir() {
                let inner = |found: &Metadata| access.with_mode(Some(Mode::of(found)));
                tree::copy(&source, &name, &access, inner)
                    .inspect_err(|_| changes.set("partly copied", name.as_str()))?;
            } else {
                write::replace(&name, &content, &access)?;
            }
            *changes = made;
            Ok(comment)
        }))
    }
);

functions!(
    /// Copies a file, or with `recurse` a folder, with its owner and mode.
    ///
    /// CLI Example: `salt '*' file.copy /etc/app.conf /etc/app.conf.old`
    #[function("file.copy", Changes)]
    fn copy_now(
        _: &mut Context,
        src: Name,
        dst: Name,
        #[default_to(false)] recurse: bool,
        #[default_to(false)] remove_existing: bool,
    ) -> Result<bool> {
        src.require_absolute_argument()?;
        let Ok(original) = src.metadata() else { refuse!("No such file or directory '{src}'") };
        if (original.is_dir() || dst.is_dir()) && !recurse {
            return Err(Error::Invocation(
                "Cannot copy overwriting a directory without recurse flag set to true!".into(),
            ));
        }
        tree::require_apart(&fs_err::canonicalize(&src)?, &dst)?;
        if !original.is_dir() {
            return write::replace(
                &resolve(&dst)?,
                &Content::File(src.to_path_buf()),
                &Access::of(&original),
            )
            .map(|_| true);
        }
        if remove_existing {
            tree::remove(&dst)?;
        }
        tree::copy(&src, &dst, &Access::of(&original), |found| {
            Access::default().with_mode(Some(Mode::of(found)))
        })
        .map(|()| true)
    }
);

argument_group!(
    pub struct Wanted {
        #[default_to(false)]
        force: bool,
        #[default_to(false)]
        makedirs: bool,
        #[default_to(false)]
        preserve: bool,
        user: Option<Value>,
        owner: Option<Value>,
        group: Option<Value>,
        mode: Option<Mode>,
        dir_mode: Option<Mode>,
        #[default_to(false)]
        subdir: bool,
    }
);
