//! The log: one line a record, on standard error and in the log file, each with its own level.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use log::{Level, LevelFilter, Log, Metadata, Record};

static LOGGER: Logger = Logger(Mutex::new(Sinks { console: LevelFilter::Warn, file: None }));

struct Logger(Mutex<Sinks>);

struct Sinks {
    console: LevelFilter,
    file: Option<(File, LevelFilter)>,
}

/// Salt's names for the levels.
pub const LEVELS: [(&str, LevelFilter); 10] = [
    ("all", LevelFilter::Trace),
    ("garbage", LevelFilter::Trace),
    ("trace", LevelFilter::Trace),
    ("debug", LevelFilter::Debug),
    ("profile", LevelFilter::Info),
    ("info", LevelFilter::Info),
    ("warning", LevelFilter::Warn),
    ("error", LevelFilter::Error),
    ("critical", LevelFilter::Error),
    ("quiet", LevelFilter::Off),
];

/// Each call opens the file afresh, which is what log rotation needs. Its level defaults to the console's.
pub fn start(console_level: &str, file: Option<&Path>, file_level: Option<&str>) -> Result<()> {
    let console = level(console_level)?;
    let file_level = file_level.map_or(Ok(console), level)?;
    let open = |path: &Path| {
        let file = File::options().create(true).append(true).mode(0o640).open(path);
        file.with_context(|| format!("cannot open the log file {}", path.display()))
    };
    let file = file.map(open).transpose()?.map(|file| (file, file_level));
    *LOGGER.sinks() = Sinks { console, file };
    log::set_max_level(console.max(file_level));
    // It fails only on a reload, when the logger is ours already.
    let _ = log::set_logger(&LOGGER);
    Ok(())
}

/// For a fatal error, which the command line prints on standard error itself.
pub(crate) fn to_file_only(message: &str) {
    if let Some((file, _)) = &mut LOGGER.sinks().file {
        let _ = file.write_all(line(Level::Error, &format_args!("{message}")).as_bytes());
    }
}

fn level(name: &str) -> Result<LevelFilter> {
    let known = LEVELS.iter().find(|(known, _)| *known == name);
    known.map(|(_, level)| *level).with_context(|| format!("`{name}` is not a log level"))
}

fn line(level: Level, message: &std::fmt::Arguments) -> String {
    let level = if level == Level::Warn { "WARNING" } else { level.as_str() };
    format!("{:.3} [{level:<7}] {message}\n", jiff::Timestamp::now())
}

impl Logger {
    fn sinks(&self) -> MutexGuard<'_, Sinks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for Logger {
    /// Libraries' own records, below a warning, say nothing to an operator.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= Level::Warn || metadata.target().starts_with("brine")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (line, mut sinks) = (line(record.level(), record.args()), self.sinks());
        // A log that cannot be written has nowhere to say so, and must not stop the node.
        if record.level() <= sinks.console {
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
        if let Some((file, _)) = sinks.file.as_mut().filter(|(_, level)| record.level() <= *level) {
            let _ = file.write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}
