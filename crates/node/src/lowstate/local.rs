//! The client `local`: a job for minions.

use anyhow::Result;
use brine_proto::local::{Batch, Exec, Progress, Request, Response, Share};
use brine_proto::{Call, JobId, NodeId, Outcome, TargetKind, TargetSpec, Work};
use brine_value::{Map, Value, map};

use super::fields::Fields;
use super::{ask, next, reply};
use crate::runners::Misuse;
use crate::socket::{Client, Services};

/// Gives `{jid, minions}`, and unless `detach` is set, each minion's outcome as it comes.
pub async fn publish(services: &Services, low: Fields, client: &Client, detach: bool) -> Result<()> {
    let exec = read_exec(services, low, detach)?;
    let mut responses = ask(services, Request::Exec(exec.into()), client);
    let Response::Started { jid, minions, .. } = next(&mut responses, client).await? else {
        reply(client, Map::new(), 0);
        return Ok(());
    };
    let ids: Value = minions.iter().map(|(id, _)| id.as_str()).collect();
    reply(client, map! { "jid" => jid.to_string(), "minions" => ids }, 0);
    while !detach && let Response::Progress(news) = next(&mut responses, client).await? {
        anyhow::ensure!(
            !client.is_too_slow(),
            "the returns are not being read; see `brine run jobs.lookup_jid {jid}`"
        );
        for (index, progress) in news {
            match progress {
                Progress::Ended(outcome) => report(client, jid, &minions[index as usize].0, Some(&outcome)),
                Progress::Skipped => report(client, jid, &minions[index as usize].0, None),
                Progress::Guest(id, outcome) => report(client, jid, &id, Some(&outcome)),
                Progress::Released | Progress::Running | Progress::Dissolved => {}
            }
        }
    }
    Ok(())
}

/// A minion whose turn in a halted batch never came has no outcome of its own.
fn report(client: &Client, jid: JobId, id: &NodeId, outcome: Option<&Outcome>) {
    let name = outcome.map_or("skipped", Outcome::name);
    let mut entry = map! { "id" => id.as_str(), "jid" => jid.to_string() };
    let (more, retcode, bytes) = match outcome.unwrap_or(&Outcome::Cancelled) {
        Outcome::Returned(result) => (map! { "ret" => result.value() }, result.retcode, result.data.len()),
        absent => (map! { "ret" => absent.absence(), "failed" => true, "outcome" => name }, 1, 0),
    };
    entry.extend(more);
    entry.set("retcode", retcode);
    client.send_weighing(Response::Value { value: entry.into(), retcode }, bytes);
}

fn read_exec(services: &Services, mut low: Fields, detach: bool) -> Result<Exec, Misuse> {
    let (target, work) = (read_target(&mut low)?, read_work(&mut low)?);
    let work = work.with_returners(low.parsed::<String>("ret")?.as_deref()).with_returner_fields(map! {
        "ret_config" => low.parsed::<String>("ret_config")?,
        "ret_kwargs" => low.dict("ret_kwargs")?,
    });
    let (wait, failhard) = (low.seconds("batch_wait")?.unwrap_or_default(), low.take("failhard"));
    let max_failures =
        low.parsed("max_failures")?.or(failhard.filter(Value::is_truthy).map(|_| Share::Count(1)));
    let batch = low.parsed("batch")?.map(|size| Batch { size, wait, max_failures, site_order: Vec::new() });
    let timeout = low.seconds("timeout")?.filter(|it| !it.is_zero()).unwrap_or(services.config().timeout);
    let (ttl, subset) = (low.seconds("ttl")?, low.parsed("subset")?);
    // No job is polled for, and every minion is accounted for.
    ["gather_job_timeout", "expect_minions"].iter().for_each(|name| drop(low.take(name)));
    // They steer only what Salt's command line prints.
    ["show_jid", "show_timeout", "verbose", "progress"].iter().for_each(|name| drop(low.take(name)));
    if low.0.get_str("module_executors") == Some(&vec!["direct_call"].into()) {
        low.take("module_executors");
    }
    low.finish()?;
    Ok(Exec { target, work, ttl, timeout, detach, subset, batch, sudo_user: None })
}

pub fn read_target(low: &mut Fields) -> Result<TargetSpec, Misuse> {
    let name =
        low.take("tgt_type").or(low.take("expr_form")).map_or("glob".to_owned(), |name| name.to_string());
    let kind = TargetKind::ALL.into_iter().find(|kind| kind.as_str() == name);
    let kind = kind.ok_or_else(|| Misuse(format!("there is no tgt_type `{name}`")))?;
    let expression = match (low.required("tgt")?, kind) {
        (Value::List(items), TargetKind::List | TargetKind::Compound) => {
            let words: Vec<_> = items.iter().map(Value::to_string).collect();
            // Joined, such an item would name more than was meant.
            if kind == TargetKind::List && words.iter().any(|word| word.contains(',')) {
                return Err(Misuse("an id in the list `tgt` has a comma".into()));
            }
            words.join(if kind == TargetKind::List { "," } else { " " })
        }
        (Value::List(_) | Value::Map(_), _) => {
            return Err(Misuse("`tgt` must be text, unless tgt_type is list".into()));
        }
        (text, _) => text.to_string(),
    };
    let mut target = TargetSpec::new(kind, expression);
    target.delimiter = low.take("delimiter").map_or(target.delimiter, |delimiter| delimiter.to_string());
    target.sites = low.list("sites").iter().map(Value::to_string).collect();
    Ok(target)
}

fn read_work(low: &mut Fields) -> Result<Work, Misuse> {
    let (arg, kwarg) = (low.list("arg"), low.dict("kwarg")?);
    match low.required("fun")? {
        Value::List(functions) => {
            let arg = if arg.is_empty() { vec![Value::List(Vec::new()); functions.len()] } else { arg };
            if arg.len() != functions.len()
                || !kwarg.is_empty()
                || arg.iter().any(|it| it.as_list().is_none())
            {
                return Err(Misuse("with a list of functions, `arg` must hold a list for each".into()));
            }
            let call = |(function, arg): (&Value, &Value)| {
                Call::from_salt(function.to_string(), arg.as_list().unwrap_or_default().to_vec())
            };
            Ok(Work::Multiple(functions.iter().zip(&arg).map(call).collect()))
        }
        function => {
            let mut call = Call::from_salt(function.to_string(), arg);
            call.kwargs.extend(kwarg);
            Ok(Work::Single(call))
        }
    }
}
