//! What the text of a scalar means.

use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;

use crate::Value;

/// The type of an unquoted scalar, named as its tag would be. Dates count as strings, as in Salt.
pub fn implicit_tag(text: &str) -> &'static str {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => "null",
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => "bool",
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => "bool",
        "<<" => "merge",
        "=" => "value",
        _ if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => "str",
        _ if is_int(text) => "int",
        _ if is_float(text) => "float",
        _ => "str",
    }
}

/// Builds the value that `text` stands for under a tag, given without its `!!`.
pub fn construct(tag: &str, text: String) -> Result<Value, String> {
    let value = match tag {
        "str" | "timestamp" | "python/unicode" => return Ok(Value::Str(text)),
        "null" => Some(Value::Null),
        "bool" => boolean(&text),
        "int" => int(&text),
        "float" => float(&text),
        "binary" => return binary(&text),
        "merge" | "value" => return Err(format!("`{text}` has a special meaning in YAML; quote it")),
        _ => return Err(unfit_tag(tag, "a scalar")),
    };
    value.ok_or_else(|| format!("`{text}` is not a valid {tag}; quote it if it is text"))
}

pub fn unfit_tag(tag: &str, node: &str) -> String {
    let prefix = if tag.starts_with('!') { "" } else { "!!" };
    format!("the tag `{prefix}{tag}` is unknown or does not fit {node}; quote text that starts with `!`")
}

fn split_sign(text: &str) -> (i8, &str) {
    match text.strip_prefix('-') {
        Some(unsigned) => (-1, unsigned),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn split_radix(unsigned: &str) -> (u32, &str) {
    match unsigned.as_bytes() {
        [b'0', b'b', ..] => (2, &unsigned[2..]),
        [b'0', b'x', ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    }
}

fn is_grouped_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c.is_digit(radix) || c == '_')
}

/// Decimal digits, then any number of base-60 places: `1_000`, `12:30:00`.
fn is_whole_number(text: &str) -> bool {
    let mut places = text.split(':');
    text.starts_with(|c: char| c.is_ascii_digit())
        && places.next().is_some_and(|first| is_grouped_digits(first, 10))
        && places.all(|place| matches!(place.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
}

fn is_int(text: &str) -> bool {
    match split_radix(split_sign(text).1) {
        (10, digits) => is_whole_number(digits),
        (radix, digits) => !digits.is_empty() && is_grouped_digits(digits, radix),
    }
}

fn is_float(text: &str) -> bool {
    let unsigned = split_sign(text).1;
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return true;
    }
    let Some((whole, rest)) = unsigned.split_once('.') else { return false };
    let fraction = match rest.split_once(['e', 'E']) {
        None => rest,
        Some((fraction, exponent)) => {
            let digits = exponent.strip_prefix(['+', '-']).unwrap_or_default();
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) || whole.contains(':') {
                return false;
            }
            fraction
        }
    };
    let is_bare_fraction = text.starts_with('.') && fraction.starts_with(|c: char| c.is_ascii_digit());
    is_grouped_digits(fraction, 10) && (is_bare_fraction || is_whole_number(whole))
}

fn boolean(text: &str) -> Option<Value> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "true" | "on" => Some(true.into()),
        "no" | "false" | "off" => Some(false.into()),
        _ => None,
    }
}

fn int(text: &str) -> Option<Value> {
    // Salt drops leading zeros, so that the file mode `0644` keeps its digits. After a sign they mean octal.
    let significant = match split_radix(text) {
        (8, _) if text.bytes().all(|byte| byte == b'0') => "0",
        (8, _) => text.trim_start_matches('0'),
        _ => text,
    };
    let ungrouped = significant.trim().replace('_', "");
    let (sign, unsigned) = split_sign(&ungrouped);
    let (radix, digits) = split_radix(unsigned);
    let mut places = digits.split(':');
    if !places.clone().all(|place| !place.is_empty() && is_grouped_digits(place, radix)) {
        return None;
    }
    let magnitude = places.try_fold(0_i128, |total, place| {
        total.checked_mul(60)?.checked_add(i128::from_str_radix(place, radix).ok()?)
    });
    // What is too long for an integer keeps its digits, as it does on Salt's wire.
    Some(magnitude.map_or_else(|| text.into(), |magnitude| Value::Int(i128::from(sign) * magnitude)))
}

fn float(text: &str) -> Option<Value> {
    let ungrouped = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, unsigned) = split_sign(&ungrouped);
    let magnitude = match unsigned {
        ".nan" => return Some(f64::NAN.into()),
        ".inf" => f64::INFINITY,
        _ => {
            let add = |(total, weight), place: &str| {
                Some((total + place.parse::<f64>().ok()? * weight, weight * 60.0))
            };
            unsigned.rsplit(':').try_fold((0.0, 1.0), add)?.0
        }
    };
    Some(Value::Float(f64::from(sign) * magnitude))
}

fn binary(text: &str) -> Result<Value, String> {
    let digits = text.replace(|c: char| c.is_ascii_whitespace() || c == '=', "");
    GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true))
        .decode(digits)
        .map(Value::Bytes)
        .map_err(|_| "a `!!binary` value must be base64".into())
}
