//! `brine check`: would the node start?

use std::process::ExitCode;

use anyhow::Result;
use brine_proto::Role;
use brine_topology::Config;

use crate::options::ConfigArgs;
use crate::printer::{to_stderr, to_stdout};
use crate::program::{Program, Verb};

/// Check the configuration, topology, folders and keys, without starting the node
#[derive(clap::Parser, Debug)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

impl Verb for Args {
    const SECTIONS: &[&str] = <crate::node::Args as Verb>::SECTIONS;

    fn run(self, _: Program) -> Result<ExitCode> {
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
