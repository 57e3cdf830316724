//! Owners and modes.

use std::fs::{Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use brine_value::{Map, Value};
use nix::unistd::{Gid, Group, Uid, User};

use super::outcome::refuse;
use crate::error::{Error, Result};
use crate::function::FromValue;

/// What is asked for. A part that is `None` is left as it is.
#[derive(Clone, Default)]
pub struct Access {
    pub user: Option<Owner>,
    pub group: Option<Owner>,
    pub mode: Option<Mode>,
}

/// A user or a group.
#[derive(Clone)]
pub struct Owner {
    pub given: Value,
    /// `None` if there is no such account. `test=True` lets that pass, as an earlier state may add it.
    pub id: Option<u32>,
}

/// Permission bits. Their digits are octal, whether they come as a string or as a number.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Mode(pub u32);

impl Access {
    pub fn new(user: Option<Value>, group: Option<Value>, mode: Option<Mode>) -> Self {
        let is_set = |owner: &Value| owner.as_int().is_some() || owner.is_truthy();
        Self {
            user: user.filter(is_set).map(Owner::user),
            group: group.filter(is_set).map(Owner::group),
            mode,
        }
    }

    /// That of an existing file.
    pub fn of(found: &Metadata) -> Self {
        let owner = |given, id| Some(Owner { given, id: Some(id) });
        Self {
            user: owner(user_name(found.uid()), found.uid()),
            group: owner(group_name(found.gid()), found.gid()),
            mode: Some(Mode::of(found)),
        }
    }

    /// The user defaults to the minion's, and the group to that user's own.
    pub fn or_own(mut self) -> Self {
        let user = self.user.get_or_insert_with(|| Owner::user(user_name(Uid::effective().as_raw())));
        self.group.get_or_insert_with(|| {
            let account = user.id.and_then(|id| User::from_uid(Uid::from_raw(id)).ok()?);
            Owner::group(group_name(account.map_or(0, |account| account.gid.as_raw())))
        });
        self
    }

    pub fn with_mode(&self, mode: Option<Mode>) -> Self {
        Self { mode, ..self.clone() }
    }

    pub fn uid(&self) -> Option<u32> {
        self.user.as_ref()?.id
    }

    pub fn gid(&self) -> Option<u32> {
        self.group.as_ref()?.id
    }

    /// `("User", name)` and `("Group", name)`, for those that do not exist.
    pub fn unknown_accounts(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        let owners = [("User", &self.user), ("Group", &self.group)].into_iter();
        owners.filter_map(|(kind, owner)| Some((kind, &owner.as_ref().filter(|it| it.id.is_none())?.given)))
    }

    pub fn require_accounts(&self) -> Result<()> {
        let describe =
            |(kind, name)| format!("{kind} {name} is not available{}", if kind == "User" { " " } else { "" });
        let problems: String = self.unknown_accounts().map(describe).collect();
        if problems.is_empty() { Ok(()) } else { Err(Error::Execution(problems)) }
    }

    /// Salt's `changes` for bringing `found` into line. A link has no mode of its own.
    pub fn differences(&self, found: &Metadata) -> Map {
        let mut changes = Map::new();
        for (key, owner, id) in [("user", &self.user, found.uid()), ("group", &self.group, found.gid())] {
            if let Some(owner) = owner.as_ref().filter(|owner| owner.id != Some(id)) {
                changes.set(key, owner.given.clone());
            }
        }
        if let Some(mode) = self.mode.filter(|mode| *mode != Mode::of(found) && !found.is_symlink()) {
            changes.set("mode", mode.to_string());
        }
        changes
    }

    pub fn apply(&self, path: &Path, follow_symlinks: bool, changes: &mut Map) -> Result<()> {
        self.require_accounts()?;
        let found = metadata(path, follow_symlinks)?;
        let mut pending = self.differences(&found);
        let (old, mode_change) = (Mode::of(&found), pending.remove_str("mode"));
        let new = self.mode.unwrap_or(old);
        let has_new_owner = !pending.is_empty();
        if has_new_owner && found.is_symlink() {
            fs_err::os::unix::fs::lchown(path, self.uid(), self.gid())?;
        } else if has_new_owner {
            // In between, neither the old owners nor the new get more than they are meant to have.
            Mode(old.0 & new.0).set(path)?;
            if let Err(error) = fs_err::os::unix::fs::chown(path, self.uid(), self.gid()) {
                old.set(path)?;
                return Err(error.into());
            }
        }
        changes.extend(pending);
        // A change of owner clears the set-id bits.
        if !found.is_symlink() && (has_new_owner || mode_change.is_some()) {
            new.set(path)?;
        }
        changes.extend(mode_change.map(|mode| ("mode".into(), mode)));
        Ok(())
    }
}

impl Owner {
    pub fn user(given: Value) -> Self {
        Self::look_up(given, |name| Some(User::from_name(name).ok()??.uid.as_raw()))
    }

    pub fn group(given: Value) -> Self {
        Self::look_up(given, |name| Some(Group::from_name(name).ok()??.gid.as_raw()))
    }

    fn look_up(given: Value, by_name: fn(&str) -> Option<u32>) -> Self {
        let id = match &given {
            Value::Int(id) => u32::try_from(*id).ok(),
            name => by_name(&name.to_string()),
        };
        Self { given, id }
    }
}

impl Mode {
    pub fn of(found: &Metadata) -> Self {
        Self(found.mode() & 0o7777)
    }

    /// For the folders above a file: whoever has any access to the file may enter them.
    pub fn for_folders(self) -> Self {
        let classes = [0o700, 0o070, 0o007].into_iter().filter(|class| self.0 & class != 0);
        Self(classes.fold(self.0 & 0o777, |bits, class| bits | (class & 0o111)))
    }

    pub fn set(self, path: &Path) -> Result<()> {
        Ok(fs_err::set_permissions(path, Permissions::from_mode(self.0))?)
    }
}

impl FromValue for Mode {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let digits = value.to_string().replace("0o", "0");
        let bits = u32::from_str_radix(digits.trim_matches(['"', '\'']), 8).ok();
        bits.filter(|bits| *bits <= 0o7777).map(Self).ok_or("up to four octal digits, such as '0644'")
    }
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:04o}", self.0)
    }
}

pub fn metadata(path: &Path, follow_symlinks: bool) -> Result<Metadata> {
    let followed = follow_symlinks.then(|| path.metadata().ok()).flatten();
    match followed.map_or_else(|| fs_err::symlink_metadata(path), Ok) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            refuse!("Path not found: {}", path.display())
        }
        found => Ok(found?),
    }
}

/// The number itself, if it has no name.
pub fn user_name(id: u32) -> Value {
    User::from_uid(Uid::from_raw(id)).ok().flatten().map_or(id.into(), |user| user.name.into())
}

/// The number itself, if it has no name.
pub fn group_name(id: u32) -> Value {
    Group::from_gid(Gid::from_raw(id)).ok().flatten().map_or(id.into(), |group| group.name.into())
}
