//! Python's `pprint.pformat`: a `repr` with sorted keys, broken into lines where it is too wide.

use std::collections::BTreeMap;

use brine_value::{Map, Value, text};

const WIDTH: usize = 80;

pub fn render(value: &Value, step: usize) -> String {
    let mut printer = Printer { output: String::new(), step };
    let value = with_sorted_keys(value);
    match value {
        // Adjacent literals need brackets around them to be one expression.
        Value::Str(_) | Value::Bytes(_) if !fits(&value.repr(), 0) => match literals(&value, 1, 1) {
            pieces if pieces.len() > 1 => return format!("({})", pieces.join("\n ")),
            _ => return value.repr(),
        },
        _ => printer.value(&value, 0, 0),
    }
    printer.output
}

struct Printer {
    output: String,
    step: usize,
}

impl Printer {
    /// Writes `value` from column `indent`, leaving room for `trailing` characters after it.
    fn value(&mut self, value: &Value, indent: usize, trailing: usize) {
        let repr = value.repr();
        match value {
            _ if fits(&repr, indent + trailing) => self.output.push_str(&repr),
            Value::List(items) => {
                self.container(['[', ']'], items.iter().map(|item| (None, item)), indent, trailing);
            }
            Value::Map(map) => {
                self.container(
                    ['{', '}'],
                    map.iter().map(|(key, value)| (Some(key), value)),
                    indent,
                    trailing,
                );
            }
            _ => self.output.push_str(&literals(value, indent, trailing).join(&format!("\n{:indent$}", ""))),
        }
    }

    fn container<'v>(
        &mut self,
        [open, close]: [char; 2],
        members: impl ExactSizeIterator<Item = (Option<&'v Value>, &'v Value)>,
        outer: usize,
        trailing: usize,
    ) {
        let indent = outer + self.step;
        let count = members.len();
        self.output.push(open);
        self.pad(self.step.saturating_sub(1));
        for (index, (key, value)) in members.enumerate() {
            if index > 0 {
                self.output.push_str(",\n");
                self.pad(indent);
            }
            let label = key.map(|key| key.repr() + ": ").unwrap_or_default();
            self.output.push_str(&label);
            self.value(
                value,
                indent + label.chars().count(),
                if index + 1 == count { trailing + 1 } else { 1 },
            );
        }
        self.output.push(close);
    }

    fn pad(&mut self, columns: usize) {
        self.output.extend(std::iter::repeat_n(' ', columns));
    }
}

fn fits(repr: &str, taken: usize) -> bool {
    WIDTH.checked_sub(taken).is_some_and(|room| repr.chars().nth(room).is_none())
}

/// A scalar as literals for successive lines: strings break after lines and words, bytes after every fourth.
fn literals(value: &Value, indent: usize, trailing: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    match value {
        Value::Str(text) if !text.is_empty() => {
            let mut lines = text::lines_with_ends(text).peekable();
            while let Some(line) = lines.next() {
                let trailing = if lines.peek().is_none() { trailing } else { 0 };
                let repr = |start, end| Value::from(&line[start..end]).repr();
                pieces.extend(fill(&word_ends(line), indent, trailing, repr));
            }
        }
        Value::Bytes(bytes) if !bytes.is_empty() => {
            let ends: Vec<_> = (4..bytes.len()).step_by(4).chain([bytes.len()]).collect();
            // Python leaves no room after a last group that is full.
            let trailing = if bytes.len().is_multiple_of(4) { 0 } else { trailing };
            pieces =
                fill(&ends, indent, trailing, |start, end| Value::Bytes(bytes[start..end].into()).repr());
        }
        _ => pieces.push(value.repr()),
    }
    pieces
}

/// The offset past each word and the spaces that follow it.
fn word_ends(line: &str) -> Vec<usize> {
    let neighbours = line.chars().zip(line.char_indices().skip(1));
    let word_starts = neighbours.filter(|&(before, (_, c))| text::is_space(before) && !text::is_space(c));
    word_starts.map(|(_, (at, _))| at).chain([line.len()]).collect()
}

/// Cuts a scalar at some of `ends`, so that each piece is the longest whose `repr` fits.
fn fill(
    ends: &[usize],
    indent: usize,
    trailing: usize,
    repr: impl Fn(usize, usize) -> String,
) -> Vec<String> {
    let mut pieces = Vec::new();
    let (mut start, mut taken_to) = (0, 0);
    for end in ends {
        let taken = indent + if Some(end) == ends.last() { trailing } else { 0 };
        if taken_to > start && !fits(&repr(start, *end), taken) {
            pieces.push(repr(start, taken_to));
            start = taken_to;
        }
        taken_to = *end;
    }
    pieces.push(repr(start, taken_to));
    pieces
}

fn with_sorted_keys(value: &Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(with_sorted_keys).collect(),
        Value::Map(map) => {
            // Keys that cannot be compared go by the name of their type.
            let mut by_type = BTreeMap::<_, Map>::new();
            for (key, value) in map {
                let is_number = matches!(key, Value::Bool(_) | Value::Float(_));
                let group = by_type.entry(if is_number { "int" } else { key.type_name() }).or_default();
                group.insert(key.clone(), with_sorted_keys(value));
            }
            Value::Map(by_type.into_values().flat_map(sorted).collect())
        }
        _ => value.clone(),
    }
}

fn sorted(mut map: Map) -> Vec<(Value, Value)> {
    let keys: Vec<_> = crate::nested::sorted_entries(&map).into_iter().map(|(key, _)| key.clone()).collect();
    keys.iter().filter_map(|key| map.swap_remove_entry(key)).collect()
}
