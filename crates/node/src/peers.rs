//! Jobs and runners that a minion asks for, under `peer` and `peer_run`. As in Salt, a refusal is an empty dict.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brine_proto::local::{Request, Response};
use brine_proto::{Call, NodeId, TargetSpec};
use brine_value::{Map, Value, map};
use tokio::time::timeout;

use crate::access::{Family, Rights, audit};
use crate::library::pattern_matches;
use crate::lowstate;
use crate::socket::{Client, Responses, Services};

const MAX_WAIT: Duration = Duration::from_secs(3600);
/// How [`audit::refusal`] starts.
const REFUSED: &str = "Authorization error";

/// Gives `ret`, `retcode` and `jid` by id, for the minions that return within `wait`.
pub async fn publish(
    services: &Services,
    asker: &NodeId,
    target: TargetSpec,
    function: String,
    arg: Vec<Value>,
    wait: Duration,
) -> Result<Value> {
    let (rights, call) =
        (rights_of(services, "peer", asker, Value::clone), Call::from_salt(function.clone(), arg.clone()));
    // Such keywords would choose a returner, or pose as the job's own details.
    let is_plain = !call.kwargs.keys().any(|name| name.to_string().starts_with("__pub_"));
    let is_permitted =
        is_plain && !function.starts_with("publish.") && rights.targets_for(Some(&call)).next().is_some();
    let ((client, mut responses), mut returns) = (client_for(asker, rights), Map::new());
    if !is_permitted {
        return Ok(refuse(services, &client, &function));
    }
    let (members, wait) = (services.library.resolve_for_minion(&target, false).await?, wait.min(MAX_WAIT));
    if members.is_empty() {
        return Ok(returns.into());
    }
    let low = map! {
        "client" => "local", "fun" => function, "arg" => arg, "timeout" => wait.as_secs_f64(),
        "tgt" => members.iter().map(|member| member.id.as_str()).collect::<Value>(), "tgt_type" => "list",
    };
    services.answer(Request::Low(low), client.clone());
    match lowstate::next(&mut responses, &client).await {
        Err(error) if error.to_string().starts_with(REFUSED) => return Ok(returns.into()),
        started => started?,
    };
    timeout(wait, gather(&client, &mut responses, &mut returns)).await.unwrap_or(Ok(()))?;
    Ok(returns.into())
}

pub async fn run(services: &Services, asker: &NodeId, function: String, arg: Vec<Value>) -> Result<Value> {
    let rights = rights_of(services, "peer_run", asker, |rules| map! { "@runner" => rules.clone() }.into());
    let call = Call::from_salt(function, arg);
    // A user of the host may call some runners with no rule. A minion may not.
    let (is_permitted, (client, mut responses)) =
        (rights.grants(Family::Runner, &call), client_for(asker, rights));
    if !is_permitted {
        return Ok(refuse(services, &client, &call.function));
    }
    services.answer(Request::Run(call), client.clone());
    loop {
        if let Response::Value { value, .. } = lowstate::next(&mut responses, &client).await? {
            return Ok(value);
        }
    }
}

async fn gather(client: &Client, responses: &mut Responses, returns: &mut Map) -> Result<()> {
    while let Response::Value { value: Value::Map(mut answer), .. } =
        lowstate::next(responses, client).await?
    {
        if let Some(id) = answer.remove_str("id").filter(|_| answer.get_str("failed").is_none()) {
            returns.set(id, answer);
        }
    }
    Ok(())
}

/// `as_acl` puts a list of rules into the form of `publisher_acl`. A list that cannot be read grants nothing.
fn rights_of(services: &Services, key: &str, asker: &NodeId, as_acl: fn(&Value) -> Value) -> Rights {
    let (config, mut rights) = (services.config(), Rights::default());
    let all = config.master_options.get_str(key).and_then(Value::as_map).into_iter().flatten();
    for (ids, rules) in all.filter(|(ids, _)| pattern_matches(ids, asker.as_str())) {
        match Rights::parse(&as_acl(rules)) {
            Ok(listed) => rights.add(&listed),
            Err(error) => log::error!("`{key}` grants nothing to {ids}: {error:#}"),
        }
    }
    rights
}

fn client_for(asker: &NodeId, rights: Rights) -> (Client, Responses) {
    let (mut client, responses) = Client::new(format!("peer:{asker}"));
    client.rights = Some(Arc::new(rights));
    (client, responses)
}

fn refuse(services: &Services, client: &Client, function: &str) -> Value {
    audit::refusal(&services.config(), client, function);
    Map::new().into()
}
