//! Databases.

use brine_value::{Map, map};

use super::server::{Connection, DbLogin, Login, Row, Server};
use super::{clause, identifier, literal, unless_unprepared};
use crate::databases::Given;
use crate::databases::outcome::{Change, failure, or_empty, succeeds};
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, functions, states};

const LIST: &str = r#"SELECT datname AS "Name", pg_get_userbyid(datdba) AS "Owner",
    pg_encoding_to_char(encoding) AS "Encoding", datcollate AS "Collate", datctype AS "Ctype",
    datacl AS "Access privileges", spcname AS "Tablespace"
    FROM pg_database JOIN pg_tablespace t ON t.oid = dattablespace"#;

/// What a database's users made. An extension's objects, and those that are part of another, follow their parent.
const OWN_OBJECTS: &str = r"SELECT CASE type WHEN 'composite type' THEN 'type' ELSE type END AS kind, identity
    FROM (SELECT tableoid, oid, oid AS space FROM pg_namespace
        UNION ALL SELECT tableoid, oid, relnamespace FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
        UNION ALL SELECT tableoid, oid, pronamespace FROM pg_proc
        UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type) o
    JOIN pg_namespace n ON n.oid = space, pg_identify_object(o.tableoid, o.oid, 0)
    WHERE nspname !~ '^(pg_|information_schema$)' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = o.tableoid AND objid = o.oid AND objsubid = 0
        AND (deptype IN ('e', 'i') OR deptype = 'a' AND type = 'sequence'))";

/// The first release whose DROP DATABASE can end sessions itself.
const FORCED_DROP_VERSION: u32 = 130_000;

argument_group!(
    pub struct Properties {
        tablespace: Given,
        encoding: Given,
        lc_collate: Given,
        lc_ctype: Given,
        owner: Given,
        template: Given,
    }
);

functions!(
    /// Gives each database's owner, encoding, locale, privileges and tablespace.
    ///
    /// CLI Example: `salt '*' postgres.db_list`
    #[function("postgres.db_list", Reads)]
    fn db_list(cx: &mut Context, connection: Connection, runas: Given) -> Result<Map> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| server.rows_by(cx, "Name", LIST))
    }

    /// Says whether a database exists.
    ///
    /// CLI Example: `salt '*' postgres.db_exists shop`
    #[function("postgres.db_exists", Reads)]
    fn db_exists(cx: &mut Context, name: String, connection: Connection, runas: Given) -> Result<bool> {
        Ok(db_list(cx, connection, runas)?.get_str(&name).is_some())
    }

    /// Creates a database.
    ///
    /// CLI Example: `salt '*' postgres.db_create shop owner=ada template=template0`
    #[function("postgres.db_create", Changes)]
    fn db_create(
        cx: &mut Context,
        name: String,
        connection: Connection,
        properties: Properties,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        succeeds(cx, |cx| server.execute(cx, &properties.creation(&name)))
    }

    /// Changes a database's tablespace or owner. With owner_recurse=True, all that is in it changes owner too.
    ///
    /// CLI Example: `salt '*' postgres.db_alter shop owner=ada`
    #[function("postgres.db_alter", Changes)]
    fn db_alter(
        cx: &mut Context,
        name: String,
        connection: Connection,
        tablespace: Given,
        owner: Given,
        #[default_to(false)] owner_recurse: bool,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        succeeds(cx, |cx| {
            owner.get().map_or(Ok(()), |owner| set_owner(cx, &server, &name, owner, owner_recurse))?;
            tablespace.get().map_or(Ok(()), |tablespace| set_tablespace(cx, &server, &name, tablespace))
        })
    }

    /// Ends a database's sessions and drops it.
    ///
    /// CLI Example: `salt '*' postgres.db_remove shop`
    #[function("postgres.db_remove", Changes)]
    fn db_remove(cx: &mut Context, name: String, connection: Connection, runas: Given) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        remove(cx, &server, &name).map(|()| true)
    }

    /// Gives a database to a role, with its schemas, tables, sequences, views, functions and types.
    ///
    /// CLI Example: `salt '*' postgres.owner_to shop ada`
    #[function("postgres.owner_to", Changes)]
    fn owner_to(cx: &mut Context, dbname: String, ownername: String, login: Login) -> Result<bool> {
        let server = login.open(cx, dbname.as_str())?;
        succeeds(cx, |cx| set_owner(cx, &server, &dbname, &ownername, true))
    }
);

states!(
    /// Creates a database, or corrects its owner and tablespace. Its encoding and locale cannot be changed.
    #[state("postgres_database.present")]
    fn present(
        cx: &mut Context,
        name: String,
        properties: Properties,
        #[default_to(false)] owner_recurse: bool,
        maintenance_db: Given,
        login: DbLogin,
    ) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let Some(found) = Row::of(&unless_unprepared(cx, server.rows_by(cx, "Name", LIST))?, &name) else {
            let change = Change {
                predicted: format!("Database {name} is set to be created"),
                done: format!("The database {name} has been created"),
                failed: format!("Failed to create database {name}"),
                changes: map! { name.as_str() => "Present" },
            };
            return Ok(change.by(move |cx| server.execute(cx, &properties.creation(&name))));
        };
        let differing = |wanted: Given, column| wanted.0.filter(|wanted| wanted != found.text(column));
        let Properties { tablespace, encoding, lc_collate, lc_ctype, owner, .. } = properties;
        if encoding.get().is_some_and(|wanted| !letters(wanted).eq(letters(found.text("Encoding"))))
            || differing(lc_collate, "Collate").or(differing(lc_ctype, "Ctype")).is_some()
        {
            return Ok(Plan::failed(format!(
                "Database {name} has wrong parameters which couldn't be changed on fly."
            )));
        }
        let (owner, tablespace) = (differing(owner, "Owner"), differing(tablespace, "Tablespace"));
        if owner.is_none() && tablespace.is_none() {
            return Ok(Plan::unchanged(format!("Database {name} is already present")));
        }
        let predicted = format!("Database {name} exists, but parameters need to be changed");
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            let mut changes = Map::new();
            let mut note = |()| changes.set(name.as_str(), "Parameters changed");
            let outcome = owner
                .map_or(Ok(()), |it| set_owner(cx, &server, &name, &it, owner_recurse).map(&mut note))
                .and_then(|()| {
                    tablespace.map_or(Ok(()), |it| set_tablespace(cx, &server, &name, &it).map(note))
                });
            Ok(match outcome {
                Ok(()) => Report::done(format!("Parameters for database {name} have been changed"), changes),
                Err(error) => {
                    failure(&format!("Failed to change parameters for database {name}"), error, changes)
                }
            })
        }))
    }

    /// Ends a database's sessions and drops it.
    #[state("postgres_database.absent")]
    fn absent(cx: &mut Context, name: String, maintenance_db: Given, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let exists = server.rows_by(cx, "Name", LIST)?.get_str(&name).is_some();
        Ok(super::removal("Database", &name.clone(), exists, move |cx| remove(cx, &server, &name)))
    }
);

impl Properties {
    fn creation(&self, name: &str) -> String {
        let clauses = [
            clause("TABLESPACE", self.tablespace.get(), identifier),
            clause("OWNER", self.owner.get(), identifier),
            clause("TEMPLATE", self.template.get(), identifier),
            clause("ENCODING", self.encoding.get(), literal),
            clause("LC_COLLATE", self.lc_collate.get(), literal),
            clause("LC_CTYPE", self.lc_ctype.get(), literal),
        ];
        format!("CREATE DATABASE {}{}", identifier(name), clauses.concat())
    }
}

/// To the server, `utf-8` is `UTF8`.
fn letters(encoding: &str) -> impl Iterator<Item = char> {
    encoding.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_uppercase())
}

fn set_owner(cx: &Context, server: &Server, name: &str, owner: &str, recurse: bool) -> Result<()> {
    let handover =
        |kind: &str, object: &str| format!("ALTER {kind} {object} OWNER TO {};", identifier(owner));
    let mut sql = handover("DATABASE", &identifier(name));
    if !recurse {
        return server.execute(cx, &sql);
    }
    let inside = server.in_database(name);
    sql.extend(
        inside.rows(cx, OWN_OBJECTS)?.iter().map(|row| handover(row.text("kind"), row.text("identity"))),
    );
    inside.execute(cx, &sql)
}

fn set_tablespace(cx: &Context, server: &Server, name: &str, tablespace: &str) -> Result<()> {
    server.execute(
        cx,
        &format!("ALTER DATABASE {} SET TABLESPACE {}", identifier(name), identifier(tablespace)),
    )
}

fn remove(cx: &Context, server: &Server, name: &str) -> Result<()> {
    let version = server.value(cx, "SELECT current_setting('server_version_num')")?;
    if version.parse().is_ok_and(|version: u32| version >= FORCED_DROP_VERSION) {
        return server.execute(cx, &format!("DROP DATABASE {} WITH (FORCE)", identifier(name)));
    }
    let sessions = format!("pg_stat_activity WHERE datname = {} AND pid <> pg_backend_pid()", literal(name));
    server.execute(cx, &format!("SELECT pg_terminate_backend(pid) FROM {sessions}"))?;
    server.execute(cx, &format!("DROP DATABASE {}", identifier(name)))
}
