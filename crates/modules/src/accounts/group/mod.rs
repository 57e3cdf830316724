//! `group`: the host's groups, changed through the shadow suite.

pub mod states;

use brine_value::Map;

use super::arguments::{Id, Name, Names};
use super::attempt::{Attempt, flags};
use super::database::{Database, Group};
use crate::cmd::options::Blank;
use crate::error::Result;
use crate::function::{Context, functions};

functions!(
    /// Creates a group. `non_unique` lets it share its gid, and `local` uses libuser's `lgroupadd`.
    ///
    /// CLI Example: `salt '*' group.add deploy 3000`
    #[function("group.add", Changes)]
    fn add(
        cx: &mut Context,
        name: Name,
        gid: Blank<Id>,
        #[default_to(false)] system: bool,
        root: Database,
        #[default_to(false)] non_unique: bool,
        #[default_to(false)] local: bool,
    ) -> Result<Attempt> {
        let mut options = flags([(system, "-r"), (non_unique && gid.0.is_some() && !local, "-o")]);
        options.extend(gid.0.map(|Id(gid)| format!("--gid={gid}")));
        Ok(root.run_either(cx, "groupadd", local, &options, &name)?.into())
    }

    /// Removes a group.
    ///
    /// CLI Example: `salt '*' group.delete deploy`
    #[function("group.delete", Changes)]
    fn delete(
        cx: &mut Context,
        name: Name,
        root: Database,
        #[default_to(false)] local: bool,
    ) -> Result<Attempt> {
        Ok(root.run_either(cx, "groupdel", local, &[], &name)?.into())
    }

    /// Gives a group's gid and members, or an empty dictionary if there is no such group.
    ///
    /// CLI Example: `salt '*' group.info deploy`
    #[function("group.info", Reads)]
    fn info(_: &mut Context, name: String, root: Database) -> Result<Map> {
        Ok(root.group(&name)?.map(Group::describe).unwrap_or_default())
    }

    /// Gives `group.info` for every group.
    ///
    /// CLI Example: `salt '*' group.getent`
    #[function("group.getent", Reads)]
    fn getent(cx: &mut Context, #[default_to(false)] _refresh: bool, root: Database) -> Result<Vec<Map>> {
        Ok(root.groups(cx)?.into_iter().map(Group::describe).collect())
    }

    /// Changes a group's gid. Files keep the old one.
    ///
    /// CLI Example: `salt '*' group.chgid deploy 3001`
    #[function("group.chgid", Changes)]
    fn chgid(
        cx: &mut Context,
        name: Name,
        gid: Id,
        root: Database,
        #[default_to(false)] non_unique: bool,
    ) -> Result<Attempt> {
        if root.group(&name)?.is_some_and(|group| group.gid == gid.0) {
            return Ok(Attempt::DONE);
        }
        let options = flags([(non_unique, "-o"), (true, &format!("--gid={}", gid.0))]);
        Ok(root.run(cx, "groupmod", &options, &name)?.into())
    }

    /// Adds a user to a group.
    ///
    /// CLI Example: `salt '*' group.adduser deploy ada`
    #[function("group.adduser", Changes)]
    fn adduser(cx: &mut Context, name: Name, username: Name, root: Database) -> Result<Attempt> {
        Ok(root.run(cx, "gpasswd", &[format!("--add={username}")], &name)?.into())
    }

    /// Takes a user out of a group.
    ///
    /// CLI Example: `salt '*' group.deluser deploy ada`
    #[function("group.deluser", Changes)]
    fn deluser(cx: &mut Context, name: Name, username: Name, root: Database) -> Result<Attempt> {
        if !root.group(&name)?.is_some_and(|group| group.members.contains(&username.0)) {
            return Ok(Attempt::DONE);
        }
        Ok(root.run(cx, "gpasswd", &[format!("--delete={username}")], &name)?.into())
    }

    /// Replaces a group's members.
    ///
    /// CLI Example: `salt '*' group.members deploy ada,grace`
    #[function("group.members", Changes)]
    fn members(cx: &mut Context, name: Name, members_list: Names, root: Database) -> Result<Attempt> {
        Ok(root.run(cx, "gpasswd", &[format!("--members={}", members_list.0.join(","))], &name)?.into())
    }
);
