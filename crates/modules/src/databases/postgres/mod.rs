//! `postgres` and the `postgres_*` states.

pub mod cluster;
pub mod database;
pub mod extension;
pub mod language;
mod object;
mod password;
pub mod privileges;
pub mod query;
pub mod role;
pub mod role_states;
pub mod schema;
mod server;
pub mod tablespace;

use brine_value::{Value, map};

use super::outcome::Change;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan};

/// A list, or text with commas between its items.
#[derive(Default)]
pub struct Names(Vec<String>);

impl FromValue for Names {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let items = match value {
            Value::Str(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
            other if other.is_truthy() => Vec::<String>::from_value(other)?,
            _ => Vec::new(),
        };
        Ok(Self(items.into_iter().filter(|item| !item.is_empty()).collect()))
    }
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The `E` form reads the same whatever `standard_conforming_strings` is.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\n', r"\n").replace('\r', r"\r"))
}

/// ` KEYWORD value`, or nothing.
fn clause(keyword: &str, value: Option<&str>, quote: fn(&str) -> String) -> String {
    value.map(|value| format!(" {keyword} {}", quote(value))).unwrap_or_default()
}

/// The plan of an `absent` state, in the words that most of them share.
fn removal(
    kind: &str,
    name: &str,
    exists: bool,
    work: impl FnOnce(&Context) -> Result<()> + 'static,
) -> Plan {
    if !exists {
        return Plan::unchanged(format!("{kind} {name} is not present, so it cannot be removed"));
    }
    let change = Change {
        predicted: format!("{kind} {name} is set to be removed"),
        done: format!("{kind} {name} has been removed"),
        failed: format!("{kind} {name} failed to be removed"),
        changes: map! { name => "Absent" },
    };
    change.by(work)
}

/// In a dry run, earlier states have not started the server or made the database, so nothing is there yet.
fn unless_unprepared<T: Default>(cx: &Context, found: Result<T>) -> Result<T> {
    match found {
        Err(Error::Execution(reason)) if cx.is_test && (is_down(&reason) || lacks_database(&reason)) => {
            Ok(T::default())
        }
        other => other,
    }
}

/// A database that does not exist holds nothing to remove.
fn unless_no_database<T: Default>(found: Result<T>) -> Result<T> {
    match found {
        Err(Error::Execution(reason)) if lacks_database(&reason) => Ok(T::default()),
        other => other,
    }
}

fn is_down(reason: &str) -> bool {
    reason.contains("Is the server running")
}

fn lacks_database(reason: &str) -> bool {
    reason.contains("FATAL:  database \"") && reason.ends_with("does not exist")
}
