//! The two processes that talk to the broker: a fleet that answers, and a requester in the place of a command line.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::SITES;
use super::certificates::client_config;
use super::connection::Connection;
use crate::load;

const SUBJECT: &str = "fleet";
const REQUEST_BYTES: usize = 200;
const REPLY_BYTES: usize = 100;
const MAX_HANDSHAKES: u32 = 128;
/// Each connection takes a port, and one address has fewer than 30,000 to give.
const CONNECTIONS_PER_ADDRESS: usize = 4096;
const MEMBER_READ_BYTES: usize = 2 << 10;
const REQUESTER_READ_BYTES: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// Holds the certificate.
    dir: PathBuf,
    server: SocketAddr,
    connections: usize,
}

/// Prints the number of connections once all have subscribed.
pub async fn answer(args: Args) -> Result<()> {
    brine_node::raise_open_file_limit(None)?;
    let (config, handshakes) = (client_config(&args.dir)?, Arc::new(Semaphore::new(MAX_HANDSHAKES as usize)));
    let mut members = JoinSet::new();
    for index in 0..args.connections {
        let handshake = handshakes.clone().acquire_owned().await?;
        members.try_join_next().transpose()?.transpose()?;
        let from = Ipv4Addr::LOCALHOST.to_bits() + u32::try_from(index / CONNECTIONS_PER_ADDRESS)?;
        let subscribing =
            Connection::subscribed(config.clone(), from.into(), args.server, SUBJECT, MEMBER_READ_BYTES);
        members.spawn(async move {
            let connection = timeout(PATIENCE, subscribing).await??;
            drop(handshake);
            reply_to_each(connection, load::minion_id(index, SITES)).await
        });
    }
    drop(handshakes.acquire_many(MAX_HANDSHAKES).await?);
    members.try_join_next().transpose()?.transpose()?;
    println!("{}", members.len());
    members.join_next().await.transpose()?.unwrap_or(Ok(()))
}

/// Prints the nanoseconds from its publish until every id has answered this very request, each of them once.
pub async fn request(args: Args) -> Result<()> {
    let (config, token) = (client_config(&args.dir)?, format!("{:016x}", fastrand::u64(..)));
    let inbox = format!("_INBOX.{token}");
    let round = async {
        let mut connection =
            Connection::subscribed(config, Ipv4Addr::LOCALHOST, args.server, &inbox, REQUESTER_READ_BYTES)
                .await?;
        let mut silent: HashSet<_> =
            (0..args.connections).map(|index| load::minion_id(index, SITES)).collect();
        let start = Instant::now();
        connection.publish(SUBJECT, Some(&inbox), &padded(&token, REQUEST_BYTES)).await?;
        while !silent.is_empty() {
            tick_off(&mut silent, &token, &connection.next_message().await?.payload)?;
        }
        println!("{}", start.elapsed().as_nanos());
        Ok(())
    };
    timeout(PATIENCE, round).await.context("not every id has answered")?
}

async fn reply_to_each(mut connection: Connection, id: String) -> Result<()> {
    loop {
        let request = connection.next_message().await?;
        ensure!(request.payload.len() == REQUEST_BYTES, "the request is {:?}", request.payload);
        let reply = padded(&format!("{} {id}", request.payload.trim_ascii_end()), REPLY_BYTES);
        connection.publish(&request.reply_to.context("the request names no inbox")?, None, &reply).await?;
    }
}

fn padded(text: &str, length: usize) -> String {
    [text, &" ".repeat(length.saturating_sub(text.len()))].concat()
}

fn tick_off(silent: &mut HashSet<String>, token: &str, reply: &str) -> Result<()> {
    let id = reply.strip_prefix(token).map(str::trim_ascii);
    ensure!(id.is_some_and(|id| silent.remove(id)), "the reply {reply:?} is wrong, or came twice");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_counts_once_and_only_for_its_request() {
        let mut silent = HashSet::from(["a", "b"].map(String::from));
        let counts =
            ["new a  ", "new a  ", "old b  ", "new c  "].map(|it| tick_off(&mut silent, "new", it).is_ok());
        assert_eq!(counts, [true, false, false, false]);
        assert_eq!(silent, HashSet::from(["b".into()]));
    }
}
