//! `cron`: users' crontabs, in the layout that Salt gives them.

mod change;
mod crontab;
pub mod states;
mod table;

use brine_value::{Map, Value, map};

use self::change::{Change, Command, Schedule, Special, Time, Variable, Which};
use self::crontab::Refusal;
use self::table::{Job, When};
use super::arguments::Name;
use super::attempt::Attempt;
use crate::cmd::options::Blank;
use crate::error::Result;
use crate::function::{Context, Line, functions};
use crate::process::Output;

functions!(
    /// Gives a user's crontab as text.
    ///
    /// CLI Example: `salt '*' cron.raw_cron root`
    #[function("cron.raw_cron", Reads)]
    fn raw_cron(cx: &mut Context, user: Name) -> Result<String> {
        Ok(String::from_utf8_lossy(&crontab::read(cx, &user)?).into_owned())
    }

    /// Gives a user's managed jobs and variables, and as `pre` the lines above them.
    ///
    /// CLI Example: `salt '*' cron.list_tab root`
    #[function("cron.list_tab" | "cron.ls", Reads)]
    fn list_tab(cx: &mut Context, user: Name) -> Result<Map> {
        let table = crontab::table(cx, &user)?;
        let jobs = |is_special| -> Value {
            table
                .jobs()
                .filter(|(_, job)| job.is_special() == is_special)
                .map(|(_, job)| describe(job))
                .collect()
        };
        let env: Value =
            table.variables().map(|(name, value)| map! { "name" => name, "value" => value }).collect();
        Ok(map! { "pre" => table.head(), "crons" => jobs(false), "special" => jobs(true), "env" => env })
    }

    /// Gives the managed job with this identifier, or else this command. False if there is none.
    ///
    /// CLI Example: `salt '*' cron.get_entry root identifier=backup`
    #[function("cron.get_entry", Reads)]
    fn get_entry(
        cx: &mut Context,
        user: Name,
        identifier: Blank<String>,
        cmd: Blank<String>,
    ) -> Result<Value> {
        let is_meant = |job: &Job| match &identifier.0 {
            Some(_) => job.identifier == identifier.0,
            None => Some(&job.cmd) == cmd.0.as_ref(),
        };
        let table = crontab::table(cx, &user)?;
        Ok(table.jobs().find(|(_, job)| is_meant(job)).map_or(false.into(), |(_, job)| describe(job).into()))
    }

    /// Adds or changes a job. A time may be `random`. Gives `new`, `updated`, `present`, or cron's complaint.
    ///
    /// CLI Example: `salt '*' cron.set_job root 0 3 '*' '*' '*' /usr/local/bin/backup`
    #[function("cron.set_job", Changes)]
    fn set_job(
        cx: &mut Context,
        user: Name,
        minute: Time,
        hour: Time,
        daymonth: Time,
        month: Time,
        dayweek: Time,
        cmd: Command,
        #[default_to(false)] commented: Option<bool>,
        comment: Option<String>,
        identifier: Blank<Line>,
    ) -> Result<String> {
        let (which, when) =
            (Which::new(cmd, identifier.0), Schedule::Times([minute, hour, daymonth, month, dayweek]));
        make(cx, &user, &Change::SetJob { which, when, comment, is_disabled: commented })
    }

    /// Adds or changes a job that runs at a time such as `@reboot`.
    ///
    /// CLI Example: `salt '*' cron.set_special root @hourly /usr/local/bin/sync`
    #[function("cron.set_special", Changes)]
    fn set_special(
        cx: &mut Context,
        user: Name,
        special: Special,
        cmd: Command,
        #[default_to(false)] commented: Option<bool>,
        comment: Option<String>,
        identifier: Blank<Line>,
    ) -> Result<String> {
        let (which, when) = (Which::new(cmd, identifier.0), Schedule::Special(special));
        make(cx, &user, &Change::SetJob { which, when, comment, is_disabled: commented })
    }

    /// Removes a job, if it has the times that are given. Gives `removed` or `absent`.
    ///
    /// CLI Example: `salt '*' cron.rm_job root /usr/local/bin/backup`
    #[function("cron.rm_job" | "cron.rm", Changes)]
    fn rm_job(
        cx: &mut Context,
        user: Name,
        cmd: Command,
        minute: Option<Time>,
        hour: Option<Time>,
        daymonth: Option<Time>,
        month: Option<Time>,
        dayweek: Option<Time>,
        identifier: Blank<Line>,
    ) -> Result<String> {
        make(
            cx,
            &user,
            &Change::RemoveTimed(Which::new(cmd, identifier.0), [minute, hour, daymonth, month, dayweek]),
        )
    }

    /// Removes a job that runs at a time such as `@reboot`.
    ///
    /// CLI Example: `salt '*' cron.rm_special root /usr/local/bin/sync`
    #[function("cron.rm_special", Changes)]
    fn rm_special(
        cx: &mut Context,
        user: Name,
        cmd: Command,
        special: Option<Special>,
        identifier: Blank<Line>,
    ) -> Result<String> {
        make(cx, &user, &Change::RemoveSpecial(Which::new(cmd, identifier.0), special))
    }

    /// Sets an environment variable for a user's managed jobs.
    ///
    /// CLI Example: `salt '*' cron.set_env root MAILTO ops@example.com`
    #[function("cron.set_env", Changes)]
    fn set_env(cx: &mut Context, user: Name, name: Variable, value: Option<Line>) -> Result<String> {
        make(cx, &user, &Change::SetVariable(name, value))
    }

    /// Removes an environment variable from a user's crontab.
    ///
    /// CLI Example: `salt '*' cron.rm_env root MAILTO`
    #[function("cron.rm_env", Changes)]
    fn rm_env(cx: &mut Context, user: Name, name: Variable) -> Result<String> {
        make(cx, &user, &Change::RemoveVariable(name))
    }

    /// Replaces a user's whole crontab by a file on the minion.
    ///
    /// CLI Example: `salt '*' cron.write_cron_file root /root/crontab`
    #[function("cron.write_cron_file", Changes)]
    fn write_cron_file(cx: &mut Context, user: Name, path: String) -> Result<Attempt> {
        Ok(install_file(cx, &user, &path)?.into())
    }

    /// Does what `cron.write_cron_file` does, and gives the exit code and output of `crontab`.
    ///
    /// CLI Example: `salt '*' cron.write_cron_file_verbose root /root/crontab`
    #[function("cron.write_cron_file_verbose", Changes)]
    fn write_cron_file_verbose(cx: &mut Context, user: Name, path: String) -> Result<Map> {
        let Output { code, stdout, stderr, .. } = install_file(cx, &user, &path)?;
        Ok(map! { "retcode" => code, "stdout" => stdout, "stderr" => stderr })
    }
);

fn make(cx: &Context, user: &Name, change: &Change) -> Result<String> {
    let outcome = crontab::edit(cx, user, |table| change.apply(table))?;
    Ok(outcome.map_or_else(|Refusal(complaint)| complaint, |outcome| outcome.word().into()))
}

fn install_file(cx: &Context, user: &Name, path: &str) -> Result<Output> {
    crontab::tool(user)?.operands([path]).run(cx)
}

fn describe(job: &Job) -> Map {
    let mut entry = match job.when.clone() {
        When::Times(times) => {
            ["minute", "hour", "daymonth", "month", "dayweek"].into_iter().zip(times).collect()
        }
        When::Special(special) => map! { "spec" => special },
    };
    entry.extend(map! {
        "identifier" => job.identifier.as_deref(),
        "cmd" => job.cmd.as_str(),
        "comment" => job.comment.as_deref(),
        "commented" => job.is_disabled,
    });
    entry
}
