//! `manage.*`: which minions answer.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use anyhow::Result;
use brine_modules::SALT_VERSION;
use brine_proto::local::{KeyDecision, KeyState, Request, Response};
use brine_proto::{NodeId, Role, TargetKind, TargetSpec};
use brine_value::{Map, Value, map};

use super::arguments::{Arguments, Misuse};
use super::{Context, Runner};
use crate::hub::Hub;
use crate::socket::Client;

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "manage.down",
        parameters: &["removekeys", "tgt", "tgt_type", "timeout", "gather_job_timeout"],
        doc: "The minions that do not answer a ping. `removekeys=True` also deletes their keys, but no relay's.\n\n\
              CLI Example: `salt-run manage.down`",
        body: |context, arguments| Box::pin(down(context, arguments)),
    },
    Runner {
        name: "manage.not_present",
        parameters: &["subset", "show_ip"],
        doc: "The minions that are not connected. None is asked.\n\nCLI Example: `salt-run manage.not_present`",
        body: |context, arguments| Box::pin(by_presence(context, arguments, false)),
    },
    Runner {
        name: "manage.present",
        parameters: &["subset", "show_ip"],
        doc: "The minions that are connected. None is asked.\n\nCLI Example: `salt-run manage.present`",
        body: |context, arguments| Box::pin(by_presence(context, arguments, true)),
    },
    Runner {
        name: "manage.status",
        parameters: &["output", "tgt", "tgt_type", "timeout", "gather_job_timeout"],
        doc: "The minions that answer a ping, and those that do not.\n\nCLI Example: `salt-run manage.status`",
        body: |context, arguments| {
            Box::pin(async move {
                let (up, down) = ping(&context, &arguments).await?;
                Ok(map! { "up" => names(&up), "down" => names(&down) }.into())
            })
        },
    },
    Runner {
        name: "manage.up",
        parameters: &["tgt", "tgt_type", "timeout", "gather_job_timeout"],
        doc: "The minions that answer a ping.\n\nCLI Example: `salt-run manage.up tgt='web*'`",
        body: |context, arguments| Box::pin(async move { Ok(names(&ping(&context, &arguments).await?.0)) }),
    },
    Runner {
        name: "manage.versions",
        parameters: &["timeout"],
        doc: "Sorts minions by the Salt release that they follow. The `brineversion` grain has Brine's own.\n\n\
              CLI Example: `salt-run manage.versions`",
        body: |context, arguments| Box::pin(versions(context, arguments)),
    },
];

/// The minions that answer, and those that do not. No job is polled for, so `gather_job_timeout` has no part.
async fn ping(context: &Context, arguments: &Arguments) -> Result<(Vec<NodeId>, Vec<NodeId>)> {
    let name = arguments.text("tgt_type").unwrap_or_else(|| "glob".into());
    let kind = TargetKind::ALL.into_iter().find(|kind| kind.as_str() == name);
    let kind = kind.ok_or_else(|| Misuse(format!("`{name}` is not a tgt_type that this release has")))?;
    let expression = match kind {
        TargetKind::List => arguments.list("tgt").map(|ids| ids.join(",")),
        _ => arguments.text("tgt"),
    };
    let target = TargetSpec::new(kind, expression.unwrap_or_else(|| "*".into()));
    let (mut up, mut down) = (Vec::new(), Vec::new());
    for (id, answer) in context.gather(target, "test.ping", arguments).await? {
        if answer.is_some() { &mut up } else { &mut down }.push(id);
    }
    Ok((up, down))
}

pub async fn by_presence(context: Context, arguments: Arguments, wants_connected: bool) -> Result<Value> {
    arguments.unsupported(&["show_ip"])?;
    let subset: Option<BTreeSet<_>> = arguments.list("subset").map(BTreeSet::from_iter);
    let select = move |hub: &mut Hub| {
        let mut ids: Vec<_> = hub.members_within(hub.site()).into_iter().map(|member| member.id).collect();
        ids.retain(|id| subset.as_ref().is_none_or(|subset| subset.contains(id.as_str())));
        ids.sort();
        let mut selected = Vec::new();
        hub.visit_members(&ids, |member, is_connected| {
            selected.extend((is_connected == wants_connected).then(|| member.id.clone()));
        });
        selected
    };
    Ok(names(&context.hub.ask(select).await?))
}

async fn down(context: Context, arguments: Arguments) -> Result<Value> {
    let (_, down) = ping(&context, &arguments).await?;
    if arguments.flag("removekeys", false) {
        let Response::Keys { keys, .. } = request(&context, Request::ListKeys).await? else {
            return Ok(names(&down));
        };
        let is_down = |id: &NodeId| down.binary_search(id).is_ok();
        let keys = keys
            .into_iter()
            .filter(|key| key.state == KeyState::Accepted && key.role == Role::Minion && is_down(&key.id));
        let keys = keys.map(|key| (key.id, key.fingerprint)).collect();
        request(&context, Request::DecideKeys { decision: KeyDecision::Delete, keys }).await?;
    }
    Ok(names(&down))
}

async fn versions(context: Context, arguments: Arguments) -> Result<Value> {
    let numbers = |version: &str| version.split('.').map(|part| part.parse::<u32>().ok()).collect::<Vec<_>>();
    let everyone = TargetSpec::new(TargetKind::Glob, "*");
    let mut groups = Map::new();
    for (id, version) in context.gather(everyone, "test.version", &arguments).await? {
        let group = match version
            .as_ref()
            .and_then(Value::as_str)
            .map(|it| numbers(it).cmp(&numbers(SALT_VERSION)))
        {
            None => "Minion offline",
            Some(Ordering::Less) => "Minion requires update",
            Some(Ordering::Equal) => "Up to date",
            Some(Ordering::Greater) => "Minion newer than master",
        };
        if let Value::Map(group) = groups.entry(group.into()).or_insert_with(|| Map::new().into()) {
            group.set(id.as_str(), version.unwrap_or(Value::Bool(false)));
        }
    }
    groups.set("Master", SALT_VERSION);
    Ok(groups.into())
}

async fn request(context: &Context, request: Request) -> Result<Response> {
    let (client, mut responses) = Client::new(context.client.user.clone());
    context.hub.tell(move |hub| hub.answer(request, client));
    match responses.next().await {
        Some(Response::Error { message, .. }) => anyhow::bail!(message),
        Some(response) => Ok(response),
        None => anyhow::bail!("the node is stopping"),
    }
}

fn names(ids: &[NodeId]) -> Value {
    ids.iter().map(NodeId::as_str).collect()
}
