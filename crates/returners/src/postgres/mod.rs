//! PostgreSQL, in the tables of Salt's `pgjsonb` returner.
//!
//! Each write is one transaction, and leaves out what is there already. So whoever is in doubt writes again, and
//! several relays may write the same job.

mod jsonb;
mod read;
mod retention;
mod schema;
mod settings;
mod write;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use brine_value::Map;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Transaction};

pub use self::read::StoredJob;
pub use self::retention::Retention;
pub use self::settings::SECTION;
use self::settings::Settings;
pub use self::write::{History, Job};
use crate::runtime::Runtime;
use crate::{Event, Options, Returner};

const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
/// Someone is waiting for a read.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

type SqlResult<T> = Result<T, tokio_postgres::Error>;

pub struct Database {
    settings: Settings,
    connection: Option<Connection>,
}

struct Connection {
    client: Client,
    runtime: Runtime,
}

impl Database {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { settings: Settings::read(options)?, connection: None })
    }

    /// Runs `work` in a transaction, and perhaps more than once.
    fn transact<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFn(&Transaction) -> SqlResult<T>,
    ) -> Result<T> {
        // The server may have closed a connection that was idle.
        let attempts = if self.connection.is_some() { 2 } else { 1 };
        let mut attempt = || {
            let mut connection =
                self.connection.take().map_or_else(|| Connection::open(&self.settings), Ok)?;
            let done = connection.transact(limit, &work)?;
            self.connection = Some(connection);
            Ok(done)
        };
        let done: Result<T> = attempt().or_else(|error| if attempts > 1 { attempt() } else { Err(error) });
        done.with_context(|| format!("PostgreSQL at {}", self.settings.place))
    }
}

impl Connection {
    fn open(settings: &Settings) -> Result<Self> {
        let runtime = Runtime::new()?;
        let open = async {
            let (client, connection) = settings.config.connect(settings.tls()?).await.map_err(explain)?;
            let encoding = connection.parameter("server_encoding").unwrap_or_default();
            ensure!(
                matches!(encoding, "UTF8" | "SQL_ASCII"),
                "the database's encoding is {encoding}; create it with ENCODING 'utf-8'"
            );
            tokio::spawn(connection);
            Ok(client)
        };
        Ok(Self { client: runtime.run_within(settings.patience, open)?, runtime })
    }

    fn transact<T>(
        &mut self,
        limit: Duration,
        work: &impl AsyncFn(&Transaction) -> SqlResult<T>,
    ) -> Result<T> {
        let Self { client, runtime } = self;
        let mut attempt = async |creates_tables| {
            let transaction = client.transaction().await?;
            // Or a writer that has vanished would keep its lock, and hold up the others.
            let limits = ["statement_timeout", "idle_in_transaction_session_timeout"]
                .map(|name| format!("SET LOCAL {name} = {};", limit.as_millis()));
            transaction.batch_execute(&limits.concat()).await?;
            if creates_tables {
                schema::create_missing(&transaction).await?;
            }
            let done = work(&transaction).await?;
            transaction.commit().await.map(|()| done)
        };
        let all = async {
            match attempt(false).await {
                Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => attempt(true).await,
                done => done,
            }
            .map_err(explain)
        };
        runtime.run_within(limit, all)
    }
}

impl Returner for Database {
    fn store_returns(&mut self, returns: &[Map]) -> Result<()> {
        let unix_micros = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        let rows: Vec<_> =
            returns.iter().map(|fields| write::return_row(fields.clone(), unix_micros)).collect();
        self.transact(WRITE_TIMEOUT, async |transaction| {
            schema::Turn::Jobs.share(transaction).await?;
            write::add_returns(transaction, &rows).await
        })
    }

    fn store_events(&mut self, events: &[Event]) -> Result<()> {
        self.transact(WRITE_TIMEOUT, async |transaction| write::add_events(transaction, events).await)
    }
}

/// Leaves out the server's details, which quote the data.
fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(refusal) => anyhow!("{} (SQLSTATE {})", refusal.message(), refusal.code().code()),
        None => error.into(),
    }
}
