//! Many ids in a few patterns, such as `web[01-40,52].dc[1-4].example.com`.
//!
//! A pattern stands for every way of choosing one number from each pair of brackets. The numbers of a range are
//! padded with zeros to the length of its first. Each id is in exactly one pattern.

use std::collections::HashMap;
use std::fmt::{self, Write};

/// A longer run of digits might not fit a `u64`, and is taken for text.
const MAX_DIGITS: usize = 19;
/// A backslash goes before each of these where it is a part of an id.
const SPECIAL: [char; 5] = ['[', ']', ',', ' ', '\\'];

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct HostRange {
    pub pattern: String,
    /// How many ids it stands for.
    pub count: usize,
}

/// In the order of their first ids, with numbers compared as numbers. It recurses for each number in an id,
/// which the length of ids bounds.
pub fn host_ranges<'a>(ids: impl IntoIterator<Item = &'a str>) -> Vec<HostRange> {
    let mut ids: Vec<_> = ids.into_iter().map(Parts::of).collect();
    ids.sort_unstable();
    ids.dedup();
    let mut ranges = Vec::new();
    for alike in ids.chunk_by(|a, b| a.text == b.text && a.number.is_some() == b.number.is_some()) {
        match alike {
            [Parts { whole, .. }] => ranges.push(HostRange { pattern: escape(whole), count: 1 }),
            _ => ranges.extend(merge(alike)),
        }
    }
    ranges
}

/// The text of each of the [`host_ranges`].
pub fn patterns<'a>(ids: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = String> {
    host_ranges(ids).into_iter().map(|range| range.pattern)
}

/// Takes sorted ids that are the same up to their first number. Numbers share a pair of brackets if the same
/// pattern follows them.
fn merge(ids: &[Parts]) -> impl Iterator<Item = HostRange> {
    let mut positions = HashMap::new();
    let mut endings = Vec::<(HostRange, Vec<Number>)>::new();
    for alike in ids.chunk_by(|a, b| a.number == b.number) {
        for ending in host_ranges(alike.iter().map(|id| id.rest)) {
            let position = positions.get(&ending.pattern).copied().unwrap_or(endings.len());
            if position == endings.len() {
                positions.insert(ending.pattern.clone(), position);
                endings.push((ending, Vec::new()));
            }
            endings[position].1.extend(alike[0].number);
        }
    }
    let text = escape(ids[0].text);
    endings.into_iter().map(move |(ending, numbers)| HostRange {
        pattern: format!("{text}{}{}", Choice(&numbers), ending.pattern),
        count: numbers.len() * ending.count,
    })
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if SPECIAL.contains(&letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

/// An id, cut at its first number.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Parts<'a> {
    text: &'a str,
    number: Option<Number>,
    rest: &'a str,
    whole: &'a str,
}

impl<'a> Parts<'a> {
    fn of(whole: &'a str) -> Self {
        let mut start = 0;
        for run in whole.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let end = start + run.len();
            if run[0].is_ascii_digit() && run.len() <= MAX_DIGITS {
                let value = run.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
                let number = Some(Number { digits: run.len() as u8, value });
                return Self { text: &whole[..start], number, rest: &whole[end..], whole };
            }
            start = end;
        }
        Self { text: whole, number: None, rest: "", whole }
    }
}

/// As it is written: `7` and `07` differ.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct Number {
    digits: u8,
    value: u64,
}

impl Number {
    fn next(self) -> Self {
        let value = self.value + 1;
        Self { digits: self.digits.max(value.ilog10() as u8 + 1), value }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:01$}", self.value, self.digits.into())
    }
}

/// Sorted numbers, in brackets if there are several.
struct Choice<'a>(&'a [Number]);

impl fmt::Display for Choice<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let [only] = self.0 {
            return only.fmt(formatter);
        }
        for (index, run) in self.0.chunk_by(|a, b| a.next() == *b).enumerate() {
            write!(formatter, "{}{}", if index == 0 { '[' } else { ',' }, run[0])?;
            if let [_, .., last] = run {
                write!(formatter, "-{last}")?;
            }
        }
        formatter.write_char(']')
    }
}
