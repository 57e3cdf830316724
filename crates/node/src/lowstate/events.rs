//! The clients that fire events and listen to them.

use anyhow::{Result, ensure};
use brine_proto::event::{self, Kind, MAX_DATA_BYTES, MAX_TAG_BYTES};
use brine_proto::{JobId, codec};
use brine_target::Glob;
use brine_value::{Map, Value, map};
use tokio::sync::oneshot;

use super::fields::Fields;
use super::reply;
use crate::access::audit;
use crate::hub::HubHandle;
use crate::minion::AgentHandle;
use crate::runners::Misuse;
use crate::socket::{Client, Services};

/// As the relay.
pub async fn fire(hub: &HubHandle, low: Fields, cause: Option<JobId>, client: &Client) -> Result<()> {
    let ((tag, data), (answer, answered)) = (read_event(low, MAX_DATA_BYTES)?, oneshot::channel());
    hub.tell(move |hub| hub.fire_durably(tag, data, cause, |is_stored| answer.send(is_stored).unwrap_or(())));
    ensure!(
        answered.await == Ok(true),
        "the event was not fired: the node has no room for it, or is stopping"
    );
    reply(client, true, 0);
    Ok(())
}

/// The same for a webhook, which chooses only the end of its tag.
pub async fn hook(hub: &HubHandle, mut low: Fields, services: &Services, client: &Client) -> Result<()> {
    let path = low.take("path").map(|path| format!("/{path}")).unwrap_or_default();
    let tag = format!("salt/netapi/hook{path}");
    audit::record(&services.config(), &client.user, "hook", map! { "tag" => audit::shortened(&tag) });
    low.0.set("tag", tag);
    fire(hub, low, None, client).await
}

/// As the minion. The client `report` gives the return of a job that it started itself, under that return's tag.
pub fn spool(agent: &AgentHandle, client: &str, low: Fields, cause: Option<JobId>) -> Result<()> {
    let kind = if client == "report" { Kind::Return } else { Kind::Minion };
    let (tag, data) = read_event(low, if kind == Kind::Return { usize::MAX } else { MAX_DATA_BYTES })?;
    let is_its_own = match kind {
        Kind::Return => event::returned_job(&agent.id, &tag).is_some(),
        _ => event::may_fire(&agent.id, &tag),
    };
    ensure!(is_its_own, Misuse(format!("the tag {tag:?} belongs to a master, or to another minion")));
    agent.fire(kind, tag, &data, cause)
}

/// Lasts until the client goes.
pub async fn listen(hub: &HubHandle, mut low: Fields, client: &Client) -> Result<()> {
    let mut tags: Vec<_> = low.list("tags").iter().map(Value::to_string).collect();
    low.finish()?;
    tags.extend(tags.is_empty().then(|| "*".to_owned()));
    let listener = client.clone();
    hub.tell(move |hub| hub.listen(tags.iter().map(|tag| Glob::new(tag)).collect(), listener));
    tokio::select! {
        () = client.hangs_up() => Ok(()),
        () = hub.stops() => anyhow::bail!("the node is stopping"),
    }
}

fn read_event(mut low: Fields, max_bytes: usize) -> Result<(String, Map), Misuse> {
    let (tag, data) = (low.required("tag")?.to_string(), low.dict("data")?);
    low.finish()?;
    if tag.is_empty() || tag.len() > MAX_TAG_BYTES || tag.contains(char::is_control) {
        return Err(Misuse(format!("a tag is one line of 1 to {MAX_TAG_BYTES} bytes")));
    }
    let packed = codec::pack(&data);
    if packed.len() > max_bytes {
        return Err(Misuse(format!("the event has {} bytes, and the limit is {max_bytes}", packed.len())));
    }
    codec::unpack::<Map>(&packed).map_err(|error| Misuse(format!("the event cannot be sent: {error}")))?;
    Ok((tag, data))
}
