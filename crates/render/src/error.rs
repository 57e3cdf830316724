//! What went wrong, where, and what to do about it.

use std::fmt::{self, Display, Formatter};

/// How many of the imports and macro calls that led to an error it names.
const MAX_CALLERS: usize = 5;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file did not render.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: Kind,
    message: String,
    /// The innermost first.
    places: Vec<Place>,
    hint: Option<String>,
    /// An undefined variable, for whoever knows which ones are defined.
    missing: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Place {
    file: String,
    line: usize,
}

/// Chooses Salt's leading words.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Kind {
    Undefined,
    Syntax,
    Function,
    Runtime,
    /// Beyond one of our bounds.
    Limit,
    /// From a renderer other than Jinja.
    Data,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), places: vec![], hint: None, missing: None }))
    }

    /// The file in which the fault lies, which may be one that the source imports.
    pub fn file(&self) -> Option<&str> {
        self.0.places.first().map(|place| place.file.as_str())
    }

    /// The line of [`Self::file`], counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.places.first().map(|place| place.line).filter(|&line| line > 0)
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Suggests the likeliest of `known` in place of `name`, if any is near.
    pub(crate) fn suggest(self, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let near = known.into_iter().filter(|other| other.as_ref().len().abs_diff(name.len()) < 3);
        let scored = near.filter(|_| name.len() < 100).map(|other| {
            let other = other.as_ref().to_owned();
            let distance = strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
            // People seldom mistype the first letter.
            (distance, other.chars().next() != name.chars().next(), other)
        });
        match scored
            .filter(|(distance, _, other)| *distance <= (name.len() / 3).min(2) && other != name)
            .min()
        {
            Some((.., nearest)) => self.hint(format!("did you mean `{nearest}`?")),
            None => self,
        }
    }

    pub(crate) fn missing(mut self, name: &str) -> Self {
        self.0.missing = Some(name.into());
        self
    }

    pub(crate) fn take_missing(&mut self) -> Option<String> {
        self.0.missing.take()
    }

    /// Gives the error its place, unless it has one. Line 0 stands for the whole file.
    pub(crate) fn at(self, file: &str, line: usize) -> Self {
        if self.0.places.is_empty() { self.via(file, line) } else { self }
    }

    /// Notes an import or a call that led to the error.
    pub(crate) fn via(mut self, file: &str, line: usize) -> Self {
        let place = Place { file: file.into(), line };
        if self.0.places.len() <= MAX_CALLERS && !self.0.places.contains(&place) {
            self.0.places.push(place);
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Details { kind, message, places, hint, .. } = &*self.0;
        let lead = match kind {
            Kind::Undefined => "Jinja variable ",
            Kind::Syntax => "Jinja syntax error: ",
            Kind::Function => "Problem running salt function in Jinja template: ",
            Kind::Runtime | Kind::Limit => "Jinja error: ",
            Kind::Data => "",
        };
        write!(out, "{lead}{message}")?;
        if let Some(line) = self.line() {
            write!(out, "; line {line}")?;
        }
        for (index, Place { file, line }) in places.iter().enumerate() {
            write!(out, "\n  {} {file}", if index == 0 { "at" } else { "from" })?;
            if *line > 0 {
                write!(out, ":{line}")?;
            }
        }
        hint.iter().try_for_each(|hint| write!(out, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<crate::regex::Error> for Error {
    fn from(error: crate::regex::Error) -> Self {
        Self::new(Kind::Runtime, error.to_string())
    }
}

/// An error where Python would raise an exception.
macro_rules! fault {
    ($($message:tt)*) => {
        $crate::error::Error::new($crate::error::Kind::Runtime, format!($($message)*))
    };
}

macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::error::fault!($($message)*))
    };
}

pub(crate) use {bail, fault};
