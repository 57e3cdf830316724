//! Reading jobs, whether Brine or Salt has written them.

use std::ops::RangeInclusive;

use anyhow::Result;
use brine_value::{Map, Value, json};
use tokio_postgres::Row;

use super::{Database, READ_TIMEOUT, SqlResult};

#[derive(Default)]
pub struct StoredJob {
    pub load: Map,
    /// Each minion's id, return and exit code.
    pub returns: Vec<(String, Value, i32)>,
}

impl Database {
    pub fn job(&mut self, jid: &str) -> Result<Option<StoredJob>> {
        // A minion's own returner writes no load, but its return tells of the job too.
        let load = "
            SELECT coalesce(
                (SELECT load FROM jids WHERE jid = $1::text),
                (SELECT full_ret FROM salt_returns WHERE jid = $1::text LIMIT 1))::text";
        let returns = "
            SELECT id::text, return::text, full_ret ->> 'retcode', lower(success) IN ('true', 't', '1')
            FROM salt_returns WHERE jid = $1 ORDER BY alter_time";
        let read_return = |row: &Row| {
            let retcode = row.try_get::<_, Option<&str>>(2)?.and_then(|code| code.parse().ok());
            let by_success = i32::from(!row.try_get::<_, bool>(3)?);
            Ok((row.try_get(0)?, value(row.try_get(1)?), retcode.unwrap_or(by_success)))
        };
        self.transact(READ_TIMEOUT, async |transaction| {
            let row = transaction.query_one(load, &[&jid]).await?;
            let Some(load) = row.try_get::<_, Option<&str>>(0)? else { return Ok(None) };
            let returns = transaction.query(returns, &[&jid]).await?;
            Ok(Some(StoredJob {
                load: dict(load),
                returns: returns.iter().map(read_return).collect::<SqlResult<_>>()?,
            }))
        })
    }

    /// The newest jobs with ids in that range, each with the main fields of its load.
    pub fn jobs(&mut self, jids: RangeInclusive<&str>, most: u32) -> Result<Vec<(String, Map)>> {
        let query = "
            SELECT jid::text, (load - 'Minions' - 'Outcomes' - 'return')::text FROM jids
            WHERE jid BETWEEN $1 AND $2 AND jsonb_typeof(load) = 'object' ORDER BY jid DESC LIMIT $3";
        self.transact(READ_TIMEOUT, async |transaction| {
            let rows = transaction.query(query, &[jids.start(), jids.end(), &i64::from(most)]).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, dict(row.try_get(1)?)))).collect()
        })
    }
}

/// One row that cannot be read must not hide the rest.
fn value(text: &str) -> Value {
    json::parse(text)
        .map(with_large_floats)
        .unwrap_or_else(|error| format!("ERROR: the stored return cannot be read: {error}").into())
}

fn dict(text: &str) -> Map {
    if let Value::Map(map) = value(text) { map } else { Map::new() }
}

/// `jsonb` writes 1e20 as it does an integer, and no return has an integer of that size.
fn with_large_floats(value: Value) -> Value {
    match value {
        Value::Int(number) if number < i64::MIN.into() || number > u64::MAX.into() => {
            Value::Float(number as f64)
        }
        Value::List(items) => items.into_iter().map(with_large_floats).collect(),
        Value::Map(map) => {
            map.into_iter().map(|(key, it)| (key, with_large_floats(it))).collect::<Map>().into()
        }
        other => other,
    }
}
