//! Replays what `tests/record/states.py` recorded from stock Salt.

use brine_value::{Map, Value, json};

use crate::minion::field;
use crate::state_runs::Site;

#[test]
fn trees_compile_and_run_as_in_stock_salt() {
    let mut differences = Vec::new();
    for line in include_str!("../recorded/states.jsonl").lines() {
        let case = json::parse(line).unwrap();
        let get = |key| case.as_map().unwrap().get_str(key);
        let site = Site::with_options(get("options").and_then(Value::as_map).cloned().unwrap_or_default());
        for root in ["files", "prod", "pillar"] {
            for (name, text) in get(root).and_then(Value::as_map).into_iter().flatten() {
                site.write(&format!("{root}/{name}"), &text.to_string());
            }
        }
        let words: Vec<_> =
            field(&case, "call").as_list().unwrap().iter().filter_map(Value::as_str).collect();
        let (ours, retcode) = site.minion.call(&words);
        let [warns, until] = ["warns", "until"].map(|key| get(key).and_then(Value::as_str));
        let has_warned = warns.is_none_or(|text| ours.to_string().contains(text));
        let common = |value| Common { dir: site.dir(), keeps_warnings: warns.is_none(), until }.of(value);
        let (ours, salts) = (common(&ours), common(field(&case, "return")));
        if ours != salts || !has_warned || *field(&case, "retcode") != retcode.into() {
            let (name, wanted) = (field(&case, "name"), field(&case, "retcode"));
            differences.push(format!("{name}\nSalt: {wanted} {salts}\nours: {retcode} {ours}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

/// Leaves out of a return what varies from run to run, and the places and hints that we add.
struct Common<'a> {
    dir: String,
    keeps_warnings: bool,
    until: Option<&'a str>,
}

impl Common<'_> {
    fn of(&self, value: &Value) -> Value {
        match value {
            Value::Str(text) => {
                let ends = ["\n  at salt://", "\nhint: "].into_iter().chain(self.until);
                let end = ends.filter_map(|end| text.find(end)).min().unwrap_or(text.len());
                text[..end].trim_end().replace(&self.dir, "@DIR@").into()
            }
            // A watching `module` state leaks these into its name.
            Value::List(items) => items
                .iter()
                .filter(|item| !matches!(item.as_str(), Some("sfun" | "__reqs__")))
                .map(|item| self.of(item))
                .collect(),
            Value::Map(map) => {
                let entry = |(key, value): (&Value, &Value)| match key.as_str() {
                    Some("warnings") if !self.keeps_warnings => None,
                    Some("start_time" | "duration" | "pid") => Some((key.clone(), Value::Null)),
                    _ => Some((self.of(key), self.of(value))),
                };
                let mut map: Map = map.iter().filter_map(entry).collect();
                map.sort_by_cached_key(|key, _| key.to_string());
                map.into()
            }
            other => other.clone(),
        }
    }
}
