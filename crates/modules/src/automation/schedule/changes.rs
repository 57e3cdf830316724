//! Changes to a minion's schedule, as its functions and states share them.

use brine_value::{Map, Value, map};

use super::entry::{Scheduled, UNITS};
use super::timetable::SHARED_KEYS;
use crate::automation::standing::{Orders, Table};
use crate::error::Result;
use crate::function::{Context, Plan, argument_group};

/// The keywords that go into a job as they are.
const PLAIN_KEYS: &str = "function seconds minutes hours days return_job metadata args kwargs maxrunning enabled \
    jid_include splay range when once once_fmt cron returner after return_config return_kwargs until run_on_start \
    skip_during_range run_after_skip_range";

argument_group!(
    /// Where a change goes.
    #[derive(Clone, Copy)]
    pub struct Keeping {
        #[default_to(true)]
        pub persist: bool,
        #[default_to(false)]
        pub offline: bool,
    }
);

pub struct Schedule {
    pub orders: Orders,
    persist: bool,
}

impl Schedule {
    pub fn read(cx: &Context, Keeping { persist, offline }: Keeping) -> Result<Self> {
        Ok(Self { orders: Orders::read(cx, Table::Schedule, offline)?, persist: persist || offline })
    }

    pub fn job(&self, name: &str) -> Option<Map> {
        Some(listed(name, self.orders.get(name).filter(|_| !SHARED_KEYS.contains(&name))?))
    }

    pub fn add(self, name: &str, job: Map, done: String) -> Plan {
        if self.job(name).is_some() {
            return Plan::failed(format!("Job {name} already exists in schedule."));
        }
        let would = format!("Job: {name} would be added to schedule.");
        self.set(name, job.into(), [would, done], "added".into())
    }

    pub fn modify(self, name: &str, new: Map, done: String) -> Plan {
        let Some(old) = self.job(name) else {
            return Plan::failed(format!("Job {name} does not exist in schedule."));
        };
        if old == new {
            return Plan::unchanged(format!("Job {name} in correct state"));
        }
        let (would, change) = (
            format!("Job: {name} would be modified in schedule."),
            map! { "old" => old, "new" => new.clone() },
        );
        self.set(name, new.into(), [would, done], change.into())
    }

    pub fn delete(self, name: &str, done: String) -> Plan {
        if self.job(name).is_none() {
            return Plan::failed(format!("Job {name} does not exist."));
        }
        let would = format!("Job: {name} would be deleted from schedule.");
        self.set(name, Value::Null, [would, done], "removed".into())
    }

    pub fn switch_job(self, name: &str, is_on: bool, done: String) -> Plan {
        let Some(mut job) = self.orders.get(name).and_then(Value::as_map).cloned() else {
            return Plan::failed(format!("Job {name} does not exist."));
        };
        job.set("enabled", is_on);
        let would = format!("Job: {name} would be {} in schedule.", word(is_on));
        self.set(name, job.into(), [would, done], word(is_on).into())
    }

    pub fn switch(self, is_on: bool, done: &str) -> Plan {
        let comments = [format!("Schedule would be {}.", word(is_on)), done.into()];
        self.orders.set("enabled", is_on.into(), self.persist, comments, map! { "schedule" => word(is_on) })
    }

    fn set(self, name: &str, job: Value, comments: [String; 2], change: Value) -> Plan {
        if self.orders.is_from_pillar(name) {
            return Plan::failed(format!(
                "Job {name} is configured in pillar, and can only be changed there."
            ));
        }
        self.orders.set(name, job, self.persist, comments, map! { name => change })
    }
}

fn word(is_on: bool) -> &'static str {
    if is_on { "enabled" } else { "disabled" }
}

/// A job with its defaults, and without what a Salt minion notes in it while it runs.
pub fn listed(name: &str, given: &Value) -> Map {
    let mut job = map! { "name" => name, "enabled" => true, "maxrunning" => 1, "jid_include" => true };
    let is_shown = |key: String| !key.starts_with('_') && key != "run";
    let given = given.as_map().cloned().unwrap_or_default().into_iter();
    job.extend(given.filter(|(key, value)| *value != Value::Null && is_shown(key.to_string())));
    job
}

/// Makes a job of the keywords of `schedule.add`. The error is a comment for the caller.
pub fn build(cx: &Context, name: &str, mut given: Map) -> std::result::Result<Map, String> {
    if name.is_empty() {
        return Err("Job name is required.".into());
    }
    if name.starts_with("__") || SHARED_KEYS.contains(&name) {
        return Err(format!("The name {name} is reserved."));
    }
    given.retain(|_, value| *value != Value::Null);
    let has = |key: &str| given.get_str(key).is_some();
    if UNITS.iter().any(|(unit, _)| has(unit)) && (has("when") || has("cron")) {
        let units = r#""seconds", "minutes", "hours", or "days""#;
        return Err(format!(r#"Error: Unable to use {units} with "when" or "cron" options."#));
    }
    if has("when") && has("cron") {
        return Err(r#"Unable to use "when" and "cron" options together.  Ignoring."#.into());
    }
    for (key, kind) in [("args", "list"), ("kwargs", "dict")] {
        match given.remove_str(&format!("job_{key}")) {
            Some(value) if value.type_name() == kind => given.set(key, value),
            Some(_) => return Err(format!("job_{key} is not a {kind}. please correct and try again.")),
            None => {}
        }
    }
    given.retain(|key, _| PLAIN_KEYS.split(' ').any(|plain| key.as_str() == Some(plain)));
    let job = listed(name, &given.into());
    let whens = if job.get_str("when").is_some() { whens(cx) } else { Map::new() };
    Scheduled::parse(name, &job, &whens).map_err(|reason| format!("Job {name} is invalid: {reason}."))?;
    Ok(job)
}

fn whens(cx: &Context) -> Map {
    let sources = [cx.host.grains(), cx.pillar().unwrap_or_default()];
    sources.iter().filter_map(|source| source.get_str("whens")?.as_map().cloned()).flatten().collect()
}
