//! Returns and events as JSON text, spelled as Python spells it.

use std::borrow::Cow;

use brine_value::{Map, Value, json, map};

use crate::Event;

/// Salt's word for a value that had to be left out.
pub const TRIMMED: &str = "VALUE_TRIMMED";

pub fn text(value: &Value) -> String {
    json::dump(&mended(value, plain), &json::Style::default())
}

pub fn ascii(value: &Value) -> String {
    json::dump(&mended(value, plain), &json::Style { ensure_ascii: true, ..Default::default() })
}

pub fn of_return(fields: &Map) -> String {
    text(&fields.clone().into())
}

pub fn of_event(event: &Event) -> String {
    text(&map! { "data" => event.data.clone(), "tag" => event.tag.as_str() }.into())
}

pub fn field<'a>(fields: &'a Map, name: &str) -> &'a Value {
    fields.get_str(name).unwrap_or(&Value::Null)
}

/// A return without the parts that can be large.
pub fn trimmed(fields: &Map) -> Map {
    let mut fields = fields.clone();
    fields.extend(map! { "return" => TRIMMED, "fun_args" => vec![TRIMMED] });
    fields
}

/// As JSON can hold it, which has no bytes and no number that is not finite. Most values need no copy.
pub fn mended(value: &Value, replace: Replace) -> Cow<'_, Value> {
    if is_sound(value, replace) { Cow::Borrowed(value) } else { Cow::Owned(copy(value, replace)) }
}

fn copy(value: &Value, replace: Replace) -> Value {
    match value {
        Value::Float(number) if !number.is_finite() => json::dump(value, &json::Style::default()).into(),
        Value::List(items) => items.iter().map(|item| copy(item, replace)).collect(),
        Value::Map(map) => {
            Value::Map(map.iter().map(|(key, item)| (copy(key, replace), copy(item, replace))).collect())
        }
        leaf => replace(leaf).unwrap_or_else(|| leaf.clone()),
    }
}

/// Gives a text for bytes, and for any other leaf that the destination refuses.
type Replace = fn(&Value) -> Option<Value>;

fn is_sound(value: &Value, replace: Replace) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::List(items) => items.iter().all(|item| is_sound(item, replace)),
        Value::Map(map) => map.iter().all(|(key, item)| is_sound(key, replace) && is_sound(item, replace)),
        leaf => replace(leaf).is_none(),
    }
}

fn plain(leaf: &Value) -> Option<Value> {
    let Value::Bytes(bytes) = leaf else { return None };
    Some(str::from_utf8(bytes).map_or_else(|_| leaf.repr().into(), Value::from))
}
