//! MySQL and MariaDB, in the tables of Salt's `mysql` returner.
//!
//! Each write is one transaction, and leaves out what is there already, if the user may read the table.

mod settings;
mod write;

use std::time::Duration;

use anyhow::{Context, Result};
use brine_value::Map;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use self::settings::Settings;
use self::write::Writer;
use crate::runtime::Runtime;
use crate::{Event, Options, Returner};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);
const NO_SUCH_TABLE: u16 = 1146;

/// Those that Salt documents, but with all of Unicode.
const TABLES: [&str; 3] = [
    "`salt_returns` (
        `fun` varchar(50) NOT NULL, `jid` varchar(255) NOT NULL, `return` mediumtext NOT NULL,
        `id` varchar(255) NOT NULL, `success` varchar(10) NOT NULL, `full_ret` mediumtext NOT NULL,
        `alter_time` timestamp DEFAULT CURRENT_TIMESTAMP, KEY `id` (`id`), KEY `jid` (`jid`), KEY `fun` (`fun`))",
    "`salt_events` (
        `id` bigint NOT NULL AUTO_INCREMENT, `tag` varchar(255) NOT NULL, `data` mediumtext NOT NULL,
        `alter_time` timestamp DEFAULT CURRENT_TIMESTAMP, `master_id` varchar(255) NOT NULL,
        PRIMARY KEY (`id`), KEY `tag` (`tag`))",
    "`jids` (`jid` varchar(255) NOT NULL, `load` mediumtext NOT NULL, UNIQUE KEY `jid` (`jid`))",
];

pub struct Database {
    settings: Settings,
    session: Option<Session>,
}

struct Session {
    writer: Option<Writer>,
    runtime: Runtime,
}

impl Database {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { settings: Settings::read(options)?, session: None })
    }

    fn transact(&mut self, work: impl AsyncFn(&mut Writer) -> Result<()>) -> Result<()> {
        // The server may have closed a connection that was idle.
        if self.session.as_mut().is_some_and(|session| session.transact(&self.settings, &work).is_ok()) {
            return Ok(());
        }
        let session = self.session.insert(Session { writer: None, runtime: Runtime::new()? });
        let done = session.transact(&self.settings, &work);
        self.session.take_if(|_| done.is_err());
        done.with_context(|| format!("MySQL at {}", self.settings.place))
    }
}

impl Session {
    fn transact(
        &mut self,
        settings: &Settings,
        work: &impl AsyncFn(&mut Writer) -> Result<()>,
    ) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let open = async { Writer::new(Conn::new(settings.options.clone()).await?).await };
                none.insert(self.runtime.run_within(CONNECT_TIMEOUT, open).map_err(write::explain)?)
            }
        };
        self.runtime.run_within(WRITE_TIMEOUT, with_tables(writer, work)).map_err(write::explain)
    }
}

async fn with_tables(writer: &mut Writer, work: &impl AsyncFn(&mut Writer) -> Result<()>) -> Result<()> {
    match work(writer).await {
        Err(error) if error.downcast_ref().and_then(write::code) == Some(NO_SUCH_TABLE) => {
            for table in TABLES {
                let create =
                    format!("CREATE TABLE IF NOT EXISTS {table} ENGINE=InnoDB DEFAULT CHARSET=utf8mb4");
                writer.connection.query_drop(create).await?;
            }
            work(writer).await?
        }
        done => done?,
    }
    Ok(writer.connection.query_drop("COMMIT").await?)
}

/// The server logs a connection that ends with no goodbye.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(writer) = self.writer.take().filter(|_| tokio::runtime::Handle::try_current().is_err()) {
            let _ =
                self.runtime.run_within(GOODBYE_TIMEOUT, async { Ok(writer.connection.disconnect().await?) });
        }
    }
}

impl Returner for Database {
    fn store_returns(&mut self, returns: &[Map]) -> Result<()> {
        self.transact(async |writer| writer.add_returns(returns).await)
    }

    fn store_events(&mut self, events: &[Event]) -> Result<()> {
        self.transact(async |writer| writer.add_events(events).await)
    }
}
