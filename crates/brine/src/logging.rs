//! The logging options, and the log of a short-lived command. The daemon sets up its own.

use std::path::PathBuf;

use anyhow::Result;
use brine_node::logging::{self, LEVELS};
use brine_topology::Config;

#[derive(clap::Args, Debug)]
pub struct LogArgs {
    /// How much to log on stderr
    #[arg(short, long, value_name = "LEVEL", value_parser = LEVELS.map(|(name, _)| name))]
    pub log_level: Option<String>,
    /// Also log to this file
    #[arg(long, value_name = "FILE", alias = "key-logfile")]
    pub log_file: Option<PathBuf>,
    /// How much to log to the file [default: as on stderr]
    #[arg(long = "log-file-level", value_name = "LEVEL", value_parser = LEVELS.map(|(name, _)| name))]
    #[arg(hide_possible_values = true)]
    pub log_level_logfile: Option<String>,
}

impl LogArgs {
    /// Unless a log was asked for there is none, and so no cost.
    pub fn start(&self) -> Result<()> {
        if !self.is_wanted() {
            return Ok(());
        }
        let console_level = self.log_level.as_deref().unwrap_or("warning");
        logging::start(console_level, self.log_file.as_deref(), self.log_level_logfile.as_deref())
    }

    pub fn restyle(&self, config: &Config) {
        if self.is_wanted() {
            logging::restyle(config);
        }
    }

    fn is_wanted(&self) -> bool {
        self.log_level.is_some() || self.log_file.is_some()
    }
}
