//! What a check has found, each thing once, with all its places.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Severity {
    /// The tree would not run as under Salt.
    Error,
    Warning,
}

#[derive(Default)]
pub struct Findings {
    /// By message: a hint, and the places.
    all: BTreeMap<(Severity, String), (Option<String>, Vec<String>)>,
    /// A message, and a file whose text has shown it.
    read: HashSet<(String, String)>,
    pub(super) files: usize,
}

/// Where something stands.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// A file, and a line of its source.
    Written(&'a str, usize),
    /// A file, and the compiler's words for a place in what it renders to.
    Compiled(&'a str, &'a str),
    /// The message says.
    Nowhere,
}

impl Findings {
    pub fn is_sound(&self) -> bool {
        self.count(Severity::Error) == 0
    }

    pub(super) fn add(&mut self, severity: Severity, message: String, place: Place, meant: Option<&str>) {
        let place = match place {
            Place::Written(file, line) => {
                self.read.insert((message.clone(), file.to_owned()));
                Some(if line == 0 { format!("at {file}") } else { format!("at {file}:{line}") })
            }
            Place::Compiled(file, _) if self.read.contains(&(message.clone(), file.to_owned())) => return,
            Place::Compiled(_, words) => Some(words.trim().to_owned()),
            Place::Nowhere => None,
        };
        let hint = meant.map(|meant| format!("did you mean `{meant}`?"));
        let (_, places) = self.all.entry((severity, message)).or_insert((hint, Vec::new()));
        places.extend(place.filter(|place| !places.contains(place)).into_iter().collect::<Vec<_>>());
    }

    /// Whether the text repeats a finding.
    pub(super) fn has_told(&self, text: &str) -> bool {
        self.all.keys().filter_map(|(_, message)| message.lines().next()).any(|first| text.contains(first))
    }

    fn count(&self, severity: Severity) -> usize {
        self.all.keys().filter(|(own, _)| *own == severity).count()
    }
}

impl Display for Findings {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for ((severity, message), (hint, places)) in &self.all {
            writeln!(out, "{}: {message}", if *severity == Severity::Error { "error" } else { "warning" })?;
            places.iter().try_for_each(|place| writeln!(out, "  {place}"))?;
            hint.iter().try_for_each(|hint| writeln!(out, "hint: {hint}"))?;
        }
        let counted = |count, word| format!("{count} {word}{}", if count == 1 { "" } else { "s" });
        let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| self.count(severity));
        let (files, errors) = (counted(self.files, "file"), counted(errors, "error"));
        write!(out, "Checked {files}: {errors}, {}.", counted(warnings, "warning"))
    }
}
