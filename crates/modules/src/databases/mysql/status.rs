//! The server itself: its status, variables, sessions, replication and plugins.

use brine_value::{Map, Value, map};

use super::options::Connection;
use super::server::Server;
use super::table::Table;
use super::{identifier, literal};
use crate::databases::Given;
use crate::databases::outcome::{or_empty, succeeds};
use crate::error::Result;
use crate::function::{Context, functions};

/// How the names of numeric columns end, in the process list and the status of replication.
const NUMERIC_ENDINGS: &str = "Id Time Progress Position _Log_Pos _Port _Retry _Errno _Counter _Space _Behind_Master _Delay _Groups _Count";

functions!(
    /// Gives the server's version.
    ///
    /// CLI Example: `salt '*' mysql.version`
    #[function("mysql.version", Reads)]
    fn version(cx: &mut Context, connection: Connection) -> Result<String> {
        Ok(ask(cx, connection, "SELECT VERSION()")?.first_column().concat())
    }

    /// Gives SHOW STATUS as a dictionary.
    ///
    /// CLI Example: `salt '*' mysql.status`
    #[function("mysql.status", Reads)]
    fn status(cx: &mut Context, connection: Connection) -> Result<Map> {
        let rows = ask(cx, connection, "SHOW STATUS")?.rows.into_iter();
        Ok(rows
            .filter_map(|row| <[Value; 2]>::try_from(row).ok())
            .map(|[name, value]| (name, value))
            .collect())
    }

    /// Gives the rows of SHOW VARIABLES.
    ///
    /// CLI Example: `salt '*' mysql.showvariables`
    #[function("mysql.showvariables", Reads)]
    fn showvariables(cx: &mut Context, connection: Connection) -> Result<Vec<Map>> {
        Ok(ask(cx, connection, "SHOW VARIABLES")?.records())
    }

    /// Gives the rows of SHOW GLOBAL VARIABLES.
    ///
    /// CLI Example: `salt '*' mysql.showglobal`
    #[function("mysql.showglobal", Reads)]
    fn showglobal(cx: &mut Context, connection: Connection) -> Result<Vec<Map>> {
        Ok(ask(cx, connection, "SHOW GLOBAL VARIABLES")?.records())
    }

    /// Describes the server's sessions.
    ///
    /// CLI Example: `salt '*' mysql.processlist`
    #[function("mysql.processlist", Reads)]
    fn processlist(cx: &mut Context, connection: Connection) -> Result<Vec<Map>> {
        Ok(ask(cx, connection, "SHOW FULL PROCESSLIST")?.typed_records(is_numeric))
    }

    /// Gives the position in the binary log, or an empty list if there is none.
    ///
    /// CLI Example: `salt '*' mysql.get_master_status`
    #[function("mysql.get_master_status", Reads)]
    fn get_master_status(cx: &mut Context, connection: Connection) -> Result<Value> {
        Ok(first_record(&ask(cx, connection, "SHOW MASTER STATUS")?)
            .map_or(Value::List(Vec::new()), Value::from))
    }

    /// Gives a replica's status, or an empty list if the server is none.
    ///
    /// CLI Example: `salt '*' mysql.get_slave_status`
    #[function("mysql.get_slave_status", Reads)]
    fn get_slave_status(cx: &mut Context, connection: Connection) -> Result<Value> {
        Ok(first_record(&ask(cx, connection, "SHOW SLAVE STATUS")?)
            .map_or(Value::List(Vec::new()), Value::from))
    }

    /// Gives how many seconds a replica is behind: -1 if the server is none, -2 if it has stopped, -3 on an error.
    ///
    /// CLI Example: `salt '*' mysql.slave_lag`
    #[function("mysql.slave_lag", Reads)]
    fn slave_lag(cx: &mut Context, connection: Connection) -> Result<Value> {
        let server = connection.open(cx)?;
        let table = or_empty(cx, |cx| server.table(cx, "SHOW SLAVE STATUS").map(Some))?;
        Ok(match table.as_ref().map(first_record) {
            None => (-3).into(),
            Some(None) => (-1).into(),
            Some(Some(mut status)) if status.get_str("Slave_IO_Running") == Some(&"Yes".into()) => {
                status.remove_str("Seconds_Behind_Master").into()
            }
            Some(Some(_)) => (-2).into(),
        })
    }

    /// Gives each plugin's name and status.
    ///
    /// CLI Example: `salt '*' mysql.plugins_list`
    #[function("mysql.plugins_list", Reads)]
    fn plugins_list(cx: &mut Context, connection: Connection) -> Result<Vec<Map>> {
        let describe =
            |row: &Vec<Value>| map! { "name" => row.first().cloned(), "status" => row.get(1).cloned() };
        Ok(ask(cx, connection, "SHOW PLUGINS")?.rows.iter().map(describe).collect())
    }

    /// Gives a plugin's status, which is empty if it is not installed.
    ///
    /// CLI Example: `salt '*' mysql.plugin_status unix_socket`
    #[function("mysql.plugin_status", Reads)]
    fn plugin_status(cx: &mut Context, name: String, connection: Connection) -> Result<String> {
        let server = connection.open(cx)?;
        or_empty(cx, |cx| status_of_plugin(cx, &server, &name))
    }

    /// Installs a plugin from the library `soname`, by default NAME.so.
    ///
    /// CLI Example: `salt '*' mysql.plugin_add ed25519 auth_ed25519.so`
    #[function("mysql.plugin_add", Changes)]
    fn plugin_add(cx: &mut Context, name: String, soname: Given, connection: Connection) -> Result<bool> {
        let (server, library) = (connection.open(cx)?, soname.0.unwrap_or_else(|| format!("{name}.so")));
        succeeds(cx, |cx| match status_of_plugin(cx, &server, &name)?.as_str() {
            "" => server
                .execute(cx, &format!("INSTALL PLUGIN {} SONAME {}", identifier(&name), literal(&library))),
            _ => Ok(()),
        })
    }

    /// Uninstalls a plugin.
    ///
    /// CLI Example: `salt '*' mysql.plugin_remove ed25519`
    #[function("mysql.plugin_remove", Changes)]
    fn plugin_remove(cx: &mut Context, name: String, connection: Connection) -> Result<bool> {
        let server = connection.open(cx)?;
        succeeds(cx, |cx| match status_of_plugin(cx, &server, &name)?.as_str() {
            "" => Ok(()),
            _ => server.execute(cx, &format!("UNINSTALL PLUGIN {}", identifier(&name))),
        })
    }
);

/// Empty if the server refuses.
pub(super) fn ask(cx: &mut Context, connection: Connection, sql: &str) -> Result<Table> {
    let server = connection.open(cx)?;
    or_empty(cx, |cx| server.table(cx, sql))
}

fn is_numeric(column: &str) -> bool {
    NUMERIC_ENDINGS.split(' ').any(|ending| column.ends_with(ending))
}

fn first_record(table: &Table) -> Option<Map> {
    table.typed_records(is_numeric).into_iter().next()
}

pub(super) fn status_of_plugin(cx: &Context, server: &Server, name: &str) -> Result<String> {
    let sql =
        format!("SELECT PLUGIN_STATUS FROM information_schema.PLUGINS WHERE PLUGIN_NAME = {}", literal(name));
    Ok(server.table(cx, &sql)?.first_column().concat())
}
