//! An INI file as its lines, so that an edit leaves every other line as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use brine_value::{Map, Value};

use crate::error::Result;
use crate::file::outcome::refuse;
use crate::file::shared;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Throughout, the section with the empty name is what stands above the first header.
pub struct Ini {
    mark: &'static [u8],
    /// Each with its line ending.
    lines: Vec<Vec<u8>>,
    /// Empty for any whitespace.
    separator: String,
    /// What is written between a key and its value.
    joint: String,
    /// With the number of its line.
    headers: Vec<(String, usize)>,
    entries: Vec<Entry>,
}

struct Entry {
    section: String,
    key: String,
    value: String,
    indent: String,
    /// More than one if deeper lines continue the value.
    lines: Range<usize>,
}

type Meaning = (BTreeSet<String>, BTreeMap<(String, String), String>);

impl Ini {
    pub fn parse(bytes: &[u8], separator: &str, has_spaces: bool) -> Self {
        let mark = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { &[] };
        let separator = separator.trim().to_owned();
        let joint = match separator.as_str() {
            "" => " ".into(),
            _ if has_spaces => format!(" {separator} "),
            bare => bare.into(),
        };
        let lines = shared::lines(&bytes[mark.len()..]).map(Vec::from).collect();
        let mut ini = Self { mark, lines, separator, joint, headers: Vec::new(), entries: Vec::new() };
        ini.index();
        ini
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [self.mark, &self.lines.concat()].concat()
    }

    /// The keys above the first header, and then each section as a dictionary.
    pub fn to_map(&self) -> Map {
        let mut all = self.section("");
        all.extend(
            self.sections().into_iter().map(|name| (name.as_str().into(), self.section(&name).into())),
        );
        all
    }

    pub fn sections(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.headers.iter().map(|(name, _)| name).filter(|name| seen.insert(*name)).cloned().collect()
    }

    pub fn has_section(&self, section: &str) -> bool {
        section.is_empty() || self.headers.iter().any(|(name, _)| name == section)
    }

    pub fn section(&self, section: &str) -> Map {
        self.entries_of(section)
            .map(|entry| (entry.key.as_str(), Value::from(entry.value.as_str())))
            .collect()
    }

    /// The last of its values.
    pub fn get(&self, section: &str, key: &str) -> Option<String> {
        self.entries_of(section).rfind(|entry| entry.key == key).map(|entry| entry.value.clone())
    }

    pub fn add_section(&mut self, section: &str) -> Result<()> {
        if self.has_section(section) {
            return Ok(());
        }
        let (mut expected, end) = (self.meaning(), self.lines.len());
        expected.0.insert(section.into());
        let gap = if self.lines.last().is_some_and(|line| !line.trim_ascii().is_empty()) { "\n" } else { "" };
        self.splice(end..end, &format!("{gap}[{section}]"));
        self.confirm(&expected, section)
    }

    /// As in Salt, a new key takes the place of a comment that sets it.
    pub fn set(&mut self, section: &str, key: &str, value: &str) -> Result<()> {
        self.add_section(section)?;
        let mut expected = self.meaning();
        expected.1.insert((section.into(), key.into()), value.into());
        let mut own: Vec<_> =
            self.entries_of(section).filter(|it| it.key == key).map(|it| it.lines.clone()).collect();
        let place = if own.is_empty() { self.place_for(section, key) } else { own.remove(0) };
        // At another depth than its neighbours, it would continue one of them, or one of them it.
        let before = self.entries_of(section).rfind(|entry| entry.lines.start <= place.start);
        let indent =
            before.or(self.entries_of(section).next()).map(|it| it.indent.clone()).unwrap_or_default();
        own.into_iter().rev().for_each(|repeat| drop(self.lines.drain(repeat)));
        self.splice(place, &format!("{indent}{key}{}{value}", self.joint));
        self.confirm(&expected, key)
    }

    /// Gives the value that it had.
    pub fn remove(&mut self, section: &str, key: &str) -> Result<Option<String>> {
        let mut expected = self.meaning();
        let old = expected.1.remove(&(section.into(), key.into()));
        let own: Vec<_> =
            self.entries_of(section).filter(|it| it.key == key).map(|it| it.lines.clone()).collect();
        own.into_iter().rev().for_each(|lines| drop(self.lines.drain(lines)));
        self.confirm(&expected, key).map(|()| old)
    }

    /// Gives what it held.
    pub fn remove_section(&mut self, section: &str) -> Option<Map> {
        let old = (!section.is_empty() && self.has_section(section)).then(|| self.section(section))?;
        for span in self.spans(section).into_iter().rev() {
            let was_last = span.end == self.lines.len();
            self.lines.drain(span);
            self.lines.pop_if(|line| was_last && line.trim_ascii().is_empty());
        }
        self.index();
        Some(old)
    }

    fn entries_of(&self, section: &str) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.section == section)
    }

    /// The lines of each of its appearances, without a comment that introduces the next section.
    fn spans(&self, section: &str) -> Vec<Range<usize>> {
        let starts = [("", 0)].into_iter().chain(self.headers.iter().map(|(name, at)| (name.as_str(), *at)));
        let span = |(index, (_, start)): (usize, (&str, usize))| {
            let Some(&(_, next)) = self.headers.get(index) else { return start..self.lines.len() };
            let above = (start..next).rfind(|at| !is_comment(&self.text(*at)));
            start..above.filter(|at| self.text(*at).trim().is_empty()).map_or(next, |blank| blank + 1)
        };
        starts.enumerate().filter(|(_, (name, _))| *name == section).map(span).collect()
    }

    fn place_for(&self, section: &str, key: &str) -> Range<usize> {
        let spans = self.spans(section);
        let sets_it = |at: &usize| {
            let line = self.text(*at);
            line.starts_with('#')
                && self.split(line.trim_start_matches('#')).is_some_and(|(name, _)| name == key)
        };
        if let Some(at) = spans.iter().cloned().flatten().find(sets_it) {
            return at..at + 1;
        }
        let span = spans.last().cloned().unwrap_or_default();
        let end =
            span.clone().rfind(|at| !self.text(*at).trim().is_empty()).map_or(span.start, |last| last + 1);
        end..end
    }

    fn splice(&mut self, place: Range<usize>, text: &str) {
        let ending =
            if self.lines.first().is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
        if let Some(unended) = self.lines[..place.start].last_mut().filter(|line| !line.ends_with(b"\n")) {
            unended.extend(ending.bytes());
        }
        self.lines.splice(place, text.split('\n').map(|line| format!("{line}{ending}").into()));
    }

    /// Refuses an edit that reads back as anything else, such as a value that would start a line of its own.
    fn confirm(&mut self, expected: &Meaning, name: &str) -> Result<()> {
        self.index();
        let is_garbled = |text: &String| text.contains(['\r', '\0']);
        let meaning = self.meaning();
        if meaning != *expected
            || name.contains(['\r', '\0'])
            || meaning.1.iter().any(|((_, key), it)| key == name && is_garbled(it))
        {
            refuse!("{name:?} cannot be written so that the file reads back as intended");
        }
        Ok(())
    }

    fn meaning(&self) -> Meaning {
        let pairs = self.entries.iter().map(|it| ((it.section.clone(), it.key.clone()), it.value.clone()));
        (self.headers.iter().map(|(name, _)| name.clone()).collect(), pairs.collect())
    }

    fn index(&mut self) {
        let (mut headers, mut entries) = (Vec::<(String, usize)>::new(), Vec::<Entry>::new());
        for at in 0..self.lines.len() {
            let line = self.text(at);
            let (bare, indent) = (line.trim(), &line[..line.len() - line.trim_start().len()]);
            let header = bare.strip_prefix('[').and_then(|rest| {
                let ends = |(end, _): &(usize, &str)| rest.len() == end + 1 || is_comment(&rest[end + 1..]);
                rest.match_indices(']')
                    .find(ends)
                    .map(|(end, _)| &rest[..end])
                    .filter(|name| !name.is_empty())
            });
            let continued =
                entries.last_mut().filter(|last| last.lines.end == at && indent.len() > last.indent.len());
            if bare.is_empty() || is_comment(bare) {
                continue;
            } else if let Some(name) = header {
                headers.push((name.into(), at));
            } else if let Some(entry) = continued {
                entry.value.extend(["\n", line.trim_end()]);
                entry.lines.end += 1;
            } else if let Some((key, value)) = self.split(&line) {
                let section = headers.last().map(|(name, _)| name.clone()).unwrap_or_default();
                entries.push(Entry {
                    section,
                    key: key.into(),
                    value: value.into(),
                    indent: indent.into(),
                    lines: at..at + 1,
                });
            }
        }
        (self.headers, self.entries) = (headers, entries);
    }

    fn split<'a>(&self, line: &'a str) -> Option<(&'a str, &'a str)> {
        let (key, value) = match self.separator.as_str() {
            "" => line.trim_start().split_once([' ', '\t'])?,
            separator => line.split_once(separator)?,
        };
        Some((key.trim(), value.trim())).filter(|(key, _)| !key.is_empty())
    }

    fn text(&self, at: usize) -> String {
        String::from_utf8_lossy(&self.lines[at]).trim_end_matches(['\r', '\n']).into()
    }
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}
