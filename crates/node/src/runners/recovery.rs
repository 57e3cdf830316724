//! `jobs.wait`, `jobs.cancel` and `jobs.retry`: coming back to a job.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use brine_proto::local::Exec;
use brine_proto::record::IssuedJob;
use brine_proto::{JobId, NodeId, Outcome, TargetKind, TargetSpec};
use brine_value::{Map, Value, map};

use super::arguments::Arguments;
use super::jobs::{known_account, not_cached};
use super::{Context, Runner};
use crate::clock;
use crate::hub::Hub;

const POLL: Duration = Duration::from_millis(50);
/// How long `jobs.wait` gives a link to come back, for a minion that is out of reach past its deadline.
const RELINK: Duration = Duration::from_secs(20);

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "jobs.cancel",
        parameters: &["jid", "timeout"],
        doc: "Withdraws a job wherever it has not started, and signals it wherever it runs. Waits up to `timeout` \
              for that, and gives each minion's outcome.\n\nCLI Example: `salt-run jobs.cancel 20260102030405000123`",
        body: |context, arguments| Box::pin(cancel(context, arguments)),
    },
    Runner {
        name: "jobs.retry",
        parameters: &["jid", "timeout", "cancelled"],
        doc: "Issues a job anew to the minions on which it failed, expired or was interrupted, with its TTL and \
              batch settings. `cancelled=True` adds those that it was withdrawn from. Gives the new id and the returns.\n\n\
              CLI Example: `salt-run jobs.retry 20260102030405000123`",
        body: |context, arguments| Box::pin(retry(context, arguments)),
    },
    Runner {
        name: "jobs.wait",
        parameters: &["jid", "timeout"],
        doc: "Waits while a job runs or may still start anywhere, or for `timeout`, and gives each minion's return \
              as `exec` does.\n\nCLI Example: `salt-run jobs.wait 20260102030405000123`",
        body: |context, arguments| Box::pin(wait(context, arguments)),
    },
];

async fn wait(context: Context, arguments: Arguments) -> Result<Value> {
    let jid = own_job(&context, &arguments).await?.job.jid;
    wait_until_over(&context, jid, arguments.seconds("timeout")?).await?;
    Ok(as_exec_shows(&context, known_account(&context, &arguments).await?.outcomes).into())
}

async fn cancel(context: Context, arguments: Arguments) -> Result<Value> {
    let (jid, timeout) = (own_job(&context, &arguments).await?.job.jid, context.timeout(&arguments).await?);
    let (stored, is_stored) = tokio::sync::oneshot::channel();
    context.hub.tell(move |hub| hub.cancel(jid, move |synced| drop(stored.send(synced))));
    is_stored.await?.map_err(anyhow::Error::msg)?;
    wait_until_over(&context, jid, Some(timeout)).await?;
    Ok(known_account(&context, &arguments).await?.status())
}

async fn retry(context: Context, arguments: Arguments) -> Result<Value> {
    let issued = own_job(&context, &arguments).await?;
    let (outcomes, with_cancelled) =
        (known_account(&context, &arguments).await?.outcomes, arguments.flag("cancelled", false));
    let needs_retry =
        |it: &Outcome| it.is_final() && !it.is_success() && (with_cancelled || *it != Outcome::Cancelled);
    let ids: Vec<_> = outcomes.into_iter().filter(|(_, it)| needs_retry(it)).map(|(id, _)| id).collect();
    if ids.is_empty() {
        return Ok(map! { "jid" => Value::Null, "return" => Map::new() }.into());
    }
    let names: Vec<_> = ids.iter().map(NodeId::as_str).collect();
    let exec = Exec {
        target: TargetSpec::new(TargetKind::List, names.join(",")),
        work: issued.job.work,
        ttl: Some(issued.ttl),
        timeout: context.timeout(&arguments).await?,
        detach: false,
        subset: None,
        batch: issued.batch,
        sudo_user: None,
    };
    let (jid, outcomes) = context.exec(move |hub, client| hub.exec_on(&ids, exec, client)).await?;
    ensure!(jid.is_some(), "none of the minions to retry has an accepted key any more");
    Ok(map! { "jid" => jid.map(|jid| jid.to_string()), "return" => as_exec_shows(&context, outcomes) }.into())
}

async fn own_job(context: &Context, arguments: &Arguments) -> Result<IssuedJob> {
    let jid = arguments.jid()?;
    let job =
        context.hub.read(|_| (), move |cache, ()| cache.job(jid)).await?.with_context(|| not_cached(jid))?;
    if !context.client.may_see()(&job) {
        return Err(context.refuse_job(jid));
    }
    ensure!(job.issued_below.is_none(), "job {jid} was issued at {}; run this there", job.issued.job.origin);
    Ok(job.issued)
}

/// Waits while the job runs or may still start somewhere, and then a while more if some minion is out of reach.
async fn wait_until_over(context: &Context, jid: JobId, timeout: Option<Duration>) -> Result<()> {
    let look = move |hub: &mut Hub| {
        let mut open = hub.open_outcomes(jid).peekable();
        let is_open = open.peek().is_some();
        (is_open, open.any(|(_, outcome, deadline)| outcome != Outcome::Unknown || clock::now() < deadline))
    };
    let (give_up_at, mut last_alive) = (timeout.map(|timeout| clock::now() + timeout), clock::now());
    loop {
        let ((is_open, is_alive), now) = (context.hub.ask(look).await?, clock::now());
        if is_alive {
            last_alive = now;
        }
        if !is_open
            || last_alive + RELINK <= now
            || give_up_at.is_some_and(|it| it <= now)
            || context.is_abandoned()
        {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Id to return, and the runner fails unless every minion succeeded.
fn as_exec_shows(context: &Context, outcomes: impl IntoIterator<Item = (NodeId, Outcome)>) -> Map {
    let show = |(id, outcome): (NodeId, Outcome)| {
        if !outcome.is_success() {
            context.set_failed();
        }
        let value = match &outcome {
            Outcome::Returned(result) => result.value(),
            absent => absent.absence().into(),
        };
        (id.to_string(), value)
    };
    outcomes.into_iter().map(show).collect()
}
