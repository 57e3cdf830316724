//! `_return` and `_syndic_return`. Whether the caller was sent the job is for the relay to check.

use anyhow::Result;
use brine_proto::wire::Kind;
use brine_proto::{JobId, NodeId, Outcome};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::session::Request;
use super::{commands, parse};
use crate::audience::SubscriberId;
use crate::own_jobs::OwnJob;
use crate::packed::{Fields, Packed};
use crate::server::State;
use crate::{Notice, forwarding};

/// The job id of a result that no master asked for.
const UNASKED: &str = "req";

pub(super) async fn of_minion(request: &Request<'_>) -> Result<()> {
    let Request { shared, member, settings, .. } = request;
    let fields = &request.load.fields;
    // The minion on a syndic's host has its id and key. Jobs for that id go to the syndic.
    if member.kind != Kind::Stock || !is_signed_enough(request) {
        return Ok(());
    }
    let (jid, (stored, is_stored)) = (fields.text("jid").unwrap_or_default(), oneshot::channel());
    if let Some(job) = OwnJob::parse(jid) {
        if job == OwnJob::Grains {
            request.wait_turn().await;
        }
        own_job_answered(request, job, fields);
        return Ok(());
    }
    let (member, result) = (member.clone(), parse::result(fields, settings.max_return_bytes));
    if jid == UNASKED {
        request.wait_turn().await;
        let user = parse::name(fields.text("user").unwrap_or("root"));
        shared.notify(Notice::Called { member, user, work: parse::work(fields), result, stored });
    } else if let Ok(jid) = jid.parse() {
        let watched = shared.state().watches.end(&member.id, jid);
        if watched.is_none() {
            request.wait_turn().await;
        }
        let origin = watched.or_else(|| claimed_origin(fields));
        shared.notify(Notice::Outcome {
            member,
            jid,
            origin,
            outcome: Outcome::Returned(result),
            stored: Some(stored),
        });
    } else {
        return Ok(());
    }
    Ok(is_stored.await?)
}

pub(super) async fn of_syndic(request: &Request<'_>) -> Result<()> {
    let Request { shared, member, settings, .. } = request;
    if member.kind != Kind::StockSyndic {
        shared.complain(format_args!(
            "refused the returns that {} sent for others: list a syndic in topology.yaml or stock_syndics",
            member.id
        ));
        return Ok(());
    }
    let is_awaited = |entry: Packed| {
        let jid = entry.fields().and_then(|entry| entry.text("jid")?.parse::<JobId>().ok());
        jid.is_none_or(|jid| shared.state().forwardings.contains_key(&(member.id.clone(), jid)))
    };
    if !request.load.fields.items("load").all(is_awaited) {
        request.wait_turn().await;
    }
    let mut writes = Vec::new();
    for entry in request.load.fields.items("load").filter_map(Packed::fields) {
        let (jid, mut state) = (entry.text("jid").unwrap_or_default(), shared.state());
        let guests = entry.get("return").into_iter().flat_map(Packed::entries).take(forwarding::MAX_GUESTS);
        let guests = guests.filter_map(|(id, it)| Some((id.text()?.parse::<NodeId>().ok()?, it.fields()?)));
        match (OwnJob::parse(jid), jid.parse::<JobId>()) {
            (Some(OwnJob::Probe(subscriber)), _) => probe_answered(request, &mut state, subscriber),
            (Some(OwnJob::Find(jid)), _) => {
                if let Some(forwarding) = state.forwardings.get_mut(&(member.id.clone(), jid)) {
                    guests
                        .filter(|(_, answer)| was_found(answer))
                        .for_each(|(guest, _)| forwarding.expect(guest));
                }
            }
            (None, Ok(jid)) => {
                let returns: Vec<_> =
                    guests.map(|(id, it)| (id, parse::result(&it, settings.max_return_bytes))).collect();
                let origin = state.forwardings.get_mut(&(member.id.clone(), jid)).map(|forwarding| {
                    returns.iter().for_each(|(guest, _)| forwarding.returned(guest));
                    forwarding.origin.clone()
                });
                let (origin, (stored, is_stored)) =
                    (origin.or_else(|| claimed_origin(&entry)), oneshot::channel());
                shared.notify(Notice::Guests { syndic: member.clone(), jid, origin, returns, stored });
                writes.push(is_stored);
            }
            _ => {}
        }
    }
    for is_stored in writes {
        is_stored.await?;
    }
    Ok(())
}

pub(super) fn probe_answered(request: &Request, state: &mut State, subscriber: SubscriberId) {
    if state.accounts.contains_key(&request.member.id) {
        let changes = state.audience.named(subscriber, &request.member.id);
        request.shared.announce(state, changes);
    }
}

fn own_job_answered(request: &Request, job: OwnJob, fields: &Fields) {
    match job {
        OwnJob::Grains => commands::take_grains(request, fields.get("return")),
        OwnJob::Probe(subscriber) => probe_answered(request, &mut request.shared.state(), subscriber),
        OwnJob::Find(jid) | OwnJob::Terminate(jid) | OwnJob::Kill(jid) => {
            let mut state = request.shared.state();
            if let Some(finding) =
                state.watches.answered(Instant::now(), &request.member.id, jid, was_found(fields))
            {
                request.shared.report(&state, finding);
            }
        }
    }
}

/// `find_job` describes a job that it finds, and the functions that signal one say that they did.
fn was_found(answer: &Fields) -> bool {
    answer.get("return").is_some_and(|it| {
        it.entries().next().is_some() || it.text().is_some_and(|text| text.starts_with("Signal "))
    })
}

fn claimed_origin(fields: &Fields) -> Option<NodeId> {
    fields.text("master_id")?.parse().ok()
}

fn is_signed_enough(Request { shared, settings, member, key, load, signing, .. }: &Request) -> bool {
    let (problem, is_dropped) = match load.fields.raw("sig") {
        None if settings.requires_signed_returns => ("is not signed; set minion_sign_messages there", true),
        Some(it) if !key.verify(*signing, &load.fields.repack_without(&["nonce", "tok", "sig"]), it) => {
            ("has a wrong signature", settings.drops_badly_signed_returns)
        }
        _ => return true,
    };
    let fate = if is_dropped { "dropped" } else { "kept" };
    shared.complain(format_args!("{fate} a return of {} that {problem}", member.id));
    !is_dropped
}
