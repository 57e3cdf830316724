//! How the host is doing.

mod disk;
mod ps;
mod ps_processes;
pub mod readers;
mod states;
mod status;

use std::time::Duration;

use brine_render::regex::{Flags, Regex};

use crate::error::{Error, Result};
use crate::function::{Context, Subject};

pub const SUBJECT: Subject = Subject {
    title: "Monitoring",
    functions: &[status::FUNCTIONS, disk::FUNCTIONS, ps::FUNCTIONS, ps_processes::FUNCTIONS],
    states: &[states::STATES],
};

/// With one decimal, and 0 of nothing.
fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 * 1000.0 / whole as f64).round() / 10.0 }
}

/// Python's `re.search`.
fn searcher(pattern: &str) -> Result<impl Fn(&str) -> bool + use<>> {
    let regex = Regex::new(pattern, Flags::NONE).map_err(|error| Error::Invocation(error.to_string()))?;
    Ok(move |text: &str| matches!(regex.search(text), Ok(Some(_))))
}

/// Between two samples.
fn wait(cx: &Context, seconds: f64) -> Result<()> {
    let time = Duration::try_from_secs_f64(seconds);
    cx.control.sleep(time.map_err(|_| Error::Invocation("interval must be a number of seconds".into()))?);
    Ok(())
}

/// In local time, by Python's directives.
fn format_time(time: jiff::Timestamp, format: &str) -> Result<String> {
    let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
    let directives = format.split("%%").map(|part| {
        let part = part.replace("%c", "%a %b %e %H:%M:%S %Y").replace("%x", "%m/%d/%y");
        part.replace("%X", "%H:%M:%S").replace("%f", "%6f")
    });
    jiff::fmt::strtime::format(directives.collect::<Vec<_>>().join("%%"), &local)
        .map_err(|error| Error::Invocation(format!("Invalid format string: {error}")))
}
