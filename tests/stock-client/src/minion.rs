//! The publish port, and a minion's life around it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use brine_value::{Map, Value, map};

use crate::client::{Admission, Client};
use crate::crypto::BoxKey;
use crate::packing::{field, unpack_map};
use crate::zmtp::Connection;

const ACCEPTANCE_WAIT: Duration = Duration::from_millis(200);

/// It answers `test.ping`, `grains.items` and `saltutil.find_job`. Any other job runs for ever.
pub struct Minion {
    pub client: Client,
    grains: Map,
    running: Vec<Job>,
    /// The last serial number, and the publish key that it counts for.
    serial: Option<(i128, BoxKey)>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub jid: String,
    pub fun: String,
    pub fields: Map,
}

impl Minion {
    pub fn new(client: Client, grains: Map) -> Self {
        Self { client, grains, running: Vec::new(), serial: None }
    }

    /// Does what a stock minion does as it starts, and returns its subscription.
    pub async fn start(&mut self) -> Result<Connection> {
        loop {
            match self.client.sign_in().await? {
                Admission::Accepted => break,
                Admission::Refused => bail!("the key of {} is refused", self.client.id),
                Admission::Pending | Admission::Full => tokio::time::sleep(ACCEPTANCE_WAIT).await,
            }
        }
        let subscription = self.subscribe().await?;
        let pillar = map! {
            "grains" => self.grains.clone(), "saltenv" => Value::Null, "pillarenv" => Value::Null,
            "pillar_override" => Map::new(), "extra_minion_data" => Map::new(), "ver" => "2",
        };
        self.client.request("_pillar", pillar).await?;
        for tag in ["minion_start".to_owned(), format!("salt/minion/{}/start", self.client.id)] {
            let event = map! { "tag" => tag, "data" => "Minion started", "pretag" => Value::Null };
            self.client.request("_minion_event", event).await?;
        }
        Ok(subscription)
    }

    pub async fn subscribe(&self) -> Result<Connection> {
        let port = self.client.session()?.publish_port;
        Connection::subscriber(SocketAddr::new(self.client.address.ip(), port)).await
    }

    /// Waits for the next job that it can read, whatever its target. One that it cannot costs a sign-in.
    pub async fn receive(&mut self, subscription: &mut Connection) -> Result<Job> {
        loop {
            let envelope = unpack_map(&subscription.receive().await?.pop().unwrap_or_default())?;
            let sealed = field(&envelope, "load")?;
            self.client.master()?.verify(sealed, field(&envelope, "sig")?)?;
            let mut body = self.client.session()?.publish_key.open(sealed);
            if body.is_none() {
                self.client.sign_in().await?;
                body = self.client.session()?.publish_key.open(sealed);
            }
            if let Some(body) = body {
                let fields = unpack_map(&body)?;
                let text = |name| anyhow::Ok(str::from_utf8(field(&fields, name)?)?.to_owned());
                return Ok(Job { jid: text("jid")?, fun: text("fun")?, fields });
            }
        }
    }

    /// Runs the job and sends its return, unless a stock minion would drop it.
    pub async fn run(&mut self, job: &Job) -> Result<()> {
        if let Some(serial) = job.fields.get_str("serial").and_then(Value::as_int) {
            let key = self.client.session()?.publish_key.clone();
            if self.serial.as_ref().is_some_and(|(last, counted)| serial <= *last && key == *counted) {
                return Ok(());
            }
            self.serial = Some((serial, key));
        }
        if !job.is_for(&self.client.id) {
            return Ok(());
        }
        let result: Value = match job.fun.as_str() {
            "test.ping" => true.into(),
            "grains.items" => self.grains.clone().into(),
            "event.send" => {
                let tag = job.args().first().cloned();
                let event = map! { "tag" => tag, "data" => Map::new(), "pretag" => Value::Null };
                self.client.request("_minion_event", event).await.map(|_| true)?.into()
            }
            "saltutil.find_job" => {
                let wanted = job.args().first().and_then(Value::as_str);
                let found = self.running.iter().find(|running| Some(running.jid.as_str()) == wanted);
                found.map(|running| running.fields.clone()).unwrap_or_default().into()
            }
            _ => {
                self.running.push(job.clone());
                return Ok(());
            }
        };
        self.client.request("_return", job.returning(result)).await.map(drop)
    }
}

impl Job {
    pub fn args(&self) -> &[Value] {
        self.fields.get_str("arg").and_then(Value::as_list).unwrap_or_default()
    }

    /// It knows lists, and of globs only `*` and a whole id.
    pub fn is_for(&self, id: &str) -> bool {
        match self.fields.get_str("tgt") {
            Some(Value::List(ids)) => ids.iter().any(|each| each.as_str() == Some(id)),
            Some(Value::Str(glob)) => glob == "*" || glob == id,
            _ => false,
        }
    }

    /// The fields of a successful `_return`.
    pub fn returning(&self, result: impl Into<Value>) -> Map {
        let mut fields = map! {
            "jid" => self.jid.as_str(), "fun" => self.fun.as_str(), "fun_args" => self.args().to_vec(),
            "return" => result.into(), "retcode" => 0, "success" => true,
        };
        for name in ["user", "metadata", "master_id"] {
            if let Some(echoed) = self.fields.get_str(name) {
                fields.set(name, echoed.clone());
            }
        }
        fields
    }
}
