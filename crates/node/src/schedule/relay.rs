//! The schedule in a relay's `master` file. Its functions are runners.

use brine_modules::Table;
use brine_proto::local::{Request, Response};
use brine_proto::{Job, Return};
use brine_value::Map;

use super::{SHARED_RETURNER, Scheduler, Turn, USER};
use crate::socket::{Client, Services};

pub async fn run(services: Services) {
    let (scheduler, mut configs) = (Scheduler::new(), services.configs.clone());
    let follow_config = async {
        loop {
            let schedule = Table::Schedule.within(&configs.borrow_and_update().master_options);
            scheduler.update(&schedule, &Map::new());
            if configs.changed().await.is_err() {
                return;
            }
            services.desk_returns.get().inspect(|queue| queue.settings_changed());
        }
    };
    let keep_time = async {
        let Some(mut hubs) = services.hub.clone() else { return };
        if hubs.wait_for(Result::is_ok).await.is_ok() {
            services.desk_returns().resume();
            scheduler.run(|turn| drop(tokio::spawn(carry_out(services.clone(), turn)))).await;
        }
    };
    tokio::select! { biased; () = follow_config => {}, () = keep_time => {} }
}

/// The relays of a site share a config, so only the first acts on it.
async fn carry_out(services: Services, turn: Turn) {
    let Ok(hub) = services.serving_hub() else { return };
    if !hub.ask(|hub| hub.is_first_relay()).await.unwrap_or(false) {
        return;
    }
    let result = run_runner(&services, &turn).await;
    let work = turn.job.work(services.config().master_options.get_str(SHARED_RETURNER));
    if let Some(result) = result.filter(|_| !work.returners().is_empty())
        && let Ok(jid) = hub.ask(|hub| hub.next_jid(None)).await
    {
        let (job, desk) =
            (Job { jid, origin: services.config().id.clone(), user: USER.into(), work }, services.desk());
        tokio::task::spawn_blocking(move || brine_modules::hand_to_returners(&desk, &job, &result));
    }
}

async fn run_runner(services: &Services, turn: &Turn) -> Option<Return> {
    let (client, mut responses) = Client::new(USER.into());
    services.answer(Request::Run(turn.job.call.clone()), client);
    loop {
        match responses.next().await? {
            Response::Error { message, .. } => {
                log::error!("the scheduled job {}: {message}", turn.job.name);
                return Some(Return::new(&message.into(), 1));
            }
            Response::Value { value, retcode } => {
                if retcode != 0 {
                    log::warn!("the scheduled job {} has failed", turn.job.name);
                }
                return Some(Return::new(&value, retcode));
            }
            _ => {}
        }
    }
}
