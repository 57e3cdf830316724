//! What each authenticated command gets.

use anyhow::{Result, anyhow};
use brine_proto::files::PillarRequest;
use brine_proto::wire::{Kind, MAX_GRAINS_BYTES, MAX_JOB_BYTES};
use brine_value::{Map, Value, map, msgpack};

use super::session::Request;
use super::{events, files, petitions, returns};
use crate::packed::Packed;
use crate::seal::{SealKey, random};
use crate::{Found, Notice, Wanted};

/// `None`: it cannot be had now. Every answer that Salt has for that would say that a file does not exist.
pub(super) async fn answer(request: &Request<'_>) -> Result<Option<Value>> {
    Ok(Some(match request.load.command {
        "_return" => returns::of_minion(request).await.map(|()| Value::Null)?,
        "_syndic_return" => returns::of_syndic(request).await.map(|()| Value::Null)?,
        "_minion_event" => events::receive(request).await.map(|()| Value::Null)?,
        "revoke_auth" => {
            if request.settings.allows_resigning {
                request.wait_turn().await;
                request.shared.notify(Notice::Resign(request.member.clone()));
            }
            request.settings.allows_resigning.into()
        }
        "_mine" | "_mine_delete" | "_mine_flush" | "_mine_get" | "minion_pub" | "minion_runner"
        | "pub_ret" => petitions::answer(request).await,
        // An empty map is also how a master refuses: so it is for `_master_tops`.
        _ => match files::answer(request).await {
            Ok(answer) => answer.unwrap_or_else(|| Map::new().into()),
            Err(error) => {
                request.shared.complain(format_args!("{} gets no file: {error:#}", request.member.id));
                return Ok(None);
            }
        },
    }))
}

/// The one reply that is not under the session key.
pub(super) async fn pillar(request: &Request<'_>) -> Result<Vec<u8>> {
    request.wait_turn().await;
    let fields = &request.load.fields;
    take_grains(request, fields.get("grains"));
    let dict = |name, max_bytes| {
        let value =
            fields.get(name).filter(|it| it.len() <= max_bytes).map(|it| msgpack::unpack(&it.to_modern()));
        if let Some(Ok(Value::Map(map))) = value {
            Some(map)
        } else {
            fields.get(name).is_none().then(Map::new)
        }
    };
    let [saltenv, pillarenv] = ["saltenv", "pillarenv"].map(|name| fields.get(name).and_then(files::word));
    let found = match dict("grains", MAX_GRAINS_BYTES).zip(dict("pillar_override", MAX_JOB_BYTES)) {
        _ if fields.get("ext").is_some() => Err(anyhow!("an external pillar on demand is not supported")),
        Some((grains, overrides)) => {
            files::ask(request, Wanted::Pillar(PillarRequest { grains, saltenv, pillarenv, overrides })).await
        }
        None => Err(anyhow!("the grains or the pillar given are too large, or not a dict")),
    };
    let pillar = match found {
        Ok(Found::Pillar(pillar)) => pillar,
        other => map! { "_errors" => Vec::from_iter(other.err().map(|error| format!("{error:#}"))) },
    };
    let (minion_key, wrapping, signing) = (request.key.clone(), request.wrapping, request.signing);
    let nonce = Value::Bytes(request.load.nonce.into());
    let work = move |key: &crate::KeyPair| {
        let one_time_key = SealKey(random());
        let wrapped = Value::Bytes(minion_key.wrap(wrapping, one_time_key.text().as_bytes())?);
        let data = msgpack::pack(&map! { "key" => wrapped.clone(), "pillar" => pillar, "nonce" => nonce });
        let signed = map! { "sig" => Value::Bytes(key.sign(signing, &data)?), "data" => Value::Bytes(data) };
        let sealed = Value::Bytes(one_time_key.seal(&[&msgpack::pack(&signed)]));
        Ok(msgpack::pack(&map! { "key" => wrapped, "pillar" => sealed }))
    };
    request.shared.rsa(false, work).await
}

pub(super) fn take_grains(request: &Request, grains: Option<Packed>) {
    let Some(grains) = grains.filter(|_| request.member.kind == Kind::Stock) else { return };
    let id = &request.member.id;
    if grains.len() > MAX_GRAINS_BYTES {
        let complaint = format_args!("ignoring the grains of {id}: they are above {MAX_GRAINS_BYTES} bytes");
        return request.shared.complain(complaint);
    }
    match msgpack::unpack(&grains.to_modern()) {
        // Some of a minion's processes ask for pillar before they have grains.
        Ok(Value::Map(grains)) if grains.is_empty() => {}
        Ok(Value::Map(mut grains)) => {
            grains.set("id", id.as_str());
            request.shared.notify(Notice::Grains(request.member.clone(), grains));
        }
        _ => {
            request.shared.complain(format_args!("ignoring the grains of {id}: they are not a readable dict"))
        }
    }
}
