use std::fmt;
use std::path::{Path, PathBuf};

/// Every error in a config folder. Never empty.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Problems(pub Vec<Problem>);

/// An error or a warning: what is wrong, where, and how to fix it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Problem {
    pub message: String,
    pub file: PathBuf,
    /// From 1. `None` if the problem is with the file as a whole.
    pub line: Option<usize>,
    pub hint: String,
}

impl Problem {
    pub(crate) fn new(file: &Path, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), file: file.to_owned(), line: None, hint: hint.into() }
    }

    pub(crate) fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        let message = format!("cannot read {}: {cause}", path.display());
        Self::new(path, message, "check that it exists, and that this user may read it")
    }

    pub(crate) fn at(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}\n  at {}", self.message, self.file.display())?;
        if let Some(line) = self.line {
            write!(formatter, ":{line}")?;
        }
        write!(formatter, "\nhint: {}", self.hint)
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Problems {}

/// Collects problems, so that one run shows them all.
#[derive(Default)]
pub(crate) struct Report {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Report {
    /// Notes the errors of a step, if any, and lets the caller carry on.
    pub fn keep<T>(&mut self, result: Result<T, impl Into<Problems>>) -> Option<T> {
        result.map_err(|problems| self.errors.extend(problems.into().0)).ok()
    }

    /// The warnings, or else the errors; either in the order of the files' lines.
    pub fn finish(self) -> Result<Vec<Problem>, Problems> {
        let in_order = |mut problems: Vec<Problem>| {
            problems.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
            problems.dedup();
            problems
        };
        if self.errors.is_empty() {
            Ok(in_order(self.warnings))
        } else {
            Err(Problems(in_order(self.errors)))
        }
    }
}

/// Asks "did you mean" of the nearest known word, if one is near enough to have been mistyped.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = word.to_lowercase();
    let reach = (word.len() / 3).clamp(2, 4);
    let (_, nearest) = known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= reach)
        .map(|candidate| (strsim::osa_distance(&word, candidate), candidate))
        .filter(|(distance, _)| *distance <= reach)
        .min_by_key(|(distance, _)| *distance)?;
    Some(format!("did you mean `{nearest}`?"))
}
