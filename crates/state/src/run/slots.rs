//! Slots: `__slot__:salt:module.function(a, b=c).key ~ text`, filled in just before a state runs.

use brine_value::{Map, Value};

use super::Host;

/// Fills arguments, their items and values, and the values of their items: as deep as Salt looks.
pub fn fill<'a>(host: &mut dyn Host, arguments: impl Iterator<Item = &'a mut Value>) -> Result<(), String> {
    for argument in arguments {
        let items = match argument {
            Value::List(items) => items.as_mut_slice(),
            other => std::slice::from_mut(other),
        };
        for item in items {
            match item {
                Value::Map(map) => map.values_mut().try_for_each(|value| fill_one(host, value))?,
                other => fill_one(host, other)?,
            }
        }
    }
    Ok(())
}

/// A slot that is malformed, or names no function, stays as it is.
fn fill_one(host: &mut dyn Host, value: &mut Value) -> Result<(), String> {
    let slot = value.as_str().and_then(|text| text.strip_prefix("__slot__:salt:")).and_then(Slot::parse);
    let Some(slot) = slot.filter(|slot| host.has_function(&slot.function)) else { return Ok(()) };
    *value = host.call(&slot.function, &slot.args, &slot.kwargs)?.0;
    let (path, suffix) = slot.rest.split_once('~').unwrap_or((&slot.rest, ""));
    if let Some(path) = path.trim().strip_prefix('.') {
        *value = traverse(value, path, '.').cloned().unwrap_or_default();
    }
    if let Value::Str(text) = value {
        let suffix = suffix.trim();
        text.push_str(
            ['"', '\''].iter().find_map(|&it| suffix.strip_prefix(it)?.strip_suffix(it)).unwrap_or(suffix),
        );
    }
    Ok(())
}

pub fn traverse<'a>(root: &'a Value, path: &str, delimiter: char) -> Option<&'a Value> {
    path.split(delimiter).try_fold(root, |value, key| match (value, key.parse::<isize>()) {
        (Value::List(items), Ok(index)) => {
            items.get(if index < 0 { items.len().checked_add_signed(index)? } else { index as usize })
        }
        (Value::List(items), Err(_)) => items.iter().find_map(|item| item.as_map()?.get_str(key)),
        _ => value.as_map()?.get_str(key),
    })
}

struct Slot {
    function: String,
    /// All are strings, as are the values of `kwargs`.
    args: Vec<Value>,
    kwargs: Map,
    /// What follows the call.
    rest: String,
}

impl Slot {
    fn parse(text: &str) -> Option<Self> {
        let (function, rest) = text.split_once('(')?;
        let (mut args, mut kwargs, mut chars) = (Vec::new(), Map::new(), rest.chars());
        let (mut key, mut word, mut depth) = (None, None::<String>, 0_usize);
        loop {
            match chars.next()? {
                quote @ ('"' | '\'') => {
                    let word = word.get_or_insert_default();
                    loop {
                        match chars.next()? {
                            '\\' if chars.as_str().starts_with([quote, '\\']) => word.extend(chars.next()),
                            end if end == quote => break,
                            other => word.push(other),
                        }
                    }
                }
                '\\' => word.get_or_insert_default().extend(chars.next()),
                '=' if depth == 0 => key = word.take(),
                end @ (',' | ')') if depth == 0 => {
                    match key.take() {
                        Some(key) => kwargs.set(key, word.take().unwrap_or_default()),
                        None => args.extend(word.take().map(Value::Str)),
                    }
                    if end == ')' {
                        return Some(Self {
                            function: function.trim().to_owned(),
                            args,
                            kwargs,
                            rest: chars.collect(),
                        });
                    }
                }
                // Salt drops spaces outside quotes, even between words.
                space if space.is_whitespace() => {}
                other => {
                    depth = (depth + usize::from("([{".contains(other)))
                        .checked_sub(usize::from(")]}".contains(other)))?;
                    word.get_or_insert_default().push(other);
                }
            }
        }
    }
}
