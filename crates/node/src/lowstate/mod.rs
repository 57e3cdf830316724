//! Requests in the form that Salt's Python and HTTP clients use: a dict with a `client`, and its arguments.
//!
//! Reactions, orchestration, users' Python and execution functions all ask the node this way. `__cause__` names the job
//! that asks, so that a loop of reactions can be followed through it.

mod call;
mod events;
mod fields;
mod local;
mod petitions;
mod replies;

use anyhow::{Result, anyhow, bail};
use brine_proto::local::{Request, Response};
use brine_proto::{Call, Work};
use brine_value::{Map, Value};

pub use self::fields::Fields;
pub use self::local::read_target;
pub use self::replies::submit_to_agent;
use crate::access::Family;
use crate::runners::{self, Misuse};
use crate::socket::{Client, Responses, Services};

pub async fn serve(services: Services, low: Map, client: Client) {
    match answer(&services, low, client.clone()).await {
        Ok(()) => client.send(Response::Done),
        Err(error) if error.is::<Misuse>() => client.refuse(error.to_string()),
        Err(error) => client.fail(format!("{error:#}")),
    }
}

async fn answer(services: &Services, low: Map, mut client: Client) -> Result<()> {
    let mut low = Fields(low);
    let (kind, mut cause) = (low.required("client")?.to_string(), low.cause());
    let hub = || services.serving_hub().map_err(anyhow::Error::msg);
    if let (Some(jid), Ok(hub)) = (cause.filter(|_| kind != "send" && kind != "report"), hub()) {
        client.chain = hub.ask(move |hub| hub.chain_of(jid)).await?;
    } else if let Some(chain) = client.chain.clone().filter(|_| kind == "fire") {
        cause = Some(hub()?.ask(|hub| hub.next_jid(Some(chain))).await?);
    }
    match &*kind {
        "local" | "local_async" | "local_batch" | "local_subset" => {
            local::publish(services, low, &client, kind == "local_async").await
        }
        "runner" if low.0.get_str("full_return").is_none_or(|it| !it.is_truthy()) => {
            low.take("full_return");
            forward(ask(services, Request::Run(relay_call(low, Family::Runner)?), &client), &client).await
        }
        "runner" | "runner_async" | "wheel" | "wheel_async" => {
            let family = if kind.starts_with("runner") { Family::Runner } else { Family::Wheel };
            let is_in_full = low.take("full_return").is_some_and(|it| it.is_truthy());
            let call = relay_call(low, family)?;
            if kind == "wheel_async" && runners::has_secret_return(family, &call.function) {
                bail!(Misuse("its private key would be lost; use the client `wheel`".into()));
            }
            services.grant(family, &call, &mut client).map_err(anyhow::Error::msg)?;
            let run = runners::Run::new(services.clone(), hub()?, family, &client).await?;
            if kind.ends_with("_async") {
                reply(&client, run.detach(call), 0);
            } else if is_in_full {
                reply(&client, run.report(call).await?, 0);
            } else {
                client.send(run.answer(call).await);
            }
            Ok(())
        }
        // Python's `Caller`, which means the host's minion.
        "call" if services.agent.is_some() => {
            let result = call::as_minion(services, low.call()?, &client).await?;
            reply(&client, result.value(), result.retcode);
            Ok(())
        }
        "caller" | "call" => {
            let (call, asker) = (low.call()?, client.clone());
            let work = Work::Single(call.clone());
            let jid =
                hub()?.ask(move |hub| hub.admit_call(&asker, &work)).await?.map_err(anyhow::Error::msg)?;
            let result = services.call_at_desk(jid, call, &client).await?;
            reply(&client, result.value(), result.retcode);
            Ok(())
        }
        "fire" if services.hub.is_some() => events::fire(&hub()?, low, cause, &client).await,
        "fire" | "send" | "report" => {
            let agent = services.running_agent().map_err(anyhow::Error::msg)?.clone();
            tokio::task::spawn_blocking(move || events::spool(&agent, &kind, low, cause)).await??;
            reply(&client, true, 0);
            Ok(())
        }
        "returner" => {
            reply(&client, call::queue_return(services, low).await?, 0);
            Ok(())
        }
        "standing" => {
            let standing = services.running_agent().map_err(anyhow::Error::msg)?.standing();
            let standing = standing.ok_or_else(|| anyhow!("the minion is starting"))?.clone();
            reply(&client, standing.answer(low.0).await?, 0);
            Ok(())
        }
        "mine_change" | "mine_get" | "peer" | "peer_run" => {
            reply(&client, petitions::answer(services, &kind, low, &client).await?, 0);
            Ok(())
        }
        "survey" => {
            reply(&client, crate::survey::answer(services, low, &client).await?, 0);
            Ok(())
        }
        "hook" => events::hook(&hub()?, low, services, &client).await,
        "events" | "all_events" => events::listen(&hub()?, low, &client).await,
        _ => Err(Misuse(format!("there is no client `{kind}`")).into()),
    }
}

/// Clients that fill in a target for every request do so for runners too.
fn relay_call(mut low: Fields, family: Family) -> Result<Call, Misuse> {
    let function = low.0.get_str("fun").map(Value::to_string).unwrap_or_default();
    for name in ["tgt", "tgt_type", "expr_form"] {
        if runners::lacks_parameter(family, &function, name) {
            low.take(name);
        }
    }
    low.call()
}

fn reply(client: &Client, value: impl Into<Value>, retcode: i32) {
    client.send(Response::Value { value: value.into(), retcode });
}

fn ask(services: &Services, request: Request, client: &Client) -> Responses {
    let (deputy, responses) = client.deputy();
    services.answer(request, deputy);
    responses
}

/// The next response that is no error. Fails too if the client has gone.
pub async fn next(responses: &mut Responses, client: &Client) -> Result<Response> {
    let response = tokio::select! {
        biased;
        response = responses.next() => response,
        () = client.hangs_up() => bail!("nobody is waiting for the answer"),
    };
    match response.ok_or_else(|| anyhow!("the node is stopping"))? {
        Response::Error { message, usage: true } => Err(Misuse(message).into()),
        Response::Error { message, .. } => bail!(message),
        response => Ok(response),
    }
}

/// Passes on the one value of a request.
async fn forward(mut responses: Responses, client: &Client) -> Result<()> {
    loop {
        if let value @ Response::Value { .. } = next(&mut responses, client).await? {
            client.send(value);
            return Ok(());
        }
    }
}
