//! `brine node`: the daemon.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use brine_proto::Role;

use crate::options::{ConfigArgs, SaltFlag};
use crate::program::{Program, Verb};

/// Run this host's master, syndic or minion
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// Run as this user
    #[arg(short, long)]
    user: Option<String>,
    /// Go into the background
    #[arg(short, long)]
    daemon: bool,
    /// Only check that the config, folders and keys would let it start
    #[arg(long)]
    dry_run: bool,
    /// Write the process id to this file
    #[arg(long = "pid-file", value_name = "FILE")]
    pidfile: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-master", "salt-syndic", "salt-minion"];
    // The daemon is one process, with no supervisor to turn off.
    const SALT_FLAGS: &[&[SaltFlag]] = &[&[SaltFlag::switch(&["disable-keepalive"])]];

    fn run(self, program: Program) -> Result<ExitCode> {
        let expect = match program {
            Program::Salt("salt-master") => Some(Role::Master),
            Program::Salt("salt-syndic") => Some(Role::Syndic),
            Program::Salt("salt-minion") => Some(Role::Minion),
            _ => None,
        };
        let run = if program == Program::Salt("salt-api") { brine_node::stand_by } else { brine_node::run };
        run(brine_node::Options {
            config_dir: self.config.dir(),
            expect,
            log_level: self.config.log.log_level,
            log_file: self.config.log.log_file,
            log_file_level: self.config.log.log_level_logfile,
            user: self.user,
            daemon: self.daemon,
            dry_run: self.dry_run,
            pid_file: self.pidfile,
            front: brine_api::FRONT,
        })
    }
}
