//! The beacons `ps` and `service`.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use brine_value::{Map, Value, map};

use super::beacon::{Probe, flag, flatten};
use crate::error::Result;
use crate::function::{Context, FromValue};
use crate::monitoring::readers::processes::Process;

type Checked<T> = std::result::Result<T, String>;

/// By name, the condition to report.
pub struct Processes(Map);

impl Processes {
    pub fn new(config: &Map) -> Checked<Self> {
        let given = config.get_str("processes").ok_or("Configuration for ps beacon requires processes.")?;
        Ok(Self(flatten(given).ok_or("Processes for ps beacon must be a dictionary.")?))
    }
}

impl Probe for Processes {
    fn poll(&mut self, _: &mut Context) -> Result<Vec<Map>> {
        let running: HashSet<_> = Process::all()?.filter(|it| it.state != 'Z').map(|it| it.name).collect();
        let event = |(name, condition): (&Value, &Value)| {
            let word: Value = match (condition.as_str(), running.contains(&name.to_string())) {
                (Some("running"), true) => "Running".into(),
                (Some("running"), false) | (_, true) => return None,
                (Some("stopped"), false) => "Stopped".into(),
                (_, false) => false.into(),
            };
            Some(map! { name.clone() => word })
        };
        Ok(self.0.iter().filter_map(event).collect())
    }
}

pub struct Services(Vec<Service>);

struct Service {
    name: String,
    is_on_change_only: bool,
    emits_at_startup: bool,
    /// How long a change must last to be reported.
    delay: Duration,
    /// The file that a clean stop removes.
    pid_file: Option<String>,
    was_running: Option<bool>,
    /// When the change was seen that has yet to be reported.
    changed_at: Option<Instant>,
}

impl Services {
    pub fn new(config: &Map) -> Checked<Self> {
        let given =
            config.get_str("services").ok_or("Configuration for service beacon requires services.")?;
        let given =
            flatten(given).ok_or("Services configuration item for service beacon must be a dictionary.")?;
        given
            .into_iter()
            .map(|(name, own)| Service::new(name.to_string(), own))
            .collect::<Checked<_>>()
            .map(Self)
    }
}

impl Probe for Services {
    fn poll(&mut self, cx: &mut Context) -> Result<Vec<Map>> {
        let mut status = |it: &Service| cx.call("service.status", &[it.name.as_str().into()], &Map::new());
        // All are asked first, so that a failure loses no change.
        let answers = self.0.iter().map(&mut status).collect::<Result<Vec<_>>>()?;
        let observed = self.0.iter_mut().zip(answers);
        Ok(observed
            .filter_map(|(service, answer)| service.observe(answer.is_truthy(), Instant::now()))
            .collect())
    }
}

impl Service {
    fn new(name: String, own: Value) -> Checked<Self> {
        let wrong = |what| format!("Configuration for service beacon: {name} needs {what}.");
        let own = Option::<Map>::from_value(own).map_err(wrong)?.unwrap_or_default();
        let delay = own.get_str("delay").cloned().map_or(Ok(0), u64::from_value);
        Ok(Self {
            is_on_change_only: flag(&own, "onchangeonly", false),
            emits_at_startup: flag(&own, "emitatstartup", true),
            delay: Duration::from_secs(delay.map_err(|_| wrong("a `delay` in seconds"))?),
            pid_file: own.get_str("uncleanshutdown").map(Value::to_string),
            was_running: None,
            changed_at: None,
            name,
        })
    }

    fn observe(&mut self, is_running: bool, now: Instant) -> Option<Map> {
        if self.is_on_change_only {
            if self.was_running.replace(is_running).map_or(self.emits_at_startup, |was| was != is_running) {
                self.changed_at = Some(now);
            }
            self.changed_at.take_if(|changed_at| now.duration_since(*changed_at) >= self.delay)?;
        }
        let mut status = map! { "running" => is_running };
        if let Some(path) = self.pid_file.as_ref().filter(|_| !is_running) {
            status.set("uncleanshutdown", Path::new(path).exists());
        }
        let name = self.name.as_str();
        Some(map! { name => status, "service_name" => name, "tag" => name })
    }
}
