//! What the console changes. Each action needs the client that the same would need over the API.

use std::collections::HashSet;

use axum::extract::Path;
use brine_proto::local::{KeyDecision, Request, Response};
use brine_proto::{Fingerprint, NodeId};
use brine_value::{Map, Value, args, map};

use super::Answer;
use crate::body::Payload;
use crate::salt::clients::{Chunk, take};
use crate::{Caller, Failure, Format};

/// The page follows what becomes of the job, so the runner need not wait for that.
const CANCEL_WAIT_SECONDS: f64 = 0.1;

const DECISIONS: [KeyDecision; 3] = [KeyDecision::Accept, KeyDecision::Reject, KeyDecision::Delete];

pub async fn run_job(caller: Caller, Payload { value: mut form, .. }: Payload) -> Answer {
    let mut low = request_to(&caller, "local_async")?;
    let Some(words) = shlex::split(&text(&mut form, "arguments").unwrap_or_default()) else {
        return Err(Failure::bad_request(
            "The arguments have a quote that is not closed, or end in a backslash.",
        ));
    };
    let (arg, mut kwarg) = args::parse(&words, &[]);
    if take(&mut form, "test").is_truthy() {
        kwarg.set("test", true);
    }
    let function = text(&mut form, "function").filter(|name| !name.contains([',', ' ']));
    let function = function.ok_or_else(|| Failure::bad_request("Name one function, such as test.ping."))?;
    low.extend(map! { "fun" => function, "arg" => arg, "kwarg" => kwarg });
    for name in ["tgt", "tgt_type", "batch", "ttl"] {
        low.set(name, text(&mut form, name));
    }
    refuse_rest(&form)?;
    match take(&mut caller.call(low).await?, "jid") {
        Value::Null => Err(Failure::bad_request("No minion matches the target.")),
        jid => Ok(Format::Json.reply(map! { "jid" => jid })),
    }
}

pub async fn cancel_job(caller: Caller, Path(jid): Path<String>) -> Answer {
    let mut low = request_to(&caller, "runner")?;
    low.extend(map! { "fun" => "jobs.cancel", "arg" => vec![jid], "timeout" => CANCEL_WAIT_SECONDS });
    caller.call(low).await?;
    Ok(Format::Json.reply(Map::new()))
}

/// Unlike the wheel it takes fingerprints, so a key that has applied since the page was drawn is left alone.
pub async fn decide_keys(caller: Caller, Payload { value: mut form, .. }: Payload) -> Answer {
    request_to(&caller, "wheel")?;
    let name = text(&mut form, "decision").unwrap_or_default();
    let decision = DECISIONS.into_iter().find(|decision| decision.name() == name);
    let decision =
        decision.ok_or_else(|| Failure::bad_request("`decision` must be accept, reject or delete"))?;
    let keys = take(&mut form, "keys").as_list().and_then(|keys| keys.iter().map(key_named).collect());
    let keys: Vec<_> = keys.ok_or_else(|| {
        Failure::bad_request("`keys` must be a list, each with an `id` and a `fingerprint`")
    })?;
    refuse_rest(&form)?;
    let mut seen = HashSet::new();
    if let Some((id, _)) = keys.iter().find(|(id, _)| decision == KeyDecision::Accept && !seen.insert(id)) {
        return Err(Failure::bad_request(format!(
            "Several keys claim the id {id}, and only one can be accepted."
        )));
    }
    let Response::Keys { keys, .. } = caller.ask(Request::DecideKeys { decision, keys }).next().await? else {
        return Err(Failure::internal("the node did not say which keys it changed"));
    };
    Ok(Format::Json.reply(map! { "changed" => keys.iter().map(|key| key.id.as_str()).collect::<Value>() }))
}

/// The start of a request, unless the client is not enabled.
fn request_to(caller: &Caller, client: &str) -> Result<Map, Failure> {
    let low = map! { "client" => client };
    Chunk::check(&caller.gate, low.clone()).map(|_| low)
}

fn key_named(key: &Value) -> Option<(NodeId, Fingerprint)> {
    let field = |name| key.as_map()?.get_str(name)?.as_str();
    Some((field("id")?.parse().ok()?, field("fingerprint")?.parse().ok()?))
}

/// A field that was left empty is not given.
fn text(form: &mut Value, name: &str) -> Option<String> {
    Some(take(form, name))
        .filter(|it| *it != Value::Null)
        .map(|it| it.to_string())
        .filter(|it| !it.is_empty())
}

fn refuse_rest(form: &Value) -> Result<(), Failure> {
    let refuse = |(name, _)| Err(Failure::bad_request(format!("`{name}` is not supported in this request")));
    form.as_map().and_then(|form| form.first()).map_or(Ok(()), refuse)
}
