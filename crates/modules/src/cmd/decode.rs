//! Turns a command's output into text of bounded size.

use std::char::REPLACEMENT_CHARACTER;

use brine_value::Value;

use crate::function::FromValue;
use crate::limit::mark_cut;
use crate::process::Captured;

#[derive(Clone, Copy, Default)]
pub enum Encoding {
    #[default]
    Utf8,
    Ascii,
    Latin1,
    /// Little-endian, unless a byte order mark says otherwise.
    Utf16,
}

impl FromValue for Encoding {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        match value.to_string().to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Ok(Self::Utf8),
            "ascii" | "usascii" => Ok(Self::Ascii),
            "latin1" | "iso88591" => Ok(Self::Latin1),
            "utf16" | "utf16le" => Ok(Self::Utf16),
            _ => Err("utf-8, ascii, latin-1 or utf-16; pipe other output through iconv"),
        }
    }
}

impl Encoding {
    /// Decodes stdout and stderr into `max_bytes` together. A flood on one leaves the other its half.
    pub fn decode_both(self, stdout: &Captured, stderr: &Captured, max_bytes: usize) -> [String; 2] {
        let stdout = self.decode(stdout, max_bytes - stderr.bytes.len().min(max_bytes / 2));
        let room = max_bytes.saturating_sub(stdout.len()).max(stderr.bytes.len().min(max_bytes / 2));
        [stdout, self.decode(stderr, room)]
    }

    /// Bytes that mean nothing in this encoding become U+FFFD, as in Salt.
    fn decode(self, captured: &Captured, max_bytes: usize) -> String {
        let bytes = captured.bytes.as_slice();
        let mut text = Bounded { text: String::new(), max_bytes, is_cut: false };
        match self {
            Self::Utf8 => {
                for chunk in bytes.utf8_chunks() {
                    text.push(chunk.valid());
                    text.extend(chunk.invalid().first().map(|_| REPLACEMENT_CHARACTER));
                }
            }
            Self::Ascii => text.extend(
                bytes.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { REPLACEMENT_CHARACTER }),
            ),
            Self::Latin1 => text.extend(bytes.iter().map(|&byte| char::from(byte))),
            Self::Utf16 => {
                let (bytes, unit): (_, fn(_) -> _) = match bytes {
                    [0xfe, 0xff, rest @ ..] => (rest, u16::from_be_bytes),
                    [0xff, 0xfe, rest @ ..] | rest => (rest, u16::from_le_bytes),
                };
                let (pairs, odd) = bytes.as_chunks::<2>();
                text.extend(
                    char::decode_utf16(pairs.iter().copied().map(unit))
                        .map(|c| c.unwrap_or(REPLACEMENT_CHARACTER)),
                );
                text.extend(odd.first().map(|_| REPLACEMENT_CHARACTER));
            }
        }
        if text.is_cut || captured.total_bytes > bytes.len() {
            mark_cut(&mut text.text, captured.total_bytes);
        }
        text.text
    }
}

/// Decoding can triple the size, so the cap applies to the text as it grows.
struct Bounded {
    text: String,
    max_bytes: usize,
    is_cut: bool,
}

impl Bounded {
    fn push(&mut self, piece: &str) {
        if !self.is_cut {
            let end = piece.floor_char_boundary(self.max_bytes - self.text.len());
            self.text.push_str(&piece[..end]);
            self.is_cut = end < piece.len();
        }
    }

    fn extend(&mut self, chars: impl IntoIterator<Item = char>) {
        for c in chars {
            self.push(c.encode_utf8(&mut [0; 4]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_output_fits_the_cap_or_is_marked() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let [stdout, stderr] = [(); 2].map(|()| {
                let bytes: Vec<_> = (0..random.usize(..400)).map(|_| random.u8(..)).collect();
                Captured { total_bytes: bytes.len(), bytes }
            });
            let max_bytes = random.usize(..2000);
            let texts = Encoding::Utf8.decode_both(&stdout, &stderr, max_bytes);
            let mut kept_bytes = 0;
            for (text, captured) in texts.iter().zip([&stdout, &stderr]) {
                let whole = String::from_utf8_lossy(&captured.bytes);
                let kept = text.split_once("\n[output cut").map(|(kept, _)| kept);
                assert!(kept.map_or(*text == whole, |kept| whole.starts_with(kept)));
                kept_bytes += kept.unwrap_or(text).len();
            }
            assert!(kept_bytes <= max_bytes);
        }
    }
}
