//! Texts that are safe to put where a program or a file would otherwise read more into them.

use std::fmt;
use std::ops::Deref;

use brine_value::Value;

use super::FromValue;

/// One word, which no program can take for an option.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Word(pub String);

/// Text that stays on its line of a file.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Line(pub String);

impl FromValue for Word {
    const NULL_IS_DEFAULT: bool = true;

    fn from_value(value: Value) -> Result<Self, &'static str> {
        let is_word = |text: &String| {
            !text.is_empty()
                && !text.starts_with('-')
                && !text.contains(|c: char| c.is_whitespace() || c.is_control())
        };
        let text = Option::<String>::from_value(value)?;
        text.filter(is_word).map(Self).ok_or("one word that does not start with '-'")
    }
}

impl FromValue for Line {
    const NULL_IS_DEFAULT: bool = true;

    fn from_value(value: Value) -> Result<Self, &'static str> {
        let text = Option::<String>::from_value(value)?;
        text.filter(|text| !text.contains(['\n', '\r', '\0'])).map(Self).ok_or("one line of text")
    }
}

macro_rules! reads_as_text {
    ($($type:ty),+) => {$(
        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        impl From<$type> for Value {
            fn from(text: $type) -> Self {
                text.0.into()
            }
        }
    )+};
}

reads_as_text!(Word, Line);
