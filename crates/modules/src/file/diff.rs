//! Unified diffs, with the hunks that Python's `difflib` chooses. Diff crates choose others.

use std::collections::HashMap;
use std::ops::Range;

use brine_value::text::SNIFFED_BYTES;
pub use brine_value::text::is_binary;

use super::encoding::readable;
use super::write::Content;
use crate::error::Result;

const CONTEXT_LINES: usize = 3;
/// Larger files are not loaded to be compared.
const MAX_DIFF_BYTES: usize = 8 << 20;
/// The search is quadratic at worst. Past this, what remains is shown as replaced.
const MAX_SEARCH_STEPS: usize = 20_000_000;

pub const HIDDEN: &str = "<show_changes=False>";

/// The diff of two texts, or nothing if they are equal.
pub fn of_texts(old: &str, new: &str) -> String {
    unified(&lines(old), &lines(new), ["", ""]).concat()
}

/// The diff of two contents that differ, or Salt's words for one that cannot be shown.
pub fn of_contents(old: &Content, new: &Content, labels: [&str; 2]) -> Result<String> {
    let summary = match (is_binary(&old.head(SNIFFED_BYTES)?), is_binary(&new.head(SNIFFED_BYTES)?)) {
        (true, true) => "Replace binary file",
        (true, false) => "Replace binary file with text file",
        (false, true) => "Replace text file with binary file",
        (false, false) => {
            let texts = [old.head(MAX_DIFF_BYTES + 1)?, new.head(MAX_DIFF_BYTES + 1)?];
            if texts.iter().any(|text| text.len() > MAX_DIFF_BYTES) {
                return Ok(format!("Replace text file of more than {} MiB", MAX_DIFF_BYTES >> 20));
            }
            let [old, new] = texts.map(|bytes| {
                String::from_utf8(bytes)
                    .unwrap_or_else(|it| it.as_bytes().iter().map(|&byte| char::from(byte)).collect())
            });
            let [old, new] = [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
            return Ok(unified(&old, &new, labels).concat());
        }
    };
    Ok(summary.into())
}

/// Lines with their ends, which may be `\n`, `\r\n` or `\r`.
pub fn lines(mut text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let end = text.find(['\n', '\r']).map(|at| at + if text[at..].starts_with("\r\n") { 2 } else { 1 });
        let line;
        (line, text) = text.split_at(end.unwrap_or(text.len()));
        lines.push(line);
    }
    lines
}

/// The lines of the diff. Headers end in a newline, and the rest as the input's lines do.
pub fn unified(old: &[&str], new: &[&str], [from, to]: [&str; 2]) -> Vec<String> {
    let edits = edits(old, new);
    let mut out = Vec::new();
    if !edits.is_empty() {
        out.extend([format!("--- {from}\n"), format!("+++ {to}\n")]);
    }
    let marked = |mark: char, lines: &[&str]| {
        lines.iter().map(|line| format!("{mark}{}", readable(line))).collect::<Vec<_>>()
    };
    for hunk in edits.chunk_by(|a, b| b.old.start - a.old.end <= 2 * CONTEXT_LINES) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let (before, after) =
            (first.old.start.min(CONTEXT_LINES), (old.len() - last.old.end).min(CONTEXT_LINES));
        let span = |start: usize, end: usize| match (start - before, end + after + before - start) {
            (start, 0) => format!("{start},0"),
            (start, 1) => format!("{}", start + 1),
            (start, length) => format!("{},{length}", start + 1),
        };
        out.push(format!(
            "@@ -{} +{} @@\n",
            span(first.old.start, last.old.end),
            span(first.new.start, last.new.end)
        ));
        let mut at = first.old.start - before;
        for edit in hunk {
            out.extend(marked(' ', &old[at..edit.old.start]));
            out.extend(marked('-', &old[edit.old.clone()]));
            out.extend(marked('+', &new[edit.new.clone()]));
            at = edit.old.end;
        }
        out.extend(marked(' ', &old[at..at + after]));
    }
    out
}

/// Corresponding stretches of the two sides.
struct Stretch {
    old: Range<usize>,
    new: Range<usize>,
}

/// Splits at the longest common run, again and again. What has no such run is an edit.
fn edits(old: &[&str], new: &[&str]) -> Vec<Stretch> {
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, line) in new.iter().enumerate() {
        places.entry(line).or_default().push(at);
    }
    // In a long file, `difflib` starts no run at a line that makes up more than 1% of it.
    if new.len() >= 200 {
        places.retain(|_, found| found.len() <= new.len() / 100 + 1);
    }
    let mut search = Search { old, new, places, steps: 0 };
    let (mut edits, mut pending) = (Vec::new(), vec![Stretch { old: 0..old.len(), new: 0..new.len() }]);
    while let Some(part) = pending.pop() {
        let run = search.longest_run(&part);
        if !run.old.is_empty() {
            pending.push(Stretch { old: run.old.end..part.old.end, new: run.new.end..part.new.end });
            pending.push(Stretch { old: part.old.start..run.old.start, new: part.new.start..run.new.start });
        } else if !part.old.is_empty() || !part.new.is_empty() {
            edits.push(part);
        }
    }
    edits
}

struct Search<'a> {
    old: &'a [&'a str],
    new: &'a [&'a str],
    places: HashMap<&'a str, Vec<usize>>,
    steps: usize,
}

impl Search<'_> {
    /// The earliest of the longest.
    fn longest_run(&mut self, part: &Stretch) -> Stretch {
        let (mut old, mut new) = (part.old.start..part.old.start, part.new.start..part.new.start);
        // For the previous line of `old`: where in `new` a run ends, and its length.
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for at in part.old.clone() {
            if self.steps > MAX_SEARCH_STEPS {
                break;
            }
            let places = self.places.get(self.old[at]).map_or(&[][..], Vec::as_slice);
            self.steps += 1 + places.len();
            let extend = |&place: &usize| {
                let earlier = runs.binary_search_by_key(&place, |run| run.0);
                (place + 1, 1 + earlier.map_or(0, |index| runs[index].1))
            };
            runs = places.iter().filter(|place| part.new.contains(place)).map(extend).collect();
            for &(end, length) in &runs {
                if length > old.len() {
                    (old, new) = (at + 1 - length..at + 1, end - length..end);
                }
            }
        }
        while old.start > part.old.start
            && new.start > part.new.start
            && self.old[old.start - 1] == self.new[new.start - 1]
        {
            (old.start, new.start) = (old.start - 1, new.start - 1);
        }
        while old.end < part.old.end && new.end < part.new.end && self.old[old.end] == self.new[new.end] {
            (old.end, new.end) = (old.end + 1, new.end + 1);
        }
        Stretch { old, new }
    }
}
