//! Removing old rows, or moving them to the tables `*_archive`.

use std::time::Duration;

use anyhow::Result;

use super::schema::{self, Turn};
use super::{Database, WRITE_TIMEOUT};

/// Of each table in one transaction, so that new rows do not wait for long.
const MAX_ROWS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub struct Retention {
    pub keep: Duration,
    pub archives: bool,
}

impl Database {
    /// Says whether there may be more.
    pub fn remove_old(&mut self, Retention { keep, archives }: Retention) -> Result<bool> {
        // By the server's clock, so that one master whose own is wrong cannot empty the tables.
        let cutoff = format!("now() - interval '{} seconds'", keep.as_secs().min(u32::MAX.into()));
        let is_old = format!("alter_time < {cutoff}");
        // An id is a time. A job stays while it has a return.
        let is_old_job = format!(
            "jid < to_char(({cutoff}) AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS') AND jid ~ '^[0-9]{{20}}'
             AND NOT EXISTS (SELECT FROM salt_returns AS kept WHERE kept.jid = jids.jid)"
        );
        self.transact(WRITE_TIMEOUT, async |transaction| {
            // Jobs are waiting behind this.
            transaction.batch_execute("SET LOCAL lock_timeout = '2s'").await?;
            Turn::Retention.take(transaction).await?;
            let mut has_more = false;
            for (table, test) in [("salt_returns", &is_old), ("salt_events", &is_old), ("jids", &is_old_job)]
            {
                // The test stands twice, since the partitions of a table repeat each `ctid`.
                let mut statement = format!(
                    "DELETE FROM {table} WHERE {test}
                     AND ctid = ANY (ARRAY (SELECT ctid FROM {table} WHERE {test} LIMIT {MAX_ROWS}))"
                );
                if archives {
                    let archive = format!("{table}_archive");
                    if !schema::exists(transaction, &archive).await? {
                        transaction.batch_execute(&format!("CREATE TABLE {archive} (LIKE {table})")).await?;
                    }
                    statement =
                        format!("WITH old AS ({statement} RETURNING *) INSERT INTO {archive} TABLE old");
                }
                has_more |= transaction.execute(&statement, &[]).await? >= MAX_ROWS;
            }
            Ok(has_more)
        })
    }
}
