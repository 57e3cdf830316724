//! The runners that run states and functions at the relay's desk.

use std::sync::Arc;

use anyhow::{Result, bail};
use brine_modules::{JobControl, states_succeeded};
use brine_proto::local::Response;
use brine_proto::{Call, Job, Work};
use brine_value::{Map, Value, map};
use tokio::sync::Semaphore;

use super::arguments::{Arguments, KEYWORDS, Misuse, REST};
use super::{Context, Runner};

/// Each holds a thread, which the node needs for its files too. An orchestration that calls itself ends here.
const MAX_AT_ONCE: usize = 128;
static PLACES: Semaphore = Semaphore::const_new(MAX_AT_ONCE);

const ORCHESTRATE: Runner = Runner {
    name: "state.orchestrate",
    parameters: &[
        "mods",
        "saltenv",
        "test",
        "exclude",
        "pillar",
        "pillarenv",
        "pillar_enc",
        "orchestration_jid",
    ],
    doc: "Applies SLS files at this relay, whose `salt.*` states run on minions.\n\n\
          CLI Example: `salt-run state.orchestrate deploy pillar='{version: 2}'`",
    body: |context, arguments| Box::pin(orchestrate(context, arguments)),
};

const SHOW_SLS: Runner = Runner {
    name: "state.orchestrate_show_sls",
    parameters: &["mods", "saltenv", "test", "queue", "pillar", "pillarenv", "pillar_enc"],
    doc: "The states of an orchestration, as rendered.\n\nCLI Example: `salt-run state.orchestrate_show_sls deploy`",
    body: |context, arguments| {
        Box::pin(async move {
            let (shown, retcode) =
                context.at_desk("state.show_sls", Vec::new(), keywords(&arguments)).await?;
            Ok(context.under_own_id(shown, retcode == 0))
        })
    },
};

pub const RUNNERS: &[Runner] = &[
    ORCHESTRATE,
    Runner { name: "state.orch", ..ORCHESTRATE },
    Runner { name: "state.sls", ..ORCHESTRATE },
    SHOW_SLS,
    Runner { name: "state.orch_show_sls", ..SHOW_SLS },
    Runner {
        name: "state.orchestrate_single",
        parameters: &["fun", "name", "test", "queue", "pillar", KEYWORDS],
        doc: "Applies one state at this relay.\n\n\
              CLI Example: `salt-run state.orchestrate_single salt.function test.ping tgt='*'`",
        body: |context, arguments| Box::pin(async move { context.apply("state.single", &arguments).await }),
    },
    Runner {
        name: "state.orchestrate_high",
        parameters: &["data", "test", "queue", "pillar", KEYWORDS],
        doc: "Applies high data at this relay.\n\n\
              CLI Example: `salt-run state.orchestrate_high '{test.ping: {salt.function: [{tgt: \"*\"}]}}'`",
        body: |context, arguments| Box::pin(async move { context.apply("state.high", &arguments).await }),
    },
    Runner {
        name: "salt.cmd",
        parameters: &["fun", REST, KEYWORDS],
        doc: "Runs an execution function at this relay.\n\nCLI Example: `salt-run salt.cmd test.echo hello`",
        body: |context, arguments| Box::pin(cmd(context, arguments)),
    },
    Runner {
        name: "salt.execute",
        parameters: &["tgt", "fun", "arg", "timeout", "tgt_type", "ret", "jid", "kwarg", KEYWORDS],
        doc: "Runs a function on minions, and gives their returns by id; False for one that gave none.\n\n\
              CLI Example: `salt-run salt.execute '*' test.ping`",
        body: |context, arguments| Box::pin(async move { context.execute(keywords(&arguments)).await }),
    },
    Runner {
        name: "test.arg",
        parameters: &[REST, KEYWORDS],
        doc: "Gives back its arguments.\n\nCLI Example: `salt-run test.arg 1 two=2`",
        body: |_, arguments| {
            Box::pin(async move {
                Ok(map! { "args" => arguments.rest(), "kwargs" => arguments.keywords() }.into())
            })
        },
    },
    Runner {
        name: "test.sleep",
        parameters: &["s_time"],
        doc: "Waits for so many seconds, 10 by default.\n\nCLI Example: `salt-run test.sleep 3`",
        body: |context, arguments| {
            Box::pin(async move {
                let time = arguments.seconds("s_time")?.unwrap_or(std::time::Duration::from_secs(10));
                Ok(tokio::time::timeout(time, context.client.hangs_up()).await.is_err().into())
            })
        },
    },
];

/// All the arguments, by name. Orchestrations never wait for each other, so `queue` has no work to do.
fn keywords(arguments: &Arguments) -> Map {
    let mut all = arguments.by_name();
    all.extend(arguments.keywords());
    all.retain(|key, _| !matches!(key.as_str(), Some("queue" | "orchestration_jid")));
    all
}

async fn orchestrate(context: Context, arguments: Arguments) -> Result<Value> {
    arguments.value("mods").ok_or_else(|| Misuse("name the SLS files to apply".into()))?;
    let data = context.apply("state.sls", &arguments).await?;
    let retcode = i32::from(!data.as_map().is_some_and(|by_id| by_id.values().all(states_succeeded)));
    Ok(map! { "data" => data, "outputter" => "highstate", "retcode" => retcode }.into())
}

async fn cmd(context: Context, arguments: Arguments) -> Result<Value> {
    let function = arguments.text("fun").ok_or_else(|| Misuse("name a function".into()))?;
    let mut kwargs = arguments.keywords();
    // The desk compiles its pillar whenever a function reads it.
    kwargs.remove_str("with_pillar");
    let (value, retcode) = context.at_desk(&function, arguments.rest(), kwargs).await?;
    if retcode != 0 {
        context.set_failed();
    }
    Ok(value)
}

impl Context {
    /// Takes the fields of the client `local`.
    pub(super) async fn execute(&self, mut low: Map) -> Result<Value> {
        low.set("client", "local");
        let (mut responses, mut returns) = (self.submit(low), Map::new());
        self.next_value(&mut responses).await?;
        while let Response::Value { value: Value::Map(mut answer), .. } =
            crate::lowstate::next(&mut responses, &self.client).await?
        {
            let [id, ret, failed] =
                ["id", "ret", "failed"].map(|key| answer.remove_str(key).unwrap_or_default());
            returns.set(id, if failed.is_truthy() { false.into() } else { ret });
        }
        Ok(returns.into())
    }

    async fn apply(&self, function: &str, arguments: &Arguments) -> Result<Value> {
        let mut kwargs = keywords(arguments);
        kwargs.set("concurrent", true);
        let (results, _) = self.at_desk(function, Vec::new(), kwargs).await?;
        let has_succeeded = states_succeeded(&results);
        Ok(self.under_own_id(results, has_succeeded))
    }

    fn under_own_id(&self, value: Value, has_succeeded: bool) -> Value {
        if !has_succeeded {
            self.set_failed();
        }
        map! { crate::desk::settings(&self.services.config()).id.as_str() => value }.into()
    }

    /// It is stopped if the caller goes.
    async fn at_desk(&self, function: &str, args: Vec<Value>, kwargs: Map) -> Result<(Value, i32)> {
        let Ok(_place) = PLACES.try_acquire() else {
            bail!("{MAX_AT_ONCE} orchestrations and functions are running at this relay already")
        };
        let work = Work::Single(Call { function: function.into(), args, kwargs });
        let (origin, user) = (self.services.config().id.clone(), self.client.user.clone());
        let (job, desk) = (Job { jid: self.jid, origin, user, work }, self.services.desk());
        let control = Arc::new(JobControl::default());
        let stopper = control.clone();
        let mut running = tokio::task::spawn_blocking(move || brine_modules::run(&desk, &job, &control));
        let result = tokio::select! {
            result = &mut running => result?,
            () = self.client.hangs_up() => {
                stopper.signal(libc::SIGINT);
                running.await?
            }
        };
        Ok((result.value(), result.retcode))
    }
}
