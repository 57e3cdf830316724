//! Lays out YAML's tokens in lines, folding them where libyaml does.
//!
//! `unsafe-libyaml` has an emitter, but it quotes and folds text with emoji unlike the libyaml in Salt.

use super::quoting::{Quotes, is_break, is_printable};

/// A line is folded at its first space past this column.
const WIDTH: usize = 80;

pub struct Emitter {
    text: String,
    column: usize,
    /// The next token needs no space before it.
    after_space: bool,
    /// The line holds only indentation and the markers that open block entries.
    in_margin: bool,
}

impl Emitter {
    pub fn new() -> Self {
        Self { text: String::new(), column: 0, after_space: true, in_margin: true }
    }

    pub fn finish(mut self) -> String {
        self.start_line(0);
        self.text
    }

    pub fn in_margin(&self) -> bool {
        self.in_margin
    }

    /// Moves to column `indent`, on a new line unless the margin of this one has room.
    pub fn start_line(&mut self, indent: usize) {
        if !self.in_margin || self.column > indent || (self.column == indent && !self.after_space) {
            self.line_break('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent - self.column));
        self.column = indent;
        self.after_space = true;
    }

    pub fn fold_if_long(&mut self, indent: usize) {
        if self.column > WIDTH {
            self.start_line(indent);
        }
    }

    /// Writes ASCII right after the last token.
    pub fn attach(&mut self, token: &str) {
        self.text.push_str(token);
        self.column += token.len();
        self.after_space = false;
        self.in_margin = false;
    }

    /// Writes ASCII apart from the last token.
    pub fn word(&mut self, token: &str) {
        if !self.after_space {
            self.put(' ');
        }
        self.attach(token);
    }

    pub fn open_bracket(&mut self, bracket: &str) {
        self.word(bracket);
        self.after_space = true;
    }

    /// Opens a block entry with `-`, `?` or `:`.
    pub fn marker(&mut self, marker: &str, indent: usize) {
        self.start_line(indent);
        self.attach(marker);
        self.in_margin = true;
    }

    pub fn literal_block(&mut self, ascii_lines: &str, indent: usize) {
        self.word("|");
        for line in ascii_lines.lines() {
            self.start_line(indent);
            self.attach(line);
        }
    }

    /// Writes a string, continuing at column `indent`. Only a key on the line of its value may not fold.
    pub fn string(&mut self, text: &str, quotes: Quotes, indent: usize, may_fold: bool) {
        let quote = match quotes {
            Quotes::None => "",
            Quotes::Single => "'",
            Quotes::Double => "\"",
        };
        let escapes = quotes == Quotes::Double;
        self.word(quote);
        let mut previous = None;
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let next = chars.peek().copied();
            let after_break = previous.is_some_and(is_break);
            let is_first_inner_space = c == ' ' && previous.is_some_and(|c| c != ' ') && next.is_some();
            if may_fold && self.column > WIDTH && is_first_inner_space && (escapes || next != Some(' ')) {
                self.start_line(indent);
                if next == Some(' ') {
                    self.put('\\');
                }
            } else if escapes {
                self.put_escaped(c);
            } else if is_break(c) {
                // A lone line break would read back as a space.
                if c == '\n' && !after_break {
                    self.line_break('\n');
                }
                self.line_break(c);
                if !next.is_some_and(is_break) {
                    self.start_line(indent);
                }
            } else {
                if c == '\'' && quotes == Quotes::Single {
                    self.put(c);
                }
                self.put(c);
            }
            previous = Some(c);
        }
        self.attach(quote);
    }

    fn put_escaped(&mut self, c: char) {
        let letter = match c {
            '\0' => '0',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0b' => 'v',
            '\x0c' => 'f',
            '\r' => 'r',
            '\x1b' => 'e',
            '\u{85}' => 'N',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            '"' | '\\' => c,
            _ if is_printable(c) => return self.put(c),
            ..='\u{ff}' => return self.attach(&format!("\\x{:02X}", u32::from(c))),
            '\u{100}'..='\u{ffff}' => return self.attach(&format!("\\u{:04X}", u32::from(c))),
            _ => return self.attach(&format!("\\U{:08X}", u32::from(c))),
        };
        self.put('\\');
        self.put(letter);
    }

    fn put(&mut self, c: char) {
        self.text.push(c);
        self.column += 1;
        self.in_margin = false;
    }

    fn line_break(&mut self, c: char) {
        self.text.push(c);
        self.column = 0;
        self.in_margin = true;
    }
}
