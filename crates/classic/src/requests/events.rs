//! `_minion_event`: a minion's own events, and those that a syndic forwards.

use brine_proto::NodeId;
use brine_proto::wire::Kind;

use super::parse::name;
use super::session::Request;
use crate::own_jobs::OwnJob;
use crate::packed::{Fields, Packed};
use crate::subscribers::Outlet;

/// The words after `salt/` that only a master says.
const MASTERS_SUBJECTS: [&str; 12] = [
    "auth",
    "batch",
    "cloud",
    "event",
    "fileserver",
    "key",
    "master",
    "netapi",
    "presence",
    "run",
    "stats",
    "wheel",
];
const MAX_TAG_BYTES: usize = 1024;

pub(super) async fn receive(request: &Request<'_>) {
    let (fields, id) = (&request.load.fields, &request.member.id);
    let is_syndic = request.member.kind == Kind::StockSyndic;
    // A syndic waits for this answer before it sends the returns that it has.
    if !is_syndic {
        request.wait_turn().await;
    }
    let start_tag = format!("salt/minion/{id}/start");
    let listed = fields.items("events").filter_map(Packed::fields).map(|it| (it.text("tag"), it.get("data")));
    for (tag, data) in fields.get("tag").map(|tag| (tag.text(), fields.get("data"))).into_iter().chain(listed)
    {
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
        } else if tag == format!("salt/syndic/{id}/start") {
            request.shared.complain(format_args!(
                "{id} is a syndic, and gets no jobs until it is listed in topology.yaml or stock_syndics"
            ));
        } else if !may_fire(id, tag) {
            request
                .shared
                .complain(format_args!("refused the event {:?} of {id}: the tag is not its own", name(tag)));
            continue;
        }
        log::debug!("stock minion {id} fired {:?}", name(tag));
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
}

/// Whether a tag imitates neither a master nor another minion.
pub fn may_fire(id: &NodeId, tag: &str) -> bool {
    let is_own = |named: &str| named == id.as_str();
    tag.len() <= MAX_TAG_BYTES
        && match tag.split('/').collect::<Vec<_>>()[..] {
            ["salt", "job", _, "prog" | "start", named, ..] => is_own(named),
            ["salt", "minion" | "beacon" | "syndic", named, ..] => is_own(named),
            ["salt", "job", ..] | ["syndic", _, ..] | [""] => false,
            ["salt", subject, ..] => !MASTERS_SUBJECTS.contains(&subject),
            ["minion", "refresh", ..] => false,
            [word] => word.parse::<brine_proto::JobId>().is_err(),
            _ => true,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minion_fires_only_in_its_own_name() {
        let id = "web1".parse().unwrap();
        for tag in
            ["app/deployed", "minion_start", "salt/beacon/web1/load/", "salt/job/1/prog/web1/0", "salt/app"]
        {
            assert!(may_fire(&id, tag), "{tag}");
        }
        let others =
            ["salt/minion/web2/start", "salt/beacon/web10/load/", "salt/job/1/prog/web2/0", "syndic/a/b"];
        let masters = ["salt/auth", "salt/key", "salt/run/1/ret", "salt/job/1/new", "salt/job/1/ret/web1"];
        for tag in others.into_iter().chain(masters).chain(["20260102030405000123", ""]) {
            assert!(!may_fire(&id, tag), "{tag}");
        }
    }
}
