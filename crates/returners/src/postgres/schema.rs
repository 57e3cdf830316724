//! The tables. Their names, columns and indexes are those that Salt documents, plus indexes on the time.

use tokio_postgres::Transaction;

use super::SqlResult;

/// The first half of the advisory locks' keys: "brin" in ASCII.
const LOCKS: i32 = 0x62_72_69_6e;

/// The tables have no unique keys, so writers that may hold the same rows take turns.
#[derive(Clone, Copy)]
pub enum Turn {
    Schema = 1,
    Jobs = 2,
    Events = 3,
    Retention = 4,
}

const TABLES: [(&str, &str); 3] = [
    (
        "jids",
        "CREATE TABLE jids (jid varchar(255) PRIMARY KEY, load jsonb NOT NULL);
         CREATE INDEX idx_jids_jsonb ON jids USING gin (load)",
    ),
    (
        "salt_returns",
        "CREATE TABLE salt_returns (
             fun varchar(50) NOT NULL, jid varchar(255) NOT NULL, return jsonb NOT NULL, id varchar(255) NOT NULL,
             success varchar(10) NOT NULL, full_ret jsonb NOT NULL, alter_time timestamptz DEFAULT now());
         CREATE INDEX idx_salt_returns_id ON salt_returns (id);
         CREATE INDEX idx_salt_returns_jid ON salt_returns (jid);
         CREATE INDEX idx_salt_returns_fun ON salt_returns (fun);
         CREATE INDEX idx_salt_returns_alter_time ON salt_returns (alter_time);
         CREATE INDEX idx_salt_returns_return ON salt_returns USING gin (return);
         CREATE INDEX idx_salt_returns_full_ret ON salt_returns USING gin (full_ret)",
    ),
    (
        "salt_events",
        "CREATE SEQUENCE IF NOT EXISTS seq_salt_events_id;
         CREATE TABLE salt_events (
             id bigint NOT NULL UNIQUE DEFAULT nextval('seq_salt_events_id'), tag varchar(255) NOT NULL,
             data jsonb NOT NULL, alter_time timestamptz DEFAULT now(), master_id varchar(255) NOT NULL);
         CREATE INDEX idx_salt_events_tag ON salt_events (tag);
         CREATE INDEX idx_salt_events_alter_time ON salt_events (alter_time);
         CREATE INDEX idx_salt_events_data ON salt_events USING gin (data)",
    ),
];

/// A table that exists is left as it is.
pub async fn create_missing(transaction: &Transaction<'_>) -> SqlResult<()> {
    Turn::Schema.take(transaction).await?;
    for (name, definition) in TABLES {
        if !exists(transaction, name).await? {
            transaction.batch_execute(definition).await?;
        }
    }
    Ok(())
}

pub async fn exists(transaction: &Transaction<'_>, table: &str) -> SqlResult<bool> {
    // Not `to_regclass`, whose cache may lack a table that was made while we waited for our turn.
    let query = "SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = $1 AND schemaname = ANY (current_schemas(false)))";
    transaction.query_one(query, &[&table]).await?.try_get(0)
}

impl Turn {
    /// Until the transaction ends.
    pub async fn take(self, transaction: &Transaction<'_>) -> SqlResult<()> {
        transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock({LOCKS}, {})", self as i32)).await
    }

    /// For minions, each of which writes only its own rows.
    pub async fn share(self, transaction: &Transaction<'_>) -> SqlResult<()> {
        transaction
            .batch_execute(&format!("SELECT pg_advisory_xact_lock_shared({LOCKS}, {})", self as i32))
            .await
    }
}
