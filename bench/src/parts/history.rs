//! A ping's returns on their way to PostgreSQL, against a plain `COPY` of the same rows, and against sled alone.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::fleet::Fleet;
use super::million::Simulated;
use crate::process::{self, Finished};
use crate::report::{Section, Series, Target};
use crate::rounds::PAUSE;
use crate::sandbox::{self, LOOPBACK, START_TIMEOUT, Sandbox};
use crate::tree::{MASTER, Tree};
use crate::{Options, interrupt};

const MAX_RATIO_TO_COPY: f64 = 2.0;
/// "No slower", within what two series of the same pings differ by.
const MAX_RATIO_TO_SLED: f64 = 1.1;
const POLL: Duration = Duration::from_millis(50);

struct Postgres {
    servers: PathBuf,
    port: u16,
    sandbox: Sandbox,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let postgres = Postgres::start()?;
    if options.simulated_fleet {
        let fleet = Simulated::start(&options.million, brine)?;
        return compare(options, &postgres, &fleet.tree, fleet.connected, || fleet.ping());
    }
    let fleet = Fleet::of(brine, options.minions.get(), options.syndics.get())?;
    compare(options, &postgres, &fleet.tree, fleet.ids.len(), || fleet.ping())
}

/// The two kinds of ping take turns, so that a drift of the machine hits both.
fn compare(
    options: &Options,
    postgres: &Postgres,
    tree: &Tree,
    minions: usize,
    ping: impl Fn() -> Result<Duration>,
) -> Result<Section> {
    let ping_with = |cache: &str| {
        let folder = tree.sandbox.dir(MASTER).join("master.d");
        fs_err::create_dir_all(&folder)?;
        let server = json!({"host": LOOPBACK, "port": postgres.port});
        sandbox::write_yaml(
            &folder.join("cache.conf"),
            &json!({"master_job_cache": cache, "returner.pgjsonb": server}),
        )?;
        kill(tree.sandbox.pid(MASTER)?, Signal::SIGHUP)?;
        interrupt::sleep(3 * PAUSE)?;
        let start = Instant::now();
        ping().map(|wall| (wall, start + wall))
    };
    let (mut alone, mut beside, mut arrivals, mut copies) = <(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
    let rows = postgres.sandbox.dir("rows");
    for _ in 0..=options.rounds.get() {
        alone.push(ping_with("local_cache")?.0);
        let (wall, end) = ping_with("pgjsonb")?;
        beside.push(wall);
        arrivals.push(postgres.wait_for_rows(minions)?.duration_since(end));
        let distinct =
            postgres.run("SELECT count(DISTINCT id), count(*) FROM salt_returns WHERE return = 'true'")?;
        ensure!(
            distinct.text()?.trim() == format!("{minions}|{minions}"),
            "the rows are not one for each minion"
        );
        postgres.run(&format!("COPY salt_returns TO '{}'; TRUNCATE salt_returns", rows.display()))?.text()?;
        let copy = postgres.run(&format!("COPY salt_returns FROM '{}'", rows.display()))?;
        copy.text()?;
        copies.push(copy.wall);
        postgres.run("TRUNCATE salt_returns, jids")?.text()?;
    }
    let named = [
        ("test.ping, with sled alone", alone),
        ("test.ping, with PostgreSQL", beside),
        ("from its end until PostgreSQL has every return", arrivals),
        ("COPY of the same rows", copies),
    ];
    // The first round warms up.
    let series = named.map(|(name, times)| Series::milliseconds(name, times.into_iter().skip(1)));
    let [alone, beside, arrival, copy] = &series;
    Ok(Section {
        title: format!("the returns of {minions} minions into PostgreSQL"),
        targets: vec![
            Target::at_most("arrival / COPY", arrival.over(copy), MAX_RATIO_TO_COPY),
            Target::at_most("test.ping with PostgreSQL / sled alone", beside.over(alone), MAX_RATIO_TO_SLED),
        ],
        series: series.into(),
        notes: vec![
            "the server has its default settings, and shares the cores; both write to empty tables.".into(),
        ],
    })
}

impl Postgres {
    fn start() -> Result<Self> {
        let servers =
            std::env::var_os("BRINE_SERVERS").context("PostgreSQL is needed: use bench/run")?.into();
        let port = TcpListener::bind((LOOPBACK, 0))?.local_addr()?.port();
        let mut postgres = Self { servers, port, sandbox: Sandbox::new()? };
        let data = postgres.sandbox.dir("data");
        Finished::run(
            postgres.program("initdb")?.args(["-U", "salt", "-E", "UTF8", "--no-locale"]).arg(&data),
        )?
        .text()?;
        let mut server = postgres.program("postgres")?;
        server.arg("-D").arg(data).args(["-k", "", "-h", LOOPBACK, "-p", &port.to_string()]);
        postgres.sandbox.start("postgres", server.args(["-c", "log_min_messages=panic"]))?;
        let create = || Finished::run(postgres.client("createdb")?.arg("salt"))?.text().map(drop);
        postgres.sandbox.wait_for(START_TIMEOUT, create)?;
        Ok(postgres)
    }

    /// PostgreSQL refuses to run as root, so it is told that it is `nobody`.
    fn program(&self, name: &str) -> Result<Command> {
        let libraries = self.servers.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut command = process::command("unshare");
        command.args(["--user", "--map-user=65534", "--map-group=65534"]).env("LD_LIBRARY_PATH", libraries);
        command.arg(fs_err::canonicalize(self.servers.join("postgresql"))?.join(name));
        Ok(command)
    }

    fn client(&self, name: &str) -> Result<Command> {
        let mut client = self.program(name)?;
        client.args(["-U", "salt", "-h", LOOPBACK, "-p", &self.port.to_string()]);
        Ok(client)
    }

    fn run(&self, sql: &str) -> Result<Finished> {
        Finished::run(self.client("psql")?.args(["-XAtq", "-c", sql]))
    }

    /// The server polls, since a new client for each look would take a third of a core from the writer.
    fn wait_for_rows(&self, count: usize) -> Result<Instant> {
        let poll = format!(
            "SET statement_timeout = {}; DO $$ BEGIN
                 WHILE (SELECT count(*) FROM salt_returns) < {count} LOOP PERFORM pg_sleep({}); END LOOP;
             END $$",
            START_TIMEOUT.as_millis(),
            POLL.as_secs_f64()
        );
        // The first write creates the table.
        self.sandbox.wait_for(START_TIMEOUT, || self.run(&poll)?.text().map(drop))?;
        Ok(Instant::now())
    }
}
