//! `postgres_user` and `postgres_group`.

use brine_value::{Map, Value, map};

use super::password::Method;
use super::role::{self, Attributes};
use super::server::{DbLogin, Server};
use super::{Names, literal, removal, unless_unprepared};
use crate::databases::Given;
use crate::databases::outcome::Change;
use crate::error::Result;
use crate::function::{Context, Plan, argument_group, states};

argument_group!(
    pub struct Role {
        createdb: Option<bool>,
        createroles: Option<bool>,
        encrypted: Method,
        superuser: Option<bool>,
        replication: Option<bool>,
        inherit: Option<bool>,
        login: Option<bool>,
        password: Option<Value>,
        refresh_password: Option<bool>,
        groups: Names,
    }
);

states!(
    /// Creates a role that may log in, or corrects the given attributes. It is added to `groups`, and leaves none.
    ///
    /// password: plain or a hash. encrypted: md5 (the default), scram-sha-256, or False for the server's choice.
    /// default_password: only for a new role. refresh_password: sets it without reading the stored one.
    #[state("postgres_user.present")]
    fn user_present(
        cx: &mut Context,
        name: String,
        role: Role,
        default_password: Option<Value>,
        valid_until: Given,
        maintenance_db: Given,
        login: DbLogin,
    ) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let found = role.find(cx, &server, &name)?;
        let mut wanted = role.attributes(valid_until);
        if found.is_none() {
            wanted.login.get_or_insert(true);
            wanted.password = wanted.password.or(default_password);
        }
        converge(cx, server, "User", name, wanted, found)
    }

    /// Drops a role.
    #[state("postgres_user.absent")]
    fn user_absent(cx: &mut Context, name: String, maintenance_db: Given, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        absent(cx, server, "User", name)
    }

    /// As `postgres_user.present`, for a role that by default may not log in.
    #[state("postgres_group.present")]
    fn group_present(
        cx: &mut Context,
        name: String,
        role: Role,
        maintenance_db: Given,
        login: DbLogin,
    ) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let found = role.find(cx, &server, &name)?;
        converge(cx, server, "Group", name, role.attributes(Given(None)), found)
    }

    /// Drops a role.
    #[state("postgres_group.absent")]
    fn group_absent(cx: &mut Context, name: String, maintenance_db: Given, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        absent(cx, server, "Group", name)
    }
);

impl Role {
    /// Reads the stored password only to compare it, since hosted servers let nobody read it.
    fn find(&self, cx: &Context, server: &Server, name: &str) -> Result<Option<Map>> {
        let found = unless_unprepared(cx, role::find(cx, server, name, false))?;
        let compares = found.is_some() && self.password.is_some() && self.refresh_password != Some(true);
        if compares { role::find(cx, server, name, true) } else { Ok(found) }
    }

    fn attributes(self, valid_until: Given) -> Attributes {
        Attributes {
            createdb: self.createdb,
            createroles: self.createroles,
            inherit: self.inherit,
            login: self.login,
            superuser: self.superuser,
            replication: self.replication,
            connlimit: None,
            encrypted: self.encrypted,
            password: self.password,
            valid_until,
            groups: self.groups,
        }
    }
}

fn converge(
    cx: &Context,
    server: Server,
    kind: &str,
    name: String,
    mut wanted: Attributes,
    found: Option<Map>,
) -> Result<Plan> {
    let (verb, update) = match &found {
        None => ("create", None),
        Some(found) => {
            if has_password(&name, &wanted, found) {
                wanted.password = None;
            }
            ("update", Some(differences(cx, &server, &wanted, found)?))
        }
    };
    if update.as_ref().is_some_and(|update| update.is_empty()) {
        return Ok(Plan::unchanged(format!("{kind} {name} is already present")));
    }
    let noun = kind.to_lowercase();
    let change = Change {
        predicted: format!("{kind} {name} is set to be {verb}d"),
        done: format!("The {noun} {name} has been {verb}d"),
        failed: format!("Failed to {verb} {noun} {name}"),
        changes: map! { name.as_str() => update.clone().map_or("Present".into(), Value::from) },
    };
    let foreseen: Map = update.map(|update| (name.clone(), update)).into_iter().collect();
    let mut plan = change.by(move |cx| wanted.impose(cx, &server, &name, found.as_ref()));
    if let Plan::Change { predicted, .. } = &mut plan {
        predicted.changes = foreseen;
    }
    Ok(plan)
}

fn has_password(name: &str, wanted: &Attributes, found: &Map) -> bool {
    let stored = found.get_str("password").and_then(Value::as_str);
    match wanted.new_password() {
        Some(password) => stored.is_some_and(|stored| wanted.encrypted.verifies(name, &password, stored)),
        None => wanted.password != Some(false.into()) || stored == Some(""),
    }
}

fn differences(cx: &Context, server: &Server, wanted: &Attributes, found: &Map) -> Result<Map> {
    let flags = wanted.flags().into_iter().filter(|flag| flag.differs(Some(found)));
    let mut update: Map = flags.map(|flag| (flag.argument, flag.wanted)).collect();
    if wanted.password.is_some() {
        update.set("password", true);
    }
    if let Some(time) = wanted.valid_until.get() {
        let expiry = role::expiry(&format!("{}::timestamptz", literal(time)));
        let stored = found.get_str("expiry time").and_then(Value::as_str).unwrap_or_default();
        if server.value(cx, &format!("SELECT {expiry}"))? != stored {
            update.set("valid_until", time);
        }
    }
    let groups: Value = wanted.missing_groups(Some(found)).collect();
    if groups.is_truthy() {
        update.set("groups", groups);
    }
    Ok(update)
}

fn absent(cx: &Context, server: Server, kind: &str, name: String) -> Result<Plan> {
    let exists = role::find(cx, &server, &name, false)?.is_some();
    Ok(removal(kind, &name.clone(), exists, move |cx| role::remove(cx, &server, &name)))
}
