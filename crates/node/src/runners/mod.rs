//! Runners: the functions of `brine run`, which act at a relay rather than on minions.

mod arguments;
mod cache;
mod events;
mod extensions;
mod fileserver;
mod git_pillar;
mod jobs;
mod manage;
mod orchestration;
mod recovery;
mod run;
mod shared_jobs;
mod wheel;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use brine_proto::local::{Exec, Progress, Request, Response};
use brine_proto::{Call, JobId, NodeId, Outcome, TargetSpec, Work};
use brine_value::{Map, Value};

use self::arguments::Arguments;
pub use self::arguments::Misuse;
pub use self::jobs::not_cached;
pub use self::run::{Run, has_secret_return, run};
use crate::access::Family;
use crate::hub::{Hub, HubHandle};
use crate::socket::{Client, Services};

/// A runner's name, arguments, docs and body.
struct Runner {
    name: &'static str,
    /// In positional order.
    parameters: &'static [&'static str],
    doc: &'static str,
    body: fn(Context, Arguments) -> Answer,
}

type Answer = Pin<Box<dyn Future<Output = Result<Value>> + Send>>;

#[derive(Clone)]
struct Context {
    services: Services,
    family: Family,
    /// Of this run.
    jid: JobId,
    hub: HubHandle,
    client: Client,
    /// Set by a runner that gives a value and yet has failed.
    has_failed: Arc<AtomicBool>,
}

const DOC: Runner = Runner {
    name: "doc.runner",
    parameters: &[],
    doc: "The documentation of every runner.\n\nCLI Example: `salt-run doc.runner`",
    body: |context, _| Box::pin(extensions::docs(context)),
};

fn all() -> impl Iterator<Item = &'static Runner> {
    [
        &[DOC],
        cache::RUNNERS,
        events::RUNNERS,
        extensions::RUNNERS,
        fileserver::RUNNERS,
        git_pillar::RUNNERS,
        jobs::RUNNERS,
        recovery::RUNNERS,
        manage::RUNNERS,
        orchestration::RUNNERS,
    ]
    .into_iter()
    .flatten()
}

fn built_in(family: Family, name: &str) -> Option<&'static Runner> {
    match family {
        Family::Runner => all().find(|it| it.name == name),
        Family::Wheel => wheel::WHEEL.iter().copied().flatten().find(|it| it.name == name),
    }
}

/// False for a function that is not built in.
pub fn lacks_parameter(family: Family, function: &str, name: &str) -> bool {
    let takes_it =
        |runner: &Runner| [name, arguments::KEYWORDS].iter().any(|it| runner.parameters.contains(it));
    built_in(family, function).is_some_and(|runner| !takes_it(runner))
}

#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not available. `brine run -d` lists the runners.")]
struct Unavailable(String);

async fn dispatch(context: Context, call: Call) -> Result<Value> {
    if context.family == Family::Wheel {
        let function = built_in(Family::Wheel, &call.function);
        let function = function.ok_or_else(|| Misuse("there is no such wheel function".into()))?;
        return (function.body)(context, Arguments::bind(function, call)?).await;
    }
    // An override of a runner that is open to all would not keep a user to their own jobs.
    if context.client.rights.is_none()
        && let Some(value) = extensions::run(&context, &call).await?
    {
        return Ok(value);
    }
    let runner =
        built_in(Family::Runner, &call.function).ok_or_else(|| Unavailable(call.function.clone()))?;
    (runner.body)(context, Arguments::bind(runner, call)?).await
}

impl Context {
    fn set_failed(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    fn is_abandoned(&self) -> bool {
        self.client.has_hung_up()
    }

    /// The `timeout` argument, or else the config's.
    async fn timeout(&self, arguments: &Arguments) -> Result<Duration> {
        let given = arguments.seconds("timeout")?.filter(|timeout| !timeout.is_zero());
        self.hub.ask(move |hub| given.unwrap_or(hub.config().timeout)).await
    }

    /// Runs a function without arguments on the target, and gives each minion's return, or `None`. In id order.
    async fn gather(
        &self,
        target: TargetSpec,
        function: &str,
        arguments: &Arguments,
    ) -> Result<Vec<(NodeId, Option<Value>)>> {
        let work = Work::Single(Call { function: function.into(), args: Vec::new(), kwargs: Map::new() });
        let timeout = self.timeout(arguments).await?;
        let exec = Exec {
            target,
            work,
            ttl: None,
            timeout,
            detach: false,
            subset: None,
            batch: None,
            sudo_user: None,
        };
        let (_, outcomes) = self.exec(|hub, client| hub.answer(Request::Exec(exec.into()), client)).await?;
        let value =
            |outcome| if let Outcome::Returned(result) = outcome { Some(result.value()) } else { None };
        Ok(outcomes.into_iter().map(|(id, outcome)| (id, value(outcome))).collect())
    }

    /// Follows the job that `issue` starts, as `exec` would. There is no id if nothing matched.
    async fn exec(
        &self,
        issue: impl FnOnce(&mut Hub, Client) + Send + 'static,
    ) -> Result<(Option<JobId>, Vec<(NodeId, Outcome)>)> {
        let (client, mut responses) = self.client.deputy();
        self.hub.tell(move |hub| issue(hub, client));
        let (mut issued, mut outcomes) = (None, Vec::new());
        while let Some(response) = responses.next().await {
            match response {
                Response::Started { jid, minions, .. } => {
                    issued = Some(jid);
                    outcomes = minions.into_iter().map(|(id, _)| (id, Some(Outcome::Cancelled))).collect();
                }
                Response::Progress(news) => {
                    for (index, progress) in news {
                        match progress {
                            Progress::Ended(outcome) => outcomes[index as usize].1 = Some(outcome),
                            Progress::Guest(id, outcome) => outcomes.push((id, Some(outcome))),
                            Progress::Dissolved => outcomes[index as usize].1 = None,
                            Progress::Released | Progress::Running | Progress::Skipped => {}
                        }
                    }
                }
                Response::Error { message, usage: true } => return Err(Misuse(message).into()),
                Response::Error { message, .. } => anyhow::bail!(message),
                _ => {
                    outcomes.sort_by(|(one, _), (other, _)| one.cmp(other));
                    return Ok((
                        issued,
                        outcomes.into_iter().filter_map(|(id, it)| Some((id, it?))).collect(),
                    ));
                }
            }
        }
        anyhow::bail!("the node is stopping")
    }
}
