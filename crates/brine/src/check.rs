//! `brine check`: would the node start, what becomes of its config, and would its states run?

mod draft;
mod kernel;
mod report;
mod values;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use brine_modules::{Host, Settings};
use brine_output::{Format, Options};
use brine_proto::{Call, NodeId};
use brine_topology::{Problems, Survey};
use brine_value::Map;
use tempfile::TempDir;

use self::draft::DraftArgs;
use self::report::Report;
use crate::call::{Daemon, new_job};
use crate::options::{ConfigArgs, RootArgs};
use crate::printer::{to_stderr, to_stdout};
use crate::program::{Program, Verb};

/// Say what becomes of each config key, and check the topology, folders, keys and kernel, without starting the node
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// Check the state tree instead, in `file_roots` or in this folder: list what it needs and Brine lacks
    #[arg(long, value_name = "DIR", num_args = 0..=1, conflicts_with = "write_topology")]
    states: Option<Option<PathBuf>>,
    /// With --states: compile for this minion's id
    #[arg(long, requires = "states")]
    id: Option<NodeId>,
    /// How many minions may attach to this relay, which some of the kernel's limits must allow for
    #[arg(long, value_name = "N", default_value = "5000", conflicts_with = "states")]
    minions: u32,
    /// Also exit 1 if a key is unsupported or unknown
    #[arg(long, conflicts_with_all = ["states", "write_topology"])]
    strict: bool,
    /// Print the report as data: json, yaml or another outputter
    #[arg(long, alias = "output", value_name = "FORMAT", conflicts_with_all = ["states", "write_topology"])]
    out: Option<Format>,
    #[command(flatten)]
    roots: RootArgs,
    #[command(flatten)]
    draft: DraftArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Verb for Args {
    const SECTIONS: &[&str] = <crate::node::Args as Verb>::SECTIONS;

    fn run(self, _: Program) -> Result<ExitCode> {
        if self.states.is_some() {
            return self.check_states();
        }
        if !self.roots.is_empty() {
            return Err(crate::usage("--file-root and --pillar-root go with --states"));
        }
        self.config.log.start()?;
        let dir = self.config.dir();
        if self.draft.is_wanted() {
            return self.draft.write(&dir).map(|()| ExitCode::SUCCESS);
        }
        let report = Report::new(Survey::of(&dir).map_err(Problems::from)?, self.minions);
        match self.out {
            Some(format) => {
                to_stdout(brine_output::render(format, &report.to_value(), &Options::default()).trim_end())?;
            }
            None => {
                report.complaints().for_each(to_stderr);
                to_stdout(&report)?;
            }
        }
        let passes = report.is_valid() && !(self.strict && report.has_losses());
        Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Args {
    fn check_states(mut self) -> Result<ExitCode> {
        let mut config = self.config.load_or_default()?;
        config.id = self.id.unwrap_or(config.id);
        if config.role.is_relay() {
            config.minion_options.extend(config.master_options.clone());
        }
        config.minion_options.set("file_client", "local");
        self.roots.file_root.extend(self.states.flatten());
        self.roots.apply(&mut config.minion_options)?;
        let call = Call { function: "state.show_highstate".into(), args: Vec::new(), kwargs: Map::new() };
        let job = new_job(call, config.id.clone());
        let usual = brine_node::module_settings(&config);
        let cache = scratch_cache(&usual.cache_dir)?;
        let settings = Settings { is_rehearsal: true, cache_dir: cache.path().into(), ..usual };
        let host = Host::new(settings, Arc::new(Daemon::new(config)));
        let findings = brine_modules::check_states(&host, &job).map_err(anyhow::Error::msg)?;
        to_stdout(findings.to_string().replace(|c: char| c.is_control() && c != '\n', "?"))?;
        Ok(if findings.is_sound() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Takes what templates fetch, and shows what the node's own cache has of extensions.
fn scratch_cache(usual: &Path) -> Result<TempDir> {
    let cache = tempfile::tempdir()?;
    for name in ["extmods", "custom_grains"] {
        std::os::unix::fs::symlink(std::path::absolute(usual.join(name))?, cache.path().join(name))?;
    }
    Ok(cache)
}
