//! Reads keys as the types they must have.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use brine_target::{Glob, Nodegroups};
use brine_value::Value;

use super::options::Options;
use crate::problem::{Problem, Report, suggestion};

/// A hundred years: any clock can add it.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const LOG_LEVELS: [&str; 10] =
    ["all", "garbage", "trace", "debug", "profile", "info", "warning", "error", "critical", "quiet"];

/// Each method gives `None` for a key that is not set, and for a wrong one, which it reports.
pub(super) struct Settings<'a> {
    options: &'a Options,
    /// The key of the dict that the keys stand in.
    block: Option<&'a str>,
    report: &'a mut Report,
}

impl<'a> Settings<'a> {
    pub fn new(options: &'a Options, report: &'a mut Report) -> Self {
        Self { options, block: None, report }
    }

    pub fn within(self, block: &'a str) -> Self {
        Self { block: Some(block), ..self }
    }

    pub fn value(&self, key: &str) -> Option<&'a Value> {
        match self.block {
            Some(block) => self.options.get(block)?.as_map()?.get_str(key).filter(|it| **it != Value::Null),
            None => self.options.get(key),
        }
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        match self.value(key)? {
            flag @ (Value::Bool(_) | Value::Int(0 | 1)) => Some(flag.is_truthy()),
            other => self.wrong_type(key, other, "true or false", "write `True` or `False`, without quotes"),
        }
    }

    /// An empty string counts as not set, as it does in Salt.
    pub fn text(&mut self, key: &str) -> Option<String> {
        match self.value(key)? {
            Value::Str(text) if text.starts_with("sdb://") => self.refuse(
                key,
                "names an sdb:// value, which Brine cannot look up",
                "write the value itself",
            ),
            Value::Str(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            number @ (Value::Int(_) | Value::Float(_)) => Some(number.to_string()),
            other => self.wrong_type(key, other, "a string", "give one value, in quotes"),
        }
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, key: &str, hint: &str) -> Option<T> {
        let text = self.text(key)?;
        text.parse().map_or_else(|error| self.refuse(key, format!("is wrong: {error}"), hint), Some)
    }

    pub fn integer<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Option<T>
    where
        T: Display + FromStr + PartialOrd,
    {
        let number = self.value(key)?.to_string().trim().parse().ok();
        number.filter(|number| range.contains(number)).or_else(|| {
            let complaint = format!("must be a whole number from {} to {}", range.start(), range.end());
            self.refuse(key, complaint, "write digits alone, with no unit")
        })
    }

    /// A number of `unit`s, which may be zero or a fraction.
    pub fn duration(&mut self, key: &str, unit: Duration) -> Option<Duration> {
        let count = self.value(key)?.to_string().trim().parse::<f64>().ok();
        let duration = count.and_then(|count| Duration::try_from_secs_f64(count * unit.as_secs_f64()).ok());
        duration.map(|duration| duration.min(MAX_DURATION)).or_else(|| {
            self.refuse(key, "must be a number that is not negative", "write digits alone, with no unit")
        })
    }

    /// A number of seconds that is at least `least`.
    pub fn period(&mut self, key: &str, least: Duration) -> Option<Duration> {
        Some(self.duration(key, Duration::from_secs(1))?).filter(|period| *period >= least).or_else(|| {
            self.refuse(key, format!("must be at least {}", least.as_secs_f64()), "it counts seconds")
        })
    }

    pub fn log_level(&mut self, key: &str) -> Option<String> {
        let level = self.text(key)?.to_lowercase();
        if LOG_LEVELS.contains(&level.as_str()) {
            return Some(level);
        }
        let hint =
            suggestion(&level, LOG_LEVELS).unwrap_or_else(|| format!("use one of {}", LOG_LEVELS.join(", ")));
        self.refuse(key, format!("has no level `{level}`"), hint)
    }

    /// One name or glob, a list of them, or `True` for all.
    pub fn globs(&mut self, key: &str) -> Option<Vec<Glob>> {
        let value = self.value(key)?;
        let glob = |item: &Value| match item {
            Value::Str(_) | Value::Int(_) | Value::Float(_) => Some(Glob::new(&item.to_string())),
            _ => None,
        };
        let globs = match value {
            Value::Bool(all) => Some(Vec::from_iter(all.then(|| Glob::new("*")))),
            _ => value.one_or_many().iter().map(glob).collect(),
        };
        globs.or_else(|| self.wrong_type(key, value, "a list of names", "write it as `[base, prod]`"))
    }

    pub fn nodegroups(&mut self) -> Nodegroups {
        Nodegroups::from_value(self.value("nodegroups").unwrap_or(&Value::Null)).unwrap_or_else(|error| {
            let hint = "write each group as `NAME: 'COMPOUND TARGET'`, or as a list of ids";
            self.report.errors.push(self.options.problem(&["nodegroups"], error.to_string(), hint));
            Nodegroups::default()
        })
    }

    /// Reports the error "`key` complaint".
    pub fn refuse<T>(&mut self, key: &str, complaint: impl Display, hint: impl Into<String>) -> Option<T> {
        self.report.errors.push(self.problem(key, complaint, hint));
        None
    }

    pub fn warn(&mut self, key: &str, complaint: impl Display, hint: impl Into<String>) {
        self.report.warnings.push(self.problem(key, complaint, hint));
    }

    /// A key that is missing from a block is reported at the block's line.
    fn problem(&self, key: &str, complaint: impl Display, hint: impl Into<String>) -> Problem {
        let Some(block) = self.block else {
            return self.options.problem(&[key], format!("`{key}` {complaint}"), hint);
        };
        let path = if self.value(key).is_some() { &[block, key][..] } else { &[block] };
        self.options.problem(path, format!("`{key}` of `{block}` {complaint}"), hint)
    }

    /// Names the type and never the value, which may be secret.
    pub fn wrong_type<T>(&mut self, key: &str, found: &Value, wanted: &str, hint: &str) -> Option<T> {
        self.refuse(key, format!("must be {wanted}, but its type is {}", found.type_name()), hint)
    }
}
