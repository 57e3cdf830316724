//! `schedule`: jobs that a minion starts by the clock.

mod changes;
mod entry;
mod moment;
pub mod states;
mod timetable;

use brine_value::{Map, Value, map};
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use self::changes::{Keeping, Schedule, build, listed};
pub use self::entry::Scheduled;
use self::entry::TIME_FORMAT;
use self::timetable::SHARED_KEYS;
pub use self::timetable::{Now, Timetable};
use super::standing::{Orders, Table, conclude};
use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Plan, functions};

const AT_THE_NODE: Keeping = Keeping { persist: true, offline: false };

functions!(
    /// Lists the scheduled jobs, as YAML text or as a dictionary.
    ///
    /// where: `opts` or `pillar` lists only the jobs from there.
    /// offline: reads the saved schedule, and does not ask the node.
    ///
    /// CLI Example: `salt '*' schedule.list`
    #[function("schedule.list", Reads)]
    fn list(
        cx: &mut Context,
        #[default_to(false)] _show_all: bool,
        #[default_to(true)] show_disabled: bool,
        _where: Option<String>,
        #[default_to(true)] return_yaml: bool,
        #[default_to(false)] offline: bool,
    ) -> Result<Value> {
        let Orders { own, pillar, .. } = Orders::read(cx, Table::Schedule, offline)?;
        let mut entries = match _where.as_deref() {
            Some("opts") => own,
            Some("pillar") => pillar,
            _ => pillar.into_iter().chain(own).collect(),
        };
        let saved =
            Table::Schedule.load(&Table::Schedule.path(&cx.settings)).ok().flatten().unwrap_or_default();
        entries.retain(|name, entry| {
            if SHARED_KEYS.contains(&name.to_string().as_str()) {
                return true;
            }
            let mut job = listed(&name.to_string(), entry);
            if return_yaml {
                job.set("saved", saved.contains_key(name));
            }
            let is_shown = show_disabled || is_on(&job);
            *entry = job.into();
            is_shown
        });
        Ok(if return_yaml { Table::Schedule.to_yaml(entries).into() } else { entries.into() })
    }

    /// Gives a job's settings, or without a name, whether the schedule as a whole is enabled.
    ///
    /// CLI Example: `salt '*' schedule.is_enabled nightly`
    #[function("schedule.is_enabled", Reads)]
    fn is_enabled(cx: &mut Context, name: Option<String>) -> Result<Value> {
        let schedule = Schedule::read(cx, AT_THE_NODE)?;
        Ok(match name {
            Some(name) => schedule.job(&name).unwrap_or_default().into(),
            None => schedule.orders.get("enabled").is_none_or(Value::is_truthy).into(),
        })
    }

    /// Adds a job. The other keywords are its settings, with `job_args` and `job_kwargs` for its arguments.
    ///
    /// persist: False leaves the saved schedule as it is.
    /// offline: changes the saved schedule, and does not tell the node.
    ///
    /// CLI Example: `salt '*' schedule.add nightly function=state.apply cron='0 3 * * *'`
    #[function("schedule.add", Changes)]
    fn add(
        cx: &mut Context,
        name: String,
        keeping: Keeping,
        #[default_to(false)] test: bool,
        job: Keywords,
    ) -> Result<Map> {
        let schedule = Schedule::read(cx, keeping)?;
        let done = format!("Added job: {name} to schedule.");
        let plan = build(cx, &name, job.0).map_or_else(Plan::failed, |job| schedule.add(&name, job, done));
        conclude(cx, plan, test)
    }

    /// Replaces all the settings of a job. Only its `function` stays if it is not given.
    ///
    /// CLI Example: `salt '*' schedule.modify nightly cron='0 4 * * *'`
    #[function("schedule.modify", Changes)]
    fn modify(
        cx: &mut Context,
        name: String,
        keeping: Keeping,
        #[default_to(false)] test: bool,
        job: Keywords,
    ) -> Result<Map> {
        let schedule = Schedule::read(cx, keeping)?;
        let plan = match schedule.job(&name) {
            None => Plan::failed(format!("Job {name} does not exist in schedule.")),
            Some(old) => {
                let mut new = map! { "function" => old.get_str("function").cloned() };
                new.extend(job.0);
                let done = format!("Modified job: {name} in schedule.");
                build(cx, &name, new).map_or_else(Plan::failed, |new| schedule.modify(&name, new, done))
            }
        };
        conclude(cx, plan, test)
    }

    /// Gives the job that `schedule.add` would make of the keywords.
    ///
    /// CLI Example: `salt '*' schedule.build_schedule_item ping function=test.ping minutes=5`
    #[function("schedule.build_schedule_item", Reads)]
    fn build_schedule_item(cx: &mut Context, name: String, job: Keywords) -> Result<Map> {
        Ok(build(cx, &name, job.0).unwrap_or_else(|comment| outcome(false, comment)))
    }

    /// Deletes a job.
    ///
    /// CLI Example: `salt '*' schedule.delete nightly`
    #[function("schedule.delete", Changes)]
    fn delete(
        cx: &mut Context,
        name: String,
        keeping: Keeping,
        #[default_to(false)] test: bool,
    ) -> Result<Map> {
        let plan = Schedule::read(cx, keeping)?.delete(&name, format!("Deleted Job {name} from schedule."));
        conclude(cx, plan, test)
    }

    /// Deletes every job that is not from the pillar.
    ///
    /// CLI Example: `salt '*' schedule.purge`
    #[function("schedule.purge", Changes)]
    fn purge(cx: &mut Context, keeping: Keeping, #[default_to(false)] test: bool) -> Result<Map> {
        let names = Schedule::read(cx, keeping)?.orders.own.into_iter().map(|(name, _)| name.to_string());
        let (mut comments, mut changes, mut has_succeeded) = (Vec::new(), Map::new(), true);
        for name in names.filter(|name| !SHARED_KEYS.contains(&name.as_str())) {
            let plan =
                Schedule::read(cx, keeping)?.delete(&name, format!("Deleted job: {name} from schedule."));
            let report = plan.carry_out(cx, test)?;
            has_succeeded &= report.result != Some(false);
            comments.push(report.comment);
            changes.extend(report.changes);
        }
        Ok(map! { "comment" => comments, "changes" => changes, "result" => has_succeeded })
    }

    /// Enables a job.
    ///
    /// CLI Example: `salt '*' schedule.enable_job nightly`
    #[function("schedule.enable_job", Changes)]
    fn enable_job(
        cx: &mut Context,
        name: String,
        keeping: Keeping,
        #[default_to(false)] test: bool,
    ) -> Result<Map> {
        let plan =
            Schedule::read(cx, keeping)?.switch_job(&name, true, format!("Enabled Job {name} in schedule."));
        conclude(cx, plan, test)
    }

    /// Disables a job.
    ///
    /// CLI Example: `salt '*' schedule.disable_job nightly`
    #[function("schedule.disable_job", Changes)]
    fn disable_job(
        cx: &mut Context,
        name: String,
        keeping: Keeping,
        #[default_to(false)] test: bool,
    ) -> Result<Map> {
        let plan = Schedule::read(cx, keeping)?.switch_job(
            &name,
            false,
            format!("Disabled Job {name} in schedule."),
        );
        conclude(cx, plan, test)
    }

    /// Enables the schedule as a whole.
    ///
    /// CLI Example: `salt '*' schedule.enable`
    #[function("schedule.enable", Changes)]
    fn enable(cx: &mut Context, keeping: Keeping, #[default_to(false)] test: bool) -> Result<Map> {
        let plan = Schedule::read(cx, keeping)?.switch(true, "Enabled schedule on minion.");
        conclude(cx, plan, test)
    }

    /// Disables the schedule as a whole, with the jobs from the pillar.
    ///
    /// CLI Example: `salt '*' schedule.disable`
    #[function("schedule.disable", Changes)]
    fn disable(cx: &mut Context, keeping: Keeping, #[default_to(false)] test: bool) -> Result<Map> {
        let plan = Schedule::read(cx, keeping)?.switch(false, "Disabled schedule on minion.");
        conclude(cx, plan, test)
    }

    /// Starts a job now, and does not wait for it.
    ///
    /// force: starts it even if it is disabled.
    ///
    /// CLI Example: `salt '*' schedule.run_job nightly`
    #[function("schedule.run_job", Changes)]
    fn run_job(cx: &mut Context, name: String, #[default_to(false)] force: bool) -> Result<Map> {
        Ok(match Schedule::read(cx, AT_THE_NODE)?.job(&name) {
            None => outcome(false, format!("Job {name} does not exist.")),
            Some(job) if !force && !is_on(&job) => outcome(true, format!("Job {name} is disabled.")),
            Some(_) => {
                cx.ask(Table::Schedule.request("run", map! { "name" => name.as_str() }))?;
                outcome(true, format!("Scheduling Job {name} on minion."))
            }
        })
    }

    /// Writes the jobs that are not from the pillar to `minion.d/_schedule.conf`.
    ///
    /// CLI Example: `salt '*' schedule.save`
    #[function("schedule.save", Changes)]
    fn save(cx: &mut Context, #[default_to(false)] test: bool) -> Result<Map> {
        if test {
            return Ok(outcome(true, "Schedule would be saved."));
        }
        Orders::read(cx, Table::Schedule, false)?.save(cx)?;
        Ok(outcome(true, "Schedule (non-pillar items) saved."))
    }

    /// Reads the pillar's schedule again, and adds the jobs of `minion.d/schedule.conf`.
    ///
    /// CLI Example: `salt '*' schedule.reload`
    #[function("schedule.reload", Changes)]
    fn reload(cx: &mut Context) -> Result<Map> {
        cx.ask(Table::Schedule.request("refresh", Map::new()))?;
        let mut comments = Vec::new();
        if !Orders::read(cx, Table::Schedule, false)?.pillar.is_empty() {
            comments.push("Reloaded schedule from pillar on minion.");
        }
        let path = Table::Schedule.path(&cx.settings).with_file_name("schedule.conf");
        if let Some(entries) = Table::Schedule.load(&path).map_err(Error::Execution)? {
            for (name, value) in entries {
                cx.ask(Table::Schedule.request("set", map! { "name" => name, "value" => value }))?;
            }
            comments.push("Reloaded schedule on minion from schedule.conf.");
        }
        Ok(outcome(true, comments))
    }

    /// Says when a job is next due, in local time.
    ///
    /// CLI Example: `salt '*' schedule.show_next_fire_time nightly`
    #[function("schedule.show_next_fire_time", Reads)]
    fn show_next_fire_time(cx: &mut Context, name: String) -> Result<Map> {
        let next = job_status(cx, name, TIME_FORMAT.into())?.remove_str("_next_fire_time");
        Ok(map! { "result" => true, "next_fire_time" => next })
    }

    /// Gives a job's settings, with when it last ran, when it is next due, and why it was last skipped.
    ///
    /// CLI Example: `salt '*' schedule.job_status nightly`
    #[function("schedule.job_status", Reads)]
    fn job_status(
        cx: &mut Context,
        name: String,
        #[default_to(TIME_FORMAT)] time_fmt: String,
    ) -> Result<Map> {
        let mut job = Schedule::read(cx, AT_THE_NODE)?.job(&name).unwrap_or_default();
        let status = cx.ask(Table::Schedule.request("status", map! { "name" => name }))?;
        for (key, mut value) in status.as_map().cloned().unwrap_or_default() {
            if let Value::Int(seconds) = value {
                let time = Timestamp::from_second(seconds as i64).unwrap_or_default();
                let text = strtime::format(&time_fmt, &time.to_zoned_datetime(TimeZone::system()));
                value = text.map_err(|error| Error::Invocation(format!("time_fmt: {error}")))?.into();
            }
            job.set(key, value);
        }
        Ok(job)
    }
);

fn is_on(job: &Map) -> bool {
    job.get_str("enabled").is_none_or(Value::is_truthy)
}

pub(super) fn outcome(result: bool, comment: impl Into<Value>) -> Map {
    map! { "comment" => comment.into(), "result" => result }
}
