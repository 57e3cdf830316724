//! Queries of the caller's own.

use brine_value::Map;

use super::server::Connection;
use crate::databases::Given;
use crate::databases::outcome::or_empty;
use crate::error::Result;
use crate::function::{Context, functions};

functions!(
    /// Gives the server's version.
    ///
    /// CLI Example: `salt '*' postgres.version`
    #[function("postgres.version", Reads)]
    fn version(cx: &mut Context, connection: Connection, runas: Given) -> Result<String> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| server.value(cx, "SELECT current_setting('server_version')"))
    }

    /// Runs a query that gives rows, such as SELECT or a change with RETURNING. Each row is a dictionary of texts.
    ///
    /// write: allows changes where transactions are read-only by default.
    ///
    /// CLI Example: `salt '*' postgres.psql_query 'select * from pg_stat_activity'`
    #[function("postgres.psql_query", Changes)]
    fn psql_query(
        cx: &mut Context,
        query: String,
        connection: Connection,
        runas: Given,
        #[default_to(false)] write: bool,
    ) -> Result<Vec<Map>> {
        let server = connection.open(cx, runas)?;
        let preamble = if write { "SET TRANSACTION READ WRITE; " } else { "" };
        or_empty(cx, |cx| Ok(server.rows_after(cx, preamble, &query)?.into_iter().map(|row| row.0).collect()))
    }
);
