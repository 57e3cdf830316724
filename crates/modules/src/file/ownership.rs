//! The functions that read and set owners and modes.

use std::os::unix::fs::MetadataExt;

use brine_value::Value;

use super::access::{Access, Mode, Owner, group_name, metadata, user_name};
use super::outcome::refuse;
use super::path::{Name, is_taken};
use crate::error::Result;
use crate::function::{Context, functions};

functions!(
    /// The name of a file's owner.
    ///
    /// CLI Example: `salt '*' file.get_user /etc/passwd`
    #[function("file.get_user", Reads)]
    fn get_user(_: &mut Context, path: Name, #[default_to(true)] follow_symlinks: bool) -> Result<Value> {
        Ok(user_name(metadata(&path, follow_symlinks)?.uid()))
    }

    /// The name of a file's group.
    ///
    /// CLI Example: `salt '*' file.get_group /etc/passwd`
    #[function("file.get_group", Reads)]
    fn get_group(_: &mut Context, path: Name, #[default_to(true)] follow_symlinks: bool) -> Result<Value> {
        Ok(group_name(metadata(&path, follow_symlinks)?.gid()))
    }

    /// The id of a file's owner.
    ///
    /// CLI Example: `salt '*' file.get_uid /etc/passwd`
    #[function("file.get_uid", Reads)]
    fn get_uid(_: &mut Context, path: Name, #[default_to(true)] follow_symlinks: bool) -> Result<u32> {
        Ok(metadata(&path, follow_symlinks)?.uid())
    }

    /// The id of a file's group.
    ///
    /// CLI Example: `salt '*' file.get_gid /etc/passwd`
    #[function("file.get_gid", Reads)]
    fn get_gid(_: &mut Context, path: Name, #[default_to(true)] follow_symlinks: bool) -> Result<u32> {
        Ok(metadata(&path, follow_symlinks)?.gid())
    }

    /// A file's mode, as four octal digits.
    ///
    /// CLI Example: `salt '*' file.get_mode /etc/passwd`
    #[function("file.get_mode", Reads)]
    fn get_mode(_: &mut Context, path: Name, #[default_to(true)] follow_symlinks: bool) -> Result<String> {
        Ok(Mode::of(&metadata(&path, follow_symlinks)?).to_string())
    }

    /// A user's id, or an empty string.
    ///
    /// CLI Example: `salt '*' file.user_to_uid root`
    #[function("file.user_to_uid", Reads)]
    fn user_to_uid(_: &mut Context, user: Value) -> Result<Value> {
        Ok(Owner::user(user).id.map_or("".into(), Value::from))
    }

    /// A group's id, or an empty string.
    ///
    /// CLI Example: `salt '*' file.group_to_gid root`
    #[function("file.group_to_gid", Reads)]
    fn group_to_gid(_: &mut Context, group: Value) -> Result<Value> {
        Ok(Owner::group(group).id.map_or("".into(), Value::from))
    }

    /// A user's name, or the id if it has none.
    ///
    /// CLI Example: `salt '*' file.uid_to_user 0`
    #[function("file.uid_to_user", Reads)]
    fn uid_to_user(_: &mut Context, uid: u64) -> Result<Value> {
        Ok(u32::try_from(uid).map_or(uid.into(), user_name))
    }

    /// A group's name, or the id if it has none.
    ///
    /// CLI Example: `salt '*' file.gid_to_group 0`
    #[function("file.gid_to_group", Reads)]
    fn gid_to_group(_: &mut Context, gid: u64) -> Result<Value> {
        Ok(u32::try_from(gid).map_or(gid.into(), group_name))
    }

    /// Sets a file's mode, and returns it.
    ///
    /// CLI Example: `salt '*' file.set_mode /etc/app.conf 0640`
    #[function("file.set_mode", Changes)]
    fn set_mode(_: &mut Context, path: Name, mode: Mode) -> Result<String> {
        if !path.exists() {
            refuse!("{path}: File not found");
        }
        mode.set(&path).map(|()| mode.to_string())
    }

    /// Sets a file's owner and group.
    ///
    /// CLI Example: `salt '*' file.chown /etc/app.conf root adm`
    #[function("file.chown", Changes)]
    fn chown(_: &mut Context, path: Name, user: Value, group: Value) -> Result<Option<String>> {
        set_owners(&path, user, group, path.exists())
    }

    /// Sets the owner and group of a file, or of a link itself.
    ///
    /// CLI Example: `salt '*' file.lchown /opt/app root adm`
    #[function("file.lchown", Changes)]
    fn lchown(_: &mut Context, path: Name, user: Value, group: Value) -> Result<Option<String>> {
        set_owners(&path, user, group, false)
    }

    /// Sets a file's group.
    ///
    /// CLI Example: `salt '*' file.chgrp /etc/app.conf adm`
    #[function("file.chgrp", Changes)]
    fn chgrp(_: &mut Context, path: Name, group: Value) -> Result<Option<String>> {
        set_owners(&path, Value::Null, group, path.exists())
    }
);

/// As in Salt, a problem is returned as text, and the kernel clears the set-id bits.
fn set_owners(path: &Name, user: Value, group: Value, follow_symlinks: bool) -> Result<Option<String>> {
    let access = Access::new(Some(user), Some(group), None);
    let mut problems: String =
        access.unknown_accounts().map(|(kind, _)| format!("{kind} does not exist\n")).collect();
    if !is_taken(path) {
        problems += "File not found";
    }
    match follow_symlinks {
        _ if !problems.is_empty() => return Ok(Some(problems)),
        true => fs_err::os::unix::fs::chown(path, access.uid(), access.gid())?,
        false => fs_err::os::unix::fs::lchown(path, access.uid(), access.gid())?,
    }
    Ok(None)
}
