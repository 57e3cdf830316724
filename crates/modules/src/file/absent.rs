//! The states that remove a path or only test for it.

use brine_value::map;

use super::outcome::{change, refuse};
use super::path::{Name, is_taken, normpath};
use super::tree;
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, functions, states};

states!(
    /// Removes a file, a link or a whole folder.
    #[state("file.absent")]
    fn absent(_: &mut Context, name: Name) -> Result<Plan> {
        name.require_absolute()?;
        let path = removable(&name)?;
        let Ok(found) = path.symlink_metadata() else {
            return Ok(Plan::unchanged(format!("File {name} is not present")));
        };
        let kind = if found.is_dir() { "Directory" } else { "File" };
        let predicted =
            Report::pending(format!("{kind} {name} is set for removal"), map! { "removed" => name.as_str() });
        Ok(change(predicted, move |_, changes| {
            let count = || found.is_dir().then(|| tree::walk(&path, None).map(|entries| entries.len()).ok());
            let before = count();
            if let Err(error) = tree::remove(&path) {
                if is_taken(&path) && count() != before {
                    changes.set("partly removed", name.as_str());
                }
                return Err(error);
            }
            changes.set("removed", name.as_str());
            Ok(format!("Removed {} {name}", kind.to_lowercase()))
        }))
    }

    /// Fails unless the path exists.
    #[state("file.exists")]
    fn exists(_: &mut Context, name: Name) -> Result<Plan> {
        if !name.exists() {
            refuse!("Specified path {name} does not exist");
        }
        Ok(Plan::unchanged(format!("Path {name} exists")))
    }

    /// Fails if the path exists.
    #[state("file.missing")]
    fn missing(_: &mut Context, name: Name) -> Result<Plan> {
        if name.exists() {
            refuse!("Specified path {name} exists");
        }
        Ok(Plan::unchanged(format!("Path {name} is missing")))
    }
);

functions!(
    /// Removes a file, a link or a whole folder, and returns whether there was one.
    ///
    /// CLI Example: `salt '*' file.remove /tmp/scratch`
    #[function("file.remove", Changes)]
    fn remove(_: &mut Context, path: Name, _force: Option<bool>) -> Result<bool> {
        if !path.is_absolute() {
            return Err(Error::Invocation(format!("File path must be absolute: {path}")));
        }
        tree::remove(&removable(&path)?)
    }
);

/// Without a final slash, which would reach through a link. An empty variable in a template easily makes `//`.
fn removable(name: &Name) -> Result<Name> {
    let path = Name::new(name.as_str().trim_end_matches('/'));
    let is_root = !path.is_symlink() && name.canonicalize().is_ok_and(|real| real.parent().is_none());
    if is_root || normpath(name.as_str()).trim_matches('/').is_empty() {
        refuse!("Refusing to make \"/\" absent");
    }
    Ok(path)
}
