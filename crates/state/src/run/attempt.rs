//! Runs one chunk: its guards, its function, `check_cmd`, `retry` and `mod_watch`.

use std::time::{Duration, Instant};

use brine_value::{Map, Value, map};

use super::{Call, Host, Parameters, arguments, guards, has_changes, slots};
use crate::high::{Places, text};
use crate::{Chunk, Errors};

/// What `no_log` leaves of a value.
const MASK: &str = "**********";

pub struct Task {
    position: usize,
    chunk: Chunk,
    is_test: bool,
    parameters: Option<Parameters>,
    pub faults: Errors,
    strays: Vec<arguments::Stray>,
    /// Set when a `watch` has fired. A `mod_watch` may take it as `changed_watches`.
    pub changed_watches: Option<Vec<String>>,
    pub is_watch_muted: bool,
}

pub struct Outcome {
    pub result: Map,
    /// How often a state function was tried.
    pub calls: usize,
}

impl Task {
    pub fn new(host: &dyn Host, position: usize, chunk: Chunk, places: &Places, is_test: bool) -> Self {
        let parameters = host.parameters(&chunk.function());
        let faults = arguments::faults(host, &chunk, parameters.as_ref(), places);
        let strays = parameters.as_ref().map(|it| arguments::strays(&chunk, it, places)).unwrap_or_default();
        Self {
            position,
            chunk,
            is_test,
            parameters,
            faults,
            strays,
            changed_watches: None,
            is_watch_muted: false,
        }
    }

    pub fn perform(mut self, host: &mut dyn Host) -> Outcome {
        let mut outcome = self.retry(host);
        let needs_watch = !has_changes(&outcome.result) && outcome.result.get_str("skip_watch").is_none();
        let can_watch = || host.parameters(&format!("{}.mod_watch", self.chunk.module())).is_some();
        if needs_watch && self.changed_watches.is_some() && self.faults.is_empty() && can_watch() {
            let mut watcher =
                Self::new(host, self.position, self.chunk.watcher(), &Places::default(), self.is_test);
            watcher.changed_watches = self.changed_watches.take();
            let watched = watcher.retry(host);
            outcome = Outcome { result: watched.result, calls: outcome.calls + watched.calls };
        }
        if self.is_watch_muted {
            let note = "mod_watch was not run because requisites were skipped by another state";
            outcome.result.set("comment", format!("{} {note}", text(&outcome.result, "comment")));
        }
        if self.chunk.flag("reload_grains") {
            edit_warnings(&mut outcome.result, |all| all.extend(host.reload_grains().err().map(Value::from)));
        }
        if self.chunk.flag("reload_pillar") {
            host.reload_pillar();
        }
        edit_warnings(&mut outcome.result, |all| self.strays.iter().for_each(|stray| stray.warn(all)));
        outcome
    }

    fn retry(&self, host: &mut dyn Host) -> Outcome {
        let Some(parameters) = self.parameters.as_ref().filter(|_| self.faults.is_empty()) else {
            let mut result = failure(self.faults.join("\n") + "\n");
            result.set("name", self.chunk.value("name"));
            return Outcome { result, calls: 1 };
        };
        let (start_time, started) = (host.time_of_day(), Instant::now());
        let mut outcome = Outcome { result: self.attempt(host, parameters), calls: 1 };
        if let Some(retry) = self.chunk.get("retry").map(Retry::new) {
            let Retry { until, attempts, interval, splay } = retry;
            let (mut history, wanted) = (String::new(), Value::Bool(until));
            while !self.is_test
                && outcome.result.get_str("result") != Some(&wanted)
                && (outcome.calls as u64) < attempts
            {
                host.sleep(Duration::from_secs(interval.saturating_add(fastrand::u64(..=splay))));
                if host.is_stopped() {
                    break;
                }
                history += &format!(
                    "Attempt {}: Returned a result of \"{}\", with the following comment: \"{}\"\n",
                    outcome.calls,
                    outcome.result.get_str("result").unwrap_or(&Value::Null),
                    text(&outcome.result, "comment")
                );
                outcome = Outcome { result: self.attempt(host, parameters), calls: outcome.calls + 1 };
            }
            history += text(&outcome.result, "comment");
            if self.is_test {
                history += &format!(
                    "  The state would be retried every {interval} seconds (with a splay of up to {splay} seconds) a maximum \
                     of {attempts} times or until a result of {wanted} is returned"
                );
            }
            outcome.result.set("comment", history);
        }
        outcome.result.extend(map! {
            "__sls__" => self.chunk.value("__sls__"),
            "start_time" => start_time,
            "duration" => started.elapsed().as_micros() as f64 / 1000.0,
            "__id__" => self.chunk.id(),
        });
        outcome
    }

    fn attempt(&self, host: &mut dyn Host, parameters: &Parameters) -> Map {
        let (mut result, mut warnings) = (map! { "name" => self.chunk.value("name") }, Vec::new());
        if let Err(error) = self.call(host, parameters, &mut result, &mut warnings) {
            result.extend(failure(format!("An exception occurred in this state: {error}")));
        }
        if self.chunk.flag("no_log") {
            for key in ["name", "comment", "changes"] {
                result.get_str_mut(key).into_iter().for_each(mask);
            }
        }
        edit_warnings(&mut result, |all| all.extend(warnings.into_iter().map(Value::from)));
        result
    }

    fn call(
        &self,
        host: &mut dyn Host,
        parameters: &Parameters,
        result: &mut Map,
        warnings: &mut Vec<String>,
    ) -> Result<(), String> {
        let chunk = &self.chunk;
        if let Some(comment) = guards::reason_to_skip(host, chunk, warnings)? {
            result.extend(map! { "result" => true, "changes" => Map::new(), "comment" => comment, "skip_watch" => true });
        } else {
            let mut arguments = arguments::select(chunk, parameters);
            slots::fill(host, arguments.values_mut())?;
            result.extend(arguments.get_str("name").map(|name| ("name".into(), name.clone())));
            let takes = |name| parameters.names.contains(&name);
            if takes("changed_watches") {
                arguments.set("changed_watches", self.changed_watches.clone());
            }
            let saltenv = chunk.get("saltenv").filter(|it| it.is_truthy()).or(chunk.get("__env__"));
            result.extend(host.apply(Call {
                function: &chunk.function(),
                position: self.position,
                arguments,
                saltenv: saltenv.map_or_else(|| "base".to_owned(), Value::to_string),
                umask: arguments::umask(chunk).filter(|_| !takes("umask")),
                is_test: self.is_test,
            }));
        }
        if let Some(commands) =
            chunk.get("check_cmd").filter(|it| it.is_truthy() && !parameters.names.contains(&"check_cmd"))
        {
            let succeeded = guards::all_succeed(host, commands)?;
            let verb = if succeeded { "succeeded" } else { "failed" };
            result.extend(
                map! { "result" => succeeded, "comment" => format!("check_cmd determined the state {verb}") },
            );
        }
        Ok(())
    }
}

pub fn failure(comment: String) -> Map {
    map! { "result" => false, "changes" => Map::new(), "comment" => comment }
}

fn edit_warnings(result: &mut Map, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut warnings =
        result.remove_str("warnings").and_then(|it| Some(it.as_list()?.to_vec())).unwrap_or_default();
    edit(&mut warnings);
    if !warnings.is_empty() {
        result.set("warnings", warnings);
    }
}

fn mask(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(mask),
        Value::Map(map) => map.values_mut().for_each(mask),
        _ if value.is_truthy() => *value = MASK.into(),
        _ => {}
    }
}

struct Retry {
    until: bool,
    attempts: u64,
    /// In seconds, as is `splay`.
    interval: u64,
    splay: u64,
}

impl Retry {
    /// As in Salt, a setting of the wrong type gets its default.
    fn new(given: &Value) -> Self {
        let setting = |key| given.as_map().and_then(|given| given.get_str(key));
        let number = |key, default| {
            setting(key).and_then(Value::as_int).map_or(default, |it| it.try_into().unwrap_or(0))
        };
        Self {
            until: setting("until").and_then(Value::as_bool).unwrap_or(true),
            attempts: number("attempts", if *given == Value::Bool(false) { 0 } else { 2 }),
            interval: number("interval", 30),
            splay: number("splay", 0),
        }
    }
}
