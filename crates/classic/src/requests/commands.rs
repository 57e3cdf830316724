//! What each authenticated command gets.

use anyhow::Result;
use brine_proto::wire::{Kind, MAX_GRAINS_BYTES};
use brine_value::{Map, Value, map, msgpack};

use super::session::Request;
use super::{events, files, returns};
use crate::Notice;
use crate::packed::Packed;
use crate::seal::{SealKey, random};

pub(super) async fn answer(request: &Request<'_>) -> Result<Value> {
    Ok(match request.load.command {
        "_return" => returns::of_minion(request).await.map(|()| Value::Null)?,
        "_syndic_return" => returns::of_syndic(request).await.map(|()| Value::Null)?,
        "_minion_event" => {
            events::receive(request).await;
            Value::Null
        }
        "revoke_auth" => {
            if request.settings.allows_resigning {
                request.wait_turn().await;
                request.shared.notify(Notice::Resign(request.member.clone()));
            }
            request.settings.allows_resigning.into()
        }
        "_mine" | "_mine_delete" | "_mine_flush" => true.into(),
        // An empty map is also how a master refuses: so it is for `_mine_get`, `_master_tops` and peers' jobs.
        command => files::answer(command).unwrap_or_else(|| Map::new().into()),
    })
}

/// The one reply that is not under the session key.
pub(super) async fn pillar(request: &Request<'_>) -> Result<Vec<u8>> {
    request.wait_turn().await;
    take_grains(request, request.load.fields.get("grains"));
    let (minion_key, wrapping, signing) = (request.key.clone(), request.wrapping, request.signing);
    let nonce = Value::Bytes(request.load.nonce.into());
    let work = move |key: &crate::KeyPair| {
        let one_time_key = SealKey(random());
        let wrapped = Value::Bytes(minion_key.wrap(wrapping, one_time_key.text().as_bytes())?);
        let data =
            msgpack::pack(&map! { "key" => wrapped.clone(), "pillar" => Map::new(), "nonce" => nonce });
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
