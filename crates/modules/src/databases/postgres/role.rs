//! Users and groups, which are both roles.

use brine_value::{Map, Value, json, map};

use super::password::Method;
use super::server::{Connection, Row, Server};
use super::{Names, clause, identifier, literal};
use crate::databases::Given;
use crate::databases::outcome::or_empty;
use crate::error::Result;
use crate::function::{Context, argument_group, functions};

/// What to set. `None` leaves the server's default, or what the role has.
pub struct Attributes {
    pub createdb: Option<bool>,
    pub createroles: Option<bool>,
    pub inherit: Option<bool>,
    pub login: Option<bool>,
    pub superuser: Option<bool>,
    pub replication: Option<bool>,
    pub connlimit: Option<i32>,
    pub encrypted: Method,
    /// `False` takes the password away.
    pub password: Option<Value>,
    pub valid_until: Given,
    pub groups: Names,
}

/// An attribute that is on or off.
pub struct Flag {
    pub argument: &'static str,
    /// Its key in `postgres.role_get`.
    pub key: &'static str,
    keyword: &'static str,
    pub wanted: Option<bool>,
}

argument_group!(
    pub struct Creation {
        createdb: Option<bool>,
        createroles: Option<bool>,
    }
);

argument_group!(
    pub struct UserTail {
        replication: Option<bool>,
        rolepassword: Option<Value>,
        valid_until: Given,
        groups: Names,
    }
);

argument_group!(
    pub struct GroupTail {
        superuser: Option<bool>,
        replication: Option<bool>,
        rolepassword: Option<Value>,
        groups: Names,
    }
);

functions!(
    /// Gives each role's attributes and groups, and with return_password=True the hash of its password.
    ///
    /// CLI Example: `salt '*' postgres.user_list`
    #[function("postgres.user_list", Reads)]
    fn user_list(
        cx: &mut Context,
        connection: Connection,
        runas: Given,
        #[default_to(false)] return_password: bool,
    ) -> Result<Value> {
        let server = connection.open(cx, runas)?;
        let roles = or_empty(cx, |cx| list(cx, &server, None, return_password).map(Some))?;
        Ok(roles.map_or(false.into(), Value::from))
    }

    /// Gives one entry of `postgres.user_list`, or None.
    ///
    /// CLI Example: `salt '*' postgres.role_get ada`
    #[function("postgres.role_get", Reads)]
    fn role_get(
        cx: &mut Context,
        name: String,
        connection: Connection,
        runas: Given,
        #[default_to(false)] return_password: bool,
    ) -> Result<Option<Map>> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| find(cx, &server, &name, return_password))
    }

    /// Says whether a role exists.
    ///
    /// CLI Example: `salt '*' postgres.user_exists ada`
    #[function("postgres.user_exists", Reads)]
    fn user_exists(cx: &mut Context, name: String, connection: Connection, runas: Given) -> Result<bool> {
        Ok(role_get(cx, name, connection, runas, false)?.is_some())
    }

    /// Creates a role that may log in. `rolepassword` is its password, and `password` that of the connection.
    ///
    /// CLI Example: `salt '*' postgres.user_create ada rolepassword=secret encrypted=scram-sha-256`
    #[function("postgres.user_create", Changes)]
    fn user_create(
        cx: &mut Context,
        username: String,
        connection: Connection,
        creation: Creation,
        inherit: Option<bool>,
        login: Option<bool>,
        connlimit: Option<i32>,
        encrypted: Method,
        superuser: Option<bool>,
        tail: UserTail,
        runas: Given,
    ) -> Result<bool> {
        let attributes = tail.complete(creation, encrypted, inherit, login.or(Some(true)), superuser);
        create_if_missing(cx, connection, runas, &username, &Attributes { connlimit, ..attributes })
    }

    /// Changes the given attributes of a role, and adds it to groups. rolepassword=False takes its password away.
    ///
    /// CLI Example: `salt '*' postgres.user_update ada createdb=True`
    #[function("postgres.user_update", Changes)]
    fn user_update(
        cx: &mut Context,
        username: String,
        connection: Connection,
        creation: Creation,
        encrypted: Method,
        superuser: Option<bool>,
        inherit: Option<bool>,
        login: Option<bool>,
        connlimit: Option<i32>,
        tail: UserTail,
        runas: Given,
    ) -> Result<bool> {
        let attributes = tail.complete(creation, encrypted, inherit, login, superuser);
        update_if_present(cx, connection, runas, &username, &Attributes { connlimit, ..attributes })
    }

    /// Drops a role.
    ///
    /// CLI Example: `salt '*' postgres.user_remove ada`
    #[function("postgres.user_remove", Changes)]
    fn user_remove(cx: &mut Context, username: String, connection: Connection, runas: Given) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| {
            Ok(find(cx, &server, &username, false)?.is_some()
                && remove(cx, &server, &username).map(|()| true)?)
        })
    }

    /// Creates a role that may not log in.
    ///
    /// CLI Example: `salt '*' postgres.group_create readers`
    #[function("postgres.group_create", Changes)]
    fn group_create(
        cx: &mut Context,
        groupname: String,
        connection: Connection,
        creation: Creation,
        encrypted: Method,
        login: Option<bool>,
        inherit: Option<bool>,
        tail: GroupTail,
        runas: Given,
    ) -> Result<bool> {
        create_if_missing(
            cx,
            connection,
            runas,
            &groupname,
            &tail.complete(creation, encrypted, inherit, login),
        )
    }

    /// Changes the given attributes of a role, and adds it to groups.
    ///
    /// CLI Example: `salt '*' postgres.group_update readers createdb=True`
    #[function("postgres.group_update", Changes)]
    fn group_update(
        cx: &mut Context,
        groupname: String,
        connection: Connection,
        creation: Creation,
        encrypted: Method,
        inherit: Option<bool>,
        login: Option<bool>,
        tail: GroupTail,
        runas: Given,
    ) -> Result<bool> {
        update_if_present(
            cx,
            connection,
            runas,
            &groupname,
            &tail.complete(creation, encrypted, inherit, login),
        )
    }

    /// Drops a role.
    ///
    /// CLI Example: `salt '*' postgres.group_remove readers`
    #[function("postgres.group_remove", Changes)]
    fn group_remove(
        cx: &mut Context,
        groupname: String,
        connection: Connection,
        runas: Given,
    ) -> Result<bool> {
        user_remove(cx, groupname, connection, runas)
    }
);

impl UserTail {
    fn complete(
        self,
        Creation { createdb, createroles }: Creation,
        encrypted: Method,
        inherit: Option<bool>,
        login: Option<bool>,
        superuser: Option<bool>,
    ) -> Attributes {
        let Self { replication, rolepassword: password, valid_until, groups } = self;
        Attributes {
            createdb,
            createroles,
            inherit,
            login,
            superuser,
            replication,
            connlimit: None,
            encrypted,
            password,
            valid_until,
            groups,
        }
    }
}

impl GroupTail {
    fn complete(
        self,
        creation: Creation,
        method: Method,
        inherit: Option<bool>,
        login: Option<bool>,
    ) -> Attributes {
        let Self { superuser, replication, rolepassword, groups } = self;
        let tail = UserTail { replication, rolepassword, valid_until: Given(None), groups };
        tail.complete(creation, method, inherit, login, superuser)
    }
}

impl Attributes {
    pub fn flags(&self) -> [Flag; 6] {
        let flag = |argument, key, keyword, wanted| Flag { argument, key, keyword, wanted };
        [
            flag("createdb", "can create databases", "CREATEDB", self.createdb),
            flag("inherit", "inherits privileges", "INHERIT", self.inherit),
            flag("login", "can login", "LOGIN", self.login),
            flag("createroles", "can create roles", "CREATEROLE", self.createroles),
            flag("replication", "replication", "REPLICATION", self.replication),
            flag("superuser", "superuser", "SUPERUSER", self.superuser),
        ]
    }

    /// Creates the role, or alters the one that was `found`. It names only the flags and groups that differ, since
    /// to name some of them takes a superuser.
    pub fn impose(&self, cx: &Context, server: &Server, name: &str, found: Option<&Map>) -> Result<()> {
        let role = identifier(name);
        let mut sql = format!("{} ROLE {role}", if found.is_some() { "ALTER" } else { "CREATE" });
        for flag in self.flags().iter().filter(|flag| flag.differs(found)) {
            sql += &format!(" {}{}", if flag.wanted == Some(true) { "" } else { "NO" }, flag.keyword);
        }
        sql.extend(self.connlimit.map(|limit| format!(" CONNECTION LIMIT {limit}")));
        if self.password == Some(false.into()) {
            sql += " PASSWORD NULL";
        } else if let Some(password) = self.new_password() {
            sql += &clause("PASSWORD", Some(&self.encrypted.hash(name, &password)?), literal);
        }
        sql += &clause("VALID UNTIL", self.valid_until.get(), literal);
        sql.extend(
            self.missing_groups(found).map(|group| format!("; GRANT {} TO {role}", identifier(group))),
        );
        server.execute(cx, &sql)
    }

    pub fn new_password(&self) -> Option<String> {
        let password = self.password.as_ref().filter(|it| it.as_bool().is_none())?.to_string();
        (!password.is_empty()).then_some(password)
    }

    pub fn missing_groups(&self, found: Option<&Map>) -> impl Iterator<Item = &str> {
        let joined = found.and_then(|role| role.get_str("groups")?.as_list()).unwrap_or_default();
        self.groups.0.iter().map(String::as_str).filter(|group| !joined.contains(&(*group).into()))
    }
}

impl Flag {
    pub fn differs(&self, found: Option<&Map>) -> bool {
        self.wanted.is_some() && self.wanted != found.and_then(|role| role.get_str(self.key)?.as_bool())
    }
}

fn create_if_missing(
    cx: &mut Context,
    to: Connection,
    runas: Given,
    name: &str,
    wanted: &Attributes,
) -> Result<bool> {
    let server = to.open(cx, runas)?;
    or_empty(cx, |cx| match find(cx, &server, name, false)? {
        Some(_) => Ok(false),
        None => wanted.impose(cx, &server, name, None).map(|()| true),
    })
}

fn update_if_present(
    cx: &mut Context,
    to: Connection,
    runas: Given,
    name: &str,
    wanted: &Attributes,
) -> Result<bool> {
    let server = to.open(cx, runas)?;
    or_empty(cx, |cx| match find(cx, &server, name, false)? {
        Some(found) => wanted.impose(cx, &server, name, Some(&found)).map(|()| true),
        None => Ok(false),
    })
}

pub fn remove(cx: &Context, server: &Server, name: &str) -> Result<()> {
    server.execute(cx, &format!("DROP ROLE {}", identifier(name)))
}

pub fn find(cx: &Context, server: &Server, name: &str, with_password: bool) -> Result<Option<Map>> {
    Ok(list(cx, server, Some(name), with_password)?.values().find_map(Value::as_map).cloned())
}

/// As `postgres.role_get` writes a time. Infinity is NULL.
pub fn expiry(time: &str) -> String {
    format!(r#"NULLIF(to_char({time}::timestamp(0), 'YYYY-MM-DD"T"HH24:MI:SS'), '')"#)
}

/// Only a superuser may read `pg_authid`.
fn list(cx: &Context, server: &Server, only: Option<&str>, with_password: bool) -> Result<Map> {
    let password =
        if with_password { "(SELECT rolpassword FROM pg_authid a WHERE a.oid = r.oid)" } else { "NULL" };
    let query = format!(
        "SELECT r.*, {} AS expiry, {password} AS hash,
        (SELECT json_agg(pg_get_userbyid(roleid)) FROM pg_auth_members WHERE member = r.oid) AS groups
        FROM pg_roles r{}",
        expiry("rolvaliduntil"),
        clause("WHERE rolname =", only, literal),
    );
    Ok(server
        .rows(cx, &query)?
        .iter()
        .map(|row| (row.text("rolname"), describe(row, with_password)))
        .collect())
}

fn describe(row: &Row, with_password: bool) -> Map {
    let mut role = map! {
        "superuser" => row.flag("rolsuper"),
        "inherits privileges" => row.flag("rolinherit"),
        "can create roles" => row.flag("rolcreaterole"),
        "can create databases" => row.flag("rolcreatedb"),
        "can update system catalogs" => Value::Null,
        "can login" => row.flag("rolcanlogin"),
        "replication" => row.flag("rolreplication"),
        "connections" => row.text("rolconnlimit").parse::<u64>().ok(),
        "expiry time" => Some(row.text("expiry")).filter(|time| !time.is_empty()),
        "defaults variables" => row.text("rolconfig"),
    };
    if with_password {
        role.set("password", row.text("hash"));
    }
    role.set("groups", json::parse(row.text("groups")).unwrap_or(Value::List(Vec::new())));
    role
}
