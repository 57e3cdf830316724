//! Which `file` states of the run wait for which.

use brine_value::{Map, Value};

use crate::function::Context;

/// The low chunk of the running state.
pub fn current<'a>(cx: &'a Context) -> Option<&'a Map> {
    cx.lowstate.get(cx.low_index)
}

/// The `file` states that the running one requires.
pub fn required_files<'a>(cx: &'a Context) -> impl Iterator<Item = &'a Map> {
    files(cx).filter(|other| current(cx).is_some_and(|own| waits_for(own, other, "require")))
}

/// The `file` states that require or watch the running one.
pub fn dependent_files<'a>(cx: &'a Context) -> impl Iterator<Item = &'a Map> {
    let waits = |other: &Map, own| waits_for(other, own, "require") || waits_for(other, own, "watch");
    files(cx).filter(move |other| current(cx).is_some_and(|own| waits(other, own)))
}

fn files<'a>(cx: &'a Context) -> impl Iterator<Item = &'a Map> {
    cx.lowstate.iter().filter(|chunk| chunk.get_str("state").and_then(Value::as_str) == Some("file"))
}

fn waits_for(later: &Map, earlier: &Map, requisite: &str) -> bool {
    names(later, requisite, earlier) || names(earlier, &format!("{requisite}_in"), later)
}

fn names(chunk: &Map, requisite: &str, other: &Map) -> bool {
    chunk.get_str(requisite).and_then(Value::as_list).unwrap_or_default().iter().any(|entry| {
        let target =
            entry.as_map().map_or(Some(entry), |entry| entry.get_str("file").or(entry.get_str("id")));
        target.is_some() && [other.get_str("__id__"), other.get_str("name")].contains(&target)
    })
}
