//! Jobs that only the database of `master_job_cache` has: other masters', and those too old for the relay's cache.

use std::collections::BTreeMap;

use anyhow::Result;
use brine_proto::local::Response;
use brine_proto::{JobId, NodeId, Outcome, Return};
use brine_returners::postgres::{Database, StoredJob};
use brine_value::{Map, Value};
use tokio::sync::Semaphore;

use super::Context;
use super::jobs::{Account, described};
use crate::export::job_database;

/// For one listing.
const MAX_JOBS: u32 = 100_000;
/// Each reader has a connection of its own.
static READERS: Semaphore = Semaphore::const_new(4);

pub async fn account(context: &Context, jid: JobId) -> Result<Option<Account>> {
    let Some(Some(StoredJob { load, returns })) = read(context, move |it| it.job(&jid.to_string())).await?
    else {
        return Ok(None);
    };
    if context.client.sees_only_jobs_of().is_some() {
        return Err(context.refuse_job(jid));
    }
    let id = |id: &Value| id.as_str()?.parse::<NodeId>().ok();
    let matched = load.get_str("Minions").and_then(Value::as_list).unwrap_or_default().iter().filter_map(id);
    let mut outcomes: BTreeMap<_, _> = matched.map(|id| (id, Outcome::Unknown)).collect();
    for (minion, name) in load.get_str("Outcomes").and_then(Value::as_map).into_iter().flatten() {
        let mut finals = [Outcome::Expired, Outcome::Interrupted, Outcome::Cancelled].into_iter();
        outcomes.extend(id(minion).zip(finals.find(|it| name.as_str() == Some(it.name()))));
    }
    let is_firsthand = load.get_str("firsthand").is_some_and(Value::is_truthy);
    // A minion's own job may have the same id.
    let knows_its_minions = is_firsthand && load.get_str("Syndics").is_none();
    for (id, value, retcode) in returns {
        let id = id.parse().ok().filter(|id| !knows_its_minions || outcomes.contains_key(id));
        outcomes.extend(id.map(|id| (id, Outcome::Returned(Return::new(&value, retcode)))));
    }
    let origin = load.get_str("origin").and_then(id).filter(|_| is_firsthand);
    Ok(Some(Account { jid, origin, details: details(jid, &load), outcomes }))
}

/// Each job's details. While the database is away, the relay's own jobs can still be listed.
pub async fn between(context: &Context, [start, end]: [u64; 2]) -> Vec<(JobId, Map)> {
    if context.client.sees_only_jobs_of().is_some() {
        return Vec::new();
    }
    let [first, last] =
        [(start, 0), (end, 999)].map(|(millis, tag)| JobId::next(None, millis, tag).to_string());
    let warn = |text: String| {
        log::warn!("{text}");
        context.client.send(Response::Warning(text));
    };
    let jobs = read(context, move |database| database.jobs(&*first..=&*last, MAX_JOBS)).await;
    let jobs = jobs.inspect_err(|error| warn(format!("only this relay's own jobs are listed: {error:#}")));
    let jobs = jobs.ok().flatten().unwrap_or_default();
    if jobs.len() == MAX_JOBS as usize {
        warn(format!("only the database's newest {MAX_JOBS} jobs are searched; give an `end_time`"));
    }
    let read = |(jid, load): (String, Map)| jid.parse().ok().map(|jid| (jid, details(jid, &load)));
    jobs.into_iter().filter_map(read).collect()
}

/// With Salt's stand-ins for what a load lacks.
fn details(jid: JobId, load: &Map) -> Map {
    let field = |name, default: Value| load.get_str(name).cloned().unwrap_or(default);
    let fields = [
        field("fun", "unknown-function".into()),
        field("arg", Value::List(Vec::new())),
        field("tgt", "unknown-target".into()),
        field("tgt_type", "list".into()),
        field("user", "root".into()),
    ];
    described(jid, fields)
}

/// `None` if there is no database.
async fn read<T: Send + 'static>(
    context: &Context,
    query: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
) -> Result<Option<T>> {
    let Some(mut database) = job_database(&context.services.config())? else { return Ok(None) };
    let turn = READERS.acquire().await?;
    let read = move || {
        let _turn = turn;
        query(&mut database).map(Some)
    };
    tokio::task::spawn_blocking(read).await?
}
