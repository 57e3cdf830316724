//! `jobs.wait`, `jobs.cancel` and `jobs.retry`: coming back to a job.

use std::time::Duration;

use anyhow::{Result, ensure};
use brine_proto::local::Exec;
use brine_proto::{JobId, Moment, NodeId, Outcome, TargetKind, TargetSpec};
use brine_value::{Map, Value, map};

use super::arguments::Arguments;
use super::jobs::{Account, known_account};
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
        parameters: &["jid", "timeout"],
        doc: "Issues a job anew to the minions on which it failed, expired or was interrupted, with its TTL and \
              batch settings. Gives the new id and the returns.\n\n\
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
    let (jid, started) = (own_account(&context, &arguments).await?.jid(), clock::now());
    let worth_waiting = move |outcome: &Outcome, deadline| {
        *outcome != Outcome::Unknown || clock::now() < (started + RELINK).max(deadline)
    };
    wait_while(&context, jid, arguments.seconds("timeout")?, worth_waiting).await?;
    Ok(as_exec_shows(&context, known_account(&context, &arguments).await?.outcomes).into())
}

async fn cancel(context: Context, arguments: Arguments) -> Result<Value> {
    let (jid, timeout) = (own_account(&context, &arguments).await?.jid(), context.timeout(&arguments).await?);
    let (stored, is_stored) = tokio::sync::oneshot::channel();
    context.hub.tell(move |hub| hub.cancel(jid, move |synced| drop(stored.send(synced))));
    is_stored.await?.map_err(anyhow::Error::msg)?;
    wait_while(&context, jid, Some(timeout), |_, _| true).await?;
    Ok(known_account(&context, &arguments).await?.status())
}

async fn retry(context: Context, arguments: Arguments) -> Result<Value> {
    let Account { job, outcomes } = own_account(&context, &arguments).await?;
    let needs_retry = |it: &Outcome| it.is_final() && !it.is_success() && *it != Outcome::Cancelled;
    let ids: Vec<_> = outcomes.into_iter().filter(|(_, it)| needs_retry(it)).map(|(id, _)| id).collect();
    if ids.is_empty() {
        return Ok(map! { "jid" => Value::Null, "return" => Map::new() }.into());
    }
    let names: Vec<_> = ids.iter().map(NodeId::as_str).collect();
    let exec = Exec {
        target: TargetSpec::new(TargetKind::List, names.join(",")),
        work: job.issued.job.work,
        ttl: Some(job.issued.ttl),
        timeout: context.timeout(&arguments).await?,
        detach: false,
        subset: None,
        batch: job.issued.batch,
        sudo_user: None,
    };
    let (jid, outcomes) = context.exec(move |hub, client| hub.exec_on(&ids, exec, client)).await?;
    ensure!(jid.is_some(), "none of the minions to retry has an accepted key any more");
    Ok(map! { "jid" => jid.map(|jid| jid.to_string()), "return" => as_exec_shows(&context, outcomes) }.into())
}

async fn own_account(context: &Context, arguments: &Arguments) -> Result<Account> {
    let account = known_account(context, arguments).await?;
    let origin = &account.job.issued.job.origin;
    ensure!(
        account.job.issued_below.is_none(),
        "job {} was issued at {origin}; run this there",
        account.jid()
    );
    Ok(account)
}

/// Waits while some minion's open outcome, with the job's deadline there, passes the test.
async fn wait_while(
    context: &Context,
    jid: JobId,
    timeout: Option<Duration>,
    test: impl Fn(&Outcome, Moment) -> bool + Copy + Send + 'static,
) -> Result<()> {
    let give_up_at = timeout.map(|timeout| clock::now() + timeout);
    let is_open = move |hub: &mut Hub| hub.open_outcomes(jid).any(|(_, it, deadline)| test(&it, deadline));
    while context.hub.ask(is_open).await?
        && give_up_at.is_none_or(|it| clock::now() < it)
        && !context.is_abandoned()
    {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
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
