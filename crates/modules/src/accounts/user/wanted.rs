//! What `user.present` wants, and how an existing user differs from that.

use std::collections::BTreeSet;
use std::path::Path;

use brine_value::{Map, Value};

use super::password::Password;
use super::{Gecos, NewUser};
use crate::accounts::arguments::{Field, Id, Name, NameOrId, Names};
use crate::accounts::attempt::flags;
use crate::accounts::database::{Database, GECOS_FIELDS, User};
use crate::accounts::home;
use crate::cmd::options::Blank;
use crate::error::Result;
use crate::function::{Context, argument_group};

argument_group!(
    pub struct Wanted {
        pub name: Name,
        uid: Blank<Id>,
        gid: Blank<NameOrId>,
        usergroup: Option<bool>,
        groups: Blank<Names>,
        optional_groups: Blank<Names>,
        #[default_to(true)]
        remove_groups: bool,
        home: Blank<Field>,
        #[default_to(true)]
        pub createhome: bool,
        #[default_to(false)]
        persist_home: bool,
        pub password: Password,
        shell: Blank<Field>,
        #[default_to(true)]
        unique: bool,
        #[default_to(false)]
        system: bool,
        gecos: Gecos,
        #[default_to(false)]
        nologinit: bool,
        #[default_to(false)]
        allow_uid_change: bool,
        #[default_to(false)]
        allow_gid_change: bool,
        #[default_to(false)]
        local: bool,
        // These are for BSD and Windows.
        _loginclass: Option<Value>,
        _win_homedrive: Option<Value>,
        _win_profile: Option<Value>,
        _win_logonscript: Option<Value>,
        _win_description: Option<Value>,
    }
);

impl Wanted {
    pub fn validate(&self) -> Result<()> {
        self.gecos.validate().and_then(|()| self.password.validate())
    }

    pub fn database(&self) -> Database {
        Database::of_host(self.local)
    }

    /// Drops the groups that do not exist, and gives those of them that are not optional.
    pub fn take_missing_groups(&mut self) -> Result<Vec<String>> {
        let take_missing = |given: &mut Blank<Names>| {
            let mut missing = Vec::new();
            if let Some(Names(names)) = &mut given.0 {
                for name in std::mem::take(names) {
                    let exists = Database::default().group(&name)?.is_some();
                    if exists { names.push(name) } else { missing.push(name) }
                }
            }
            Ok(missing)
        };
        take_missing(&mut self.optional_groups).and_then(|_| take_missing(&mut self.groups))
    }

    /// With Salt's keys, in Salt's order.
    pub fn differences(&self, user: &User) -> Result<Map> {
        let mut differences = Map::new();
        let mut note =
            |key, value: Option<Value>| differences.extend(value.map(|value| (Value::from(key), value)));
        note("uid", self.new_uid(user).map(|uid| uid.0.into()));
        note(
            "gid",
            self.new_gid(user)?.map(|gid| match gid {
                NameOrId::Name(name) => name.0.into(),
                NameOrId::Id(id) => id.into(),
            }),
        );
        note("groups", self.new_groups(user)?.map(Value::from));
        note("home", changed(&self.home, &user.home).map(|home| home.0.into()));
        note("homeDoesNotExist", self.missing_home(user).map(Value::from));
        note("shell", changed(&self.shell, &user.shell).map(|shell| shell.0.into()));
        differences.extend(self.password.differences(self.password.entry(&self.name)?.as_ref()));
        for ((key, new), old) in GECOS_FIELDS.into_iter().zip(self.gecos.parts()).zip(&user.gecos) {
            differences.extend(new.filter(|new| new != old).map(|new| (key.into(), new.into())));
        }
        Ok(differences)
    }

    /// A line for each change of an id that is not allowed.
    pub fn forbidden_changes(&self, user: &User) -> Result<Vec<String>> {
        let uid = self.new_uid(user).filter(|_| !self.allow_uid_change).map(|uid| uid.0.to_string());
        let gid = self.new_gid(user)?.filter(|_| !self.allow_gid_change).map(|gid| gid.to_string());
        let describe = |(kind, old, new): (&str, u32, Option<String>)| {
            Some(format!(
                "- Changing {kind} ({old} -> {}) not permitted, set allow_{kind}_change to True to force this \
                 change. Note that this will not change file ownership.",
                new?
            ))
        };
        Ok([("uid", user.uid, uid), ("gid", user.gid, gid)].into_iter().filter_map(describe).collect())
    }

    /// Makes the user, and gives them their groups and password.
    pub fn create(&self, cx: &mut Context) -> Result<()> {
        let [fullname, roomnumber, workphone, homephone, other] =
            self.gecos.parts().map(|part| part.map(|text| Field(text.into())));
        let new = NewUser {
            name: self.name.clone(),
            uid: self.uid.clone(),
            gid: self.gid.clone(),
            groups: Blank(Some(Names(self.listed_groups().cloned().collect()))),
            home: self.home.clone(),
            shell: self.shell.clone(),
            unique: self.unique,
            system: self.system,
            gecos: Gecos { fullname, roomnumber, workphone, homephone, other },
            createhome: self.createhome,
            _loginclass: None,
            nologinit: self.nologinit,
            root: Database::default(),
            usergroup: self.usergroup,
            local: self.local,
        };
        super::add(cx, new)?.checked()?;
        self.password.converge(cx, &self.name)
    }

    /// Tries each change, so that a refused one does not hold up, say, a lock. Gives the outcome of each.
    pub fn update(&self, cx: &mut Context, user: &User) -> Result<Vec<Result<()>>> {
        let (name, host) = (|| self.name.clone(), Database::default);
        let (gid, groups) = (self.new_gid(user)?, self.new_groups(user)?);
        let password = self.password.converge(cx, &self.name);
        let attempts = [
            self.new_uid(user).map(|uid| {
                let option = format!("--uid={}", uid.0);
                let options = flags([(!self.unique, "-o"), (true, &option)]);
                super::modify_unless(false, cx, &host(), &self.name, &options)
            }),
            gid.map(|gid| super::chgid(cx, name(), gid, host())),
            changed(&self.home, &user.home)
                .map(|home| super::chhome(cx, name(), home, self.persist_home, host())),
            changed(&self.shell, &user.shell).map(|shell| super::chshell(cx, name(), shell, host())),
            Some(self.gecos.set(cx, &host(), &self.name)),
            groups.map(|groups| super::chgroups(cx, name(), Names(groups), !self.remove_groups, host())),
        ];
        let user = self.database().existing_user(&self.name)?;
        let home = self.missing_home(&user).map(|path| home::create(Path::new(path), &user));
        Ok(attempts
            .into_iter()
            .flatten()
            .map(|attempt| attempt?.checked())
            .chain([password])
            .chain(home)
            .collect())
    }

    pub fn missing_home<'a>(&'a self, user: &'a User) -> Option<&'a str> {
        let home = self.home.0.as_ref().map_or(&user.home, |home| &home.0);
        (self.createhome && !Path::new(home).is_dir()).then_some(home)
    }

    fn new_uid(&self, user: &User) -> Option<Id> {
        self.uid.0.filter(|uid| uid.0 != user.uid)
    }

    fn new_gid(&self, user: &User) -> Result<Option<NameOrId>> {
        let host = Database::default();
        let has_own = self.usergroup == Some(true) && host.group(&self.name)?.is_some();
        let own = has_own.then(|| NameOrId::Name(self.name.clone()));
        for group in own.iter().chain(&self.gid.0) {
            if host.gid_of(group)? == Some(user.gid) {
                return Ok(None);
            }
        }
        Ok(own.or_else(|| self.gid.0.clone()))
    }

    fn listed_groups(&self) -> impl Iterator<Item = &String> {
        self.groups.0.iter().chain(&self.optional_groups.0).flat_map(|names| &names.0)
    }

    /// The supplementary groups, if they must change. They are compared by gid, which several names may share.
    fn new_groups(&self, user: &User) -> Result<Option<Vec<String>>> {
        let host = Database::default();
        let current = self.database().groups_of(user)?;
        let mut wanted: BTreeSet<_> = self.listed_groups().collect();
        if !self.remove_groups || (self.groups.0.is_none() && wanted.is_empty()) {
            wanted.extend(&current);
        }
        let primary = self.new_gid(user)?.map_or(Ok(Some(user.gid)), |gid| host.gid_of(&gid))?;
        let (mut names, mut wanted_ids, mut current_ids) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for name in wanted {
            if let Some(group) = host.group(name)?.filter(|group| Some(group.gid) != primary) {
                names.push(name.clone());
                wanted_ids.insert(group.gid);
            }
        }
        // Nobody is taken out of the group of their own name for that alone.
        for name in current.iter().filter(|name| **name != user.name || names.contains(name)) {
            let gid = host.group(name)?.map(|group| group.gid);
            current_ids.extend(gid.filter(|gid| Some(*gid) != primary && *gid != user.gid));
        }
        Ok((wanted_ids != current_ids).then_some(names))
    }
}

fn changed(wanted: &Blank<Field>, current: &str) -> Option<Field> {
    wanted.0.clone().filter(|wanted| wanted.0 != current)
}
