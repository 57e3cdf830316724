//! A NATS broker with mutual TLS, and a fleet of subscribers in one process.

mod certificates;
pub mod clients;
mod connection;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::certificates::{CERTIFICATE_FILE, KEY_FILE};
use crate::process::{self, Finished};
use crate::sandbox::{LOOPBACK, START_TIMEOUT, Sandbox};

/// Those that the ids name, as in the fleet that NATS is compared with.
pub const SITES: usize = 10;
/// By how many percent the server's heap grows between two collections. Go's default is 100.
pub const GOGC: &str = "400";
const SERVER: &str = "nats-server";
const DIR: &str = "nats";
/// For handshakes and writes. The defaults would drop connections on a busy machine.
const TIMEOUT_SECONDS: u32 = 60;

pub struct Nats {
    pub sandbox: Sandbox,
    address: SocketAddr,
    connections: usize,
}

pub fn version() -> Result<String> {
    let finished = Finished::run(process::command(SERVER).arg("--version"));
    Ok(finished.context("nats-server must be on PATH: use bench/run")?.text()?.trim().replace(':', ""))
}

impl Nats {
    /// Returns once all have subscribed.
    pub fn start(connections: usize) -> Result<Self> {
        let address = TcpListener::bind((LOOPBACK, 0))?.local_addr()?;
        let mut nats = Self { sandbox: Sandbox::new()?, address, connections };
        let dir = nats.sandbox.dir(DIR);
        fs_err::create_dir(&dir)?;
        certificates::write(&dir)?;
        let settings = json!({
            "listen": address,
            "write_deadline": format!("{TIMEOUT_SECONDS}s"),
            "tls": {
                "cert_file": dir.join(CERTIFICATE_FILE),
                "key_file": dir.join(KEY_FILE),
                "ca_file": dir.join(CERTIFICATE_FILE),
                "verify": true,
                "timeout": TIMEOUT_SECONDS,
            },
        });
        let config = dir.join("server.conf");
        fs_err::write(&config, format!("{settings:#}\n"))?;
        // The server inherits the limit.
        brine_node::raise_open_file_limit(None)?;
        nats.sandbox.start(SERVER, process::command(SERVER).arg("-c").arg(config).env("GOGC", GOGC))?;
        nats.sandbox.wait_for(START_TIMEOUT, || Ok(TcpStream::connect(address).map(drop)?))?;

        let mut fleet = nats.client("nats-fleet")?;
        let subscribed = nats.sandbox.start("load", &mut fleet)?.read_line()?;
        ensure!(subscribed == connections.to_string(), "{subscribed} of {connections} have subscribed");
        // Its greeting, and its complaint that the look at its port made no handshake, are no news.
        nats.sandbox.daemons[0].read_log();
        Ok(nats)
    }

    /// Returns the time from the publish to the last reply.
    pub fn request(&self) -> Result<Duration> {
        let finished = Finished::run(&mut self.client("nats-request")?)?;
        Ok(Duration::from_nanos(finished.text().context("the request over NATS failed")?.trim().parse()?))
    }

    fn client(&self, worker: &str) -> Result<Command> {
        let mut command = process::worker(worker)?;
        command.arg(self.sandbox.dir(DIR)).args([self.address.to_string(), self.connections.to_string()]);
        Ok(command)
    }
}
