//! The logging options, and the log of a short-lived command. The daemon sets up its own.

use std::path::PathBuf;

use anyhow::Result;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::{MakeWriterExt, OptionalWriter};

/// Salt's names for the levels.
const LEVELS: [(&str, LevelFilter); 10] = [
    ("all", LevelFilter::TRACE),
    ("garbage", LevelFilter::TRACE),
    ("trace", LevelFilter::TRACE),
    ("debug", LevelFilter::DEBUG),
    ("profile", LevelFilter::INFO),
    ("info", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("error", LevelFilter::ERROR),
    ("critical", LevelFilter::ERROR),
    ("quiet", LevelFilter::OFF),
];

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
        if self.log_level.is_none() && self.log_file.is_none() {
            return Ok(());
        }
        let level = |name: &Option<String>| {
            LEVELS.iter().find(|(known, _)| Some(*known) == name.as_deref()).map(|(_, level)| *level)
        };
        let console_level = level(&self.log_level).unwrap_or(LevelFilter::WARN);
        let file_level = level(&self.log_level_logfile).unwrap_or(console_level);
        let open = |path| fs_err::OpenOptions::new().create(true).append(true).open(path);
        let file = self.log_file.as_ref().map(open).transpose()?.map(|file| &*Box::leak(Box::new(file)));

        let to_console = std::io::stderr.with_filter(move |event| *event.level() <= console_level);
        let to_file = (move || OptionalWriter::from(file.map(fs_err::File::file)))
            .with_filter(move |event| *event.level() <= file_level);
        tracing_subscriber::fmt()
            .with_max_level(console_level.max(file_level))
            .with_target(false)
            .log_internal_errors(false)
            .with_writer(to_console.and(to_file))
            .init();
        Ok(())
    }
}
