//! A MariaDB server on loopback, with Salt's default user, password and database.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use super::port::TcpPort;
use super::servers::{server_program, unpacked};
use super::{Node, Ran, Running, program, wait_for};

/// A CA, and a certificate for the server and one for a client.
const CERTIFY: &str = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    for name in ca other; do openssl req -x509 $key -subj /CN=$name -out $name.crt -keyout $name.key; done
    for name in server client; do openssl req -x509 $key -CA ca.crt -CAkey ca.key -subj /CN=$name \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 -out $name.crt -keyout $name.key; done";

pub struct MariaDb {
    server: Mutex<Option<Running>>,
    port: TcpPort,
    folder: TempDir,
}

impl MariaDb {
    pub fn started() -> Self {
        let folder = tempfile::Builder::new().prefix("brine-mariadb-").tempdir().unwrap();
        Running::start(program("sh".as_ref()).args(["-ec", CERTIFY]).current_dir(&folder))
            .finish()
            .succeeds();
        let mariadb = Self { server: Mutex::default(), port: TcpPort::reserve(), folder };
        let mut init = mariadb.with_data("usr/bin/mariadb-install-db");
        init.args(["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]);
        Running::start(&mut init).finish().succeeds();
        mariadb.start();
        let setup = "CREATE DATABASE salt; GRANT ALL ON *.* TO salt IDENTIFIED BY 'salt'";
        mariadb.client("mysql", setup).succeeds();
        mariadb
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn start(&self) {
        let mut server = self.with_data("usr/sbin/mariadbd");
        server.args(["--bind-address=127.0.0.1", "--skip-name-resolve", "--max-allowed-packet=1M"]);
        for (option, name) in
            [("socket", "sock"), ("ssl-ca", "ca.crt"), ("ssl-cert", "server.crt"), ("ssl-key", "server.key")]
        {
            server.arg(format!("--{option}={}", self.path(name).display()));
        }
        *self.server.lock().unwrap() =
            Some(Running::start(server.arg(format!("--port={}", self.port.number()))));
        wait_for("MariaDB", || {
            let ran = self.client("mysql", "SELECT 1");
            if ran.stdout.trim() == "1" {
                Ok(())
            } else {
                Err(self.server.lock().unwrap().as_ref().unwrap().stderr())
            }
        });
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.server.lock().unwrap().take();
    }

    /// Gives a node the settings that lead here.
    pub fn serve(&self, node: &Node) {
        node.set("mysql.host", "127.0.0.1").set("mysql.port", self.port.number());
    }

    /// A line for each row, with tabs between its columns.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.client("salt", sql).succeeds().stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &str) {
        wait_for(&format!("{sql} to give {expected}"), || {
            let ran = self.client("salt", sql);
            if ran.stdout.trim() == expected { Ok(()) } else { Err(ran.to_string()) }
        });
    }

    fn with_data(&self, path: &str) -> Command {
        let mut command = server_program(path);
        command.arg("--no-defaults").arg(format!("--basedir={}", unpacked("usr").display()));
        command.arg(format!("--datadir={}", self.path("data").display()));
        // What a killed process has written is still in the kernel's cache.
        command.args(["--debug-no-sync", "--innodb-log-file-size=8M", "--innodb-buffer-pool-size=16M"]);
        command
    }

    fn client(&self, database: &str, sql: &str) -> Ran {
        let mut client = server_program("usr/bin/mariadb");
        client.args(["--no-defaults", "--default-character-set=utf8mb4", "-NBr", "-uroot", "-S"]);
        Running::start(client.arg(self.path("sock")).args(["-e", sql, database])).finish()
    }
}
