//! The floor's client: it opens every connection, and answers each request at once.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use quinn::Connecting;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::{Args, REPLY, REQUEST, settings};

const SOCKETS: usize = 32;
const MAX_HANDSHAKES: usize = 128;

pub async fn run(args: Args, server: SocketAddr) -> Result<()> {
    settings::pin_to_core(1)?;
    super::offer_huge_pages()?;
    let config = settings::client(&args.dir)?;
    let endpoints = (0..SOCKETS).map(|_| settings::endpoint(None)).collect::<Result<Vec<_>>>()?;
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    let mut connections = JoinSet::new();
    for endpoint in endpoints.iter().cycle().take(args.connections) {
        let permit = handshakes.clone().acquire_owned().await?;
        connections
            .spawn(answer(endpoint.connect_with(config.clone(), server, settings::SERVER_NAME)?, permit));
    }
    connections.join_next().await.transpose()?.unwrap_or(Ok(()))
}

async fn answer(connecting: Connecting, handshake: OwnedSemaphorePermit) -> Result<()> {
    let (mut send, mut receive) = connecting.await?.open_bi().await?;
    drop(handshake);
    let mut request = [0; REQUEST.len()];
    loop {
        // The first reply is unasked: the server learns of a stream only from its data.
        send.write_all(&REPLY).await?;
        receive.read_exact(&mut request).await?;
    }
}
