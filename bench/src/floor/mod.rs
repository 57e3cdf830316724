//! The floor: what bare quinn with mTLS needs for one small message down and one up on every connection.
//!
//! A server and a client process each have one thread and, where there are two, a core of their own.

pub mod client;
pub mod server;
mod settings;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::process;
use crate::rounds::{self, Round};
use crate::sandbox::{LOOPBACK, Sandbox};

const REQUEST: [u8; 200] = [b'>'; 200];
const REPLY: [u8; 100] = [b'<'; 100];

#[derive(clap::Args)]
pub struct Args {
    /// Holds the certificate, and a default config that gives Brine's keep-alive interval.
    dir: PathBuf,
    connections: usize,
}

pub fn measure(connections: usize, rounds: usize) -> Result<Vec<Round>> {
    eprintln!("floor: opening {connections} connections");
    let mut sandbox = Sandbox::new()?;
    let dir = sandbox.configure("floor", "minion", json!({"id": "floor", "master": LOOPBACK}))?;
    settings::write_certificate(&dir)?;
    let count = connections.to_string();
    let address =
        sandbox.start("server", process::worker("floor-server")?.arg(&dir).arg(&count))?.read_line()?;
    sandbox.start("client", process::worker("floor-client")?.arg(&dir).args([&count, &address]))?;

    let watched = rounds::watched(&sandbox);
    let server = &mut sandbox.daemons[0];
    ensure!(server.read_line()? == count, "the floor's server lacks connections");
    Round::repeat(rounds, &watched, || {
        server.write_line()?;
        Ok(Duration::from_nanos(server.read_line()?.parse()?))
    })
}
