//! Values as Python prints them.

use std::fmt::{self, Display, Formatter, Write};

use crate::{Map, Value};

impl Value {
    /// Python's `repr(value)`.
    pub fn repr(&self) -> String {
        Repr(self).to_string()
    }
}

/// Python's `str(value)`.
impl Display for Value {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Str(text) => out.pad(text),
            _ if out.width().is_some() => out.pad(&self.repr()),
            _ => Repr(self).fmt(out),
        }
    }
}

impl Display for Map {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_char('{')?;
        for (index, (key, value)) in self.iter().enumerate() {
            write!(out, "{}{}: {}", separator(index), Repr(key), Repr(value))?;
        }
        out.write_char('}')
    }
}

struct Repr<'a>(&'a Value);

impl Display for Repr<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.0 {
            Value::Null => out.write_str("None"),
            Value::Bool(flag) => out.write_str(if *flag { "True" } else { "False" }),
            Value::Int(number) => write!(out, "{number}"),
            Value::Float(number) => out.write_str(&float(*number)),
            Value::Str(text) => quoted(out, text.chars(), is_printable),
            Value::Bytes(bytes) => {
                out.write_char('b')?;
                quoted(out, bytes.iter().map(|&byte| char::from(byte)), |c| matches!(c, ' '..='~'))
            }
            Value::List(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{}", separator(index), Repr(item))?;
                }
                out.write_char(']')
            }
            Value::Map(map) => map.fmt(out),
        }
    }
}

fn separator(index: usize) -> &'static str {
    if index == 0 { "" } else { ", " }
}

/// Python's `repr` of a float.
pub(crate) fn float(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    // Rust switches to an exponent at the same magnitudes as Python.
    let shortest = format!("{number:?}");
    let (mantissa, has_exponent) = shortest.split_once('e').map_or((&*shortest, false), |(m, _)| (m, true));
    // Of two equally near last digits, Python takes the even one, as Rust does only at a fixed precision.
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let even = if has_exponent { format!("{number:.places$e}") } else { format!("{number:.places$}") };
    let text = if even.parse() == Ok(number) { even } else { shortest };
    match text.split_once('e') {
        Some((mantissa, exponent)) => match exponent.strip_prefix('-') {
            Some(digits) => format!("{mantissa}e-{digits:0>2}"),
            None => format!("{mantissa}e+{exponent}"),
        },
        None => text,
    }
}

fn quoted(
    out: &mut Formatter,
    chars: impl Iterator<Item = char> + Clone,
    is_printable: fn(char) -> bool,
) -> fmt::Result {
    let contains = |wanted| chars.clone().any(|c| c == wanted);
    let quote = if contains('\'') && !contains('"') { '"' } else { '\'' };
    out.write_char(quote)?;
    for c in chars {
        match c {
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            '\t' => out.write_str("\\t"),
            _ if c == quote || c == '\\' => write!(out, "\\{c}"),
            _ if is_printable(c) => out.write_char(c),
            ..='\u{ff}' => write!(out, "\\x{:02x}", u32::from(c)),
            '\u{100}'..='\u{ffff}' => write!(out, "\\u{:04x}", u32::from(c)),
            _ => write!(out, "\\U{:08x}", u32::from(c)),
        }?;
    }
    out.write_char(quote)
}

fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    // Past its first character, `escape_debug` escapes the Unicode categories that Python does.
    String::from_iter([' ', c]).escape_debug().count() == 2
}
