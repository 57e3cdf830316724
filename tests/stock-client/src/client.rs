//! The request port: signing in, and requests under the session key.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use brine_value::{Map, Value, map, msgpack};

use crate::crypto::{BoxKey, KeyPair, MasterKey};
use crate::packing::{field, pack, raw, unpack_map};
use crate::zmtp::Connection;

const VERSION: i64 = 3;
const ENC_ALGO: &str = "OAEP-SHA1";
const SIG_ALGO: &str = "PKCS1v15-SHA1";
const TOKEN_CHARS: usize = 76;

/// The steps of a request are public, so that a test can change what passes between them.
pub struct Client {
    pub id: String,
    pub key: Arc<KeyPair>,
    pub(crate) address: SocketAddr,
    connection: Option<Connection>,
    /// Pinned by the first accepted sign-in.
    master: Option<MasterKey>,
    session: Option<Session>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub key: BoxKey,
    pub publish_key: BoxKey,
    pub publish_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Accepted,
    Pending,
    Refused,
    Full,
}

impl Client {
    /// `address` is the master's `ret_port`.
    pub fn new(id: &str, key: Arc<KeyPair>, address: SocketAddr) -> Self {
        Self { id: id.to_owned(), key, address, connection: None, master: None, session: None }
    }

    pub fn session(&self) -> Result<&Session> {
        self.session.as_ref().context("not signed in")
    }

    pub(crate) fn master(&self) -> Result<&MasterKey> {
        self.master.as_ref().context("not signed in")
    }

    /// Asks once. Any answer but `Accepted` leaves an earlier session as it is.
    pub async fn sign_in(&mut self) -> Result<Admission> {
        let mut load = self.sign_in_load();
        let token: Vec<u8> = (0..TOKEN_CHARS).map(|_| fastrand::alphanumeric() as u8).collect();
        if let Some(master) = &self.master {
            load.set("token", Value::Bytes(master.wrap(&token)?));
        }
        let nonce = field(&load, "nonce")?.to_vec();
        let reply = self.exchange(map! { "enc" => "clear", "version" => VERSION, "load" => load }).await?;
        let reply = reply.as_map().with_context(|| format!("the answer to `_auth` is {reply:?}"))?;
        let (signed, signature) = (field(reply, "load")?, field(reply, "sig")?);
        let answer = unpack_map(signed)?;
        ensure!(field(&answer, "nonce")? == nonce, "the answer to `_auth` has another nonce");
        match answer.get_str("ret") {
            None => {}
            Some(Value::Bool(true)) => return Ok(Admission::Pending),
            Some(Value::Bool(false)) => return Ok(Admission::Refused),
            Some(word) if word.as_str() == Some("full") => return Ok(Admission::Full),
            Some(other) => bail!("the answer to `_auth` is {other:?}"),
        }

        let master = MasterKey::parse(field(&answer, "pub_key")?)?;
        master.verify(signed, signature)?;
        if let Some(pinned) = &self.master {
            ensure!(pinned.pem == master.pem, "the master's key has changed");
            ensure!(self.key.unwrap(field(&answer, "token")?)? == token, "the token came back changed");
        }
        let publish_key = self.key.unwrap(field(&answer, "aes")?)?;
        master.verify_x931(hex::encode(digest(&SHA256, &publish_key)).as_bytes(), field(&answer, "sig")?)?;
        let publish_port =
            answer.get_str("publish_port").and_then(Value::as_int).context("no publish_port")?;
        self.session = Some(Session {
            key: BoxKey::parse(&self.key.unwrap(field(&answer, "session")?)?)?,
            publish_key: BoxKey::parse(&publish_key)?,
            publish_port: publish_port.try_into()?,
        });
        self.master = Some(master);
        Ok(Admission::Accepted)
    }

    pub fn sign_in_load(&self) -> Map {
        map! {
            "cmd" => "_auth", "id" => self.id.as_str(), "nonce" => nonce(), "pub" => self.key.public_pem.as_str(),
            "enc_algo" => ENC_ALGO, "sig_algo" => SIG_ALGO,
        }
    }

    /// Signs in and asks again if the reply does not open.
    pub async fn request(&mut self, cmd: &str, fields: Map) -> Result<Value> {
        if let Some(result) = self.send(&self.load(cmd, fields.clone())).await? {
            return Ok(result);
        }
        let admission = self.sign_in().await?;
        ensure!(admission == Admission::Accepted, "`{cmd}` was refused, and signing in gave {admission:?}");
        self.send(&self.load(cmd, fields)).await?.with_context(|| format!("`{cmd}` was refused twice"))
    }

    /// `fields` come last, so they can replace the usual ones.
    pub fn load(&self, cmd: &str, fields: Map) -> Map {
        let mut load = map! {
            "cmd" => cmd, "id" => self.id.as_str(), "nonce" => nonce(), "tok" => Value::Bytes(self.key.tok.clone()),
            "ts" => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        };
        load.extend(fields);
        load
    }

    pub fn envelope(&self, load: &Map) -> Result<Map> {
        let sealed = self.session()?.key.seal(&pack(&load.clone().into()))?;
        Ok(map! {
            "enc" => "aes", "version" => VERSION, "id" => self.id.as_str(), "load" => Value::Bytes(sealed),
            "enc_algo" => ENC_ALGO, "sig_algo" => SIG_ALGO,
        })
    }

    /// The result of a load, or `None` if the reply does not open, as "bad load" does not.
    pub async fn send(&mut self, load: &Map) -> Result<Option<Value>> {
        let (reply, nonce) = (self.exchange(self.envelope(load)?).await?, field(load, "nonce")?);
        if let Value::Map(reply) = &reply {
            return self.open_pillar(reply, nonce).map(Some);
        }
        let sealed = raw(&reply).with_context(|| format!("the reply is {reply:?}"))?;
        let Some(body) = self.session()?.key.open(sealed) else { return Ok(None) };
        Ok(Some(msgpack::unpack(body.strip_prefix(nonce).context("the reply has another nonce")?)?))
    }

    /// Sends any envelope. As ZeroMQ does, it dials again if the last connection has closed.
    pub async fn exchange(&mut self, envelope: Map) -> Result<Value> {
        let body = pack(&envelope.into());
        loop {
            let is_new = self.connection.is_none();
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => Connection::requester(self.address).await?,
            };
            match connection.request(&body).await {
                Ok(reply) => {
                    self.connection = Some(connection);
                    return Ok(msgpack::unpack(&reply)?);
                }
                Err(error) if is_new => return Err(error),
                Err(_) => {}
            }
        }
    }

    fn open_pillar(&self, reply: &Map, nonce: &[u8]) -> Result<Value> {
        let wrapped = field(reply, "key")?;
        let key = BoxKey::parse(&self.key.unwrap(wrapped)?)?;
        let signed = unpack_map(&key.open(field(reply, "pillar")?).context("the pillar does not open")?)?;
        self.master()?.verify(field(&signed, "data")?, field(&signed, "sig")?)?;
        let mut data = unpack_map(field(&signed, "data")?)?;
        ensure!(
            field(&data, "key")? == wrapped && field(&data, "nonce")? == nonce,
            "another request's pillar"
        );
        data.remove_str("pillar").context("no pillar")
    }
}

fn nonce() -> String {
    format!("{:032x}", fastrand::u128(..))
}
