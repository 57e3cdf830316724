//! Finding things in nested data.

use brine_value::args::yamlify;
use brine_value::{Map, Value};

/// Salt's `traverse_dict_and_list`: follows `a:b:0` through dictionaries and lists.
pub fn find<'a>(root: &'a Map, path: &str, delimiter: &str) -> Option<&'a Value> {
    let mut steps = path.split(delimiter);
    let first = in_map(root, steps.next()?)?;
    steps.try_fold(first, |value, step| match value {
        Value::Map(map) => in_map(map, step),
        Value::List(items) => in_list(items, step),
        _ => None,
    })
}

fn in_map<'a>(map: &'a Map, step: &str) -> Option<&'a Value> {
    map.get_str(step).or_else(|| map.get(&yamlify(step)))
}

/// A key of a dictionary in the list comes before an index.
fn in_list<'a>(items: &'a [Value], step: &str) -> Option<&'a Value> {
    let mut maps = items.iter().filter_map(Value::as_map);
    let Ok(index) = step.trim().parse::<i64>() else {
        return maps.find_map(|map| map.get_str(step));
    };
    maps.find_map(|map| map.get(&Value::from(index))).or_else(|| {
        let from_start = if index < 0 { index + i64::try_from(items.len()).ok()? } else { index };
        items.get(usize::try_from(from_start).ok()?)
    })
}
