//! Numbers and strings, as Python spells them. Each reader returns a token and its length.

use super::lexer::{Token, syntax};
use crate::error::Result;

/// After a dot, as in `pairs.0.1`, a number has no fraction.
pub fn number(text: &str, after_dot: bool) -> Result<(Token<'static>, usize)> {
    let (radix, start) = match text.get(..2) {
        Some("0x" | "0X") => (16, 2),
        Some("0o" | "0O") => (8, 2),
        Some("0b" | "0B") => (2, 2),
        _ => (10, 0),
    };
    let digits_end = |from: usize| {
        let run = text[from..].split(|c: char| !c.is_digit(radix) && c != '_').next().unwrap_or("");
        from + run.trim_end_matches('_').len()
    };
    let is_digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let whole = digits_end(start);
    let mut end = whole;
    if radix == 10 && !after_dot {
        if text[end..].starts_with('.') && is_digit_at(end + 1) {
            end = digits_end(end + 1);
        }
        if let Some(exponent) = text[end..].strip_prefix(['e', 'E']) {
            let first = end + 1 + usize::from(exponent.starts_with(['+', '-']));
            end = if is_digit_at(first) { digits_end(first) } else { end };
        }
    }
    let digits = text[start..end].replace('_', "");
    let token = if end > whole {
        digits.parse().ok().map(Token::Float)
    } else if radix == 10 && digits.starts_with('0') && digits.contains(|c| c != '0') {
        return Err(syntax("a number cannot start with 0").hint(format!("write '{digits}' in quotes")));
    } else {
        i128::from_str_radix(&digits, radix).ok().map(Token::Int)
    };
    Ok((token.ok_or_else(|| syntax("invalid number, or one beyond 128 bits"))?, end))
}

pub fn string(text: &str, quote: char) -> Result<(Token<'static>, usize)> {
    let mut value = String::new();
    let mut chars = text[1..].chars();
    while let Some(c) = chars.next() {
        if c == quote {
            return Ok((Token::Str(value), text.len() - chars.as_str().len()));
        }
        if c != '\\' {
            value.push(c);
            continue;
        }
        let escape = chars.as_str();
        let Some(letter) = chars.next() else { break };
        let (digits, radix) = match letter {
            'x' => (1..3, 16),
            'u' => (1..5, 16),
            'U' => (1..9, 16),
            '0'..='7' => (0..escape.chars().take(3).take_while(|c| c.is_digit(8)).count(), 8),
            '\n' => continue,
            _ => {
                match "\\'\"abfnrtv".find(letter) {
                    Some(index) => value.push(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[index].into()),
                    None => value.extend(['\\', letter]),
                }
                continue;
            }
        };
        let code = escape.get(digits.clone()).and_then(|digits| u32::from_str_radix(digits, radix).ok());
        value.push(code.and_then(char::from_u32).ok_or_else(|| {
            syntax(format!("truncated \\{letter} escape")).hint("write `\\\\` for a backslash")
        })?);
        chars = escape[digits.end..].chars();
    }
    Err(syntax(format!("unexpected char {quote}")).hint("this string has no closing quote"))
}
