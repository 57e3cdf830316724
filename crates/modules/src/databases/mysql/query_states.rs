//! `mysql_query`.

use std::path::Path;

use brine_value::{Map, Value, map};

use super::database;
use super::options::Connection;
use super::query::{in_database, run_file, run_text};
use super::server::Server;
use super::table::Table;
use crate::databases::Given;
use crate::databases::outcome::failure;
use crate::error::{Error, Result};
use crate::file::access::Access;
use crate::file::source::Source;
use crate::file::write::{Content, replace};
use crate::function::{Context, Plan, Report, argument_group, states};

argument_group!(
    pub struct Settings {
        output: Given,
        grain: Given,
        key: Given,
        #[default_to(true)]
        overwrite: bool,
        #[default_to(true)]
        check_db_exists: bool,
    }
);

/// Where the result goes.
enum Output {
    Nowhere,
    Grain { name: String, key: Option<String> },
    File(String),
}

states!(
    /// Runs SQL in a database, on every run unless its result is stored already and overwrite=False.
    ///
    /// output: a file for the result, or `grain` to store it in the grain `grain`, under `key` if that is given.
    #[state("mysql_query.run")]
    fn run(
        cx: &mut Context,
        _name: String,
        database: String,
        query: String,
        settings: Settings,
        connection: Connection,
    ) -> Result<Plan> {
        settings.plan(cx, connection, database, move |cx, server| {
            Ok(run_text(cx, server, &query)?.report(|table| table.records().into()))
        })
    }

    /// As `mysql_query.run`, for a file that is local or `salt://`.
    #[state("mysql_query.run_file")]
    fn run_from_file(
        cx: &mut Context,
        _name: String,
        database: String,
        query_file: String,
        settings: Settings,
        saltenv: Given,
        connection: Connection,
    ) -> Result<Plan> {
        let Some(source) = Source::find_in(cx, &query_file, &saltenv.0.unwrap_or_else(|| cx.saltenv()))?
        else {
            return Ok(Plan::failed(format!("File {query_file} does not exist")));
        };
        settings.plan(cx, connection, database, move |cx, server| {
            let outcome = run_file(cx, server, &source)?;
            let mut report = outcome.file_report();
            if let Some(results) = report.get_str_mut("results") {
                *results = outcome.tables.iter().flat_map(Table::records).collect();
            }
            Ok(report)
        })
    }
);

impl Settings {
    fn plan(
        self,
        cx: &mut Context,
        connection: Connection,
        database: String,
        work: impl FnOnce(&Context, &Server) -> Result<Map> + 'static,
    ) -> Result<Plan> {
        let server = connection.open(cx)?;
        if self.check_db_exists && database::find(cx, &server, &database)?.is_none() {
            return Ok(Plan::Settled(Report::pending(
                format!("Database {database} is not present"),
                Map::new(),
            )));
        }
        let output = match (self.output.0, self.grain.0) {
            (None, _) => Output::Nowhere,
            (Some(path), _) if path.starts_with('/') => Output::File(path),
            (Some(word), Some(name)) if word == "grain" => Output::Grain { name, key: self.key.0 },
            (Some(word), None) if word == "grain" => {
                return Ok(Plan::failed("Error: output type 'grain' needs the grain parameter\n"));
            }
            _ => return Err(Error::Invocation("output must be `grain` or an absolute path".into())),
        };
        let (kind, predicted, executed) = match &output {
            Output::Nowhere => ("", "not storing result".into(), "Executed".into()),
            Output::Grain { .. } => (
                "Grain",
                format!("storing result in grain: {output}"),
                format!("Executed. Output into grain: {output}"),
            ),
            Output::File(_) => (
                "File",
                format!("storing result in file: {output}"),
                format!("Executed. Output into {output}"),
            ),
        };
        if !self.overwrite && output.is_set(cx) {
            return Ok(Plan::unchanged(format!("No execution needed. {kind} {output} already set")));
        }
        Ok(Plan::change(
            Report::pending(format!("Query would execute, {predicted}"), Map::new()),
            move |cx| {
                let result = work(cx, &in_database(server, Some(&database)))?;
                Ok(match output.store(cx, &result) {
                    Ok(()) => Report::done(result.to_string(), map! { "query" => executed }),
                    Err(error) => {
                        failure("Failed to store the result", error, map! { "query" => "Executed" })
                    }
                })
            },
        ))
    }
}

impl Output {
    fn is_set(&self, cx: &Context) -> bool {
        match self {
            Self::Nowhere => false,
            Self::Grain { name, key: None } => cx.host.grains().get_str(name).is_some(),
            Self::Grain { name, key: Some(key) } => entries_of(cx, name).get_str(key).is_some(),
            Self::File(path) => Path::new(path).is_file(),
        }
    }

    fn store(&self, cx: &mut Context, result: &Map) -> Result<()> {
        match self {
            Self::Nowhere => Ok(()),
            Self::Grain { name, key } => {
                let mut value = result.clone();
                if let Some(key) = key {
                    value = entries_of(cx, name);
                    value.set(key.as_str(), result.clone());
                }
                cx.call("grains.setval", &[name.as_str().into(), value.into()], &Map::new()).map(drop)
            }
            Self::File(path) => {
                let records = result.get_str("results").and_then(Value::as_list);
                let records =
                    records.map_or(vec![result], |rows| rows.iter().filter_map(Value::as_map).collect());
                let lines =
                    records.into_iter().flatten().map(|(column, value)| format!("{column}:{value}\n"));
                let content = Content::Bytes(lines.collect::<String>().into_bytes());
                replace(Path::new(path), &content, &Access::default()).map(drop)
            }
        }
    }
}

fn entries_of(cx: &Context, grain: &str) -> Map {
    cx.host.grains().get_str(grain).and_then(Value::as_map).cloned().unwrap_or_default()
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Nowhere => Ok(()),
            Self::Grain { name, key: Some(key) } => write!(f, "{name}:{key}"),
            Self::Grain { name, key: None } | Self::File(name) => f.write_str(name),
        }
    }
}
