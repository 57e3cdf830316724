//! Schemas.

use brine_value::{Map, Value, map};

use super::server::{DbLogin, Server};
use super::{clause, identifier, unless_no_database, unless_unprepared};
use crate::databases::Given;
use crate::databases::outcome::{Change, or_empty};
use crate::error::Result;
use crate::file::outcome::with_extra;
use crate::function::{Context, Plan, functions, states};

functions!(
    /// Gives the owner and privileges of each schema in a database. `user` is the system account to run as.
    ///
    /// CLI Example: `salt '*' postgres.schema_list shop`
    #[function("postgres.schema_list", Reads)]
    fn schema_list(cx: &mut Context, dbname: String, login: DbLogin) -> Result<Map> {
        let server = login.open(cx, dbname.as_str())?;
        or_empty(cx, |cx| list(cx, &server))
    }

    /// Gives one entry of `postgres.schema_list`, or None.
    ///
    /// CLI Example: `salt '*' postgres.schema_get shop sales`
    #[function("postgres.schema_get", Reads)]
    fn schema_get(cx: &mut Context, dbname: String, name: String, login: DbLogin) -> Result<Option<Value>> {
        Ok(schema_list(cx, dbname, login)?.remove_str(&name))
    }

    /// Says whether a database has a schema.
    ///
    /// CLI Example: `salt '*' postgres.schema_exists shop sales`
    #[function("postgres.schema_exists", Reads)]
    fn schema_exists(cx: &mut Context, dbname: String, name: String, login: DbLogin) -> Result<bool> {
        Ok(schema_get(cx, dbname, name, login)?.is_some())
    }

    /// Creates a schema.
    ///
    /// CLI Example: `salt '*' postgres.schema_create shop sales owner=ada`
    #[function("postgres.schema_create", Changes)]
    fn schema_create(
        cx: &mut Context,
        dbname: String,
        name: String,
        owner: Given,
        login: DbLogin,
    ) -> Result<bool> {
        let server = login.open(cx, dbname.as_str())?;
        or_empty(cx, |cx| {
            Ok(!exists(cx, &server, &name)? && create(cx, &server, &name, &owner).map(|()| true)?)
        })
    }

    /// Drops an empty schema.
    ///
    /// CLI Example: `salt '*' postgres.schema_remove shop sales`
    #[function("postgres.schema_remove", Changes)]
    fn schema_remove(cx: &mut Context, dbname: String, name: String, login: DbLogin) -> Result<bool> {
        let server = login.open(cx, dbname.as_str())?;
        or_empty(cx, |cx| Ok(exists(cx, &server, &name)? && remove(cx, &server, &name).map(|()| true)?))
    }
);

states!(
    /// Creates a schema in a database. One that exists keeps its owner.
    #[state("postgres_schema.present")]
    fn present(cx: &mut Context, dbname: String, name: String, owner: Given, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, dbname.as_str())?;
        if unless_unprepared(cx, exists(cx, &server, &name))? {
            let comment = format!("Schema {name} already exists in database {dbname}");
            return Ok(with_extra(Plan::unchanged(comment), "dbname", dbname.into()));
        }
        let change = Change {
            predicted: format!("Schema {name} is set to be created in database {dbname}."),
            done: format!("Schema {name} has been created in database {dbname}"),
            failed: format!("Failed to create schema {name} in database {dbname}"),
            changes: map! { name.as_str() => "Present" },
        };
        Ok(with_extra(change.by(move |cx| create(cx, &server, &name, &owner)), "dbname", dbname.into()))
    }

    /// Drops an empty schema.
    #[state("postgres_schema.absent")]
    fn absent(cx: &mut Context, dbname: String, name: String, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, dbname.as_str())?;
        if !unless_no_database(exists(cx, &server, &name))? {
            let comment =
                format!("Schema {name} is not present in database {dbname}, so it cannot be removed");
            return Ok(with_extra(Plan::unchanged(comment), "dbname", dbname.into()));
        }
        let change = Change {
            predicted: format!("Schema {name} is set to be removed from database {dbname}"),
            done: format!("Schema {name} has been removed from database {dbname}"),
            failed: format!("Schema {name} failed to be removed"),
            changes: map! { name.as_str() => "Absent" },
        };
        Ok(with_extra(change.by(move |cx| remove(cx, &server, &name)), "dbname", dbname.into()))
    }
);

fn list(cx: &Context, server: &Server) -> Result<Map> {
    server.rows_by(
        cx,
        "nspname",
        "SELECT nspname, pg_get_userbyid(nspowner) AS owner, nspacl AS acl FROM pg_namespace",
    )
}

fn exists(cx: &Context, server: &Server, name: &str) -> Result<bool> {
    Ok(list(cx, server)?.get_str(name).is_some())
}

fn create(cx: &Context, server: &Server, name: &str, owner: &Given) -> Result<()> {
    let owner = clause("AUTHORIZATION", owner.get(), identifier);
    server.execute(cx, &format!("CREATE SCHEMA {}{owner}", identifier(name)))
}

fn remove(cx: &Context, server: &Server, name: &str) -> Result<()> {
    server.execute(cx, &format!("DROP SCHEMA {}", identifier(name)))
}
