//! The `cron` states.

use brine_value::{Map, Value, map};

use super::change::{Change, Command, Outcome, Schedule, Special, Time, Variable, Which};
use super::crontab::{self, Refusal};
use crate::accounts::arguments::Name;
use crate::accounts::database::Database;
use crate::accounts::lock::take_turn;
use crate::cmd::options::Blank;
use crate::error::Result;
use crate::file::shared::end_line;
use crate::file::source::{self, Retrieval};
use crate::file::{diff, document};
use crate::function::{Context, FromValue, Keywords, Line, Plan, Report, Unsupported, states};

/// The argument `identifier`, which by default is the command.
enum Identifier {
    Command,
    Given(Option<Line>),
}

states!(
    /// Puts a command in a user's crontab. With an `identifier`, the command can change without leaving the old
    /// job behind. A time may be `random`, and `special` is one such as `@reboot` in place of all five.
    #[state("cron.present")]
    fn present(
        cx: &mut Context,
        name: Command,
        #[default_to("root")] user: Name,
        #[default_to("*")] minute: Time,
        #[default_to("*")] hour: Time,
        #[default_to("*")] daymonth: Time,
        #[default_to("*")] month: Time,
        #[default_to("*")] dayweek: Time,
        comment: Option<String>,
        #[default_to(false)] commented: Option<bool>,
        #[default_to(false)] identifier: Identifier,
        special: Option<Special>,
    ) -> Result<Plan> {
        let when =
            special.map_or(Schedule::Times([minute, hour, daymonth, month, dayweek]), Schedule::Special);
        let (cmd, which) = (name.0.clone(), identifier.of(name));
        plan(cx, "Cron", cmd, user, Change::SetJob { which, when, comment, is_disabled: commented })
    }

    /// Takes a job out of a user's crontab. One at a time such as `@reboot` needs that time as `special`.
    #[state("cron.absent")]
    fn absent(
        cx: &mut Context,
        name: Command,
        #[default_to("root")] user: Name,
        #[default_to(false)] identifier: Identifier,
        special: Option<Special>,
        // So that `present` can be changed to `absent` with its times left in place.
        _ignored: Keywords,
    ) -> Result<Plan> {
        let (cmd, which) = (name.0.clone(), identifier.of(name));
        let change = match special {
            Some(_) => Change::RemoveSpecial(which, special),
            None => Change::RemoveTimed(which, Default::default()),
        };
        plan(cx, "Cron", cmd, user, change)
    }

    /// Sets an environment variable for a user's managed jobs.
    #[state("cron.env_present")]
    fn env_present(
        cx: &mut Context,
        name: Variable,
        value: Option<Line>,
        #[default_to("root")] user: Name,
    ) -> Result<Plan> {
        plan(cx, "Cron env", name.0.clone(), user, Change::SetVariable(name, value))
    }

    /// Takes an environment variable out of a user's crontab.
    #[state("cron.env_absent")]
    fn env_absent(cx: &mut Context, name: Variable, #[default_to("root")] user: Name) -> Result<Plan> {
        plan(cx, "Cron env", name.0.clone(), user, Change::RemoveVariable(name))
    }

    /// Makes a user's whole crontab that of the source `name`. With `replace=False`, only if they have none.
    #[state("cron.file")]
    fn file(
        cx: &mut Context,
        name: Value,
        retrieval: Retrieval,
        #[default_to("root")] user: Name,
        template: Blank<String>,
        context: Option<Value>,
        #[default_to(true)] replace: bool,
        defaults: Option<Value>,
        _backup: Unsupported,
        others: Keywords,
    ) -> Result<Plan> {
        // Under test=True, an earlier state may be about to create the user.
        if !cx.is_test && Database::default().user(&user)?.is_none() {
            return Ok(Plan::failed(format!("Could not identify group for user {user}")));
        }
        let old = crontab::read(cx, &user)?;
        if !replace && !old.is_empty() {
            return Ok(Plan::unchanged(format!("User {user} already has a crontab. No changes made")));
        }
        let source = retrieval.locate(cx, &name, "")?;
        let mut new = match &template.0 {
            Some(template) => {
                let mut variables = map! { "source" => name, "user" => &*user };
                variables.extend(others.0);
                variables.extend(source::variables(defaults.as_ref(), context.as_ref())?);
                source.render(cx, template, variables)?
            }
            None => document::read(&source.fetch(cx)?)?,
        };
        end_line(&mut new);
        if new == old {
            return Ok(Plan::unchanged(format!("Crontab for user {user} is in the correct state")));
        }
        // Salt shows a missing crontab as one empty line.
        let shown = String::from_utf8_lossy(if old.is_empty() && new != b"\n" { b"\n" } else { &old });
        let diff = diff::of_texts(&shown, &String::from_utf8_lossy(&new));
        let comment = format!("The following values are set to be changed:\ndiff: {diff}\n");
        Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| {
            let _turn = take_turn(cx)?;
            Ok(match crontab::install(cx, &user, &new)? {
                None => Report::done(format!("Crontab for user {user} was updated"), map! { "diff" => diff }),
                Some(Refusal(complaint)) => Report::failed(
                    format!("Unable to update user {user} crontab. Error: {complaint}"),
                    Map::new(),
                ),
            })
        }))
    }
);

fn plan(cx: &Context, kind: &str, name: String, user: Name, change: Change) -> Result<Plan> {
    let subject = format!("{kind} {name}");
    let verb = match change.apply(&mut crontab::table(cx, &user)?) {
        Outcome::Absent if cx.is_test => return Ok(Plan::unchanged(format!("{subject} is absent"))),
        found @ (Outcome::Present | Outcome::Absent) => {
            return Ok(Plan::Settled(report(found, &subject, &name, &user)));
        }
        Outcome::New => "added",
        other => other.word(),
    };
    Ok(Plan::change(Report::pending(format!("{subject} is set to be {verb}"), Map::new()), move |cx| {
        Ok(match crontab::edit(cx, &user, |table| change.apply(table))? {
            Ok(outcome) => report(outcome, &subject, &name, &user),
            Err(Refusal(complaint)) => Report::failed(
                format!("{subject} for user {user} failed to commit with error \n{complaint}"),
                Map::new(),
            ),
        })
    }))
}

fn report(outcome: Outcome, subject: &str, name: &str, Name(user): &Name) -> Report {
    let comment = match outcome {
        Outcome::Present | Outcome::Absent => {
            return Report::done(format!("{subject} already {}", outcome.word()), Map::new());
        }
        Outcome::New => format!("{subject} added to {user}'s crontab"),
        Outcome::Updated => format!("{subject} updated"),
        Outcome::Removed => format!("{subject} removed from {user}'s crontab"),
    };
    Report::done(comment, map! { user.as_str() => name })
}

impl Identifier {
    fn of(self, cmd: Command) -> Which {
        let identifier = if let Self::Given(given) = self { given } else { Some(Line(cmd.0.clone())) };
        Which::new(cmd, identifier)
    }
}

impl FromValue for Identifier {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        if matches!(value, Value::Bool(false)) {
            Ok(Self::Command)
        } else {
            Option::from_value(value).map(Self::Given)
        }
    }
}
