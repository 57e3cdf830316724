//! Databases.

use brine_value::{Map, Value, map};

use super::options::Connection;
use super::server::Server;
use super::status::ask;
use super::{identifier, literal};
use crate::databases::Given;
use crate::databases::outcome::{Change, failure, or_empty, succeeds};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, functions, states};

argument_group!(
    pub struct Encoding {
        character_set: Given,
        collate: Given,
    }
);

functions!(
    /// Lists the databases.
    ///
    /// CLI Example: `salt '*' mysql.db_list`
    #[function("mysql.db_list", Reads)]
    fn db_list(cx: &mut Context, connection: Connection) -> Result<Vec<String>> {
        Ok(ask(cx, connection, "SHOW DATABASES")?.first_column())
    }

    /// Gives a database's character set and collation, or an empty dictionary.
    ///
    /// CLI Example: `salt '*' mysql.db_get shop`
    #[function("mysql.db_get", Reads)]
    fn db_get(cx: &mut Context, name: String, connection: Connection) -> Result<Map> {
        let server = connection.open(cx)?;
        Ok(or_empty(cx, |cx| find(cx, &server, &name))?.unwrap_or_default())
    }

    /// Says whether a database exists.
    ///
    /// CLI Example: `salt '*' mysql.db_exists shop`
    #[function("mysql.db_exists", Reads)]
    fn db_exists(cx: &mut Context, name: String, connection: Connection) -> Result<bool> {
        Ok(!db_get(cx, name, connection)?.is_empty())
    }

    /// Lists a database's tables, or gives False if there is no such database.
    ///
    /// CLI Example: `salt '*' mysql.db_tables shop`
    #[function("mysql.db_tables", Reads)]
    fn db_tables(cx: &mut Context, name: String, connection: Connection) -> Result<Value> {
        let server = connection.open(cx)?;
        let found =
            or_empty(cx, |cx| find(cx, &server, &name)?.map(|_| tables(cx, &server, &name)).transpose())?;
        Ok(found.map_or(false.into(), Value::from))
    }

    /// Creates a database. Gives False if it exists.
    ///
    /// CLI Example: `salt '*' mysql.db_create shop utf8mb4 utf8mb4_bin`
    #[function("mysql.db_create", Changes)]
    fn db_create(cx: &mut Context, name: String, encoding: Encoding, connection: Connection) -> Result<bool> {
        let server = connection.open(cx)?;
        or_empty(cx, |cx| match find(cx, &server, &name)? {
            Some(_) => Ok(false),
            None => server.execute(cx, &encoding.statement("CREATE", &name)).map(|()| true),
        })
    }

    /// Changes a database's default character set or collation.
    ///
    /// CLI Example: `salt '*' mysql.alter_db shop character_set=utf8mb4`
    #[function("mysql.alter_db", Changes)]
    fn alter_db(cx: &mut Context, name: String, encoding: Encoding, connection: Connection) -> Result<bool> {
        let server = connection.open(cx)?;
        succeeds(cx, |cx| server.execute(cx, &encoding.statement("ALTER", &name)))
    }

    /// Drops a database, but not the server's own.
    ///
    /// CLI Example: `salt '*' mysql.db_remove shop`
    #[function("mysql.db_remove", Changes)]
    fn db_remove(cx: &mut Context, name: String, connection: Connection) -> Result<bool> {
        let server = connection.open(cx)?;
        or_empty(cx, |cx| {
            Ok(find(cx, &server, &name)?.is_some() && remove(cx, &server, &name).map(|()| true)?)
        })
    }

    /// Runs CHECK TABLE on a table, or on each of a database's.
    ///
    /// CLI Example: `salt '*' mysql.db_check shop orders`
    #[function("mysql.db_check", Changes)]
    fn db_check(cx: &mut Context, name: String, table: Given, connection: Connection) -> Result<Vec<Value>> {
        maintain(cx, connection, "CHECK", &name, table)
    }

    /// Runs REPAIR TABLE on a table, or on each of a database's.
    ///
    /// CLI Example: `salt '*' mysql.db_repair shop orders`
    #[function("mysql.db_repair", Changes)]
    fn db_repair(cx: &mut Context, name: String, table: Given, connection: Connection) -> Result<Vec<Value>> {
        maintain(cx, connection, "REPAIR", &name, table)
    }

    /// Runs OPTIMIZE TABLE on a table, or on each of a database's.
    ///
    /// CLI Example: `salt '*' mysql.db_optimize shop orders`
    #[function("mysql.db_optimize", Changes)]
    fn db_optimize(
        cx: &mut Context,
        name: String,
        table: Given,
        connection: Connection,
    ) -> Result<Vec<Value>> {
        maintain(cx, connection, "OPTIMIZE", &name, table)
    }
);

states!(
    /// Creates a database, or corrects its default character set and collation.
    #[state("mysql_database.present")]
    fn present(cx: &mut Context, name: String, encoding: Encoding, connection: Connection) -> Result<Plan> {
        let server = connection.open(cx)?;
        let Some(before) = find(cx, &server, &name)? else {
            let change = Change {
                predicted: format!("Database {name} is not present and needs to be created"),
                done: format!("The database {name} has been created"),
                failed: format!("Failed to create database {name}"),
                changes: map! { name.as_str() => "Present" },
            };
            return Ok(change.by(move |cx| server.execute(cx, &encoding.statement("CREATE", &name))));
        };
        let difference = |wanted: &Given, key: &str| {
            let (wanted, current) = (wanted.get()?, before.get_str(key)?.to_string());
            let label = key.replace('_', " ");
            (canonical(wanted) != canonical(&current))
                .then(|| format!("Database {label} {wanted} != {current} needs to be updated"))
        };
        let present = format!("Database {name} is already present");
        let (comment, predicted) = match (
            difference(&encoding.character_set, "character_set"),
            difference(&encoding.collate, "collate"),
        ) {
            (None, None) => return Ok(Plan::unchanged(present)),
            (Some(charset), None) => (charset, format!("\nDatabase {name} is going to be updated")),
            (charset, Some(collation)) => {
                (format!("{}\n{collation}", charset.unwrap_or(present)), String::new())
            }
        };
        Ok(Plan::change(Report::pending(format!("{comment}{predicted}"), Map::new()), move |cx| {
            if let Err(error) = server.execute(cx, &encoding.statement("ALTER", &name)) {
                return Ok(failure(&format!("Failed to update database {name}"), error, Map::new()));
            }
            let now = find(cx, &server, &name)?.unwrap_or_default();
            let changed = now.into_iter().filter(|(key, value)| before.get(key) != Some(value));
            let changes = changed.map(|(key, now)| {
                (key.clone(), map! { "before" => before.get(&key).cloned(), "now" => now })
            });
            Ok(Report::done(comment, changes.collect()))
        }))
    }

    /// Drops a database, but not the server's own.
    #[state("mysql_database.absent")]
    fn absent(cx: &mut Context, name: String, connection: Connection) -> Result<Plan> {
        let server = connection.open(cx)?;
        if find(cx, &server, &name)?.is_none() {
            return Ok(Plan::unchanged(format!("Database {name} is not present, so it cannot be removed")));
        }
        require_removable(&name)?;
        let change = Change {
            predicted: format!("Database {name} is present and needs to be removed"),
            done: format!("Database {name} has been removed"),
            failed: format!("Unable to remove database {name}"),
            changes: map! { name.as_str() => "Absent" },
        };
        Ok(change.by(move |cx| remove(cx, &server, &name)))
    }
);

impl Encoding {
    fn statement(&self, verb: &str, name: &str) -> String {
        let mut sql = format!("{verb} DATABASE {}", identifier(name));
        sql.extend(self.character_set.get().map(|charset| format!(" CHARACTER SET {}", literal(charset))));
        sql.extend(self.collate.get().map(|collation| format!(" COLLATE {}", literal(collation))));
        sql
    }
}

/// Newer servers report `utf8` as `utf8mb3`.
fn canonical(name: &str) -> String {
    name.to_lowercase().replace("utf8mb3", "utf8")
}

pub(super) fn find(cx: &Context, server: &Server, name: &str) -> Result<Option<Map>> {
    let sql = format!(
        "SELECT DEFAULT_CHARACTER_SET_NAME AS character_set, DEFAULT_COLLATION_NAME AS `collate` \
         FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = {}",
        literal(name)
    );
    Ok(server.table(cx, &sql)?.records().pop())
}

fn tables(cx: &Context, server: &Server, name: &str) -> Result<Vec<String>> {
    Ok(server.table(cx, &format!("SHOW TABLES IN {}", identifier(name)))?.first_column())
}

fn require_removable(name: &str) -> Result<()> {
    if ["mysql", "information_schema"].iter().any(|own| name.eq_ignore_ascii_case(own)) {
        return Err(Error::Execution(format!("Database {name} is the server's own, and may not be removed")));
    }
    Ok(())
}

fn remove(cx: &Context, server: &Server, name: &str) -> Result<()> {
    require_removable(name)?;
    server.execute(cx, &format!("DROP DATABASE {}", identifier(name)))
}

/// Gives the rows for one table, or a list of them for each table.
fn maintain(
    cx: &mut Context,
    connection: Connection,
    verb: &str,
    name: &str,
    table: Given,
) -> Result<Vec<Value>> {
    let server = connection.open(cx)?;
    or_empty(cx, |cx| {
        let run = |table: &str| -> Result<Vec<Value>> {
            let rows =
                server.table(cx, &format!("{verb} TABLE {}.{}", identifier(name), identifier(table)))?;
            Ok(rows.records().into_iter().map(Value::from).collect())
        };
        match table.get() {
            Some(table) => run(table),
            None => tables(cx, &server, name)?.iter().map(|table| run(table).map(Value::from)).collect(),
        }
    })
}
