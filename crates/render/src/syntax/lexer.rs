//! Splits a template into text and the tokens of its tags, and controls the whitespace between them.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use brine_value::text::is_space;

use super::{Options, literal};
use crate::error::{Error, Kind, Result};

/// The longer first.
const OPERATORS: [&str; 26] = [
    "//", "**", "==", "!=", ">=", "<=", "+", "-", "/", "*", "%", "~", "[", "]", "(", ")", "{", "}", ">", "<",
    "=", ".", ":", "|", ",", ";",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Text(Cow<'a, str>),
    PrintBegin,
    PrintEnd,
    TagBegin,
    TagEnd,
    Name(&'a str),
    Str(String),
    Int(i128),
    Float(f64),
    Operator(&'static str),
    End,
}

impl Display for Token<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Text(_) => "template data / text",
            Self::PrintBegin => "begin of print statement",
            Self::PrintEnd => "end of print statement",
            Self::TagBegin => "begin of statement block",
            Self::TagEnd => "end of statement block",
            Self::Name(text) => text,
            Self::Operator(text) => text,
            Self::Str(_) => "string",
            Self::Int(_) => "integer",
            Self::Float(_) => "float",
            Self::End => "end of template",
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Opening {
    Print,
    Tag,
    Comment,
    LineTag,
    LineComment,
}

/// Each token with its line. The last is [`Token::End`].
pub fn tokenize<'a>(
    text: &'a str,
    file: &str,
    first_line: usize,
    options: &Options,
) -> Result<Vec<(Token<'a>, usize)>> {
    let text = if options.keep_trailing_newline { text } else { text.strip_suffix('\n').unwrap_or(text) };
    let mut lexer = Lexer { text, at: 0, line: first_line, options, tokens: Vec::new() };
    lexer.run().map_err(|error| error.at(file, lexer.line))?;
    Ok(lexer.tokens)
}

struct Lexer<'a, 'o> {
    text: &'a str,
    at: usize,
    line: usize,
    options: &'o Options,
    tokens: Vec<(Token<'a>, usize)>,
}

impl<'a> Lexer<'a, '_> {
    fn run(&mut self) -> Result<()> {
        while let Some((start, length, opening)) = self.next_opening() {
            let sign = sign(&self.text[start + length..]);
            self.text_until(start, sign, opening != Opening::Print);
            self.advance(length + sign.len());
            match opening {
                Opening::Comment => self.comment()?,
                Opening::LineComment => self.advance(self.rest().find('\n').unwrap_or(self.rest().len())),
                Opening::Tag if let Some(length) = self.bare_tag(self.rest(), "raw", false) => {
                    self.raw(length)?
                }
                Opening::Print => self.tag(opening, Token::PrintBegin, Token::PrintEnd)?,
                Opening::Tag | Opening::LineTag => self.tag(opening, Token::TagBegin, Token::TagEnd)?,
            }
        }
        self.text_until(self.text.len(), "", false);
        self.push(Token::End);
        Ok(())
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn advance(&mut self, length: usize) {
        self.line += self.rest()[..length].bytes().filter(|&byte| byte == b'\n').count();
        self.at += length;
    }

    fn push(&mut self, token: Token<'a>) {
        self.tokens.push((token, self.line));
    }

    /// Where the next tag or comment starts, and how long its mark is.
    fn next_opening(&self) -> Option<(usize, usize, Opening)> {
        let Options { block, variable, comment, line_statement_prefix, line_comment_prefix, .. } =
            self.options;
        let marks = [
            (Some(&block[0]), Opening::Tag),
            (Some(&variable[0]), Opening::Print),
            (Some(&comment[0]), Opening::Comment),
            (line_statement_prefix.as_ref(), Opening::LineTag),
            (line_comment_prefix.as_ref(), Opening::LineComment),
        ];
        let first_bytes = marks.map(|(mark, _)| mark.map_or(0, |mark| mark.as_bytes()[0]));
        let bytes = self.text.as_bytes();
        (self.at..bytes.len()).filter(|&at| first_bytes.contains(&bytes[at])).find_map(|at| {
            let found = marks.iter().filter_map(|&(mark, opening)| {
                let end = at + mark.filter(|mark| bytes[at..].starts_with(mark.as_bytes()))?.len();
                let indent_start = || self.at + self.text[self.at..at].trim_end_matches([' ', '\t']).len();
                let start = match opening {
                    Opening::LineTag => Some(indent_start()).filter(|&start| self.starts_line(start))?,
                    Opening::LineComment => indent_start(),
                    _ => at,
                };
                Some((end, (start, end - start, opening)))
            });
            found.max_by_key(|(end, _)| *end).map(|(_, opening)| opening)
        })
    }

    fn starts_line(&self, at: usize) -> bool {
        at == 0 || self.text[..at].ends_with('\n')
    }

    /// Emits the text before a mark that has `sign`.
    fn text_until(&mut self, end: usize, sign: &str, is_block: bool) {
        let whole = &self.text[self.at..end];
        let unindented = whole.trim_end_matches(|c| c != '\n' && is_space(c));
        let text = match sign {
            "-" => whole.trim_end_matches(is_space),
            "" if is_block && self.options.lstrip_blocks && self.starts_line(self.at + unindented.len()) => {
                unindented
            }
            _ => whole,
        };
        if !text.is_empty() {
            self.push(Token::Text(match self.options.newline_sequence.as_str() {
                "\n" => text.into(),
                newline => text.replace('\n', newline).into(),
            }));
        }
        self.advance(whole.len());
    }

    /// The length of the closing mark that `text` starts with, and of the whitespace that it swallows.
    fn closing(text: &str, mark: &str, trims_newline: bool) -> Option<usize> {
        let signed = |sign| text.strip_prefix(sign).and_then(|rest| rest.strip_prefix(mark));
        let plain = || {
            text.strip_prefix(mark)
                .map(|rest| rest.strip_prefix('\n').filter(|_| trims_newline).unwrap_or(rest))
        };
        let rest = signed('-')
            .map(|rest| rest.trim_start_matches(is_space))
            .or_else(|| signed('+'))
            .or_else(plain)?;
        Some(text.len() - rest.len())
    }

    /// The length of the rest of a tag that holds only `name`.
    fn bare_tag(&self, text: &str, name: &str, trims_newline: bool) -> Option<usize> {
        let rest = text.trim_start_matches(is_space).strip_prefix(name)?.trim_start_matches(is_space);
        Some(text.len() - rest.len() + Self::closing(rest, &self.options.block[1], trims_newline)?)
    }

    fn comment(&mut self) -> Result<()> {
        let (rest, mark) = (self.rest(), &self.options.comment[1]);
        let end = rest.find(mark).ok_or_else(|| {
            syntax("Missing end of comment tag").hint("write `{{ '{#' }}` for a `{#` that opens no comment")
        })?;
        let end = end - usize::from(rest[..end].ends_with(['-', '+']));
        self.advance(end + Self::closing(&rest[end..], mark, self.options.trim_blocks).unwrap_or(mark.len()));
        Ok(())
    }

    fn raw(&mut self, opening_length: usize) -> Result<()> {
        self.advance(opening_length);
        let (rest, mark) = (self.rest(), &self.options.block[0]);
        let found = rest.match_indices(mark).find_map(|(start, _)| {
            let after = &rest[start + mark.len()..];
            let sign = sign(after);
            let length = self.bare_tag(&after[sign.len()..], "endraw", self.options.trim_blocks)?;
            Some((start, sign, mark.len() + sign.len() + length))
        });
        let (start, sign, length) = found.ok_or_else(|| syntax("Missing end of raw directive"))?;
        self.text_until(self.at + start, sign, true);
        self.advance(length);
        Ok(())
    }

    fn tag(&mut self, opening: Opening, begin: Token<'a>, end: Token<'a>) -> Result<()> {
        self.push(begin);
        let mut closers = Vec::new();
        loop {
            if let Some(length) = closers.is_empty().then(|| self.tag_end(opening)).flatten() {
                self.push(end);
                self.advance(length);
                return Ok(());
            }
            let rest = self.rest();
            let Some(first) = rest.chars().next() else { return Ok(()) };
            if is_space(first) {
                self.advance(rest.len() - rest.trim_start_matches(is_space).len());
                continue;
            }
            let (token, length) = self.token(first)?;
            match token {
                Token::Operator("(") => closers.push(")"),
                Token::Operator("[") => closers.push("]"),
                Token::Operator("{") => closers.push("}"),
                Token::Operator(found @ (")" | "]" | "}")) => match closers.pop() {
                    Some(expected) if expected == found => {}
                    Some(expected) => {
                        return Err(syntax(format!("unexpected '{found}', expected '{expected}'")));
                    }
                    None => return Err(syntax(format!("unexpected '{found}'"))),
                },
                _ => {}
            }
            self.push(token);
            self.advance(length);
        }
    }

    fn tag_end(&self, opening: Opening) -> Option<usize> {
        let rest = self.rest();
        match opening {
            Opening::Print => Self::closing(rest, &self.options.variable[1], false),
            Opening::Tag => Self::closing(rest, &self.options.block[1], self.options.trim_blocks),
            _ => match rest.find(|c| !is_space(c)) {
                Some(blank) => rest[..blank].rfind('\n').map(|newline| newline + 1),
                None => Some(rest.len()),
            },
        }
    }

    fn token(&self, first: char) -> Result<(Token<'a>, usize)> {
        let rest = self.rest();
        if first.is_ascii_digit() {
            return literal::number(rest, self.text[..self.at].ends_with('.'));
        }
        if first.is_alphabetic() || first == '_' {
            let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            return Ok((Token::Name(&rest[..length]), length));
        }
        if matches!(first, '"' | '\'') {
            return literal::string(rest, first);
        }
        match OPERATORS.iter().find(|operator| rest.starts_with(**operator)) {
            Some(operator) => Ok((Token::Operator(operator), operator.len())),
            None => Err(syntax(format!("unexpected char '{first}'")).hint(match first {
                '#' => "a tag cannot hold a comment: move it to a `{# ... #}` outside",
                '!' | '&' => "Jinja's words are `not`, `and` and `or`",
                _ => "put text in quotes, or between `{% raw %}` and `{% endraw %}`",
            })),
        }
    }
}

fn sign(text: &str) -> &str {
    &text[..usize::from(text.starts_with(['-', '+']))]
}

pub fn syntax(message: impl Into<String>) -> Error {
    Error::new(Kind::Syntax, message)
}
