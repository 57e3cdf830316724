//! The `schedule` states.

use super::changes::{Keeping, Schedule, build};
use super::is_on;
use crate::error::Result;
use crate::function::{Context, Keywords, Plan, states};

states!(
    /// Ensures that a job is in the schedule, with the settings that `schedule.add` takes.
    #[state("schedule.present")]
    fn present(cx: &mut Context, name: String, keeping: Keeping, job: Keywords) -> Result<Plan> {
        let schedule = Schedule::read(cx, keeping)?;
        Ok(build(cx, &name, job.0).map_or_else(Plan::failed, |job| match schedule.job(&name) {
            Some(_) => schedule.modify(&name, job, format!("Modifying job {name} in schedule")),
            None => schedule.add(&name, job, format!("Adding new job {name} to schedule")),
        }))
    }

    /// Ensures that a job is not in the schedule.
    #[state("schedule.absent")]
    fn absent(cx: &mut Context, name: String, keeping: Keeping, _job: Keywords) -> Result<Plan> {
        let schedule = Schedule::read(cx, keeping)?;
        Ok(match schedule.job(&name) {
            Some(_) => schedule.delete(&name, format!("Removed job {name} from schedule")),
            None => not_present(&name),
        })
    }

    /// Ensures that a job is enabled, if it is in the schedule.
    #[state("schedule.enabled")]
    fn enabled(cx: &mut Context, name: String, keeping: Keeping, _job: Keywords) -> Result<Plan> {
        Ok(switch(Schedule::read(cx, keeping)?, &name, true))
    }

    /// Ensures that a job is disabled, if it is in the schedule.
    #[state("schedule.disabled")]
    fn disabled(cx: &mut Context, name: String, keeping: Keeping, _job: Keywords) -> Result<Plan> {
        Ok(switch(Schedule::read(cx, keeping)?, &name, false))
    }
);

fn switch(schedule: Schedule, name: &str, is_wanted: bool) -> Plan {
    let done = format!("{} job {name} from schedule", if is_wanted { "Enabled" } else { "Disabled" });
    match schedule.job(name) {
        Some(job) if is_on(&job) == is_wanted => Plan::unchanged(format!("Job {name} in correct state")),
        Some(_) => schedule.switch_job(name, is_wanted, done),
        None => not_present(name),
    }
}

fn not_present(name: &str) -> Plan {
    Plan::unchanged(format!("Job {name} not present in schedule"))
}
