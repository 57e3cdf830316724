//! A PostgreSQL server on loopback, with Salt's default user, password and database.

use std::path::PathBuf;
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::port::TcpPort;
use super::servers::server_program;
use super::{Node, Ran, Running, is_alive, program, wait_for, wait_until};

pub struct Postgres {
    server: Mutex<Option<Running>>,
    port: TcpPort,
    folder: TempDir,
}

impl Postgres {
    pub fn started() -> Self {
        let folder = tempfile::Builder::new().prefix("brine-postgres-").tempdir().unwrap();
        let postgres = Self { server: Mutex::default(), port: TcpPort::reserve(), folder };
        fs_err::write(postgres.path("password"), "salt").unwrap();
        let mut init = server_program("postgresql/initdb");
        init.args(
            "-U salt -E UTF8 --no-locale --no-sync --auth-local=trust --auth-host=scram-sha-256".split(' '),
        );
        Running::start(init.arg("--pwfile").arg(postgres.path("password")).arg(postgres.path("data")))
            .finish()
            .succeeds();
        postgres.start();
        postgres.psql("postgres", "CREATE DATABASE salt").succeeds();
        postgres
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn start(&self) {
        let mut server = server_program("postgresql/postgres");
        server.arg("-D").arg(self.path("data")).arg("-k").arg(self.folder.path());
        // What a killed process has written is still in the kernel's cache.
        server.args(["-h", "127.0.0.1", "-p", &self.port.number().to_string(), "-F", "-c", "jit=off"]);
        *self.server.lock().unwrap() = Some(Running::start(&mut server));
        wait_for("PostgreSQL", || {
            let ran = self.psql("postgres", "SELECT 1");
            if ran.stdout.trim() == "1" { Ok(()) } else { Err(ran.stderr) }
        });
    }

    /// `kill -9`, for the server and each of its processes.
    pub fn kill(&self) {
        let Some(mut server) = self.server.lock().unwrap().take() else { return };
        server.signal(Signal::SIGSTOP);
        let children =
            Running::start(program("pgrep".as_ref()).arg(format!("-P{}", server.pid()))).finish().stdout;
        let children: Vec<_> =
            children.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect();
        children.iter().for_each(|pid| _ = kill(*pid, Signal::SIGKILL));
        wait_until("its processes to end", || children.iter().all(|pid| !is_alive(*pid)));
        drop(server);
    }

    /// Gives a node the settings that lead here.
    pub fn serve(&self, node: &Node) {
        node.set("returner.pgjsonb.host", "127.0.0.1").set("returner.pgjsonb.port", self.port.number());
    }

    /// A line for each row, with `|` between its columns.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.psql("salt", sql).succeeds().stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &str) {
        wait_for(&format!("{sql} to give {expected}"), || {
            let ran = self.psql("salt", sql);
            if ran.stdout.trim() == expected && ran.stderr.is_empty() { Ok(()) } else { Err(ran.to_string()) }
        });
    }

    /// A session that goes on beside the test.
    pub fn begin(&self, database: &str, sql: &str) -> Running {
        let mut psql = server_program("postgresql/psql");
        psql.env("PGCLIENTENCODING", "UTF8").arg("-h").arg(self.folder.path());
        Running::start(psql.args([
            "-XAtq",
            "-U",
            "salt",
            "-p",
            &self.port.number().to_string(),
            "-c",
            sql,
            database,
        ]))
    }

    fn psql(&self, database: &str, sql: &str) -> Ran {
        self.begin(database, sql).finish()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A quick shutdown gives back the shared memory, which a kill would leave behind.
        if let Some(mut server) = self.server.get_mut().unwrap().take() {
            server.signal(Signal::SIGQUIT);
            server.finish();
        }
    }
}
