//! Adding jobs, returns and events.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use brine_value::{Map, Value};
use tokio_postgres::Transaction;
use tokio_postgres::types::ToSql;

use super::jsonb::{self, column};
use super::schema::Turn;
use super::{Database, SqlResult, WRITE_TIMEOUT};
use crate::Event;

/// What a relay has recorded of some jobs.
#[derive(Default)]
pub struct History {
    pub jobs: Vec<Job>,
    returns: Vec<Row>,
}

pub struct Job {
    pub jid: String,
    /// What Salt publishes, and `Minions`.
    pub load: Map,
    /// It has just been issued here, so it wins over whatever a node below has sent under its id.
    pub is_authoritative: bool,
    /// More minions that will never return, each with its outcome. They go in the load, as `Outcomes`.
    pub outcomes: Map,
}

/// Its plain columns, its `jsonb` ones, and its time.
#[derive(Clone)]
pub struct Row {
    texts: Vec<String>,
    documents: Vec<String>,
    unix_micros: i64,
}

const INSERT_RETURNS: &str = "
    INSERT INTO salt_returns (jid, id, fun, success, return, full_ret, alter_time)
    SELECT jid, id, fun, success, value::jsonb, whole::jsonb, to_timestamp(0) + micros * interval '1 microsecond'
    FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::bigint[])
        AS new (jid, id, fun, success, value, whole, micros)";

/// An event has its sender and its time in its data, and may have reached another master too.
const INSERT_NEW_EVENTS: &str = "
    INSERT INTO salt_events (tag, master_id, data, alter_time)
    SELECT tag, master, data, time FROM (
        SELECT tag, master, data::jsonb, to_timestamp(0) + micros * interval '1 microsecond' AS time, place
        FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) WITH ORDINALITY
            AS given (tag, master, data, micros, place)) AS new
    WHERE NOT EXISTS (
        SELECT FROM salt_events AS old WHERE (old.tag, old.data) = (new.tag, new.data)";

impl History {
    /// `fields` are as in the event of the return.
    pub fn add_return(&mut self, fields: Map, unix_micros: u64) {
        self.returns.push(return_row(fields, unix_micros));
    }
}

impl Database {
    pub fn store_history(&mut self, History { jobs, returns }: &History) -> Result<()> {
        self.transact(WRITE_TIMEOUT, async |transaction| {
            Turn::Jobs.take(transaction).await?;
            add_jobs(transaction, jobs).await?;
            add_returns(transaction, returns).await
        })
    }
}

pub fn return_row(fields: Map, unix_micros: u64) -> Row {
    let field = |name| crate::document::field(&fields, name);
    let text = |name, width| {
        let parts = field(name).one_or_many();
        column(&parts.iter().map(Value::to_string).collect::<Vec<_>>().join(","), width)
    };
    Row {
        texts: vec![
            text("jid", 255),
            text("id", 255),
            text("fun", 50),
            field("success").is_truthy().to_string(),
        ],
        documents: vec![jsonb::document(field("return")), jsonb::document(&fields.into())],
        unix_micros: unix_micros.cast_signed(),
    }
}

fn event_row(Event { tag, data, unix_micros, master_id, .. }: &Event) -> Row {
    let texts = vec![column(tag, 255), column(master_id, 255)];
    Row { texts, documents: vec![jsonb::document(data)], unix_micros: unix_micros.cast_signed() }
}

async fn add_jobs(transaction: &Transaction<'_>, jobs: &[Job]) -> SqlResult<()> {
    let jids: Vec<_> = jobs.iter().map(|job| &job.jid).collect();
    let present = transaction.query("SELECT jid::text FROM jids WHERE jid = ANY ($1)", &[&jids]).await?;
    let mut present = present.iter().map(|row| row.try_get(0)).collect::<SqlResult<HashSet<&str>>>()?;
    let wanted = jobs.iter().filter(|job| present.insert(&job.jid) || job.is_authoritative);
    // One statement may not write a row twice.
    let written: BTreeMap<_, _> = wanted.map(|job| (&job.jid, job)).collect();
    // With its outcomes, since an update would index all of its minions again.
    let row = |Job { jid, load, outcomes, .. }: &&Job| {
        let mut load = load.clone();
        load.extend((!outcomes.is_empty()).then(|| ("Outcomes".into(), outcomes.clone().into())));
        Row { texts: vec![jid.clone()], documents: vec![jsonb::document(&load.into())], unix_micros: 0 }
    };
    let upsert = "
        INSERT INTO jids (jid, load)
        SELECT jid, load::jsonb FROM unnest($1::text[], $2::text[], $3::bigint[]) AS new (jid, load, unused)
        ON CONFLICT (jid) DO UPDATE SET load = excluded.load";
    insert(transaction, upsert, &written.values().map(row).collect::<Vec<_>>()).await?;

    let note = "
        UPDATE jids SET load = load || jsonb_build_object('Outcomes', coalesce(load -> 'Outcomes', '{}') || $2::text::jsonb)
        WHERE jid = $1 AND jsonb_typeof(load) = 'object'";
    let is_written = |job: &Job| written.get(&job.jid).is_some_and(|it| std::ptr::eq(*it, job));
    for Job { jid, outcomes, .. } in jobs.iter().filter(|job| !job.outcomes.is_empty() && !is_written(job)) {
        transaction.execute(note, &[jid, &jsonb::document(&outcomes.clone().into())]).await?;
    }
    Ok(())
}

pub async fn add_returns(transaction: &Transaction<'_>, rows: &[Row]) -> SqlResult<()> {
    let [jids, ids] = [0, 1].map(|index| {
        Vec::from_iter(rows.iter().map(|row| row.texts[index].as_str()).collect::<HashSet<_>>())
    });
    let query = "SELECT jid::text, id::text FROM salt_returns WHERE jid = ANY ($1) AND id = ANY ($2)";
    let present = transaction.query(query, &[&jids, &ids]).await?;
    let present = present.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
    let mut present = present.collect::<SqlResult<HashSet<(&str, &str)>>>()?;
    let new: Vec<_> = rows.iter().filter(|row| present.insert((&row.texts[0], &row.texts[1]))).collect();
    insert(transaction, INSERT_RETURNS, &new).await
}

pub async fn add_events(transaction: &Transaction<'_>, events: &[Event]) -> SqlResult<()> {
    Turn::Events.take(transaction).await?;
    // Its time finds an event quickly, unless some master may have given it another.
    let now = jiff::Timestamp::now().as_microsecond().unsigned_abs();
    let is_timely =
        |event: &Event| !event.is_redated && event.unix_micros.abs_diff(now) < Event::MAX_SKEW_MICROS / 2;
    for alike in events.chunk_by(|one, other| is_timely(one) == is_timely(other)) {
        let by_time = if is_timely(&alike[0]) { "AND old.alter_time = new.time" } else { "" };
        let rows: Vec<_> = alike.iter().map(event_row).collect();
        insert(transaction, &format!("{INSERT_NEW_EVENTS} {by_time}) ORDER BY place"), &rows).await?;
    }
    Ok(())
}

/// Narrows a refusal of data down to its rows, and stores those without their documents.
async fn insert(transaction: &Transaction<'_>, statement: &str, rows: &[impl Borrow<Row>]) -> SqlResult<()> {
    let mut parts = Vec::from_iter((!rows.is_empty()).then_some(rows));
    while let Some(part) = parts.pop() {
        transaction.batch_execute("SAVEPOINT part").await?;
        match execute(transaction, statement, part).await {
            Err(error) if is_about_data(&error) => {
                transaction.batch_execute("ROLLBACK TO part").await?;
                if let [row] = part {
                    let mut row = row.borrow().clone();
                    row.documents.fill(jsonb::trimmed());
                    let fate = match execute(transaction, statement, &[&row]).await {
                        Err(error) if is_about_data(&error) => {
                            transaction.batch_execute("ROLLBACK TO part").await.map(|()| "it is left out")?
                        }
                        done => done.map(|()| "its values are trimmed")?,
                    };
                    let (names, code) = (row.texts.join(" "), error.code().map_or("", |code| code.code()));
                    log::error!("PostgreSQL refused the data of {names:?} with SQLSTATE {code}, so {fate}");
                } else {
                    parts.extend(part.chunks(part.len().div_ceil(2)).rev());
                }
            }
            done => done?,
        }
        transaction.batch_execute("RELEASE part").await?;
    }
    Ok(())
}

/// The statement gets an array for each column.
async fn execute(transaction: &Transaction<'_>, statement: &str, rows: &[impl Borrow<Row>]) -> SqlResult<()> {
    let mut columns = Vec::<Vec<&str>>::new();
    for Row { texts, documents, .. } in rows.iter().map(Borrow::borrow) {
        columns.resize_with(texts.len() + documents.len(), Vec::new);
        columns.iter_mut().zip(texts.iter().chain(documents)).for_each(|(column, text)| column.push(text));
    }
    let times: Vec<_> = rows.iter().map(|row| row.borrow().unix_micros).collect();
    let mut arrays: Vec<&(dyn ToSql + Sync)> = columns.iter().map(|column| column as _).collect();
    arrays.push(&times);
    transaction.execute(statement, &arrays).await.map(drop)
}

/// A data exception or a program limit. Anything else, such as a full disk or a missing partition, may pass.
fn is_about_data(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|code| ["22", "54"].iter().any(|class| code.code().starts_with(class)))
}
