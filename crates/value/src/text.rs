//! Text as editors save it and as Python splits it.

/// How much of a file [`is_binary`] looks at.
pub const SNIFFED_BYTES: usize = 512;

/// Why a file is not text.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("line {line}: {message}; save the file as UTF-8")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl Error {
    fn after(good_text: &str, message: impl Into<String>) -> Self {
        Self { line: unix_line_ends(good_text.into()).matches('\n').count() + 1, message: message.into() }
    }
}

/// Salt's guess from the start of a file: a NUL, or more than 30% of bytes that text would not have.
pub fn is_binary(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(SNIFFED_BYTES)];
    let is_utf8 = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    let is_text = |byte: u8| matches!(byte, 32..127 | 8..=10 | 12 | 13) || (is_utf8 && byte >= 128);
    head.contains(&0) || head.iter().filter(|byte| !is_text(**byte)).count() * 10 > head.len() * 3
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. The result has no such mark, and its lines end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err(Error::after("", "the file is UTF-32")),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => utf8(rest),
    }?;
    if let Some((before, _)) = text.split_once('\0') {
        let cause = "found a NUL byte, so the file is binary, or UTF-16 without a byte order mark";
        return Err(Error::after(before, cause));
    }
    Ok(unix_line_ends(text))
}

fn utf8(bytes: &[u8]) -> Result<String, Error> {
    let Some(chunk) = bytes.utf8_chunks().next() else { return Ok(String::new()) };
    match chunk.invalid() {
        [] => Ok(chunk.valid().into()),
        [byte, ..] => Err(Error::after(
            chunk.valid(),
            format!("byte {byte:#04x} is not UTF-8, so the file may be Latin-1 or Windows-1252"),
        )),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| Error::after(&text, "found half of a UTF-16 surrogate pair"))?);
    }
    if !odd_byte.is_empty() {
        return Err(Error::after(&text, "the file ends in the middle of a UTF-16 character"));
    }
    Ok(text)
}

fn unix_line_ends(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// Python's `str.splitlines(keepends=True)`.
pub fn lines_with_ends(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.char_indices().find(|&(_, c)| is_line_end(c)) {
            Some((at, _)) if text[at..].starts_with("\r\n") => at + 2,
            Some((at, c)) => at + c.len_utf8(),
            None => text.len(),
        };
        let line;
        (line, text) = text.split_at(end);
        (!line.is_empty()).then_some(line)
    })
}

/// Python's `str.splitlines()`.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    lines_with_ends(text).map(|line| line.trim_end_matches(is_line_end))
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Python's `str.isspace()`, which is what `strip` removes.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16_with_mark(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        for saved in ["a: é\nb: 🧂\n", "a: é\r\nb: 🧂\r\n", "a: é\rb: 🧂\r"] {
            for bytes in [
                saved.as_bytes().to_vec(),
                format!("\u{feff}{saved}").into_bytes(),
                utf16_with_mark(saved, u16::to_le_bytes),
                utf16_with_mark(saved, u16::to_be_bytes),
            ] {
                assert_eq!(decode(&bytes).unwrap(), "a: é\nb: 🧂\n");
            }
        }
        assert_eq!(decode(b"").unwrap(), "");
    }

    #[test]
    fn errors_name_line_and_cause() {
        let cases: [(&[u8], usize, &str); 5] = [
            (b"a\r\nb\rcaf\xe9\n", 3, "byte 0xe9"),
            (b"a\0:\0", 1, "UTF-16 without a byte order mark"),
            (b"\xff\xfe\0\0a\0\0\0", 1, "UTF-32"),
            (b"\xff\xfe\n\0a", 2, "middle of a UTF-16 character"),
            (b"\xfe\xff\0\n\xd8\0\0a", 2, "surrogate"),
        ];
        for (bytes, line, cause) in cases {
            let error = decode(bytes).unwrap_err();
            assert!(error.line == line && error.message.contains(cause), "{error}");
        }
    }
}
