//! What becomes of each key of a config file. The lists in `keys/` have one key a line, and no key twice.

use brine_value::Value;

use super::options::Options;
use crate::problem::{Report, suggestion};

pub(super) const RESTRICTION_HINT: &str =
    "remove it to run without that protection, or keep this node on Salt";

#[derive(Clone, Copy)]
enum Treatment {
    Read,
    /// It restricts access or hardens trust. Running without it would open what the operator had closed.
    Refused,
    /// It turns on a feature that Brine lacks.
    NoEffect,
    /// It tunes Salt's internals, or a feature whose main key already gets a warning.
    Ignored,
}

/// The keys that we read come first, to win a tie among suggestions.
const LISTS: [(Treatment, &str); 4] = [
    (Treatment::Read, include_str!("keys/read.txt")),
    (Treatment::Refused, include_str!("keys/refused.txt")),
    (Treatment::NoEffect, include_str!("keys/no_effect.txt")),
    (Treatment::Ignored, include_str!("keys/ignored.txt")),
];

pub(super) fn check(options: &Options, report: &mut Report) {
    for (key, value) in &options.values {
        let key = key.to_string();
        let problem = |complaint, hint: &str| options.problem(&[&key], format!("`{key}` {complaint}"), hint);
        match known().find(|(_, known)| *known == key).map(|(treatment, _)| treatment) {
            Some(Treatment::Refused) if is_in_use(&key, value) => {
                let complaint = "restricts access or hardens trust, and Brine does not implement it";
                report.errors.push(problem(complaint, RESTRICTION_HINT));
            }
            Some(Treatment::NoEffect) if is_in_use(&key, value) => {
                let hint = "Brine does not have this feature of Salt; remove the key to silence this";
                report.warnings.push(problem("has no effect", hint));
            }
            Some(_) => {}
            // Modules name their settings like `mysql.host`.
            None if key.contains('.') => {}
            None => {
                let hint = suggestion(&key, known().map(|(_, known)| known));
                let hint = hint.as_deref().unwrap_or("remove it, unless your own code reads it");
                report.warnings.push(problem("is an unknown key", hint));
            }
        }
    }
}

fn known() -> impl Iterator<Item = (Treatment, &'static str)> {
    LISTS.into_iter().flat_map(|(treatment, list)| list.lines().map(move |key| (treatment, key)))
}

/// Whether the value asks for something other than what Brine does anyway.
fn is_in_use(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("module_executors", Value::List(names)) => {
            names.iter().any(|name| name.as_str() != Some("direct_call"))
        }
        ("master_type", Value::Str(kind)) => !matches!(kind.as_str(), "str" | "failover" | "distributed"),
        ("master_job_cache", Value::Str(cache)) => cache != "local_cache",
        ("process_count_max", Value::Int(limit)) => *limit > 0,
        ("job_cache", _) => !value.is_truthy(),
        _ => value.is_truthy(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_key_is_in_two_lists() {
        let mut seen = HashSet::new();
        let repeated: Vec<_> = known().map(|(_, key)| key).filter(|key| !seen.insert(*key)).collect();
        assert_eq!(repeated, [""; 0]);
    }
}
