//! `file.rename`.

use brine_value::{Map, map};

use super::access::Access;
use super::outcome::{change, refuse};
use super::path::{Name, basename, is_taken};
use super::tree;
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, functions, states};

states!(
    /// Moves `source` to `name`, if it is still there.
    #[state("file.rename")]
    fn rename(
        _: &mut Context,
        name: Name,
        source: Name,
        #[default_to(false)] force: bool,
        #[default_to(false)] makedirs: bool,
    ) -> Result<Plan> {
        let (name, source) = (name.with_variables()?, source.with_variables()?);
        name.require_absolute()?;
        if !is_taken(&source) {
            return Ok(Plan::unchanged(format!(
                "Source file \"{source}\" has already been moved out of place"
            )));
        }
        if is_taken(&name) && !force {
            return Ok(Plan::unchanged(format!(
                "The target file \"{name}\" exists and will not be overwritten"
            )));
        }
        tree::require_apart(&source, &name)?;
        let predicted =
            Report::pending(format!("File \"{source}\" is set to be moved to \"{name}\""), Map::new());
        Ok(change(predicted, move |_, changes| {
            if !name.has_folder() && !makedirs {
                refuse!("The target directory {} is not present", name.folder());
            }
            tree::make_folders(name.folder().as_ref(), &Access::default())?;
            if (name.is_dir() || source.is_dir()) && tree::remove(&name)? {
                changes.set("removed", name.as_str());
            }
            tree::relocate(&source, &name)?;
            // A rename between two links to one file does nothing.
            tree::remove(&source)?;
            *changes = map! { name.as_str() => source.as_str() };
            Ok(format!("Moved \"{source}\" to \"{name}\""))
        }))
    }
);

functions!(
    /// Renames a file or a folder within one file system.
    ///
    /// CLI Example: `salt '*' file.rename /etc/app.conf /etc/app.conf.old`
    #[function("file.rename", Changes)]
    fn rename_now(_: &mut Context, src: Name, dst: Name) -> Result<bool> {
        src.require_absolute_argument()?;
        Ok(fs_err::rename(src, dst).map(|()| true)?)
    }

    /// Moves a file or a folder, into `dst` if that is a folder.
    ///
    /// CLI Example: `salt '*' file.move /tmp/upload /srv/data`
    #[function("file.move", Changes)]
    fn move_now(
        cx: &mut Context,
        src: Name,
        dst: Name,
        #[default_to(false)] disallow_copy_and_unlink: bool,
    ) -> Result<brine_value::Value> {
        if disallow_copy_and_unlink {
            return rename_now(cx, src, dst).map(Into::into);
        }
        if let Some((kind, _)) =
            [("Source", &src), ("Destination", &dst)].iter().find(|(_, path)| !path.is_absolute())
        {
            return Err(Error::Invocation(format!("{kind} path must be absolute.")));
        }
        let place = if dst.is_dir() {
            dst.join(basename(src.as_str().trim_end_matches('/')))
        } else {
            dst.to_path_buf()
        };
        if dst.is_dir() && is_taken(&place) {
            refuse!(
                "Unable to move '{src}' to '{dst}': Destination path '{}' already exists",
                place.display()
            );
        }
        tree::relocate(&src, &place)?;
        Ok(map! { "result" => true, "comment" => format!("'{src}' moved to '{dst}'") }.into())
    }
);
