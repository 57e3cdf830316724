//! Returns and events as JSON text, spelled as Python spells it.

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
    json::dump(&mended_dict(fields, plain), &json::Style::default())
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

/// A copy that JSON can hold. It has no number that is not finite, and no bytes, which `mend_leaf` sees to.
pub fn mended(value: &Value, mend_leaf: fn(&Value) -> Value) -> Value {
    match value {
        Value::Float(number) if !number.is_finite() => json::dump(value, &json::Style::default()).into(),
        Value::List(items) => items.iter().map(|item| mended(item, mend_leaf)).collect(),
        Value::Map(dict) => mended_dict(dict, mend_leaf),
        leaf => mend_leaf(leaf),
    }
}

pub fn mended_dict(dict: &Map, mend_leaf: fn(&Value) -> Value) -> Value {
    Value::Map(dict.iter().map(|(key, value)| (mended(key, mend_leaf), mended(value, mend_leaf))).collect())
}

fn plain(leaf: &Value) -> Value {
    match leaf {
        Value::Bytes(bytes) => str::from_utf8(bytes).map_or_else(|_| leaf.repr().into(), Value::from),
        other => other.clone(),
    }
}
