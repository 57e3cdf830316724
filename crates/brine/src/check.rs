//! `brine check`: would the node start, and would its states run?

mod kernel;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use brine_modules::{Host, Settings};
use brine_proto::{Call, NodeId, Role};
use brine_topology::{Config, Serving};
use brine_value::Map;
use tempfile::TempDir;

use self::kernel::{Kernel, Load};
use crate::call::{Daemon, new_job};
use crate::options::{ConfigArgs, RootArgs};
use crate::printer::{to_stderr, to_stdout};
use crate::program::{Program, Verb};

/// Check the configuration, topology, folders, keys and a relay's kernel settings, without starting the node
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// Check the state tree instead, in `file_roots` or in this folder: list what it needs and Brine lacks
    #[arg(long, value_name = "DIR", num_args = 0..=1)]
    states: Option<Option<PathBuf>>,
    /// With --states: compile for this minion's id
    #[arg(long, requires = "states")]
    id: Option<NodeId>,
    /// How many minions may attach to this relay, which some of the kernel's limits must allow for
    #[arg(long, value_name = "N", default_value = "5000", conflicts_with = "states")]
    minions: u32,
    #[command(flatten)]
    roots: RootArgs,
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
        let config = match Config::load(&self.config.dir(), None) {
            Ok(config) => config,
            Err(problems) => {
                for problem in problems.0 {
                    to_stderr(format_args!("error: {problem}"));
                }
                return Ok(ExitCode::FAILURE);
            }
        };
        for warning in &config.warnings {
            to_stderr(format_args!("warning: {warning}"));
        }
        if config.role.is_relay() {
            let serves_stock = config.stock.serving != Serving::No;
            let load = Load { minions: self.minions, serves_stock, max_open_files: config.max_open_files };
            for warning in Kernel::of_this_host().warnings(load) {
                to_stderr(format_args!("warning: {warning}"));
            }
        }
        to_stdout(describe(&config))?;
        let problems = brine_node::check(&config);
        for problem in &problems {
            to_stderr(format_args!("error: {problem}"));
        }
        if !problems.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        to_stdout(format_args!("The configuration in {} is valid.", config.dir.display()))?;
        Ok(ExitCode::SUCCESS)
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
        let host = Host::new(settings, Arc::new(Daemon(config)));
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

fn describe(config: &Config) -> String {
    let Config { id, role, .. } = config;
    let site = config.topology.as_ref().and_then(|topology| topology.site_of_relay(id));
    let mut lines = vec![match site {
        Some(site) => format!("{id} is a {role} of site {}.", site.path.name()),
        None => format!("{id} is a {role}."),
    }];
    if *role != Role::Minion {
        lines.push(format!("It listens on UDP {}.", config.listen));
        let not = if config.runs_jobs { "" } else { "no " };
        lines.push(format!("It runs {not}jobs itself, since its folder has {not}`minion` config."));
    }
    if !config.masters.is_empty() {
        let parents: Vec<_> = config.masters.iter().map(ToString::to_string).collect();
        lines.push(format!("It dials {}.", parents.join(", ")));
    }
    lines.join("\n")
}
