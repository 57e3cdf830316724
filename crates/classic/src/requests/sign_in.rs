//! `_auth`: gives the holder of an accepted key its session key and the publish key.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brine_proto::NodeId;
use brine_value::{Map, Value, map, msgpack};
use tokio::sync::oneshot;

use super::bad_load;
use super::session::look_up;
use crate::packed::Fields;
use crate::server::Shared;
use crate::{Hash, KeyPair, Notice, PublicKey, Standing};

/// So 200 keys a second may apply, and one minion may sign in 20 times a second.
const APPLICATION_COST: Duration = Duration::from_millis(5);
const SIGN_IN_COST: Duration = Duration::from_millis(50);
/// How long a minion is kept waiting for the master's verdict. It gives up after five seconds.
const VERDICT_WAIT: Duration = Duration::from_secs(3);
const MAX_NONCE_BYTES: usize = 64;
const MAX_TOKEN_BYTES: usize = 1024;

pub(super) async fn answer(shared: &Arc<Shared>, load: &Fields<'_>, address: IpAddr) -> Result<Vec<u8>> {
    let unsigned = |text| Ok(msgpack::pack(&map! { "enc" => "clear", "load" => map! { "ret" => text } }));
    let Some(wrapping) = Hash::named("OAEP", load.text("enc_algo")) else { return unsigned("bad enc algo") };
    let Some(signing) = Hash::named("PKCS1v15", load.text("sig_algo")) else {
        return unsigned("bad sig algo");
    };
    let Some(nonce) = load.text("nonce").filter(|it| it.len() <= MAX_NONCE_BYTES).map(str::to_owned) else {
        return Ok(bad_load());
    };
    let claim = || -> Result<(NodeId, PublicKey)> {
        let id = load.text("id").unwrap_or_default().parse()?;
        let key = PublicKey::from_pem(load.raw("pub").unwrap_or_default());
        key.map_err(|error| error.context(format!("the key of {id} cannot be used"))).map(|key| (id, key))
    };
    let standing = match claim() {
        Ok((id, key)) => match standing(shared, &id, &key).await? {
            Standing::Accepted => {
                let token = load.raw("token").filter(|it| it.len() <= MAX_TOKEN_BYTES).map(<[u8]>::to_vec);
                if let Some(reply) =
                    welcome(shared, &id, key, nonce.clone(), token, [wrapping, signing]).await?
                {
                    log::info!("stock minion {id} signed in from {address}");
                    return Ok(reply);
                }
                Standing::Pending
            }
            other => other,
        },
        Err(error) => {
            shared.complain(format_args!("refused a stock minion at {address}: {error:#}"));
            Standing::Refused
        }
    };
    let answer = map! { "ret" => standing == Standing::Pending, "nonce" => nonce };
    shared.rsa(true, move |key| signed(&answer, key, signing)).await
}

async fn standing(shared: &Arc<Shared>, id: &NodeId, key: &PublicKey) -> Result<Standing> {
    look_up(shared, id).await?;
    let paces = shared.state().accounts.get(id).filter(|it| it.key == *key).map(|it| it.paces.clone());
    if let Some(paces) = paces {
        paces.sign_ins.spend(SIGN_IN_COST).await;
        return Ok(Standing::Accepted);
    }
    shared.budgets.applications.spend(APPLICATION_COST).await;
    let (answer, answered) = oneshot::channel();
    shared.notify(Notice::Apply(id.clone(), key.clone(), answer));
    Ok(tokio::time::timeout(VERDICT_WAIT, answered)
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or(Standing::Pending))
}

/// `None` if the key was deleted while it waited.
async fn welcome(
    shared: &Arc<Shared>,
    id: &NodeId,
    minion_key: PublicKey,
    nonce: String,
    token: Option<Vec<u8>>,
    [wrapping, signing]: [Hash; 2],
) -> Result<Option<Vec<u8>>> {
    let (keys, id) = (shared.clone(), id.clone());
    let work = move |key: &KeyPair| {
        let state = keys.state();
        let Some(account) = state.accounts.get(&id).filter(|it| it.key == minion_key) else {
            return Ok(None);
        };
        let (session_key, publish_key) =
            (account.session_key(&state.secrets), state.secrets.publish_key.clone());
        let mut answer = map! {
            "enc" => "pub", "nonce" => nonce, "pub_key" => key.public_pem(), "publish_port" => keys.publish_port,
            "sig" => Value::Bytes(state.secrets.publish_key_signature.clone()),
        };
        if let Some([by_sha1, by_sha224]) = &state.settings.key_signatures {
            answer.set("pub_sig", if signing == Hash::Sha1 { by_sha1.as_str() } else { by_sha224 });
        }
        drop(state);
        let wrap = |secret: &[u8]| minion_key.wrap(wrapping, secret).map(Value::Bytes);
        answer.set("aes", wrap(publish_key.text().as_bytes())?);
        answer.set("session", wrap(session_key.text().as_bytes())?);
        if let Some(Ok(token)) = token.and_then(|token| key.unwrap(wrapping, &token)).as_deref().map(wrap) {
            answer.set("token", token);
        }
        signed(&answer, key, signing).map(Some)
    };
    shared.rsa(false, work).await
}

fn signed(answer: &Map, key: &KeyPair, hash: Hash) -> Result<Vec<u8>> {
    let load = msgpack::pack(answer);
    let signature = Value::Bytes(key.sign(hash, &load)?);
    Ok(msgpack::pack(&map! { "enc" => "clear", "load" => Value::Bytes(load), "sig" => signature }))
}
