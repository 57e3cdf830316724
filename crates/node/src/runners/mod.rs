//! Runners: the functions of `brine run`, which act at a relay rather than on minions.

mod arguments;
mod jobs;
mod manage;

use std::pin::Pin;

use anyhow::Result;
use brine_proto::Call;
use brine_proto::local::{Exec, Progress, Request, Response};
use brine_proto::{NodeId, Outcome, TargetSpec, Work};
use brine_value::{Map, Value};

use self::arguments::{Arguments, Misuse};
use crate::hub::HubHandle;
use crate::socket::Client;

/// A runner's name, arguments, docs and body.
struct Runner {
    name: &'static str,
    /// In positional order.
    parameters: &'static [&'static str],
    doc: &'static str,
    body: fn(Context, Arguments) -> Answer,
}

type Answer = Pin<Box<dyn Future<Output = Result<Value>> + Send>>;

struct Context {
    hub: HubHandle,
    user: String,
}

const DOC: Runner = Runner {
    name: "doc.runner",
    parameters: &[],
    doc: "The documentation of every runner.\n\nCLI Example: `salt-run doc.runner`",
    body: |_, _| {
        Box::pin(async { Ok(all().map(|runner| (runner.name, runner.doc)).collect::<Map>().into()) })
    },
};

fn all() -> impl Iterator<Item = &'static Runner> {
    [&[DOC], jobs::RUNNERS, manage::RUNNERS].into_iter().flatten()
}

pub async fn run(hub: HubHandle, call: Call, client: Client) {
    let Some(runner) = all().find(|runner| runner.name == call.function) else {
        return client
            .fail(format!("'{}' is not available. `brine run -d` lists the runners.", call.function));
    };
    let context = Context { hub, user: client.user.clone() };
    match async { (runner.body)(context, Arguments::bind(runner, call)?).await }.await {
        Ok(value) => client.send(Response::Value { value, retcode: 0 }),
        Err(error) if error.is::<Misuse>() => client.refuse(format!("{}: {error}", runner.name)),
        Err(error) => client.fail(format!("{}: {error:#}", runner.name)),
    }
}

impl Context {
    /// Runs a function without arguments on the target, and gives each minion's return, or `None`. In id order.
    async fn gather(
        &self,
        target: TargetSpec,
        function: &str,
        timeout: Option<std::time::Duration>,
    ) -> Result<Vec<(NodeId, Option<Value>)>> {
        let work = Work::Single(Call { function: function.into(), args: Vec::new(), kwargs: Map::new() });
        let (client, mut responses) = Client::new(self.user.clone());
        self.hub.tell(move |hub| {
            let timeout = timeout.unwrap_or(hub.config().timeout);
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
            hub.answer(Request::Exec(exec), client);
        });
        let mut returns = Vec::new();
        while let Some(response) = responses.next().await {
            match response {
                Response::Started { minions, .. } => {
                    returns = minions.into_iter().map(|(id, _)| (id, None)).collect()
                }
                Response::Progress(news) => {
                    for (index, progress) in news {
                        if let Progress::Ended(Outcome::Returned(result)) = progress {
                            returns[index as usize].1 = Some(result.value());
                        }
                    }
                }
                Response::Error { message, usage: true } => return Err(Misuse(message).into()),
                Response::Error { message, .. } => anyhow::bail!(message),
                _ => return Ok(returns),
            }
        }
        anyhow::bail!("the node is stopping")
    }
}
