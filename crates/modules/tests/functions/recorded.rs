//! Replays what `tests/record/functions.py` recorded from a stock minion.

use brine_value::{Value, json};

use crate::minion::{Minion, field};

#[test]
fn returns_and_retcodes_are_those_of_a_stock_minion() {
    let recording = json::parse(include_str!("../recorded/calls.json")).unwrap();
    let minion = Minion::with_options(field(&recording, "options").as_map().unwrap().clone());
    let mut differences = Vec::new();
    for case in field(&recording, "calls").as_list().unwrap() {
        let words: Vec<_> =
            field(case, "words").as_list().unwrap().iter().filter_map(Value::as_str).collect();
        let (mut value, retcode) = minion.call(&words);
        if let Value::Map(map) = &mut value
            && map.remove_str("pid").is_some()
        {
            map.sort_by_cached_key(|key, _| key.to_string());
        }
        let same = match case.as_map().unwrap().get_str("starts") {
            Some(start) => value.to_string().starts_with(&start.to_string()),
            None => field(case, "return").as_str() == Some(&value.repr()),
        };
        if !same || *field(case, "retcode") != retcode.into() {
            differences.push(format!("Salt: {case}\nours: {} with retcode {retcode}", value.repr()));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}
