//! States that check the load, a disk or a process, and one that ends processes.

use std::path::Path;
use std::time::{Duration, Instant};

use brine_value::{Map, Value, map};

use super::ps_processes::{Pattern, Signal, find};
use super::readers::filesystems::{Mount, Usage, distinct};
use super::readers::processes::Process;
use super::status::{load_by_name, matching_pids, room};
use super::{disk, percent};
use crate::error::Result;
use crate::function::{Context, FromValue, Plan, Report, states};

/// So that the states which follow find the processes gone. One that takes longer is left to it.
const MAX_EXIT_WAIT: Duration = Duration::from_secs(2);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

states!(
    /// Fails if a load average is out of bounds. `name` is 1-min, 5-min or 15-min.
    #[state("status.loadavg")]
    fn loadavg(
        _: &mut Context,
        name: String,
        maximum: Option<Value>,
        minimum: Option<Value>,
    ) -> Result<Plan> {
        let Some(Value::Float(load)) = load_by_name()?.remove_str(&name) else {
            return Ok(refusal(format!("Requested load average {name} not available ")));
        };
        let bound =
            |given: &Option<Value>| given.clone().filter(Value::is_truthy).map(f64::from_value).transpose();
        let (Ok(low), Ok(high)) = (bound(&minimum), bound(&maximum)) else {
            return Ok(refusal("minimum and maximum must be numbers".into()));
        };
        let [minimum, maximum, shown] = [minimum, maximum, Some(load.into())].map(Value::from);
        let complaint = match (low, high) {
            (Some(low), Some(high)) if low >= high => return Ok(refusal("Min must be less than max".into())),
            (Some(low), _) if load < low => {
                Some(format!("Load avg is below minimum of {minimum} at {shown}"))
            }
            (_, Some(high)) if load > high => Some(format!("Load avg above maximum of {maximum} at {shown}")),
            _ => None,
        };
        Ok(verdict(complaint, "Load avg in acceptable range", shown))
    }

    /// Fails unless `status.pid` finds a process for the regular expression `name`.
    #[state("status.process")]
    fn process(cx: &mut Context, name: String) -> Result<Plan> {
        Ok(match matching_pids(cx, &name)? {
            pids if pids.is_empty() => refusal(format!("Process signature \"{name}\" not found ")),
            pids => verdict(None, &format!("Process signature \"{name}\" was found "), pids),
        })
    }

    /// Fails if the used space at a mount point or a folder is out of bounds, or with `free` the available space.
    /// The bounds are percentages, or with `absolute` KiB.
    #[state("disk.status")]
    fn disk_status(
        _: &mut Context,
        name: String,
        maximum: Option<String>,
        minimum: Option<String>,
        #[default_to(false)] absolute: bool,
        #[default_to(false)] free: bool,
    ) -> Result<Plan> {
        let (high, low) =
            match (disk_bound("maximum", maximum, absolute), disk_bound("minimum", minimum, absolute)) {
                (Ok(Some(high)), Ok(Some(low))) if low >= high => {
                    return Ok(refusal("minimum must be less than maximum ".into()));
                }
                (Ok(high), Ok(low)) => (high, low),
                (high, low) => return Ok(refusal(high.err().into_iter().chain(low.err()).collect())),
            };
        let Some((amount, data)) = measure(&name, absolute, free)? else {
            return Ok(refusal(format!(
                "Disk mount {name} not present. Directory {name} does not exist or is not a directory"
            )));
        };
        let (kind, unit) = (if free { "available" } else { "used" }, if absolute { "KB" } else { "%" });
        let number = f64::from_value(amount.clone()).unwrap_or_default();
        let below = low.filter(|low| number < *low as f64).map(|low| ("below minimum", low));
        let above = high.filter(|high| number > *high as f64).map(|high| ("above maximum", high));
        let complaint =
            |(how, bound)| format!("Disk {kind} space is {how} of {bound} {unit} at {amount} {unit}");
        Ok(verdict(below.or(above).map(complaint), "Disk used space in acceptable range", data))
    }

    /// Signals the processes whose command line has `name` in it, by default with SIGTERM.
    #[state("process.absent")]
    fn absent(cx: &mut Context, name: Pattern, user: Option<String>, signal: Option<Signal>) -> Result<Plan> {
        let found = find(cx, user.as_deref(), true, |line| line.contains(&name.0))?;
        if found.is_empty() {
            return Ok(Plan::unchanged("No matching processes running"));
        }
        let signal = signal.filter(|signal| signal.0 != 0).unwrap_or(Signal(libc::SIGTERM));
        let predicted = Report::pending(format!("{} processes will be killed", found.len()), Map::new());
        Ok(Plan::change(predicted, move |cx| {
            let (killed, failure) = signal.send_to_all(&found);
            let start = Instant::now();
            while found.iter().any(Process::is_alive)
                && start.elapsed() < MAX_EXIT_WAIT
                && cx.control.stopped_by().is_none()
            {
                cx.control.sleep(EXIT_POLL_INTERVAL);
            }
            let comment = format!("Killed {} processes", killed.len());
            let changes = if killed.is_empty() {
                Map::new()
            } else {
                map! { "killed" => killed }
            };
            Ok(match failure {
                Some(why) => Report::failed(why, changes),
                None => Report::done(comment, changes),
            })
        }))
    }
);

/// Salt gives what it measured as `data`.
fn verdict(complaint: Option<String>, approval: &str, data: impl Into<Value>) -> Plan {
    let report =
        complaint.map_or_else(|| Report::done(approval, Map::new()), |it| Report::failed(it, Map::new()));
    Plan::Settled(Report { extra: map! { "data" => data.into() }, ..report })
}

fn refusal(comment: String) -> Plan {
    verdict(Some(comment), "", Map::new())
}

fn disk_bound(name: &str, given: Option<String>, absolute: bool) -> std::result::Result<Option<i64>, String> {
    let Some(text) = given else { return Ok(None) };
    let unit = if absolute { " KB" } else { " %" };
    match text.trim_matches(|c| unit.contains(c)).parse::<f64>() {
        Ok(number) if absolute || (0.0..=100.0).contains(&number) => Ok(Some(number as i64)),
        Ok(_) => Err(format!("{name} must be in the range [0, 100] ")),
        Err(_) => Err(format!("{name} must be an integer ")),
    }
}

/// The amount to check, and the state's `data`. Root's reserve counts as used for a folder, and not for a mount.
fn measure(path: &str, absolute: bool, free: bool) -> Result<Option<(Value, Map)>> {
    let mounts = Mount::all()?.into_iter().filter(|mount| mount.point == path).collect();
    if let Some((mount, usage)) = distinct(mounts).pop() {
        let used_percent = usage.bytes.percent_used().unwrap_or(0);
        let amount = match (absolute, free) {
            (true, true) => usage.bytes.available.div_ceil(1024),
            (true, false) => usage.bytes.used.div_ceil(1024),
            (false, true) => 100 - used_percent,
            (false, false) => used_percent,
        };
        return Ok(Some((amount.into(), disk::describe(&mount, &usage))));
    } else if !Path::new(path).is_dir() {
        return Ok(None);
    }
    let usage = Usage::read(path)?;
    let bytes =
        if free { usage.bytes.available } else { usage.bytes.total.saturating_sub(usage.bytes.available) };
    let amount =
        if absolute { bytes.div_ceil(1024).into() } else { percent(bytes, usage.bytes.total).into() };
    Ok(Some((amount, map! { path => room(Some(&usage)) })))
}
