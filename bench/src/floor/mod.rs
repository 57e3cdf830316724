//! The floor: what bare quinn with mTLS needs for one small message down and one up on every connection.
//!
//! A server and a client process each have one thread and, where there are two, a core of their own.

pub mod client;
pub mod server;
mod settings;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use brine_node::HugePages;
use nix::sys::signal::{Signal, kill};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::report::Series;
use crate::rounds::{self, Round};
use crate::sandbox::{LOOPBACK, Sandbox};
use crate::{process, usage};

const SERVER: &str = "server";
const CLIENT: &str = "client";
const REQUEST: [u8; 200] = [b'>'; 200];
const REPLY: [u8; 100] = [b'<'; 100];

#[derive(clap::Args)]
pub struct Args {
    /// Holds the certificate, and a default config that gives Brine's keep-alive interval.
    dir: PathBuf,
    connections: usize,
}

/// The two processes, with every connection open.
pub struct Floor {
    pub handshakes: Duration,
    sandbox: Sandbox,
    connections: usize,
    empty_mib: f64,
}

impl Floor {
    pub fn open(connections: usize) -> Result<Self> {
        eprintln!("floor: opening {connections} connections");
        let mut sandbox = Sandbox::new()?;
        let dir = sandbox.configure("floor", "minion", json!({"id": "floor", "master": LOOPBACK}))?;
        settings::write_certificate(&dir)?;
        let count = connections.to_string();
        let address =
            sandbox.start(SERVER, process::worker("floor-server")?.arg(&dir).arg(&count))?.read_line()?;
        let (empty_mib, start) = (usage::status_mib(sandbox.pid(SERVER)?, "RssAnon")?, Instant::now());
        sandbox.start(CLIENT, process::worker("floor-client")?.arg(&dir).args([&count, &address]))?;
        ensure!(sandbox.daemons[0].read_line()? == count, "the floor's server lacks connections");
        Ok(Self { handshakes: start.elapsed(), sandbox, connections, empty_mib })
    }

    pub fn rounds(&mut self, count: usize) -> Result<Vec<Round>> {
        let watched = rounds::watched(&self.sandbox);
        let server = &mut self.sandbox.daemons[0];
        Round::repeat(count, &watched, || {
            server.write_line()?;
            Ok(Duration::from_nanos(server.read_line()?.parse()?))
        })
    }

    /// With what Brine does for its heap. There is no way back.
    pub fn rounds_on_huge_pages(&mut self, count: usize) -> Result<Vec<Round>> {
        for daemon in &mut self.sandbox.daemons {
            kill(daemon.pid(), Signal::SIGUSR1)?;
            daemon.read_line()?;
        }
        self.rounds(count)
    }

    pub fn idle_cpu(&self) -> Result<Series> {
        usage::idle_cpu("floor: CPU of the idle server", &[self.sandbox.pid(SERVER)?])
    }

    pub fn kib_per_connection(&self) -> Result<f64> {
        let grown = usage::status_mib(self.sandbox.pid(SERVER)?, "RssAnon")? - self.empty_mib;
        Ok(grown * 1024.0 / self.connections as f64)
    }
}

/// On SIGUSR1, moves the heap to huge pages and prints a line.
fn offer_huge_pages() -> Result<()> {
    let (mut pages, mut asked) = (HugePages::default(), signal(SignalKind::user_defined1())?);
    tokio::spawn(async move {
        asked.recv().await;
        let work = pages.gained();
        let _ = tokio::task::spawn_blocking(|| work.map(|work| work())).await;
        println!("moved");
    });
    Ok(())
}
