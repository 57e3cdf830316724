//! Adding returns and events.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use brine_value::{Map, Value};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};

use crate::document::{self, TRIMMED, field};
use crate::{Event, Refused};

const NOT_PERMITTED: [u16; 2] = [1142, 1143];
/// A text with characters that its column lacks, and one that is too long for it.
const MISFITS: [u16; 2] = [1366, 1406];
/// What a statement takes beside its values.
const OVERHEAD_BYTES: usize = 1024;

/// Without strictness the server would cut a document short, or put `?` into it.
const PREPARE_SESSION: &str = "SET NAMES utf8mb4, autocommit = 0, sql_mode = 'STRICT_ALL_TABLES'";
const INSERT_RETURN: &str = "INSERT INTO `salt_returns` (`jid`, `id`, `fun`, `success`, `return`, `full_ret`) VALUES (?, ?, ?, ?, ?, ?)";
const INSERT_EVENT: &str = "INSERT INTO `salt_events` (`tag`, `master_id`, `data`) VALUES (?, ?, ?)";
/// No index leads to a master's rows, so the search has a limit.
const LATEST_EVENTS: &str = "SELECT `tag`, `data` FROM `salt_events`
    WHERE `master_id` = ? AND `id` > (SELECT CAST(MAX(`id`) AS SIGNED) - 1000000 FROM `salt_events`)
    ORDER BY `id` DESC LIMIT ?";

type Spelling = fn(&Value) -> String;

pub struct Writer {
    pub connection: Conn,
    max_packet_bytes: usize,
}

impl Writer {
    pub async fn new(mut connection: Conn) -> Result<Self> {
        connection.query_drop(PREPARE_SESSION).await?;
        let max_packet_bytes =
            connection.query_first("SELECT @@max_allowed_packet").await?.unwrap_or(usize::MAX);
        Ok(Self { connection, max_packet_bytes })
    }

    pub async fn add_returns(&mut self, returns: &[Map]) -> Result<()> {
        for fields in returns {
            let [jid, id, function] = [("jid", 255), ("id", 255), ("fun", 50)]
                .map(|(name, width)| column(field(fields, name), width));
            let query = "SELECT `id` FROM `salt_returns` WHERE `jid` = ? AND `id` = ?";
            let present: Vec<Vec<u8>> = if_permitted(self.connection.exec(query, (&jid, &id)).await)?;
            // The server takes ids that differ in case for the same.
            if !present.iter().any(|it| it == id.as_bytes()) {
                let success = u8::from(field(fields, "success").is_truthy()).to_string();
                let documents = |fields: Map| vec![field(&fields, "return").clone(), fields.into()];
                let (whole, trimmed) = (documents(fields.clone()), documents(document::trimmed(fields)));
                self.insert(INSERT_RETURN, &[jid, id, function, success], &whole, &trimmed).await?;
            }
        }
        Ok(())
    }

    /// A batch that comes again starts with what this master wrote last.
    pub async fn add_events(&mut self, events: &[Event]) -> Result<()> {
        let Some(Event { master_id, .. }) = events.first() else { return Ok(()) };
        let latest = if_permitted(self.connection.exec(LATEST_EVENTS, (master_id, events.len())).await)?;
        let latest: HashSet<(Vec<u8>, Vec<u8>)> = latest.into_iter().collect();
        for event in events {
            let tag = column(&event.tag.as_str().into(), 255);
            let is_present =
                |spell: &Spelling| latest.contains(&(tag.clone().into(), spell(&event.data).into()));
            if ![document::text, document::ascii].iter().any(is_present) {
                let (texts, whole) = ([tag, master_id.clone()], std::slice::from_ref(&event.data));
                event.unless_refused(self.insert(INSERT_EVENT, &texts, whole, &[TRIMMED.into()]).await)?;
            }
        }
        Ok(())
    }

    /// Stores the first form of the documents that fits. Salt's own tables lack the characters above U+FFFF.
    async fn insert(
        &mut self,
        statement: &str,
        texts: &[String],
        whole: &[Value],
        trimmed: &[Value],
    ) -> Result<()> {
        let forms: [(_, Spelling); 3] =
            [(whole, document::text), (whole, document::ascii), (trimmed, document::ascii)];
        for (documents, spell) in forms {
            let values: Vec<_> = texts.iter().cloned().chain(documents.iter().map(spell)).collect();
            if values.iter().map(String::len).sum::<usize>() + OVERHEAD_BYTES > self.max_packet_bytes {
                continue;
            }
            match self.connection.exec_drop(statement, values).await {
                Err(error) if code(&error).is_some_and(|code| MISFITS.contains(&code)) => continue,
                // A data exception or a constraint. The message would quote the data.
                Err(Error::Server(error))
                    if error.state.starts_with("22") || error.state.starts_with("23") =>
                {
                    bail!(Refused(format!("the row is refused with error {}", error.code)))
                }
                done => done?,
            }
            if !std::ptr::eq(documents, whole) {
                log::warn!("the data of {:?} is too large for MySQL, which gets {TRIMMED}", texts[0]);
            }
            return Ok(());
        }
        bail!(Refused("the row does not fit the table's columns".into()))
    }
}

/// For a `varchar` of that many characters. A job may have several functions.
fn column(value: &Value, width: usize) -> String {
    let parts = value.one_or_many();
    parts.iter().map(Value::to_string).collect::<Vec<_>>().join(",").chars().take(width).collect()
}

/// Minions are often allowed only to insert.
fn if_permitted<T>(rows: Result<Vec<T>, Error>) -> Result<Vec<T>, Error> {
    rows.or_else(|error| match code(&error) {
        Some(code) if NOT_PERMITTED.contains(&code) => Ok(Vec::new()),
        _ => Err(error),
    })
}

pub fn code(error: &Error) -> Option<u16> {
    match error {
        Error::Server(error) => Some(error.code),
        _ => None,
    }
}

/// Each of the library's errors repeats its cause.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    if error.is::<Error>() { anyhow!("{}", error.root_cause()) } else { error }
}
