//! SQL of the caller's own.

use std::time::{Duration, Instant};

use brine_value::{Map, Value, map};

use super::literal;
use super::options::Connection;
use super::server::Server;
use super::table::{self, Table};
use crate::databases::outcome::or_empty;
use crate::error::{Error, Result};
use crate::file::document;
use crate::file::source::Source;
use crate::function::{Context, functions};

/// Else the client would alter bytes that are not text.
const BINARY_AS_HEX: &str = "--loose-binary-as-hex";
/// The verbose client prints each statement between two of these lines.
const RULE: &str = "--------------";

pub struct Outcome {
    elapsed: Duration,
    /// One for each statement that gives rows.
    pub tables: Vec<Table>,
    rows_affected: u64,
}

functions!(
    /// Runs SQL in a database. It gives the columns and rows, as texts and None, or how many rows changed.
    ///
    /// CLI Example: `salt '*' mysql.query shop 'SELECT id, name FROM customers'`
    #[function("mysql.query", Changes)]
    fn query(
        cx: &mut Context,
        database: Option<String>,
        query: String,
        connection: Connection,
    ) -> Result<Value> {
        let server = in_database(connection.open(cx)?, database.as_deref());
        let outcome = or_empty(cx, |cx| run_text(cx, &server, &query).map(Some))?;
        Ok(outcome.map_or(false.into(), |outcome| outcome.report(|table| table.rows.clone().into()).into()))
    }

    /// Runs a file of SQL, local or `salt://`, in one session. It stops at the first error.
    ///
    /// CLI Example: `salt '*' mysql.file_query shop salt://shop/schema.sql`
    #[function("mysql.file_query", Changes)]
    fn file_query(
        cx: &mut Context,
        database: Option<String>,
        file_name: String,
        connection: Connection,
    ) -> Result<Value> {
        let server = in_database(connection.open(cx)?, database.as_deref());
        let outcome = or_empty(cx, |cx| {
            let missing = || Error::Execution(Source::describe_missing(cx, &file_name));
            run_file(cx, &server, &Source::find(cx, &file_name)?.ok_or_else(missing)?).map(Some)
        })?;
        Ok(outcome.map_or(false.into(), |outcome| outcome.file_report().into()))
    }

    /// Quotes a name for SQL. With for_grants=True, its underscores are no wildcards.
    ///
    /// CLI Example: `salt '*' mysql.quote_identifier my_shop`
    #[function("mysql.quote_identifier", Instant)]
    fn quote_identifier(
        _: &mut Context,
        identifier: String,
        #[default_to(false)] for_grants: bool,
    ) -> Result<String> {
        Ok(super::identifier(&if for_grants { identifier.replace('_', r"\_") } else { identifier }))
    }
);

pub fn in_database(server: Server, database: Option<&str>) -> Server {
    database
        .into_iter()
        .filter(|name| !name.is_empty())
        .fold(server, |server, name| server.with("database", name))
}

pub fn run_text(cx: &Context, server: &Server, sql: &str) -> Result<Outcome> {
    let started = Instant::now();
    let answer = server.request(cx, &[BINARY_AS_HEX], &[sql])?;
    let mut outcome =
        Outcome { elapsed: started.elapsed(), tables: answer.tables, rows_affected: answer.rows_affected };
    if let [table] = &mut outcome.tables[..]
        && table.rows.is_empty()
    {
        table.columns = columns_of(cx, server, sql).unwrap_or_default();
    }
    Ok(outcome)
}

/// The client names the columns of an empty result only in its plain format, so this asks again, in a session
/// that can change nothing.
fn columns_of(cx: &Context, server: &Server, sql: &str) -> Result<Vec<String>> {
    let sql = sql.trim().trim_end_matches(';');
    let script = format!(
        "SET SESSION TRANSACTION READ ONLY; SET sql_select_limit = 0; PREPARE one FROM {}; EXECUTE one;",
        literal(sql)
    );
    let header = server.run(cx, &["--skip-xml", "--quick"], script.into_bytes())?;
    Ok(header.lines().take(1).flat_map(|line| line.split('\t')).map(String::from).collect())
}

pub fn run_file(cx: &Context, server: &Server, source: &Source) -> Result<Outcome> {
    let (script, started) = (document::read(&source.fetch(cx)?)?, Instant::now());
    let printed = server.run(cx, &[BINARY_AS_HEX, "-vv"], script)?;
    let (mut xml, mut rows_affected) = (String::new(), 0_u64);
    let (mut is_echo, mut is_table) = (false, false);
    for line in printed.split('\n') {
        is_echo ^= !is_table && line == RULE;
        is_table |= !is_echo && line.starts_with("<resultset ");
        if is_table {
            xml.extend([line, "\n"]);
            is_table = !line.ends_with("</resultset>");
        } else if let Some(count) = line.strip_prefix("Query OK, ").filter(|_| !is_echo) {
            let count = count.split(' ').next().and_then(|count| count.parse().ok());
            rows_affected = rows_affected.saturating_add(count.unwrap_or(0));
        }
    }
    Ok(Outcome { elapsed: started.elapsed(), tables: table::parse(&xml), rows_affected })
}

impl Outcome {
    /// Of several tables, the first counts.
    pub fn report(&self, results: fn(&Table) -> Value) -> Map {
        let seconds = self.elapsed.as_secs_f64();
        let human =
            if seconds < 0.2 { format!("{:.1}ms", seconds * 1000.0) } else { format!("{seconds:.2}s") };
        let mut report = map! { "query time" => map! { "human" => human, "raw" => format!("{seconds:.5}") } };
        report.extend(match self.tables.first() {
            Some(table) => {
                map! { "rows returned" => table.rows.len(), "columns" => table.columns.clone(), "results" => results(table) }
            }
            None => map! { "rows affected" => self.rows_affected },
        });
        report
    }

    /// Leaves out what is zero or empty.
    pub fn file_report(&self) -> Map {
        let seconds = (self.elapsed.as_secs_f64() * 1e5).round() / 1e5;
        let mut report = map! {
            "rows returned" => self.tables.iter().map(|table| table.rows.len()).sum::<usize>(),
            "columns" => self.tables.iter().map(|table| table.columns.clone()).collect::<Value>(),
            "results" => self.tables.iter().map(|table| table.rows.clone()).collect::<Value>(),
            "rows affected" => self.rows_affected,
            "query time" => map! { "raw" => seconds, "human" => format!("{seconds:.2}s") },
        };
        report.retain(|_, value| value.is_truthy());
        report
    }
}
