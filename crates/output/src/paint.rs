//! Coloured lines, which a minion's text cannot break out of.

#[derive(Clone, Copy)]
pub enum Color {
    Red,
    Green,
    Blue,
    Magenta,
    Cyan,
    BoldRed,
    BoldGreen,
    BoldYellow,
    BoldBlue,
    BoldMagenta,
}

const RESET: &str = "\x1b[0;0m";

impl Color {
    fn escape(self) -> &'static str {
        match self {
            Self::Red => "\x1b[0;31m",
            Self::Green => "\x1b[0;32m",
            Self::Blue => "\x1b[0;34m",
            Self::Magenta => "\x1b[0;35m",
            Self::Cyan => "\x1b[0;36m",
            Self::BoldRed => "\x1b[0;1;31m",
            Self::BoldGreen => "\x1b[0;1;32m",
            Self::BoldYellow => "\x1b[0;1;33m",
            Self::BoldBlue => "\x1b[0;1;34m",
            Self::BoldMagenta => "\x1b[0;1;35m",
        }
    }
}

pub struct Page {
    pub text: String,
    pub in_color: bool,
}

impl Page {
    pub fn new(in_color: bool) -> Self {
        Self { text: String::new(), in_color }
    }

    pub fn line(&mut self, indent: usize, color: Color, parts: &[&str]) {
        self.paint(indent, color, parts);
        self.text.push('\n');
    }

    /// Starts a line. Escape characters in `parts` become `?`, so that the terminal doesn't obey them.
    pub fn paint(&mut self, indent: usize, color: Color, parts: &[&str]) {
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.start(color);
        for part in parts {
            if part.contains('\x1b') {
                self.text.push_str(&part.replace('\x1b', "?"));
            } else {
                self.text.push_str(part);
            }
        }
        self.reset();
    }

    pub fn start(&mut self, color: Color) {
        if self.in_color {
            self.text.push_str(color.escape());
        }
    }

    pub fn reset(&mut self) {
        if self.in_color {
            self.text.push_str(RESET);
        }
    }
}
