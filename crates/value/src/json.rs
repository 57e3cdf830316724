//! JSON, written as Python's `json.dumps` writes it.

use std::fmt::{self, Display, Formatter, Write};

use crate::{Map, Value};

pub use serde_json::Error;

/// Reads strict JSON. An integer beyond 128 bits becomes a float.
pub fn parse(text: &str) -> Result<Value, Error> {
    let value = serde_json::from_str(text)?;
    if !has_huge_float(&value) {
        return Ok(value);
    }
    // serde_json rounds an integer beyond 64 bits, such as a job id, so those go through it as marked strings.
    let mut value = serde_json::from_str(&mark_long_integers(text))?;
    unmark(&mut value);
    Ok(value)
}

const INTEGER_MARK: &str = "\u{10fffe}integer ";

fn has_huge_float(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.abs() >= i64::MAX as f64,
        Value::List(items) => items.iter().any(has_huge_float),
        Value::Map(map) => map.values().any(has_huge_float),
        _ => false,
    }
}

/// The text is valid JSON.
fn mark_long_integers(mut rest: &str) -> String {
    let is_of_number = |c: char| c.is_ascii_digit() || "+-.eE".contains(c);
    let mut marked = String::new();
    while let Some(first) = rest.chars().next() {
        let mut is_escaped = true;
        let ends_string = |c| {
            !std::mem::take(&mut is_escaped) && {
                is_escaped = c == '\\';
                c == '"'
            }
        };
        let length = match first {
            '"' => rest.find(ends_string).map(|end| end + 1),
            _ if is_of_number(first) => rest.find(|c| !is_of_number(c)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        match token.parse::<i128>() {
            Ok(number) if i64::try_from(number).is_err() => marked += &format!("\"{INTEGER_MARK}{number}\""),
            _ => marked += token,
        }
    }
    marked
}

fn unmark(value: &mut Value) {
    match value {
        Value::Str(text) => {
            if let Some(Ok(number)) = text.strip_prefix(INTEGER_MARK).map(str::parse) {
                *value = Value::Int(number);
            }
        }
        Value::List(items) => items.iter_mut().for_each(unmark),
        Value::Map(map) => map.values_mut().for_each(unmark),
        _ => {}
    }
}

/// The arguments of `json.dumps`. The default is Salt's: one line, keys in their own order, raw Unicode.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub indent: Option<usize>,
    /// A dict whose keys cannot be compared keeps its order.
    pub sort_keys: bool,
    pub ensure_ascii: bool,
}

/// Writes JSON with no final newline. Bytes become their `repr`, as in Salt's outputter.
pub fn dump(value: &Value, style: &Style) -> String {
    Json { value, style, depth: 0 }.to_string()
}

struct Json<'a> {
    value: &'a Value,
    style: &'a Style,
    depth: usize,
}

impl Display for Json<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.value {
            Value::Null => out.write_str("null"),
            Value::Bool(flag) => flag.fmt(out),
            Value::Float(number) if number.is_nan() => out.write_str("NaN"),
            Value::Float(f64::INFINITY) => out.write_str("Infinity"),
            Value::Float(f64::NEG_INFINITY) => out.write_str("-Infinity"),
            Value::Int(_) | Value::Float(_) => self.value.fmt(out),
            Value::Str(text) => self.string(out, text),
            Value::Bytes(_) => self.string(out, &self.value.repr()),
            Value::List(items) => self.container(out, ['[', ']'], items.iter().map(|item| (None, item))),
            Value::Map(map) => self.object(out, map),
        }
    }
}

impl Json<'_> {
    fn object(&self, out: &mut Formatter, map: &Map) -> fmt::Result {
        let keyed = |(key, value)| (Some(key), value);
        match self.style.sort_keys.then(|| map.sorted_entries()).flatten() {
            Some(sorted) => self.container(out, ['{', '}'], sorted.into_iter().map(keyed)),
            None => self.container(out, ['{', '}'], map.iter().map(keyed)),
        }
    }

    fn container<'v>(
        &self,
        out: &mut Formatter,
        [open, close]: [char; 2],
        members: impl ExactSizeIterator<Item = (Option<&'v Value>, &'v Value)>,
    ) -> fmt::Result {
        let is_empty = members.len() == 0;
        out.write_char(open)?;
        for (index, (key, value)) in members.enumerate() {
            if index > 0 {
                out.write_str(if self.style.indent.is_some() { "," } else { ", " })?;
            }
            self.new_line(out, self.depth + 1)?;
            if let Some(key) = key {
                self.key(out, key)?;
                out.write_str(": ")?;
            }
            Json { value, style: self.style, depth: self.depth + 1 }.fmt(out)?;
        }
        if !is_empty {
            self.new_line(out, self.depth)?;
        }
        out.write_char(close)
    }

    fn new_line(&self, out: &mut Formatter, depth: usize) -> fmt::Result {
        let Some(indent) = self.style.indent else { return Ok(()) };
        out.write_char('\n')?;
        (0..indent.saturating_mul(depth)).try_for_each(|_| out.write_char(' '))
    }

    fn key(&self, out: &mut Formatter, key: &Value) -> fmt::Result {
        match key {
            Value::Str(text) => self.string(out, text),
            Value::Bytes(_) | Value::List(_) | Value::Map(_) => self.string(out, &key.repr()),
            _ => write!(out, "\"{}\"", Json { value: key, ..*self }),
        }
    }

    fn string(&self, out: &mut Formatter, mut text: &str) -> fmt::Result {
        let needs_escape = |c| c < ' ' || c == '"' || c == '\\' || (self.style.ensure_ascii && c > '~');
        out.write_char('"')?;
        while let Some((at, c)) = text.char_indices().find(|&(_, c)| needs_escape(c)) {
            out.write_str(&text[..at])?;
            match c {
                '"' | '\\' => write!(out, "\\{c}"),
                '\n' => out.write_str("\\n"),
                '\r' => out.write_str("\\r"),
                '\t' => out.write_str("\\t"),
                '\x08' => out.write_str("\\b"),
                '\x0c' => out.write_str("\\f"),
                _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}")),
            }?;
            text = &text[at + c.len_utf8()..];
        }
        out.write_str(text)?;
        out.write_char('"')
    }
}
