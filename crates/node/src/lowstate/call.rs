//! The client `call`: a function that runs on this host's minion, and as with `brine call`, is no job of the tree's.

use anyhow::{Context, Result};
use brine_modules::JobControl;
use brine_proto::{Call, Job, JobId, Return, Work};

use super::Fields;
use crate::clock;
use crate::returners::Delivery;
use crate::socket::{Client, Services};

pub async fn as_minion(services: &Services, call: Call, client: &Client) -> Result<Return> {
    let agent = services.running_agent().map_err(anyhow::Error::msg)?;
    let host = agent.host.get().and_then(|host| host.upgrade()).context("the node is stopping")?;
    let jid = JobId::next(None, clock::since_epoch().as_millis() as u64, fastrand::u16(..));
    let job = Job { jid, origin: agent.id.clone(), user: client.user.clone(), work: Work::Single(call) };
    Ok(tokio::task::spawn_blocking(move || brine_modules::run(&host, &job, &JobControl::default())).await?)
}

/// The client `returner`, by which `brine call` leaves its return with the node. Gives a complaint, if there is one.
pub async fn queue_return(services: &Services, mut low: Fields) -> Result<Option<String>> {
    let queue = services.running_agent().map_err(anyhow::Error::msg)?.returns.clone();
    let delivery = Delivery::new(&low.required("name")?.to_string(), &low.dict("data")?);
    let delivery = delivery.context("there is no such returner")?;
    Ok(tokio::task::spawn_blocking(move || queue.take_and_wait(&delivery)).await?.err())
}
