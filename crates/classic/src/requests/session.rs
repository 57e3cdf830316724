//! Sealed requests: who sent one, and whether it is new.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brine_proto::NodeId;
use brine_proto::wire::{Kind, Member};
use brine_value::{Value, msgpack};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use super::parse::{Load, Sealed};
use super::{bad_load, commands};
use crate::pace::Pace;
use crate::replays::{Freshness, Replays};
use crate::seal::{SealKey, random};
use crate::secrets::{Secrets, since_epoch};
use crate::server::{Settings, Shared, State};
use crate::{Hash, Notice, PublicKey};

/// What a minion signs once, and sends with every request.
const TOKEN_WORD: &[u8] = b"salt";
const MAX_PROVEN_ADDRESSES: usize = 1 << 20;
/// What nobody asked for comes from one minion at up to 200 messages, or 4 MiB, a second.
const MESSAGE_COST: Duration = Duration::from_millis(5);
const BYTES_PER_MESSAGE_COST: usize = 20 << 10;

/// An accepted key.
pub(crate) struct Account {
    pub member: Member,
    pub key: PublicKey,
    pub(super) paces: Arc<Paces>,
    session_turn: u64,
    token_digest: Option<[u8; 32]>,
    replays: Replays,
}

/// Apart, because anyone can sign in under a minion's public key.
#[derive(Default)]
pub(super) struct Paces {
    pub sign_ins: Pace,
    pub requests: Pace,
}

/// An authenticated request.
pub(super) struct Request<'a> {
    pub shared: &'a Arc<Shared>,
    pub settings: Arc<Settings>,
    pub member: Member,
    pub key: PublicKey,
    pub address: IpAddr,
    pub load: Load<'a>,
    pub wrapping: Hash,
    pub signing: Hash,
    paces: Arc<Paces>,
    bytes: usize,
}

impl Account {
    pub fn new(member: Member, key: PublicKey, served_before: i64, needs_new_session: bool) -> Self {
        let session_turn = if needs_new_session { u64::from_be_bytes(random()) } else { 0 };
        let replays = Replays::new(served_before);
        Self { member, key, paces: Arc::default(), session_turn, token_digest: None, replays }
    }

    pub(super) fn session_key(&self, secrets: &Secrets) -> SealKey {
        secrets.session_key(&self.member.id, &self.key, self.session_turn)
    }

    /// `Err(None)` is a refusal that an honest minion can cause.
    fn check(&mut self, load: &Load, max_age: Duration) -> Result<(), Option<&'static str>> {
        let digest = Some(Sha256::digest(load.token).into());
        if self.token_digest != digest && !self.key.verify_x931(TOKEN_WORD, load.token) {
            return Err(Some("its token is not signed by its key"));
        }
        self.token_digest = digest;
        let age = (since_epoch().as_secs() as i64).saturating_sub(load.unix_seconds);
        if !max_age.is_zero() && age > max_age.as_secs() as i64 {
            return Err(Some("it is older than request_server_ttl; check that minion's clock"));
        }
        match self.replays.check(load.unix_seconds, load.nonce) {
            Freshness::New => Ok(()),
            Freshness::Repeated => Err(Some("it is a replay")),
            Freshness::TooOld => {
                (self.session_turn, self.replays) = (u64::from_be_bytes(random()), Replays::new(i64::MIN));
                Err(None)
            }
        }
    }
}

impl Request<'_> {
    /// For a request that costs us disk or CPU, and that no job asked for.
    pub async fn wait_turn(&self) {
        self.paces.requests.spend(MESSAGE_COST * (1 + self.bytes / BYTES_PER_MESSAGE_COST) as u32).await;
    }
}

pub(super) async fn look_up(shared: &Shared, id: &NodeId) -> Result<()> {
    if !shared.state().accounts.contains_key(id) {
        let (answer, answered) = oneshot::channel();
        shared.notify(Notice::LookUp(id.clone(), answer));
        answered.await?;
    }
    Ok(())
}

pub(super) async fn answer(shared: &Arc<Shared>, sealed: Sealed<'_>, address: IpAddr) -> Result<Vec<u8>> {
    let Sealed { id, load, wrapping, signing } = sealed;
    look_up(shared, &id).await?;
    let refuse = |reason: Option<&str>| {
        reason.inspect(|reason| {
            shared.complain(format_args!("refused a request of {id} at {address}: {reason}"))
        });
        Ok(bad_load())
    };
    let opened;
    let (request, session_key) = {
        let State { accounts, secrets, settings, proven, syndic_addresses, .. } = &mut *shared.state();
        let Some(account) = accounts.get_mut(&id) else { return refuse(None) };
        let session_key = account.session_key(secrets);
        opened = session_key.open(load);
        let Some(opened) = &opened else { return refuse(None) };
        let Some(load) = Load::parse(opened, &id) else {
            return refuse(Some("it is malformed, or in another's name"));
        };
        if let Err(reason) = account.check(&load, settings.max_request_age) {
            return refuse(reason);
        }
        if proven.len() < MAX_PROVEN_ADDRESSES {
            proven.insert(address);
            syndic_addresses.extend((account.member.kind == Kind::StockSyndic).then_some(address));
        }
        let (member, key, paces) = (account.member.clone(), account.key.clone(), account.paces.clone());
        let (settings, bytes) = (settings.clone(), opened.len());
        (
            Request { shared, settings, member, key, address, load, wrapping, signing, paces, bytes },
            session_key,
        )
    };
    if request.load.command == "_pillar" {
        return commands::pillar(&request).await;
    }
    let Some(result) = commands::answer(&request).await?.as_ref().map(msgpack::pack) else {
        return refuse(None);
    };
    Ok(msgpack::pack(&Value::Bytes(session_key.seal(&[&request.load.nonce, &result]))))
}
