//! The changes that can be made to a crontab.

use std::ops::RangeInclusive;

use brine_value::Value;

use super::table::{Job, Table, When, is_variable_name, normal_comment};
use crate::function::{FromValue, Line};

type Parsed<T> = Result<T, &'static str>;

pub enum Change {
    SetJob { which: Which, when: Schedule, comment: Option<String>, is_disabled: Option<bool> },
    RemoveTimed(Which, [Option<Time>; 5]),
    RemoveSpecial(Which, Option<Special>),
    SetVariable(Variable, Option<Line>),
    RemoveVariable(Variable),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Present,
    New,
    Updated,
    Absent,
    Removed,
}

/// A job is known by its identifier, or if it has none, by its command.
pub struct Which {
    cmd: String,
    identifier: Option<String>,
}

pub enum Schedule {
    Times([Time; 5]),
    Special(Special),
}

pub enum Time {
    Exactly(String),
    /// `random`, or a range such as `10:20`. It is drawn once, and then kept.
    Random(Option<RangeInclusive<u8>>),
}

pub struct Special(String);

pub struct Variable(pub String);

/// One line, without the space around it.
pub struct Command(pub String);

impl Change {
    pub fn apply(&self, table: &mut Table) -> Outcome {
        match self {
            Self::SetJob { which, when, comment, is_disabled } => {
                let found = which.find(table, |_| true).map(|(position, job)| (position, job.clone()));
                let old = found.as_ref().map(|(_, job)| job);
                let job = Job {
                    when: when.settle(old.map(|old| &old.when)),
                    cmd: which.cmd.clone(),
                    identifier: which.identifier.clone(),
                    comment: comment.as_deref().map(normal_comment).or_else(|| old?.comment.clone()),
                    is_disabled: is_disabled.unwrap_or(old.is_some_and(|old| old.is_disabled)),
                };
                if old == Some(&job) {
                    return Outcome::Present;
                }
                let outcome = if remove(table, found.map(|it| it.0)) == Outcome::Removed {
                    Outcome::Updated
                } else {
                    Outcome::New
                };
                table.add_job(job);
                outcome
            }
            Self::RemoveTimed(which, times) => {
                let is_meant = |job: &Job| match &job.when {
                    When::Times(old) => {
                        times.iter().zip(old).all(|(time, old)| time.as_ref().is_none_or(|it| it.allows(old)))
                    }
                    When::Special(_) => false,
                };
                remove(table, which.find(table, is_meant).map(|(position, _)| position))
            }
            Self::RemoveSpecial(which, special) => {
                let is_meant = |job: &Job| matches!(&job.when, When::Special(old) if special.as_ref().is_none_or(|it| it.0 == *old));
                remove(table, which.find(table, is_meant).map(|(position, _)| position))
            }
            Self::SetVariable(Variable(name), value) => {
                let value = value.as_deref().map(str::trim).filter(|it| !it.is_empty()).unwrap_or("\"\"");
                let old: Vec<_> =
                    table.variables().filter(|(old, _)| old == name).map(|(_, it)| it.trim()).collect();
                if !old.is_empty() && old.iter().all(|old| *old == value) {
                    return Outcome::Present;
                }
                let was_there = table.remove_variable(name);
                table.add_variable(name, value);
                if was_there { Outcome::Updated } else { Outcome::New }
            }
            Self::RemoveVariable(Variable(name)) if table.remove_variable(name) => Outcome::Removed,
            Self::RemoveVariable(_) => Outcome::Absent,
        }
    }
}

fn remove(table: &mut Table, position: Option<usize>) -> Outcome {
    let Some(position) = position else { return Outcome::Absent };
    table.remove_job(position);
    Outcome::Removed
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Present => "present",
            Self::New => "new",
            Self::Updated => "updated",
            Self::Absent => "absent",
            Self::Removed => "removed",
        }
    }
}

impl Which {
    pub fn new(Command(cmd): Command, identifier: Option<Line>) -> Self {
        Self { cmd, identifier: identifier.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()) }
    }

    fn find<'a>(&self, table: &'a Table, is_meant: impl Fn(&Job) -> bool) -> Option<(usize, &'a Job)> {
        let jobs = || table.jobs().filter(|(_, job)| is_meant(job));
        let identified =
            jobs().find(|(_, job)| job.identifier.is_some() && job.identifier == self.identifier);
        identified.or_else(|| jobs().find(|(_, job)| job.identifier.is_none() && job.cmd == self.cmd))
    }
}

impl Schedule {
    fn settle(&self, old: Option<&When>) -> When {
        // The days are those that every month has.
        const RANGES: [RangeInclusive<u8>; 5] = [0..=59, 0..=23, 1..=28, 1..=12, 0..=6];
        let times = match self {
            Self::Special(Special(special)) => return When::Special(special.clone()),
            Self::Times(times) => times,
        };
        When::Times(std::array::from_fn(|index| match (&times[index], old) {
            (time, Some(When::Times(old))) if time.allows(&old[index]) => old[index].clone(),
            (Time::Exactly(text), _) => text.clone(),
            (Time::Random(range), _) => {
                fastrand::u8(range.as_ref().unwrap_or(&RANGES[index]).clone()).to_string()
            }
        }))
    }
}

impl Time {
    fn allows(&self, old: &str) -> bool {
        match self {
            Self::Exactly(text) => text == old,
            Self::Random(None) => old != "*",
            Self::Random(Some(range)) => old.parse().is_ok_and(|old| range.contains(&old)),
        }
    }
}

impl FromValue for Time {
    fn from_value(value: Value) -> Parsed<Self> {
        const EXPECTED: &str =
            "a field of a crontab such as */5, or random, or a range to draw from such as '0:30'";
        let text = String::from_value(value)?.trim().to_lowercase();
        if let Some((from, to)) = text.split_once(':') {
            let (from, to): (u8, u8) = from.parse().ok().zip(to.parse().ok()).ok_or(EXPECTED)?;
            return Ok(Self::Random(Some(from.min(to)..=from.max(to))));
        }
        let is_valid =
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "*/,-~".contains(c));
        is_valid
            .then_some(if text == "random" { Self::Random(None) } else { Self::Exactly(text) })
            .ok_or(EXPECTED)
    }
}

impl FromValue for Special {
    fn from_value(value: Value) -> Parsed<Self> {
        let text = String::from_value(value)?;
        let is_valid =
            text.strip_prefix('@').is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
        is_valid.then_some(Self(text)).ok_or("a time such as @hourly or @reboot")
    }
}

impl FromValue for Variable {
    fn from_value(value: Value) -> Parsed<Self> {
        let name = Line::from_value(value)?.trim().to_owned();
        is_variable_name(&name).then_some(Self(name)).ok_or("that of an environment variable")
    }
}

impl FromValue for Command {
    fn from_value(value: Value) -> Parsed<Self> {
        let cmd = Line::from_value(String::from_value(value)?.trim().into())?.0;
        (!cmd.is_empty() && !cmd.starts_with('=')).then_some(Self(cmd)).ok_or("a command")
    }
}
