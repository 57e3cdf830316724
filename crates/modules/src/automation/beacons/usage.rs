//! The beacons `load`, `memusage`, `diskusage` and `status`.

use brine_value::{Map, Value, map};
use fancy_regex::Regex;

use super::beacon::{Probe, flag};
use crate::error::Result;
use crate::function::{Context, Effect, FromValue, Function};
use crate::monitoring::readers::filesystems::{Mount, measure};
use crate::monitoring::readers::system::{self, Memory};

type Checked<T> = std::result::Result<T, String>;

const PERIODS: [&str; 3] = ["1m", "5m", "15m"];

pub struct Load {
    /// The lowest and highest average that is normal, by period.
    bounds: [Option<[f64; 2]>; 3],
    is_on_change_only: bool,
    /// Whether each average was below or above its bounds. `None`: the first poll is silent.
    last: Option<[[bool; 2]; 3]>,
}

impl Load {
    pub fn new(config: &Map) -> Checked<Self> {
        let averages = config.get_str("averages").and_then(Value::as_map);
        let averages = averages.ok_or("Averages configuration is required for load beacon.")?;
        let mut bounds = [None; 3];
        for (bound, period) in bounds.iter_mut().zip(PERIODS) {
            let Some(given) = averages.get_str(period) else { continue };
            let pair = Vec::<f64>::from_value(given.clone()).ok().and_then(|pair| pair.try_into().ok());
            *bound =
                Some(pair.ok_or(
                    "Configuration for load beacon: 1m, 5m and 15m items must be a list of two items.",
                )?);
        }
        if bounds == [None; 3] {
            return Err("Averages configuration for load beacon must contain 1m, 5m or 15m items.".into());
        }
        let last = flag(config, "emitatstartup", true).then(Default::default);
        Ok(Self { bounds, is_on_change_only: flag(config, "onchangeonly", false), last })
    }
}

impl Probe for Load {
    fn poll(&mut self, _: &mut Context) -> Result<Vec<Map>> {
        let averages = system::load()?;
        let outside = |index: usize| {
            self.bounds[index]
                .map_or([false; 2], |[low, high]| [averages[index] < low, averages[index] > high])
        };
        let now: [_; 3] = std::array::from_fn(outside);
        let known =
            if self.is_on_change_only { self.last.replace(now).unwrap_or(now) } else { Default::default() };
        let is_news = now.as_flattened().iter().zip(known.as_flattened()).any(|(is, was)| *is && !was);
        Ok(is_news.then(|| PERIODS.into_iter().zip(averages).collect()).into_iter().collect())
    }
}

/// The percentage from which it speaks.
pub struct MemoryUse(f64);

impl MemoryUse {
    pub fn new(config: &Map) -> Checked<Self> {
        let limit = config.get_str("percent").and_then(percentage);
        Ok(Self(limit.ok_or("Configuration for memusage beacon requires percent.")?))
    }
}

impl Probe for MemoryUse {
    fn poll(&mut self, _: &mut Context) -> Result<Vec<Map>> {
        let memory = Memory::read()?;
        let used = percent_of(memory.used(), memory.total);
        Ok((used >= self.0).then(|| map! { "memusage" => used }).into_iter().collect())
    }
}

/// Patterns of mount points, each with the percentage from which it speaks.
pub struct Disks(Vec<(Regex, f64)>);

impl Disks {
    pub fn new(config: &Map) -> Checked<Self> {
        let read = |(mount, limit): (&Value, &Value)| -> Checked<_> {
            let wrong = |what| format!("Configuration for diskusage beacon: {mount} {what}.");
            let pattern =
                Regex::new(&format!("^(?:{mount})$")).map_err(|_| wrong("is no regular expression"))?;
            Ok((pattern, percentage(limit).ok_or_else(|| wrong("needs a percentage"))?))
        };
        config.iter().map(read).collect::<Checked<_>>().map(Self)
    }
}

impl Probe for Disks {
    fn poll(&mut self, _: &mut Context) -> Result<Vec<Map>> {
        let mut events = Vec::new();
        for (pattern, limit) in &self.0 {
            let mut mounts = Mount::all()?;
            mounts.retain(|mount| pattern.is_match(&mount.point).unwrap_or(false));
            for (mount, usage) in measure(mounts) {
                let used = percent_of(usage.bytes.used, usage.bytes.usable());
                let event = map! { "diskusage" => used, "mount" => mount.point };
                if used >= *limit && !events.contains(&event) {
                    events.push(event);
                }
            }
        }
        Ok(events)
    }
}

/// Functions of `status`, each with the fields that are wanted of it.
pub struct Status(Vec<(String, Vec<Value>)>);

impl Status {
    pub fn new(config: &Map) -> Checked<Self> {
        if config.is_empty() {
            let names = ["loadavg", "cpustats", "meminfo", "vmstats", "time"];
            return Ok(Self(names.map(|name| (name.to_owned(), vec!["all".into()])).into()));
        }
        let read = |(name, fields): (&Value, &Value)| -> Checked<_> {
            let function = Function::named(&format!("status.{name}")).filter(|it| it.effect <= Effect::Reads);
            function
                .ok_or(format!("Configuration for status beacon: there is no function status.{name}."))?;
            Ok((name.to_string(), Vec::from_value(fields.clone())?))
        };
        config.iter().map(read).collect::<Checked<_>>().map(Self)
    }
}

impl Probe for Status {
    fn poll(&mut self, cx: &mut Context) -> Result<Vec<Map>> {
        let mut data = Map::new();
        for (name, fields) in &self.0 {
            // One that fails must not silence the rest, which may serve as a sign of life.
            let all = cx.call(&format!("status.{name}"), &[], &Map::new());
            data.set(name.as_str(), all.map_or_else(|_| Map::new().into(), |all| select(all, fields)));
        }
        let time = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string();
        Ok(vec![map! { "tag" => time, "data" => data }])
    }
}

fn select(all: Value, fields: &[Value]) -> Value {
    if fields.contains(&"all".into()) {
        return all;
    }
    let mut selected = Map::new();
    for field in fields {
        let by_position = || all.as_list()?.get(field.to_string().parse::<usize>().ok()?);
        match all.as_map().and_then(|all| all.get(field)).or_else(by_position) {
            Some(value) => selected.set(field.clone(), value.clone()),
            None => return format!("Status beacon is incorrectly configured: '{field}'").into(),
        }
    }
    selected.into()
}

fn percentage(given: &Value) -> Option<f64> {
    f64::from_value(given.to_string().replace('%', "").into()).ok()
}

/// To one decimal place.
fn percent_of(part: u64, whole: u64) -> f64 {
    (part as f64 / whole.max(1) as f64 * 1000.0).round() / 10.0
}
