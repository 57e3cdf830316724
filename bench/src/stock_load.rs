//! The load generator for Salt's protocol: many lightweight clients, each with its own two connections.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use brine_stock_client::{Client, KeyPair, Minion};
use brine_value::Map;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use crate::load;

/// Clients that are signing in or fetching their pillar. It slows the starts to what the master can take.
const MAX_STARTING: u32 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The master's address, with its `ret_port`. It must accept their keys
    master: SocketAddr,
    minions: usize,
    /// A file to create once all have started
    started: PathBuf,
}

pub fn minion_id(index: usize) -> String {
    load::minion_id(index, 1)
}

pub async fn run(args: Args) -> Result<()> {
    brine_node::raise_open_file_limit(None)?;
    let detected = brine_modules::detect_grains(&minion_id(0).parse()?, &Map::new());
    // One for all, since making thousands would take longer than the benchmark.
    let key = Arc::new(KeyPair::generate()?);
    let (starting, mut minions) = (Arc::new(Semaphore::new(MAX_STARTING as usize)), JoinSet::new());
    for index in 0..args.minions {
        let turn = starting.clone().acquire_owned().await?;
        if let Some(ended) = minions.try_join_next() {
            ended??;
        }
        let (id, mut grains) = (minion_id(index), detected.clone());
        grains.extend(load::host_grains(&id, index));
        let minion = Minion::new(Client::new(&id, key.clone(), args.master), grains);
        minions.spawn(async move { live(minion, turn).await.context(id) });
    }
    drop(starting.acquire_many(MAX_STARTING).await?);
    fs_err::write(&args.started, "")?;
    minions.join_next().await.transpose()?.transpose().map(drop)
}

/// Unlike a stock minion it does not reconnect, so that a dropped connection fails the benchmark.
async fn live(mut minion: Minion, turn: OwnedSemaphorePermit) -> Result<Infallible> {
    let mut subscription = minion.start().await?;
    drop(turn);
    loop {
        let job = minion.receive(&mut subscription).await?;
        minion.run(&job).await?;
    }
}
