//! The floor's server. It prints its address, then the number of connections once it has them all, and then
//! the nanoseconds of one round for each line that it reads.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use quinn::{Incoming, RecvStream, SendStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use super::{Args, REPLY, REQUEST, settings};

/// Outstanding replies. Many more would overflow the socket, and a lost packet stalls a round.
const WINDOW: usize = 256;
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(30);

type Stream = (SendStream, RecvStream);

pub async fn run(args: Args) -> Result<()> {
    settings::pin_to_core(0)?;
    super::offer_huge_pages()?;
    let endpoint = settings::endpoint(Some(settings::server(&args.dir)?))?;
    println!("{}", endpoint.local_addr()?);
    let mut handshakes = JoinSet::new();
    for _ in 0..args.connections {
        let incoming = timeout(ACCEPT_TIMEOUT, endpoint.accept()).await.ok().flatten();
        handshakes.spawn(accept(incoming.context("the client has stopped dialling")?));
    }
    let mut streams = handshakes.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    println!("{}", streams.len());
    while spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await?? > 0 {
        let start = Instant::now();
        streams = round(streams).await?;
        println!("{}", start.elapsed().as_nanos());
    }
    Ok(())
}

async fn accept(incoming: Incoming) -> Result<Stream> {
    let mut stream = incoming.await?.accept_bi().await?;
    read_reply(&mut stream.1).await?;
    Ok(stream)
}

/// Each slot of the window is a task, which takes the next stream as soon as it has its reply.
async fn round(streams: Vec<Stream>) -> Result<Vec<Stream>> {
    let waiting = Arc::new(Mutex::new(streams));
    let mut slots = JoinSet::new();
    for _ in 0..WINDOW {
        let waiting = waiting.clone();
        let next = move || waiting.lock().expect("no holder panics").pop();
        slots.spawn(async move {
            let mut answered = Vec::new();
            while let Some(mut stream) = next() {
                stream.0.write_all(&REQUEST).await?;
                read_reply(&mut stream.1).await?;
                answered.push(stream);
            }
            anyhow::Ok(answered)
        });
    }
    let mut streams = Vec::new();
    while let Some(answered) = slots.join_next().await {
        streams.extend(answered??);
    }
    Ok(streams)
}

async fn read_reply(stream: &mut RecvStream) -> Result<()> {
    let mut reply = [0; REPLY.len()];
    stream.read_exact(&mut reply).await?;
    ensure!(reply == REPLY, "a reply is wrong");
    Ok(())
}
