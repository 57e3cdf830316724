//! The `encoding` argument.

use brine_value::Value;

use super::outcome::refuse;
use crate::error::Result;
use crate::function::FromValue;

/// Among private-use characters, those that stand for bytes which are not UTF-8.
const RAW_BYTES: u32 = 0x10_ff00;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Encoding {
    Utf8,
    Ascii,
    Latin1,
    /// Little-endian, after a byte order mark.
    Utf16,
    Utf16Le,
    Utf16Be,
}

impl FromValue for Encoding {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(match value.to_string().to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Self::Utf8,
            "ascii" | "usascii" => Self::Ascii,
            "latin1" | "iso88591" => Self::Latin1,
            "utf16" => Self::Utf16,
            "utf16le" => Self::Utf16Le,
            "utf16be" => Self::Utf16Be,
            _ => return Err("utf-8, ascii, latin-1, utf-16, utf-16-le or utf-16-be; no other is supported"),
        })
    }
}

impl Encoding {
    /// `errors` is Python's word for what to do with a character that the encoding lacks.
    pub fn encode(self, text: &str, errors: &str) -> Result<Vec<u8>> {
        let limit = match self {
            Self::Utf8 => return Ok(text.into()),
            Self::Utf16 => return Self::Utf16Le.encode(&format!("\u{feff}{text}"), errors),
            Self::Utf16Le => return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Ascii => 0x7f,
            Self::Latin1 => 0xff,
        };
        let mut bytes = Vec::with_capacity(text.len());
        for (at, code) in text.chars().map(u32::from).enumerate() {
            match errors {
                _ if code <= limit => bytes.push(code as u8),
                "ignore" => {}
                "replace" => bytes.push(b'?'),
                "xmlcharrefreplace" => bytes.extend(format!("&#{code};").bytes()),
                "strict" => refuse!("The encoding lacks the character at position {at}"),
                _ => refuse!("encoding_errors must be strict, ignore, replace or xmlcharrefreplace"),
            }
        }
        Ok(bytes)
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
            let (pairs, []) = bytes.as_chunks() else { return None };
            char::decode_utf16(pairs.iter().copied().map(unit)).map(std::result::Result::ok).collect()
        };
        match (self, bytes) {
            (Self::Ascii, _) if !bytes.is_ascii() => None,
            (Self::Utf8 | Self::Ascii, _) => String::from_utf8(bytes.into()).ok(),
            (Self::Latin1, _) => Some(bytes.iter().map(|&byte| char::from(byte)).collect()),
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) | (Self::Utf16Be, rest) => utf16(rest, u16::from_be_bytes),
            (Self::Utf16, [0xff, 0xfe, rest @ ..] | rest) | (Self::Utf16Le, rest) => {
                utf16(rest, u16::from_le_bytes)
            }
        }
    }
}

/// Reads UTF-8 among other bytes, so that [`encode_any`] gives the same bytes back.
pub fn decode_any(bytes: &[u8]) -> String {
    let stand_in = |byte: &u8| char::from_u32(RAW_BYTES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match raw_byte(c) {
                Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(stand_in)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text
}

pub fn encode_any(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match raw_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// Shows the bytes that were not UTF-8 as Latin-1.
pub fn readable(text: &str) -> String {
    text.chars().map(|c| raw_byte(c).map_or(c, char::from)).collect()
}

fn raw_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(RAW_BYTES)?).ok().filter(|byte| !byte.is_ascii())
}
