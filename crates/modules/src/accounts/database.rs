//! Where accounts are kept: looking them up, and running the programs that change them.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};
use nix::errno::Errno;
use nix::unistd::{self, Gid};

use super::arguments::{Name, NameOrId};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};
use crate::process::{Output, Tool};

pub const GECOS_FIELDS: [&str; 5] = ["fullname", "roomnumber", "workphone", "homephone", "other"];

/// Salt's `root` argument: the account files under that folder, or without it all the host's name services.
#[derive(Clone, Default)]
pub struct Database {
    root: Option<PathBuf>,
}

#[derive(Clone)]
pub struct User {
    pub name: String,
    passwd: String,
    pub uid: u32,
    pub gid: u32,
    /// In the order of [`GECOS_FIELDS`].
    pub gecos: [String; 5],
    pub home: String,
    pub shell: String,
}

pub struct Group {
    pub name: String,
    passwd: String,
    pub gid: u32,
    pub members: Vec<String>,
}

impl Database {
    /// For a state's `local` argument.
    pub fn of_host(is_local: bool) -> Self {
        Self { root: is_local.then(|| "/".into()) }
    }

    pub fn user(&self, name: &str) -> Result<Option<User>> {
        if self.root.is_some() {
            return Ok(self.records("passwd", User::parse)?.into_iter().find(|user| user.name == name));
        }
        Ok(found(name, unistd::User::from_name(name))?.map(|user| User {
            passwd: user.passwd.to_string_lossy().into(),
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            gecos: split_gecos(&user.gecos.to_string_lossy()),
            home: user.dir.to_string_lossy().into(),
            shell: user.shell.to_string_lossy().into(),
            name: user.name,
        }))
    }

    pub fn existing_user(&self, name: &str) -> Result<User> {
        self.user(name)?.ok_or_else(|| Error::Execution(format!("User '{name}' does not exist")))
    }

    pub fn group(&self, name: &str) -> Result<Option<Group>> {
        if self.root.is_some() {
            return Ok(self.records("group", Group::parse)?.into_iter().find(|group| group.name == name));
        }
        Ok(found(name, unistd::Group::from_name(name))?.map(Group::from))
    }

    pub fn group_with_id(&self, gid: u32) -> Result<Option<Group>> {
        if self.root.is_some() {
            return Ok(self.records("group", Group::parse)?.into_iter().find(|group| group.gid == gid));
        }
        Ok(found(&gid.to_string(), unistd::Group::from_gid(gid.into()))?.map(Group::from))
    }

    pub fn gid_of(&self, group: &NameOrId) -> Result<Option<u32>> {
        match group {
            NameOrId::Id(gid) => Ok(Some(*gid)),
            NameOrId::Name(name) => Ok(self.group(name)?.map(|group| group.gid)),
        }
    }

    pub fn users(&self, cx: &Context) -> Result<Vec<User>> {
        self.enumerate(cx, "passwd", User::parse)
    }

    pub fn groups(&self, cx: &Context) -> Result<Vec<Group>> {
        self.enumerate(cx, "group", Group::parse)
    }

    /// Sorted, with the primary group, and with every local name of a gid that has several.
    pub fn groups_of(&self, user: &User) -> Result<Vec<String>> {
        let local = self.records("group", Group::parse)?;
        let gids: Vec<u32> = if self.root.is_some() {
            let listing = local.iter().filter(|group| group.members.contains(&user.name));
            listing.map(|group| group.gid).chain([user.gid]).collect()
        } else {
            let name = CString::new(user.name.as_str()).unwrap_or_default();
            let gids = found(&user.name, unistd::getgrouplist(&name, user.gid.into()).map(Some))?;
            gids.into_iter().flatten().map(Gid::as_raw).collect()
        };
        let mut names = BTreeSet::new();
        for gid in gids {
            let mut listed = local.iter().filter(|group| group.gid == gid).peekable();
            match listed.peek() {
                Some(_) => names.extend(listed.map(|group| group.name.clone())),
                None => names.extend(self.group_with_id(gid)?.map(|group| group.name)),
            }
        }
        Ok(names.into_iter().collect())
    }

    /// The return of `user.info`.
    pub fn describe(&self, user: &User) -> Result<Map> {
        let mut info = map! {
            "gid" => user.gid,
            "groups" => self.groups_of(user)?,
            "home" => user.home.as_str(),
            "name" => user.name.as_str(),
            "passwd" => user.passwd.as_str(),
            "shell" => user.shell.as_str(),
            "uid" => user.uid,
        };
        info.extend(GECOS_FIELDS.into_iter().zip(user.gecos.clone()).collect::<Map>());
        Ok(info)
    }

    /// The well-formed lines of a file in `etc`.
    pub fn records<T>(&self, file: &str, parse: fn(&[&str]) -> Option<T>) -> Result<Vec<T>> {
        match fs_err::read(self.root.as_deref().unwrap_or(Path::new("/")).join("etc").join(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            bytes => Ok(parse_lines(&String::from_utf8_lossy(&bytes?), parse)),
        }
    }

    /// libc's own enumeration has one cursor for the whole process, which jobs would share.
    fn enumerate<T>(&self, cx: &Context, file: &str, parse: fn(&[&str]) -> Option<T>) -> Result<Vec<T>> {
        match Tool::find("getent") {
            Ok(getent) if self.root.is_none() => {
                Ok(parse_lines(&getent.args([file]).run(cx)?.checked()?, parse))
            }
            _ => self.records(file, parse),
        }
    }

    /// A program of the shadow suite. They look for `--root` even among values, so write those as `--name=value`.
    pub fn tool(&self, program: &str) -> Result<Tool> {
        let root = self.root.as_ref().filter(|root| root.parent().is_some());
        Ok(Tool::find(program)?.args(root.iter().flat_map(|root| ["--root".into(), root.to_string_lossy()])))
    }

    pub fn run(&self, cx: &Context, program: &str, options: &[String], name: &Name) -> Result<Output> {
        self.tool(program)?.args(options).operands([&name.0]).run(cx)
    }

    /// With `is_local`, runs libuser's twin of the program.
    pub fn run_either(
        &self,
        cx: &Context,
        program: &str,
        is_local: bool,
        options: &[String],
        name: &Name,
    ) -> Result<Output> {
        if is_local {
            return Tool::find(&format!("l{program}"))?.args(options).operands([&name.0]).run(cx);
        }
        self.run(cx, program, options, name)
    }
}

/// Name services say "no such name" in several ways. Any other error must not pass for an absent account.
fn found<T>(name: &str, answer: nix::Result<Option<T>>) -> Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ESRCH | Errno::UnknownErrno) => Ok(None),
        other => other.map_err(|error| Error::Execution(format!("Unable to look up '{name}': {error}"))),
    }
}

fn parse_lines<T>(text: &str, parse: fn(&[&str]) -> Option<T>) -> Vec<T> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| parse(&line.split(':').collect::<Vec<_>>())).collect()
}

fn split_gecos(text: &str) -> [String; 5] {
    let mut parts = text.splitn(GECOS_FIELDS.len(), ',');
    std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned())
}

impl FromValue for Database {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match Option::<String>::from_value(value)? {
            Some(root) if !root.starts_with('/') => Err("an absolute path"),
            root => Ok(Self { root: root.map(PathBuf::from) }),
        }
    }
}

impl User {
    fn parse(fields: &[&str]) -> Option<Self> {
        let &[name, passwd, uid, gid, gecos, home, shell] = fields else { return None };
        Some(Self {
            name: name.into(),
            passwd: passwd.into(),
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            gecos: split_gecos(gecos),
            home: home.into(),
            shell: shell.into(),
        })
    }
}

impl Group {
    fn parse(fields: &[&str]) -> Option<Self> {
        let &[name, passwd, gid, members] = fields else { return None };
        let members =
            members.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
        Some(Self { name: name.into(), passwd: passwd.into(), gid: gid.parse().ok()?, members })
    }

    /// The return of `group.info`.
    pub fn describe(self) -> Map {
        map! { "name" => self.name, "passwd" => self.passwd, "gid" => self.gid, "members" => self.members }
    }
}

impl From<unistd::Group> for Group {
    fn from(group: unistd::Group) -> Self {
        let passwd = group.passwd.to_string_lossy().into();
        Self { name: group.name, passwd, gid: group.gid.as_raw(), members: group.mem }
    }
}
