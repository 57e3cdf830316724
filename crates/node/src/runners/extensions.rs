//! Users' Python runners, and the runners that sync a relay's extensions.

use std::sync::Arc;

use anyhow::{Error, Result, bail};
use brine_modules::{JobControl, SyncChoice};
use brine_proto::{Call, Job, Work};
use brine_value::{Map, Value};
use tokio::task::spawn_blocking;

use super::arguments::Arguments;
use super::{Context, Runner, all};

macro_rules! syncing {
    ($form:literal, $what:literal) => {
        Runner {
            name: concat!("saltutil.sync_", $form),
            parameters: &["saltenv", "extmod_whitelist", "extmod_blacklist"],
            doc: concat!(
                "Copies ",
                $what,
                " from the file roots for this relay's own use, and names the files that changed.\n\n",
                "CLI Example: `salt-run saltutil.sync_",
                $form,
                "`"
            ),
            body: |context, arguments| Box::pin(sync(context, $form, arguments)),
        }
    };
}

pub const RUNNERS: &[Runner] = &[
    syncing!("all", "every kind of Python extension"),
    syncing!("modules", "`_modules`"),
    syncing!("pillar", "`_pillar`"),
    syncing!("returners", "`_returners`"),
    syncing!("runners", "`_runners`"),
    syncing!("states", "`_states`"),
    syncing!("utils", "`_utils`"),
];

/// `None` if no extension has that name.
pub async fn run(context: &Context, call: &Call) -> Result<Option<Value>> {
    let (desk, is_native) = (context.services.desk(), all().any(|runner| runner.name == call.function));
    if !brine_modules::may_have_runner(&desk, &call.function, is_native) {
        return Ok(None);
    }
    let (origin, user) = (context.services.config().id.clone(), context.client.user.clone());
    let job = Job { jid: context.jid, origin, user, work: Work::Single(call.clone()) };
    let native = all().map(|runner| runner.name).collect();
    let control = Arc::<JobControl>::default();
    let own = control.clone();
    let result = tokio::select! {
        result = spawn_blocking(move || brine_modules::run_runner(&desk, &job, &own, native)) => result?,
        // As Ctrl-C ends a runner in salt-run.
        () = context.client.hangs_up() => {
            control.signal(libc::SIGTERM);
            bail!("it was stopped, since its caller has gone");
        }
    };
    if result.as_ref().is_some_and(|(_, retcode)| *retcode != 0) {
        context.set_failed();
    }
    Ok(result.map(|(value, _)| value))
}

/// Of the native runners and the users'.
pub async fn docs(context: Context) -> Result<Value> {
    let (desk, mut docs) = (context.services.desk(), all().map(|it| (it.name, it.doc)).collect::<Map>());
    docs.extend(spawn_blocking(move || brine_modules::runner_docs(&desk)).await?);
    Ok(docs.into())
}

async fn sync(context: Context, form: &'static str, arguments: Arguments) -> Result<Value> {
    let [saltenv, whitelist, blacklist] =
        ["saltenv", "extmod_whitelist", "extmod_blacklist"].map(|name| arguments.value(name).cloned());
    let (desk, choice) = (context.services.desk(), SyncChoice { saltenv, whitelist, blacklist });
    spawn_blocking(move || brine_modules::sync_extensions(&desk, form, choice)).await?.map_err(Error::msg)
}
