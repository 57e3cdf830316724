//! The log: one line a record, on standard error and in the log file, each with its own level and form.

mod entry;
mod form;
mod template;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use anyhow::{Context, Result};
use brine_topology::Config;
use log::{Level, LevelFilter, Log, Metadata, Record};

use self::entry::Entry;
pub(crate) use self::entry::{Subject, about};
use self::form::Form;

static LOGGER: Logger = Logger(Mutex::new(Sinks {
    console: LevelFilter::Warn,
    file: None,
    console_form: Form::Plain,
    file_form: Form::Plain,
}));

struct Logger(Mutex<Sinks>);

struct Sinks {
    console: LevelFilter,
    file: Option<(File, LevelFilter)>,
    console_form: Form,
    file_form: Form,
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
    let mut sinks = LOGGER.sinks();
    (sinks.console, sinks.file) = (console, file);
    log::set_max_level(console.max(file_level));
    // It fails only on a reload, when the logger is ours already.
    let _ = log::set_logger(&LOGGER);
    Ok(())
}

/// Gives the lines from now on the form that the config asks for.
pub fn restyle(config: &Config) {
    static PANIC_HOOK: Once = Once::new();
    let (console, file) = Form::for_console_and_file(config);
    if console.is_json() {
        PANIC_HOOK.call_once(report_panics_as_json);
    }
    let mut sinks = LOGGER.sinks();
    (sinks.console_form, sinks.file_form) = (console, file);
}

/// If standard error carries JSON, prints an error there in that form whatever the level, and returns true.
pub fn print_as_json(message: &str) -> bool {
    let form = LOGGER.sinks().console_form.clone();
    if form.is_json() {
        let _ = std::io::stderr().write_all(form.line(&Entry::error(message)).as_bytes());
    }
    form.is_json()
}

fn report_panics_as_json() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !print_as_json(&panic.to_string()) {
            usual(panic);
        }
    }));
}

/// For a fatal error, which the command line prints on standard error itself.
pub(crate) fn to_file_only(message: &str) {
    if let Sinks { file: Some((file, _)), file_form, .. } = &mut *LOGGER.sinks() {
        let _ = file.write_all(file_form.line(&Entry::error(message)).as_bytes());
    }
}

fn level(name: &str) -> Result<LevelFilter> {
    let known = LEVELS.iter().find(|(known, _)| *known == name);
    known.map(|(_, level)| *level).with_context(|| format!("`{name}` is not a log level"))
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
        let entry = Entry::new(record);
        let Sinks { console, file, console_form, file_form } = &mut *self.sinks();
        // A log that cannot be written has nowhere to say so, and must not stop the node.
        if record.level() <= *console {
            let _ = std::io::stderr().write_all(console_form.line(&entry).as_bytes());
        }
        if let Some((file, _)) = file.as_mut().filter(|(_, level)| record.level() <= *level) {
            let _ = file.write_all(file_form.line(&entry).as_bytes());
        }
    }

    fn flush(&self) {}
}
