//! A Redis server on loopback, which has a password and keeps its data across a kill.

use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::port::TcpPort;
use super::servers::server_program;
use super::{Running, wait_until};

const PASSWORD: &str = "redis-secret";

pub struct Redis {
    server: Mutex<Option<Running>>,
    port: TcpPort,
    folder: TempDir,
}

impl Redis {
    pub fn started() -> Self {
        let folder = tempfile::Builder::new().prefix("brine-redis-").tempdir().unwrap();
        let redis = Self { server: Mutex::default(), port: TcpPort::reserve(), folder };
        redis.start();
        redis
    }

    pub fn start(&self) {
        let mut server = server_program("usr/bin/redis-server");
        server.args([
            "--bind",
            "127.0.0.1",
            "--port",
            &self.port.number().to_string(),
            "--requirepass",
            PASSWORD,
        ]);
        server.args(["--appendonly", "yes", "--appendfsync", "no"]).current_dir(&self.folder);
        server.arg("--unixsocket").arg(self.socket());
        *self.server.lock().unwrap() = Some(Running::start(&mut server));
        wait_until("Redis", || self.ask(0, &["PING"]) == "PONG");
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("sock")
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.server.lock().unwrap().take();
    }

    /// The dict `redis` that leads here.
    pub fn settings(&self) -> Value {
        json!({"host": "127.0.0.1", "port": self.port.number(), "password": PASSWORD})
    }

    pub fn ask(&self, database: u8, words: &[&str]) -> String {
        let mut client = server_program("usr/bin/redis-cli");
        client.args([
            "--raw",
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.number().to_string(),
            "-n",
            &database.to_string(),
        ]);
        Running::start(client.env("REDISCLI_AUTH", PASSWORD).args(words)).finish().stdout.trim().to_owned()
    }
}
