//! `_minion_event`: a minion's own events, and those that a syndic forwards.

use anyhow::Result;
use brine_proto::NodeId;
use brine_proto::event::{MAX_DATA_BYTES, may_fire};
use brine_proto::wire::Kind;
use brine_value::{Map, Value, map, msgpack};
use tokio::sync::oneshot;

use super::parse::name;
use super::session::Request;
use crate::Notice;
use crate::own_jobs::OwnJob;
use crate::packed::{Fields, Packed};
use crate::subscribers::Outlet;

/// A syndic forwards all that it has gathered in half a second.
const MAX_EVENTS_AT_ONCE: usize = 100_000;

/// Fails if the events are not on disk. The minion then sends them again.
pub(super) async fn receive(request: &Request<'_>) -> Result<()> {
    let (fields, id) = (&request.load.fields, &request.member.id);
    let is_syndic = request.member.kind == Kind::StockSyndic;
    // A syndic waits for this answer before it sends the returns that it has.
    if !is_syndic {
        request.wait_turn().await;
    }
    let start_tag = format!("salt/minion/{id}/start");
    let listed =
        fields.items("events").filter_map(Packed::fields).map(|it| (it.text("tag"), it.get("data"), true));
    let single = fields.get("tag").map(|tag| (tag.text(), fields.get("data"), false));
    let mut events = Vec::new();
    for (tag, data, is_listed) in single.into_iter().chain(listed).take(MAX_EVENTS_AT_ONCE) {
        let tag = tag.unwrap_or_default();
        if tag == start_tag && !is_syndic {
            let mut state = request.shared.state();
            if state.accounts.contains_key(id) {
                let changes = state.audience.started(id, request.address);
                request.shared.announce(&mut state, changes);
            }
        } else if is_syndic {
            // In `syndic_mode: cluster` only the bare id comes.
            let jid = tag.strip_prefix("salt/job/").and_then(|it| it.strip_suffix("/new")).unwrap_or(tag);
            data.and_then(Packed::fields).inspect(|data| passed_on(request, jid, data));
            // An event of one of its minions names that minion.
            let guest =
                data.and_then(Packed::fields).and_then(|data| data.text("id")?.parse::<NodeId>().ok());
            if let Some(guest) = guest.filter(|guest| may_fire(guest, tag)) {
                events.extend(payload(request, tag, data, true).map(|data| (guest, tag.to_owned(), data)));
            }
            continue;
        } else if tag == format!("salt/syndic/{id}/start") {
            request.shared.complain(format_args!(
                "{id} is a syndic, and gets no jobs until it is listed in topology.yaml or stock_syndics"
            ));
            continue;
        } else if !may_fire(id, tag) {
            request
                .shared
                .complain(format_args!("refused the event {:?} of {id}: the tag is not its own", name(tag)));
            continue;
        }
        log::debug!("stock minion {id} fired {:?}", name(tag));
        events.extend(payload(request, tag, data, is_listed).map(|data| (id.clone(), tag.to_owned(), data)));
    }
    if is_syndic {
        // It had no minion to answer its probe, and may have one now.
        let state = request.shared.state();
        state
            .audience
            .candidates_for(id, request.address)
            .filter_map(|it| state.outlets.get(it))
            .for_each(Outlet::probe);
    }
    if events.is_empty() {
        return Ok(());
    }
    let (stored, is_stored) = oneshot::channel();
    request.shared.notify(Notice::Events {
        member: request.member.clone(),
        address: request.address,
        events,
        stored,
    });
    Ok(is_stored.await?)
}

/// As a Salt master passes it on: the data of a listed event stand alone, and those of a single one in an envelope.
fn payload(request: &Request, tag: &str, data: Option<Packed>, is_listed: bool) -> Option<Map> {
    let data =
        match data.map(|data| (data.len() <= MAX_DATA_BYTES).then(|| msgpack::unpack(&data.to_modern()))) {
            None => Value::Null,
            Some(Some(Ok(data))) => data,
            Some(_) => {
                let (tag, id) = (name(tag), &request.member.id);
                request.shared.complain(format_args!(
                    "refused the event {tag:?} of {id}: it is too large, or unreadable"
                ));
                return None;
            }
        };
    Some(match data {
        Value::Map(data) if is_listed => data,
        data => map! { "cmd" => "_minion_event", "pretag" => Value::Null, "data" => data, "tag" => tag },
    })
}

/// The master below a syndic has published a job of ours.
fn passed_on(request: &Request, jid: &str, data: &Fields) {
    let (id, mut state) = (&request.member.id, request.shared.state());
    if let Some(OwnJob::Probe(subscriber)) = OwnJob::parse(jid) {
        return super::returns::probe_answered(request, &mut state, subscriber);
    }
    if let Some(forwarding) = jid.parse().ok().and_then(|jid| state.forwardings.get_mut(&(id.clone(), jid))) {
        let guests = data.items("minions").filter_map(|guest| guest.text()?.parse().ok());
        guests.for_each(|guest| forwarding.expect(guest));
    }
}
