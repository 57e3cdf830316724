//! What becomes of each key of a config file. The lists in `keys/` have no key twice, and these lines:
//!
//! | Line | Meaning |
//! |---|---|
//! | `KEY` | A key. One that Brine lacks is harmless while it is false or empty. |
//! | `KEY: [VALUE, …]` | A key that is harmless only at these values. `false` stands for anything false or empty. |
//! | `  KEY` | It tunes the unindented key above, and matters only while that one does. |
//! | `# NOTE` | What to tell the operator of the keys below, up to the next empty line |
//! | `[READER]` | In `read.txt`: who reads the keys below |

use brine_value::{Map, Value, yaml};

use super::options::Options;
use crate::problem::{Report, suggestion};

pub(super) const RESTRICTION_HINT: &str =
    "remove it to run without that protection, or keep this node on Salt";
/// Part of every message about a restriction that is not enforced.
pub(super) const RESTRICTS: &str = "restricts access";

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Treatment {
    Read(Reader),
    /// It restricts access or hardens trust. Running without it would open what the operator had closed.
    Refused,
    /// It turns on a feature that Brine lacks.
    NoEffect,
    /// It tunes Salt's internals.
    Ignored,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Reader {
    /// A relay from `master`, and jobs from `minion`.
    Both,
    /// Every node, from the file of its role.
    Node,
    /// A relay, from the file of its role.
    Relay,
    /// A master, from the file of its role.
    Top,
    /// A relay, from `master` alone.
    Master,
    /// The same, if it serves stock minions.
    Stock,
    /// A node that runs jobs, from `minion` alone.
    Minion,
}

/// The keys that we read come first, to win a tie among suggestions.
const LISTS: [(Treatment, &str); 4] = [
    (Treatment::Read(Reader::Both), include_str!("keys/read.txt")),
    (Treatment::Refused, include_str!("keys/refused.txt")),
    (Treatment::NoEffect, include_str!("keys/no_effect.txt")),
    (Treatment::Ignored, include_str!("keys/ignored.txt")),
];

const READERS: [(&str, Reader); 6] = [
    ("[node]", Reader::Node),
    ("[relay]", Reader::Relay),
    ("[top]", Reader::Top),
    ("[master]", Reader::Master),
    ("[stock]", Reader::Stock),
    ("[minion]", Reader::Minion),
];

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub key: &'static str,
    pub treatment: Treatment,
    pub note: &'static str,
    /// The key whose feature it tunes.
    pub tunes: Option<&'static str>,
    /// A YAML list.
    harmless: &'static str,
}

impl Known {
    pub fn find(key: &str) -> Option<Self> {
        known().find(|known| known.key == key)
    }

    /// Whether `options` asks by this key for something other than what Brine does anyway.
    pub fn is_in_use(&self, options: &Map) -> bool {
        let value = match options.get_str(self.key) {
            None | Some(Value::Null) => return false,
            // Salt's blocks for `metrics` and `tracing` have a switch.
            Some(Value::Map(block)) if block.get_str("enabled") == Some(&false.into()) => return false,
            Some(value) => value,
        };
        let harmless = yaml::load(self.harmless).unwrap_or_default();
        let harmless = harmless.as_list().unwrap_or_default();
        !(harmless.contains(value) || !value.is_truthy() && harmless.contains(&false.into()))
    }
}

pub(super) fn check(options: &Options, report: &mut Report) {
    for (key, _) in &options.values {
        let key = key.to_string();
        let problem = |complaint, hint: &str| options.problem(&[&key], format!("`{key}` {complaint}"), hint);
        match Known::find(&key) {
            Some(known) if known.tunes.is_some() => {}
            Some(known) => match known.treatment {
                Treatment::Refused if known.is_in_use(&options.values) => {
                    let complaint = format!("{RESTRICTS} or hardens trust, and Brine does not implement it");
                    report.errors.push(problem(complaint, known.note));
                }
                Treatment::NoEffect if known.is_in_use(&options.values) => {
                    report.warnings.push(problem("has no effect".into(), known.note));
                }
                _ => {}
            },
            // Modules name their settings like `redis.host`.
            None if key.contains('.') => {}
            None => {
                let hint = nearest(&key).unwrap_or("remove it, unless your own code reads it".into());
                report.warnings.push(problem("is an unknown key".into(), &hint));
            }
        }
    }
}

/// Whether it is a returner's setting behind a name of the operator's, as `audit.mysql.host` is.
pub(super) fn is_alternative(key: &str) -> bool {
    let sections = ["mysql", "rawfile_json", "redis", "returner", "syslog", "webhook"];
    key.split_once('.').is_some_and(|(_, setting)| {
        sections.contains(&setting.split('.').next().unwrap_or_default()) && Known::find(setting).is_some()
    })
}

/// Asks "did you mean" of the nearest known key.
pub(super) fn nearest(key: &str) -> Option<String> {
    suggestion(key, known().map(|known| known.key))
}

fn known() -> impl Iterator<Item = Known> {
    LISTS.into_iter().flat_map(|(mut treatment, list)| {
        let (mut note, mut main_key) = ("", "");
        list.lines().filter_map(move |line| {
            if line.is_empty() || line.starts_with('#') {
                note = line.trim_start_matches(['#', ' ']);
                return None;
            }
            if let Some((_, reader)) = READERS.iter().find(|(heading, _)| *heading == line) {
                treatment = Treatment::Read(*reader);
                return None;
            }
            let (key, harmless) =
                line.trim_start().split_once(": ").unwrap_or((line.trim_start(), "[false]"));
            let tunes = line.starts_with(' ').then_some(main_key);
            main_key = tunes.unwrap_or(key);
            Some(Known { key, treatment, note, tunes, harmless })
        })
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_key_is_listed_once_and_says_why_unless_it_is_read() {
        let mut seen = HashSet::new();
        for Known { key, treatment, note, harmless, .. } in known() {
            assert!(seen.insert(key), "{key} is listed twice");
            assert!(key.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c)), "{key}");
            assert!(matches!(treatment, Treatment::Read(_)) || !note.is_empty(), "{key} has no note");
            assert!(matches!(yaml::load(harmless), Ok(Value::List(_))), "{key}: {harmless}");
        }
    }
}
