//! Every minion sends an event at once, and the master reacts to each: Brine's fleet, and Salt under fewer clients.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::stock::start_clients;
use crate::process::{self, Finished};
use crate::report::{Section, Series, Target};
use crate::salt::{self, Ports, Salt};
use crate::sandbox::{self, START_TIMEOUT, Sandbox};
use crate::tree::MASTER;
use crate::{interrupt, stock_load, usage};

const MIN_SPEED_UP: f64 = 20.0;
const MAX_MEMORY_GROWTH_MIB: f64 = 100.0;
const PATIENCE: Duration = Duration::from_secs(600);
/// How long to listen for a reaction that comes twice.
const AFTERMATH: Duration = Duration::from_secs(3);

/// The tag that sets each off, and its SLS. Each leaves an event whose `tgt` is the sender, on a line that starts so.
const REACTIONS: [(&str, &str, &str); 2] = [
    ("bench/local", "done: {local.test.ping: [{tgt: {{ data.id }}}]}", "salt/job/"),
    (
        "bench/runner",
        "done: {runner.event.send: [{args: [{tag: done}, {data: {tgt: {{ data.id }}}}]}]}",
        "done\t",
    ),
];

#[derive(clap::Args)]
#[group(id = "reactor")]
pub struct Options {
    /// The clients whose events Salt's reactor gets
    #[arg(long, default_value = "100")]
    reactor_clients: NonZeroUsize,
}

/// What differs between the two masters.
struct Master<'a> {
    sandbox: &'a Sandbox,
    ids: &'a [String],
    /// The program that calls runners, with its config.
    runner: &'a dyn Fn() -> Command,
    /// Has every minion send the event, and returns once the job is issued.
    issue: &'a dyn Fn(&str) -> Result<Finished>,
}

pub fn measure(options: &crate::Options, brine: &Path) -> Result<Section> {
    let files = tempfile::tempdir()?;
    let mut rules = Vec::new();
    for (index, (tag, sls, _)) in REACTIONS.into_iter().enumerate() {
        let path = files.path().join(format!("{index}.sls"));
        fs_err::write(&path, sls)?;
        rules.push(json!({ tag: [path] }));
    }
    let settings = json!({ "reactor": rules });
    let (ours, growth) = measure_brine(options, brine, &settings)?;
    let (theirs, version) = measure_salt(options, settings)?;

    let mut targets =
        vec![Target::at_most("growth of the master's peak memory, MiB", growth, MAX_MEMORY_GROWTH_MIB)];
    for ((tag, ..), (ours, theirs)) in REACTIONS.iter().zip(ours.iter().zip(&theirs)) {
        targets.push(Target::at_least(&format!("{tag}: Brine / Salt"), ours.over(theirs), MIN_SPEED_UP));
    }
    let notes = [
        "every minion's event set off its reaction exactly once.",
        "the time runs from the job that has the events sent until the last reaction's own event has been printed.",
        "Salt's clients are lightweight stand-ins, and few, since it sends each job to all of them.",
    ];
    Ok(Section {
        title: format!("Reactions to an event from every minion, against {version}"),
        series: ours.into_iter().chain(theirs).collect(),
        targets,
        notes: notes.map(String::from).into(),
    })
}

fn measure_brine(options: &crate::Options, brine: &Path, settings: &Value) -> Result<(Vec<Series>, f64)> {
    let Fleet { tree, ids, .. } = &Fleet::start(options, brine, options.minions.get())?;
    let (dir, pid) = (tree.sandbox.dir(MASTER), tree.sandbox.pid(MASTER)?);
    fs_err::create_dir(dir.join("master.d"))?;
    sandbox::write_yaml(&dir.join("master.d/reactor.conf"), settings)?;
    kill(pid, Signal::SIGHUP)?;
    let before = usage::status_mib(pid, "VmHWM")?;
    let runner = || {
        let mut command = process::command(brine);
        command.arg("run").arg("-c").arg(&dir);
        command
    };
    let issue = |tag: &str| tree.run(&["exec", "--async", "*", "event.send", tag]);
    let rates = Master { sandbox: &tree.sandbox, ids, runner: &runner, issue: &issue }.rates("Brine")?;
    Ok((rates, usage::status_mib(pid, "VmHWM")? - before))
}

fn measure_salt(options: &crate::Options, settings: Value) -> Result<(Vec<Series>, String)> {
    let (ports, clients) = (Ports::choose()?, options.reactor.reactor_clients.get());
    let mut salt = Salt::master(&options.salt_venv()?, ports, settings)?;
    start_clients(&mut salt.sandbox, ports, clients)?;
    let ids: Vec<_> = (0..clients).map(stock_load::minion_id).collect();
    let runner = || salt.command("salt-run", salt::MASTER);
    let issue = |tag: &str| salt.run(&["--async", "*", "event.send", tag]);
    let master = Master { sandbox: &salt.sandbox, ids: &ids, runner: &runner, issue: &issue };
    Ok((master.rates("Salt")?, salt.version()?))
}

impl Master<'_> {
    fn rates(&self, name: &str) -> Result<Vec<Series>> {
        let rate = |(tag, _, start): (&str, &str, &str)| {
            eprintln!("reactor: {name}, {tag}");
            let rate = self.ids.len() as f64 / self.time(tag, start)?.as_secs_f64();
            Ok(Series::new(format!("{name}, {} minions, {tag}", self.ids.len()), "a second", vec![rate]))
        };
        REACTIONS.into_iter().map(rate).collect()
    }

    fn time(&self, tag: &str, start: &str) -> Result<Duration> {
        let heard = self.sandbox.dir("heard");
        let mut command = (self.runner)();
        command
            .args(["state.event", "ready|done|salt/job/.*/new"])
            .stdout(fs_err::File::create(&heard)?.into_file());
        let mut listener = command.spawn()?;
        let timed = self.time_with_listener(tag, start, &heard);
        listener.kill()?;
        listener.wait()?;
        timed
    }

    fn time_with_listener(&self, tag: &str, start: &str, heard: &Path) -> Result<Duration> {
        self.sandbox.wait_for(START_TIMEOUT, || {
            Finished::run((self.runner)().args(["event.send", "ready"]))?.text()?;
            ensure!(fs_err::metadata(heard)?.len() > 0, "the listener has heard nothing");
            Ok(())
        })?;
        // The time that a command line takes to start is not the reactor's.
        (self.issue)(tag)?.text()?;
        let began = Instant::now();
        // Besides the reactions, it has at least `ready` and the job.
        while fs_err::read(heard)?.iter().filter(|byte| **byte == b'\n').count() < self.ids.len() + 2
            || reacted_to(heard, start)?.len() < self.ids.len()
        {
            ensure!(
                began.elapsed() < PATIENCE,
                "only {} reactions have come",
                reacted_to(heard, start)?.len()
            );
            self.sandbox.check_running()?;
            interrupt::sleep(Duration::from_millis(50))?;
        }
        let time = began.elapsed();
        interrupt::sleep(AFTERMATH)?;
        let ids = reacted_to(heard, start)?;
        let is_each_once =
            ids.len() == self.ids.len() && BTreeSet::from_iter(&ids) == BTreeSet::from_iter(self.ids);
        ensure!(is_each_once, "{} reactions came for {} minions", ids.len(), self.ids.len());
        Ok(time)
    }
}

/// The minion that each reaction names.
fn reacted_to(heard: &Path, start: &str) -> Result<Vec<String>> {
    let text = fs_err::read_to_string(heard)?;
    let mut ids = Vec::new();
    for line in text.split_inclusive('\n').filter(|line| line.starts_with(start) && line.ends_with('\n')) {
        let data: Value = serde_json::from_str(line.split_once('\t').context("a line has no tab")?.1)?;
        ids.extend(data["tgt"].as_str().filter(|target| *target != "*").map(str::to_owned));
    }
    Ok(ids)
}
