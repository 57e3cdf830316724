//! Values and text as PostgreSQL takes them. NUL and bytes that are no UTF-8 are written out, as `\x00` and `\xff`.

use std::fmt::Write;

use brine_value::{Value, json};

use crate::document::{TRIMMED, mended};

/// `jsonb` holds 256 MiB, and takes up to eight times the room of the text.
const MAX_JSON_BYTES: usize = 32 << 20;

pub fn document(value: &Value) -> String {
    let text = json::dump(&mended(value, storable), &json::Style::default());
    if text.len() > MAX_JSON_BYTES { trimmed() } else { text }
}

pub fn trimmed() -> String {
    document(&TRIMMED.into())
}

/// For a `varchar` of that width, which in a database of SQL_ASCII counts bytes.
pub fn column(text: &str, width: usize) -> String {
    let mut text = escaped(text.as_bytes());
    text.truncate(text.floor_char_boundary(width));
    text
}

fn storable(leaf: &Value) -> Option<Value> {
    match leaf {
        Value::Str(text) if text.contains('\0') => Some(escaped(text.as_bytes()).into()),
        Value::Bytes(bytes) => Some(escaped(bytes).into()),
        _ => None,
    }
}

fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace('\0', "\\x00"));
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

#[cfg(test)]
mod tests {
    use brine_value::map;

    use super::*;

    #[test]
    fn what_jsonb_refuses_is_spelled_out() {
        let value =
            map! { "a\0" => vec![Value::Bytes(b"\xff\0\xc3\xa9".into()), Value::Float(f64::NAN)], 1 => 2.5 };
        assert_eq!(document(&value.into()), r#"{"a\\x00": ["\\xff\\x00é", "NaN"], "1": 2.5}"#);
        assert_eq!(column("é\0aé", 8), "é\\x00a");
    }

    #[test]
    fn any_bytes_give_json_without_a_nul() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..2000 {
            let bytes: Vec<_> = (0..random.usize(..12))
                .map(|_| random.choice(*b"\0\\u0\"\xc3\xa9\xed\xa0").unwrap())
                .collect();
            let text = document(&map! { Value::Bytes(bytes.clone()) => Value::Bytes(bytes) }.into());
            let read = json::parse(&text).unwrap();
            let (key, value) = read.as_map().unwrap().first().unwrap();
            assert!(key == value && !value.as_str().unwrap().contains('\0'), "{text}");
        }
    }
}
