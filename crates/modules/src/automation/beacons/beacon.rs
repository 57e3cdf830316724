//! One beacon: the settings that all share, around a probe of its kind.

use std::time::{Duration, SystemTime};

use brine_value::{Map, Value};

use super::inotify::Inotify;
use super::processes::{Processes, Services};
use super::usage::{Disks, Load, MemoryUse, Status};
use crate::automation::standing::without_a_job;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};
use crate::state::lock;
use crate::{Host, PythonBeacon};

pub const KINDS: [&str; 7] = ["diskusage", "inotify", "load", "memusage", "ps", "service", "status"];
const MIN_INTERVAL: Duration = Duration::from_millis(50);

pub trait Probe {
    /// The data of each event. A `tag` in one is the end of that event's tag.
    fn poll(&mut self, cx: &mut Context) -> Result<Vec<Map>>;

    /// Whether it tells what has happened since the last poll, rather than how things are.
    fn looks_back(&self) -> bool {
        false
    }
}

pub struct Beacon {
    pub interval: Duration,
    pub runs_once: bool,
    name: String,
    probe: Box<dyn Probe>,
    pauses_for_states: bool,
    /// When a state run had last started or ended, as of the last poll.
    last_state_run: Option<SystemTime>,
}

/// One of a user's `_beacons`.
struct Custom {
    module: PythonBeacon,
    config: Value,
}

impl Probe for Custom {
    fn poll(&mut self, cx: &mut Context) -> Result<Vec<Map>> {
        self.module.poll(cx.host, &self.config).map_err(Error::Execution)
    }
}

impl Beacon {
    /// It watches nothing before the first poll.
    pub fn new(host: &Host, name: &str, config: &Value) -> std::result::Result<Self, String> {
        let mut own = flatten(config).ok_or(format!("Configuration for {name} beacon must be a list."))?;
        let [kind, interval, runs_once, pauses_for_states, _] =
            ["beacon_module", "interval", "run_once", "disable_during_state_run", "enabled"]
                .map(|key| own.remove_str(key).filter(Value::is_truthy));
        let interval = interval.or_else(|| host.settings().options.get_str("loop_interval").cloned());
        let seconds = interval.map_or(Ok(1.0), f64::from_value).ok();
        let interval = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let kind = kind.map_or_else(|| name.to_owned(), |kind| kind.to_string());
        let probe: Box<dyn Probe> = match kind.as_str() {
            _ if let Some(module) = PythonBeacon::load(host, &kind)? => {
                own.set("_beacon_name", name);
                let config = super::as_list(own);
                module.validate(host, &config)?;
                Box::new(Custom { module, config })
            }
            "diskusage" => Box::new(Disks::new(&own)?),
            "inotify" => Box::new(Inotify::new(&own)?),
            "load" => Box::new(Load::new(&own)?),
            "memusage" => Box::new(MemoryUse::new(&own)?),
            "ps" => Box::new(Processes::new(&own)?),
            "service" => Box::new(Services::new(&own)?),
            "status" => Box::new(Status::new(&own)?),
            other => return Err(format!("Beacon \"{other}\" is not available.")),
        };
        Ok(Self {
            interval: interval.ok_or("`interval` must be a number of seconds.")?.max(MIN_INTERVAL),
            runs_once: runs_once.is_some(),
            name: name.to_owned(),
            probe,
            pauses_for_states: pauses_for_states.is_some(),
            last_state_run: None,
        })
    }

    pub fn is_enabled(config: &Value) -> bool {
        flatten(config).and_then(|mut own| own.remove_str("enabled")).is_none_or(|it| it.is_truthy())
    }

    /// Gives each event's tag and data. It blocks.
    pub fn poll(&mut self, host: &Host) -> std::result::Result<Vec<(String, Map)>, String> {
        let id = host.settings().id.clone();
        let events = without_a_job(host, |cx| self.look(cx)).map_err(Error::into_text)?;
        let address = |mut data: Map| {
            let end = data.remove_str("tag").map(|end| end.to_string()).unwrap_or_default();
            data.entry("id".into()).or_insert_with(|| id.as_str().into());
            (format!("salt/beacon/{id}/{}/{end}", self.name), data)
        };
        Ok(events.into_iter().map(address).collect())
    }

    fn look(&mut self, cx: &mut Context) -> Result<Vec<Map>> {
        if !self.pauses_for_states {
            return self.probe.poll(cx);
        }
        let before = lock::last_change(cx);
        let is_running = !lock::others(cx)?.is_empty();
        if !self.probe.looks_back() {
            return if is_running { Ok(Vec::new()) } else { self.probe.poll(cx) };
        }
        // A short run may have come and gone between two polls, or have begun during this one.
        let events = self.probe.poll(cx)?;
        let has_run = std::mem::replace(&mut self.last_state_run, before) != lock::last_change(cx);
        Ok(if is_running || has_run { Vec::new() } else { events })
    }
}

/// Salt's list of dicts, as one. A plain dict is taken too.
pub fn flatten(config: &Value) -> Option<Map> {
    match config {
        Value::Map(own) => Some(own.clone()),
        Value::List(items) => {
            let items: Option<Vec<_>> = items.iter().map(|item| item.as_map().cloned()).collect();
            Some(items?.into_iter().flatten().collect())
        }
        _ => None,
    }
}

pub fn flag(config: &Map, key: &str, default: bool) -> bool {
    config.get_str(key).map_or(default, Value::is_truthy)
}
