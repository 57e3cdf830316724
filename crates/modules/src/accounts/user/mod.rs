//! `user`: the host's users, changed through the shadow suite.

mod gecos;
mod password;
pub mod states;
mod wanted;

use std::collections::BTreeSet;

use brine_value::{Map, Value};

use self::gecos::Gecos;
use super::arguments::{Field, Id, Name, NameOrId, Names};
use super::attempt::{Attempt, flags};
use super::database::Database;
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{Context, argument_group, functions};

/// The exit code of `userdel` when it removed the user but not all their files.
const FILES_NOT_REMOVED: i32 = 12;

argument_group!(
    pub struct NewUser {
        name: Name,
        uid: Blank<Id>,
        gid: Blank<NameOrId>,
        groups: Blank<Names>,
        home: Blank<Field>,
        shell: Blank<Field>,
        #[default_to(true)]
        unique: bool,
        #[default_to(false)]
        system: bool,
        gecos: Gecos,
        #[default_to(true)]
        createhome: bool,
        // Only BSD has login classes.
        _loginclass: Option<Value>,
        #[default_to(false)]
        nologinit: bool,
        root: Database,
        usergroup: Option<bool>,
        #[default_to(false)]
        local: bool,
    }
);

functions!(
    /// Creates a user. `usergroup` says whether they get a group of their own name, `nologinit` keeps them out
    /// of lastlog, and `local` uses libuser's `luseradd`.
    ///
    /// CLI Example: `salt '*' user.add ada shell=/bin/bash groups=[sudo]`
    #[function("user.add", Changes)]
    fn add(cx: &mut Context, user: NewUser) -> Result<Attempt> {
        if let Err(error) = user.create(cx)?.checked() {
            return Ok(Attempt::refused(error.into_text()));
        }
        let groups = user.groups.0.filter(|groups| !groups.0.is_empty());
        groups.map_or(Ok(Attempt::DONE), |groups| chgroups(cx, user.name, groups, false, user.root))
    }

    /// Removes a user. `remove` deletes their home and mail too, and `force` acts even if they are logged in.
    ///
    /// CLI Example: `salt '*' user.delete ada remove=True`
    #[function("user.delete", Changes)]
    fn delete(
        cx: &mut Context,
        name: Name,
        #[default_to(false)] remove: bool,
        #[default_to(false)] force: bool,
        root: Database,
        #[default_to(false)] local: bool,
    ) -> Result<Attempt> {
        let output =
            root.run_either(cx, "userdel", local, &flags([(remove, "-r"), (force && !local, "-f")]), &name)?;
        let lacked_only_mail =
            output.code == FILES_NOT_REMOVED && output.stderr.lines().all(|line| line.contains("/mail"));
        Ok(if lacked_only_mail { Attempt::DONE } else { output.into() })
    }

    /// Gives a user's ids, groups, home, shell and comment fields, or an empty dictionary if there is no such user.
    ///
    /// CLI Example: `salt '*' user.info root`
    #[function("user.info", Reads)]
    fn info(_: &mut Context, name: String, root: Database) -> Result<Map> {
        root.user(&name)?.map_or_else(|| Ok(Map::new()), |user| root.describe(&user))
    }

    /// Gives `user.info` for every user.
    ///
    /// CLI Example: `salt '*' user.getent`
    #[function("user.getent", Reads)]
    fn getent(cx: &mut Context, #[default_to(false)] _refresh: bool, root: Database) -> Result<Vec<Map>> {
        root.users(cx)?.iter().map(|user| root.describe(user)).collect()
    }

    /// Lists the names of all users.
    ///
    /// CLI Example: `salt '*' user.list_users`
    #[function("user.list_users", Reads)]
    fn list_users(cx: &mut Context, root: Database) -> Result<Vec<String>> {
        let mut names: Vec<_> = root.users(cx)?.into_iter().map(|user| user.name).collect();
        names.sort();
        Ok(names)
    }

    /// Lists a user's groups, with the primary one.
    ///
    /// CLI Example: `salt '*' user.list_groups ada`
    #[function("user.list_groups", Reads)]
    fn list_groups(_: &mut Context, name: String) -> Result<Vec<String>> {
        let host = Database::default();
        host.user(&name)?.map_or(Ok(Vec::new()), |user| host.groups_of(&user))
    }

    /// Gives the name of a user's primary group.
    ///
    /// CLI Example: `salt '*' user.primary_group ada`
    #[function("user.primary_group", Reads)]
    fn primary_group(_: &mut Context, name: String) -> Result<String> {
        let host = Database::default();
        let gid = host.existing_user(&name)?.gid;
        Ok(host.group_with_id(gid)?.map_or_else(|| gid.to_string(), |group| group.name))
    }

    /// Changes a user's uid. Only the files in their home follow.
    ///
    /// CLI Example: `salt '*' user.chuid ada 2001`
    #[function("user.chuid", Changes)]
    fn chuid(cx: &mut Context, name: Name, uid: Id, root: Database) -> Result<Attempt> {
        let is_done = root.existing_user(&name)?.uid == uid.0;
        modify_unless(is_done, cx, &root, &name, &[format!("--uid={}", uid.0)])
    }

    /// Changes a user's primary group.
    ///
    /// CLI Example: `salt '*' user.chgid ada 100`
    #[function("user.chgid", Changes)]
    fn chgid(cx: &mut Context, name: Name, gid: NameOrId, root: Database) -> Result<Attempt> {
        let is_done = Some(root.existing_user(&name)?.gid) == root.gid_of(&gid)?;
        modify_unless(is_done, cx, &root, &name, &[format!("--gid={gid}")])
    }

    /// Changes a user's login shell.
    ///
    /// CLI Example: `salt '*' user.chshell ada /bin/zsh`
    #[function("user.chshell", Changes)]
    fn chshell(cx: &mut Context, name: Name, shell: Field, root: Database) -> Result<Attempt> {
        let is_done = root.existing_user(&name)?.shell == shell.0;
        modify_unless(is_done, cx, &root, &name, &[format!("--shell={}", shell.0)])
    }

    /// Changes a user's home. With `persist`, its files move too.
    ///
    /// CLI Example: `salt '*' user.chhome ada /srv/ada persist=True`
    #[function("user.chhome", Changes)]
    fn chhome(
        cx: &mut Context,
        name: Name,
        home: Field,
        #[default_to(false)] persist: bool,
        root: Database,
    ) -> Result<Attempt> {
        let is_done = root.existing_user(&name)?.home == home.0;
        modify_unless(
            is_done,
            cx,
            &root,
            &name,
            &flags([(persist, "-m"), (true, &format!("--home={}", home.0))]),
        )
    }

    /// Replaces a user's supplementary groups, or with `append` adds to them.
    ///
    /// CLI Example: `salt '*' user.chgroups ada sudo,adm append=True`
    #[function("user.chgroups", Changes)]
    fn chgroups(
        cx: &mut Context,
        name: Name,
        groups: Names,
        #[default_to(false)] append: bool,
        root: Database,
    ) -> Result<Attempt> {
        let current = root.user(&name)?.map(|user| root.groups_of(&user)).transpose()?;
        let is_done =
            current.is_some_and(|current| current.iter().eq(groups.0.iter().collect::<BTreeSet<_>>()));
        let options = flags([(append, "-a"), (true, &format!("--groups={}", groups.0.join(",")))]);
        modify_unless(is_done, cx, &root, &name, &options)
    }

    /// Changes the full name in a user's comment field.
    ///
    /// CLI Example: `salt '*' user.chfullname ada 'Ada Lovelace'`
    #[function("user.chfullname", Changes)]
    fn chfullname(cx: &mut Context, name: Name, fullname: Field, root: Database) -> Result<Attempt> {
        Gecos { fullname: Some(fullname), ..Gecos::NONE }.set(cx, &root, &name)
    }

    /// Changes the room number in a user's comment field.
    ///
    /// CLI Example: `salt '*' user.chroomnumber ada 101`
    #[function("user.chroomnumber", Changes)]
    fn chroomnumber(cx: &mut Context, name: Name, roomnumber: Field, root: Database) -> Result<Attempt> {
        Gecos { roomnumber: Some(roomnumber), ..Gecos::NONE }.set(cx, &root, &name)
    }

    /// Changes the work phone in a user's comment field.
    ///
    /// CLI Example: `salt '*' user.chworkphone ada 555-0100`
    #[function("user.chworkphone", Changes)]
    fn chworkphone(cx: &mut Context, name: Name, workphone: Field, root: Database) -> Result<Attempt> {
        Gecos { workphone: Some(workphone), ..Gecos::NONE }.set(cx, &root, &name)
    }

    /// Changes the home phone in a user's comment field.
    ///
    /// CLI Example: `salt '*' user.chhomephone ada 555-0101`
    #[function("user.chhomephone", Changes)]
    fn chhomephone(cx: &mut Context, name: Name, homephone: Field, root: Database) -> Result<Attempt> {
        Gecos { homephone: Some(homephone), ..Gecos::NONE }.set(cx, &root, &name)
    }

    /// Changes the last part of a user's comment field, which alone may hold commas.
    ///
    /// CLI Example: `salt '*' user.chother ada 'on call'`
    #[function("user.chother", Changes)]
    fn chother(cx: &mut Context, name: Name, other: Field, root: Database) -> Result<Attempt> {
        Gecos { other: Some(other), ..Gecos::NONE }.set(cx, &root, &name)
    }

    /// Renames a user. Their home and group keep their names.
    ///
    /// CLI Example: `salt '*' user.rename ada lovelace`
    #[function("user.rename", Changes)]
    fn rename(cx: &mut Context, name: Name, new_name: Name, root: Database) -> Result<Attempt> {
        if root.user(&new_name)?.is_some() {
            return Err(Error::Execution(format!("User '{new_name}' already exists")));
        }
        root.existing_user(&name)?;
        Ok(root.run(cx, "usermod", &[format!("--login={new_name}")], &name)?.into())
    }

    /// Gives False, since Linux has no login classes.
    ///
    /// CLI Example: `salt '*' user.get_loginclass ada`
    #[function("user.get_loginclass", Instant)]
    fn get_loginclass(_: &mut Context, _name: String) -> Result<bool> {
        Ok(false)
    }

    /// Gives False, since Linux has no login classes.
    ///
    /// CLI Example: `salt '*' user.chloginclass ada staff`
    #[function("user.chloginclass", Instant)]
    fn chloginclass(_: &mut Context, _name: String, _loginclass: Value, _root: Database) -> Result<bool> {
        Ok(false)
    }
);

fn modify_unless(
    is_done: bool,
    cx: &Context,
    root: &Database,
    name: &Name,
    options: &[String],
) -> Result<Attempt> {
    if is_done { Ok(Attempt::DONE) } else { Ok(root.run(cx, "usermod", options, name)?.into()) }
}

impl NewUser {
    /// Without the supplementary groups.
    fn create(&self, cx: &Context) -> Result<Attempt> {
        self.gecos.validate()?;
        let mut gid = self.gid.0.clone();
        // useradd would try to create that group, and fail.
        let lists_own_group = self.groups.0.as_ref().is_some_and(|groups| groups.0.contains(&self.name.0));
        if gid.is_none()
            && self.usergroup.is_none()
            && lists_own_group
            && self.root.group(&self.name)?.is_some()
        {
            gid = Some(NameOrId::Name(self.name.clone()));
        }
        let mut options = flags([
            (self.usergroup == Some(true) && gid.is_none() && !self.local, "-U"),
            (self.usergroup == Some(false), if self.local { "-n" } else { "-N" }),
            (self.createhome && !self.local, "-m"),
            (!self.createhome, "-M"),
            (self.nologinit, "-l"),
            (!self.unique && self.uid.0.is_some(), "-o"),
            (self.system, "-r"),
        ]);
        let (home_option, gecos_option) =
            if self.local { ("--directory", "--gecos") } else { ("--home-dir", "--comment") };
        let gecos = Some(self.gecos.over(&Default::default())).filter(|text| !text.is_empty());
        options.extend(gecos.map(|text| format!("{gecos_option}={text}")));
        options.extend(self.home.0.as_ref().map(|home| format!("{home_option}={}", home.0)));
        options.extend(self.shell.0.as_ref().map(|shell| format!("--shell={}", shell.0)));
        options.extend(self.uid.0.map(|Id(uid)| format!("--uid={uid}")));
        options.extend(gid.map(|gid| format!("--gid={gid}")));
        Ok(self.root.run_either(cx, "useradd", self.local, &options, &self.name)?.into())
    }
}
