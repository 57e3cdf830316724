//! The `wheel` functions: keys, for programs. They never decide on a relay's, which is for an operator.

use std::collections::HashSet;

use anyhow::{Result, bail};
use brine_classic::KeyPair;
use brine_proto::local::{KeyDecision, KeyInfo, KeyState, Request, Response};
use brine_proto::{Fingerprint, NodeId, Role};
use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::arguments::{Arguments, Misuse};
use super::{Context, Runner};
use crate::hub::public_pem;

const LISTS: [(KeyState, &str); 4] = [
    (KeyState::Accepted, "minions"),
    (KeyState::Pending, "minions_pre"),
    (KeyState::Rejected, "minions_rejected"),
    (KeyState::Denied, "minions_denied"),
];

macro_rules! wheel {
    ($($($name:literal)|+ ($($parameter:literal),*) $doc:literal => $body:expr,)+) => {
        &[$(wheel!(@each [$($name)+] &[$($parameter),*], $doc, $body)),+]
    };
    (@each [$($name:literal)+] $parameters:expr, $doc:literal, $body:expr) => {
        &[$(Runner { name: $name, parameters: $parameters, doc: $doc, body: |context, arguments| Box::pin($body(context, arguments)) }),+]
    };
}

pub const WHEEL: &[&[Runner]] = wheel![
    "key.list"("match") "The ids in one state: accepted, pre, rejected, denied or all." => list,
    "key.list_all"() "The ids, by state." => list,
    "key.glob_match" | "key.name_match"("match") "The ids that match, by state." => glob_match,
    "key.accept" | "key.accept_dict"("match", "include_rejected", "include_denied") "Accepts minions' keys." => accept,
    "key.reject" | "key.reject_dict"("match", "include_accepted", "include_denied") "Rejects keys." => reject,
    "key.delete" | "key.delete_dict"("match") "Deletes keys." => delete,
    "key.gen_accept"("id_", "keysize", "force") "Makes and accepts a key pair for a minion to come." => gen_accept,
    "key.print" | "key.key_str"("match") "Public keys." => print,
    "key.finger"("match", "hash_type") "Fingerprints." => finger,
    "key.finger_master"("hash_type") "The fingerprint of the CA." => finger_master,
    "minions.connected"() "The minions that are connected." => connected,
];

async fn connected(context: Context, arguments: Arguments) -> Result<Value> {
    super::manage::by_presence(context, arguments, true).await
}

async fn list(context: Context, arguments: Arguments) -> Result<Value> {
    let (keys, wanted) =
        (context.keys(Request::ListKeys).await?.1, arguments.text("match").unwrap_or("all".into()));
    let starts = [["acc"; 2], ["pre", "un"], ["rej"; 2], ["den"; 2]];
    let lists = LISTS
        .iter()
        .zip(starts)
        .filter(|(_, starts)| wanted == "all" || starts.iter().any(|it| wanted.starts_with(it)));
    let ids =
        |state| keys.iter().filter(|key| key.state == state).map(|key| key.id.as_str()).collect::<Value>();
    let mut listed: Map = lists.map(|((state, name), _)| (*name, ids(*state))).collect();
    if listed.is_empty() {
        bail!(Misuse("`match` must be accepted, pre, rejected, denied or all".into()));
    }
    if wanted == "all" {
        listed.set("local", vec!["ca.crt", "node.key"]);
    }
    Ok(listed.into())
}

async fn glob_match(context: Context, arguments: Arguments) -> Result<Value> {
    Ok(ids_by_state(&context.matching(&arguments).await?))
}

async fn accept(context: Context, arguments: Arguments) -> Result<Value> {
    decide(context, arguments, KeyDecision::Accept).await
}

async fn reject(context: Context, arguments: Arguments) -> Result<Value> {
    decide(context, arguments, KeyDecision::Reject).await
}

async fn delete(context: Context, arguments: Arguments) -> Result<Value> {
    decide(context, arguments, KeyDecision::Delete).await
}

/// Gives where the matching keys stand afterwards.
async fn decide(context: Context, arguments: Arguments, decision: KeyDecision) -> Result<Value> {
    let is_included = |state| match state {
        _ if decision == KeyDecision::Delete => true,
        KeyState::Pending => true,
        KeyState::Accepted => arguments.flag("include_accepted", false),
        KeyState::Rejected => arguments.flag("include_rejected", false),
        KeyState::Denied => arguments.flag("include_denied", false),
    };
    let mut keys = context.matching(&arguments).await?;
    let ids: HashSet<_> = keys.iter().map(|key| key.id.clone()).collect();
    keys.retain(|key| is_included(key.state) && key.role == Role::Minion);
    let keys = keys.into_iter().map(|key| (key.id, key.fingerprint)).collect();
    context.keys(Request::DecideKeys { decision, keys }).await?;
    let mut keys = context.keys(Request::ListKeys).await?.1;
    keys.retain(|key| ids.contains(&key.id));
    Ok(ids_by_state(&keys))
}

/// Gives `{pub, priv}`, or nothing if the id has an accepted key and `force` is not set.
async fn gen_accept(context: Context, arguments: Arguments) -> Result<Value> {
    let id = arguments.text("id_").ok_or_else(|| Misuse("`id_` is missing".into()))?;
    let id: NodeId = id.parse().map_err(|error: brine_proto::InvalidName| Misuse(error.to_string()))?;
    if arguments.text("keysize").is_some_and(|bits| bits != "2048") {
        bail!(Misuse("`keysize` must be 2048".into()));
    }
    let pair = tokio::task::spawn_blocking(KeyPair::generate).await??;
    if arguments.flag("force", false) {
        let mut keys = context.keys(Request::ListKeys).await?.1;
        keys.retain(|key| key.id == id && key.role == Role::Minion);
        let keys = keys.into_iter().map(|key| (key.id, key.fingerprint)).collect();
        context.keys(Request::DecideKeys { decision: KeyDecision::Delete, keys }).await?;
    }
    let (public, (deputy, mut responses)) = (pair.public().clone(), context.client.deputy());
    context.hub.tell(move |hub| hub.preseed(id, &public, deputy));
    if !context.next_value(&mut responses).await?.is_truthy() {
        return Ok(Map::new().into());
    }
    Ok(map! { "pub" => pair.public_pem(), "priv" => pair.private_pem()? }.into())
}

async fn print(context: Context, arguments: Arguments) -> Result<Value> {
    describe(context, arguments, |key| public_pem(&key.public_key)).await
}

async fn finger(context: Context, arguments: Arguments) -> Result<Value> {
    check_hash(&arguments)?;
    describe(context, arguments, |key| key.fingerprint.to_string()).await
}

async fn finger_master(context: Context, arguments: Arguments) -> Result<Value> {
    check_hash(&arguments)?;
    Ok(map! { "local" => map! { "master.pub" => context.keys(Request::ListKeys).await?.0.to_string() } }
        .into())
}

async fn describe(context: Context, arguments: Arguments, text: fn(&KeyInfo) -> String) -> Result<Value> {
    let keys = context.matching(&arguments).await?;
    Ok(by_state(&keys, |keys| keys.iter().map(|key| (key.id.as_str(), text(key))).collect::<Map>().into()))
}

fn check_hash(arguments: &Arguments) -> Result<(), Misuse> {
    let is_other = arguments.text("hash_type").is_some_and(|name| name != "sha256");
    if is_other { Err(Misuse("fingerprints are SHA-256".into())) } else { Ok(()) }
}

fn ids_by_state(keys: &[KeyInfo]) -> Value {
    by_state(keys, |keys| keys.iter().map(|key| key.id.as_str()).collect())
}

/// Leaves out the states that have no key.
fn by_state(keys: &[KeyInfo], show: impl Fn(&[&KeyInfo]) -> Value) -> Value {
    let lists =
        LISTS.map(|(state, name)| (name, keys.iter().filter(|key| key.state == state).collect::<Vec<_>>()));
    lists
        .iter()
        .filter(|(_, keys)| !keys.is_empty())
        .map(|(name, keys)| (*name, show(keys)))
        .collect::<Map>()
        .into()
}

impl Context {
    async fn keys(&self, request: Request) -> Result<(Fingerprint, Vec<KeyInfo>)> {
        let (deputy, mut responses) = self.client.deputy();
        self.services.answer(request, deputy);
        match crate::lowstate::next(&mut responses, &self.client).await? {
            Response::Keys { master_finger, keys } => Ok((master_finger, keys)),
            _ => bail!("the node is stopping"),
        }
    }

    /// `match` is globs, in a list or with commas, or a dict of ids by state.
    async fn matching(&self, arguments: &Arguments) -> Result<Vec<KeyInfo>> {
        let mut keys = self.keys(Request::ListKeys).await?.1;
        let patterns = match arguments.value("match") {
            Some(Value::Map(by_state)) => {
                let named = named_in(by_state)?;
                keys.retain(|key| {
                    named.iter().any(|(state, ids)| key.state == *state && ids.contains(key.id.as_str()))
                });
                return Ok(keys);
            }
            // An applicant chooses its id, and must not get others accepted by making it look like a pattern.
            Some(Value::Str(id)) if keys.iter().any(|key| key.id.as_str() == id) => vec![id.clone()],
            _ => arguments.list("match").ok_or_else(|| Misuse("`match` is missing".into()))?,
        };
        let known: HashSet<_> = keys.iter().map(|key| key.id.as_str()).collect();
        let (ids, globs): (HashSet<_>, HashSet<_>) =
            patterns.into_iter().partition(|it| known.contains(&**it));
        let globs: Vec<_> = globs.iter().map(|pattern| Glob::new(pattern)).collect();
        keys.retain(|key| {
            ids.contains(key.id.as_str()) || globs.iter().any(|it| it.matches(key.id.as_str()))
        });
        Ok(keys)
    }
}

/// One id may have an accepted key and a denied one, so the state counts.
fn named_in(by_state: &Map) -> Result<Vec<(KeyState, HashSet<String>)>, Misuse> {
    let read = |(list, ids): (&Value, &Value)| {
        let (state, _) = LISTS.iter().find(|(_, name)| list.as_str() == Some(name)).ok_or_else(|| {
            Misuse(format!("`{list}` is none of {}", LISTS.map(|(_, name)| name).join(", ")))
        })?;
        Ok((*state, ids.one_or_many().iter().map(Value::to_string).collect()))
    };
    by_state.iter().map(read).collect()
}
