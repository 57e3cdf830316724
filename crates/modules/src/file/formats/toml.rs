//! TOML, laid out as by Python's `toml` package, so that a move from Salt rewrites no file.

use std::collections::VecDeque;

use brine_value::{Map, Value, json};
use toml::de::{DeTable, DeValue};

use super::failure;
use crate::error::Result;
use crate::file::outcome::refuse;

/// Tables that are yet to be written, by their dotted names.
type Tables<'a> = VecDeque<(String, &'a Map)>;

pub fn write(root: &Map) -> Result<String> {
    let mut pending = Tables::new();
    let mut text = body(root, "", &mut pending)?;
    while let Some((name, table)) = pending.pop_front() {
        let own = body(table, &name, &mut pending)?;
        if needs_header(&own, table) {
            let gap = if text.is_empty() || text.ends_with("\n\n") { "" } else { "\n" };
            text += &format!("{gap}[{name}]\n{own}");
        }
    }
    Ok(text)
}

/// A table that holds only tables is implied by their names.
fn needs_header(body: &str, table: &Map) -> bool {
    !body.is_empty() || table.values().all(|value| value.as_map().is_none())
}

/// A table's plain values, and then its arrays of tables. TOML has no null, so such a key is left out.
fn body<'a>(table: &'a Map, name: &str, pending: &mut Tables<'a>) -> Result<String> {
    let (mut values, mut arrays) = (String::new(), String::new());
    for (key, value) in table {
        let inner_name = format!("{name}{}{}", if name.is_empty() { "" } else { "." }, key_text(key));
        match value {
            Value::Null => {}
            Value::Map(inner) => pending.push_back((inner_name, inner)),
            Value::List(items) if !items.is_empty() && items.iter().all(|it| it.as_map().is_some()) => {
                for item in items.iter().filter_map(Value::as_map) {
                    arrays += &array_item(item, &inner_name)?;
                }
            }
            _ => values += &format!("{} = {}\n", key_text(key), inline(value)?),
        }
    }
    Ok(values + &arrays)
}

fn array_item(item: &Map, name: &str) -> Result<String> {
    let mut pending = Tables::new();
    let own = body(item, name, &mut pending)?;
    let mut text =
        if own.starts_with('[') { format!("[[{name}]]\n\n{own}") } else { format!("[[{name}]]\n{own}\n") };
    while let Some((name, table)) = pending.pop_front() {
        let own = body(table, &name, &mut pending)?;
        if needs_header(&own, table) {
            text += &format!("[{name}]\n{own}");
        }
    }
    Ok(text)
}

fn inline(value: &Value) -> Result<String> {
    Ok(match value {
        Value::Bool(flag) => flag.to_string(),
        Value::Int(_) | Value::Float(_) => value.to_string().replace("e+0", "e+").replace("e-0", "e-"),
        Value::Str(text) => quoted(text),
        Value::List(items) => {
            let items = items.iter().map(|item| Ok(format!(" {},", inline(item)?)));
            format!("[{}]", items.collect::<Result<String>>()?)
        }
        Value::Map(table) => {
            let pairs =
                table.iter().map(|(key, value)| Ok(format!("{} = {}", key_text(key), inline(value)?)));
            format!("{{ {} }}", pairs.collect::<Result<Vec<_>>>()?.join(", "))
        }
        Value::Null | Value::Bytes(_) => refuse!("TOML cannot hold a value of type {}", value.type_name()),
    })
}

fn key_text(key: &Value) -> String {
    let key = key.to_string();
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { key } else { quoted(&key) }
}

/// JSON's escapes are TOML's too, but for DEL.
fn quoted(text: &str) -> String {
    let style = json::Style { ensure_ascii: false, ..json::Style::default() };
    json::dump(&text.into(), &style).replace('\x7f', r"\u007f")
}

pub fn read(text: &str) -> Result<Map> {
    // The whole error would quote the text, which may be secret.
    let parsed = DeTable::parse(text).map_err(|error| failure(error.message()))?;
    read_table(parsed.get_ref())
}

fn read_table(table: &DeTable) -> Result<Map> {
    table.iter().map(|(key, value)| Ok((&**key.get_ref(), read_value(value.get_ref())?))).collect()
}

fn read_value(value: &DeValue) -> Result<Value> {
    Ok(match value {
        DeValue::String(text) => (&**text).into(),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).map_err(failure)?.into()
        }
        DeValue::Float(number) => number.as_str().parse::<f64>().map_err(failure)?.into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(_) => refuse!("dates and times in TOML are not supported"),
        DeValue::Array(items) => {
            items.iter().map(|item| read_value(item.get_ref())).collect::<Result<_>>()?
        }
        DeValue::Table(table) => read_table(table)?.into(),
    })
}
