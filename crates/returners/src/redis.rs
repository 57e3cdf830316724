//! `redis`, with Salt's keys. Writing a return again changes nothing.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use brine_value::{Map, Value};
use redis::{Client, Connection, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult};

use crate::{Options, Returner, document};

const SECTION: &str = "redis";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_KEEP_SECONDS: u64 = 86_400;

pub struct Redis {
    client: Client,
    connection: Option<Connection>,
    /// 0 is for ever.
    keep_seconds: u64,
}

impl Redis {
    pub fn new(options: &Options) -> Result<Self> {
        ensure!(
            !options.get(SECTION, "cluster_mode").is_some_and(Value::is_truthy),
            "`redis.cluster_mode` is not supported; name a single server in `redis.host`"
        );
        let address = match options.text(SECTION, "unix_socket_path") {
            Some(path) => ConnectionAddr::Unix(path.into()),
            None => ConnectionAddr::Tcp(
                options.text(SECTION, "host").unwrap_or_else(|| "salt".into()),
                options.parsed(SECTION, "port")?.unwrap_or(6379),
            ),
        };
        let mut login = RedisConnectionInfo::default().set_db(options.parsed(SECTION, "db")?.unwrap_or(0));
        if let Some(password) = options.text(SECTION, "password") {
            login = login.set_password(password);
        }
        let client =
            Client::open(address.into_connection_info()?.set_redis_settings(login.set_skip_set_lib_name()))?;
        Ok(Self { client, connection: None, keep_seconds: keep_seconds(options)? })
    }

    fn write(&mut self, returns: &[Map]) -> RedisResult<()> {
        let mut commands = redis::pipe();
        for fields in returns {
            let [id, jid, function] =
                ["id", "jid", "fun"].map(|name| document::field(fields, name).to_string());
            let (of_job, latest) = (format!("ret:{jid}"), format!("{id}:{function}"));
            commands.cmd("HSET").arg(&of_job).arg(&id).arg(document::of_return(fields));
            commands.cmd("SET").arg(latest).arg(&jid);
            if self.keep_seconds > 0 {
                commands.arg("EX").arg(self.keep_seconds);
                commands.cmd("EXPIRE").arg(&of_job).arg(self.keep_seconds);
            }
            commands.cmd("SADD").arg("minions").arg(&id);
        }
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        commands.exec(&mut connection)?;
        self.connection = Some(connection);
        Ok(())
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }
}

impl Returner for Redis {
    fn store_returns(&mut self, returns: &[Map]) -> Result<()> {
        let written = self.write(returns);
        written.map_err(|error| anyhow!("Redis at {}: {error}", self.client.get_connection_info().addr()))
    }
}

fn keep_seconds(options: &Options) -> Result<u64> {
    let given = [("keep_jobs_seconds", 1.0), ("keep_jobs", 3600.0)]
        .into_iter()
        .find_map(|(key, unit)| Some((key, options.in_config(key)?, unit)));
    let Some((key, value, unit)) = given else { return Ok(DEFAULT_KEEP_SECONDS) };
    let number = value.to_string().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let seconds = number.with_context(|| format!("`{key}` cannot be {value}"))? * unit;
    Ok(seconds.ceil().min(u32::MAX.into()) as u64)
}
