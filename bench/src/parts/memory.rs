//! The memory of an idle minion and master, against stock Salt's.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::single::Rivals;
use crate::report::{Section, Series, Target};
use crate::rounds::PAUSE;
use crate::sandbox::Sandbox;
use crate::tree::{self, Binaries};
use crate::{Options, interrupt, salt, usage};

const MIN_SAVING: f64 = 10.0;
const SAMPLES: usize = 5;

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    eprintln!("memory: starting Brine and Salt, to idle for {} s", options.idle);
    let rivals = Rivals::start(options, brine, Binaries::Copied)?;
    rivals.ping_each()?;
    interrupt::sleep(Duration::from_secs(options.idle))?;

    let (mut series, mut targets) = (Vec::new(), Vec::new());
    for (role, stock) in [(tree::MINION, salt::MINION), (tree::MASTER, salt::MASTER)] {
        let ours = sample(&format!("brine {role}"), pid_of(&rivals.brine.sandbox, role)?)?;
        let theirs = sample(stock, pid_of(&rivals.salt.sandbox, stock)?)?;
        targets.push(Target::at_least(&format!("{role}: Salt / Brine"), theirs.over(&ours), MIN_SAVING));
        series.extend([ours, theirs]);
    }
    let notes = [
        "PSS is summed over each process tree. A page that n processes share counts 1/n to each.",
        "a page shared among a Salt daemon's own processes counts once. Python's library pages are split \
         between Salt's master, its minion and any other Python here, which favours Salt.",
        "each Brine node runs its own copy of the binary, and shares only the system's C libraries.",
    ];
    Ok(Section {
        title: format!("Memory, {} s after a ping, against {}", options.idle, rivals.salt.version()?),
        series,
        targets,
        notes: notes.map(String::from).into(),
    })
}

fn pid_of(sandbox: &Sandbox, name: &str) -> Result<Pid> {
    sandbox.check_running()?;
    Ok(sandbox.daemons.iter().find(|daemon| daemon.name == name).context("no such daemon")?.pid())
}

fn sample(name: &str, pid: Pid) -> Result<Series> {
    let samples = (0..SAMPLES).map(|_| interrupt::sleep(PAUSE).and_then(|()| usage::tree_pss_mib(pid)));
    let samples = samples.collect::<Result<_>>()?;
    Ok(Series::new(format!("{name} (processes: {})", usage::process_tree(pid)?.len()), "MiB", samples))
}
