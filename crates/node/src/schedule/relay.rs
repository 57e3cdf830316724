//! The schedule in a relay's `master` file. Its functions are runners.

use brine_modules::Table;
use brine_proto::local::{Request, Response};
use brine_value::Map;

use super::{Scheduler, Turn, USER};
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
        }
    };
    let keep_time = async {
        let Some(mut hubs) = services.hub.clone() else { return };
        if hubs.wait_for(Result::is_ok).await.is_ok() {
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
    if !turn.job.work().returners().is_empty() {
        log::warn!("the scheduled job {}: `returner` has no effect on a runner", turn.job.name);
    }
    let (client, mut responses) = Client::new(USER.into());
    services.answer(Request::Run(turn.job.call.clone()), client);
    while let Some(response) = responses.next().await {
        match response {
            Response::Error { message, .. } => {
                return log::error!("the scheduled job {}: {message}", turn.job.name);
            }
            Response::Value { retcode: 0, .. } => return,
            Response::Value { .. } => return log::warn!("the scheduled job {} has failed", turn.job.name),
            _ => {}
        }
    }
}
