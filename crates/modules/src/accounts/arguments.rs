//! The types of the arguments that name and describe accounts.

use std::fmt;
use std::ops::Deref;

use brine_value::Value;
use jiff::civil::{Date, date};

use crate::function::FromValue;

type Parsed<T> = Result<T, &'static str>;

/// A user or a group, which cannot be read as an option or as several. Those of directory services may have spaces.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct Name(pub String);

/// A list of names, or one text with commas between them.
#[derive(Clone, Default)]
pub struct Names(pub Vec<String>);

/// What fits between two colons of an account file.
#[derive(Clone)]
pub struct Field(pub String);

/// A uid or a gid.
#[derive(Clone, Copy)]
pub struct Id(pub u32);

#[derive(Clone)]
pub enum NameOrId {
    Name(Name),
    Id(u32),
}

/// A number of days, or a date as the days since 1970. -1 clears the field.
#[derive(Clone, Copy)]
pub struct Days(pub i64);

impl FromValue for Name {
    fn from_value(value: Value) -> Parsed<Self> {
        let name = String::from_value(value)?;
        let is_valid = !name.is_empty()
            && !name.starts_with('-')
            && !name.contains(|c: char| c.is_control() || c == ':' || c == ',');
        is_valid.then_some(Self(name)).ok_or("a name without a leading '-', ':', ',' or control characters")
    }
}

impl FromValue for Names {
    fn from_value(value: Value) -> Parsed<Self> {
        let texts = Vec::<String>::from_value(value)?;
        let names = texts.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|it| !it.is_empty());
        names.map(|name| Ok(Name::from_value(name.into())?.0)).collect::<Parsed<_>>().map(Self)
    }
}

impl FromValue for Field {
    fn from_value(value: Value) -> Parsed<Self> {
        let text = if value == Value::Null { String::new() } else { String::from_value(value)? };
        (!text.contains([':', '\n', '\r', '\0'])).then_some(Self(text)).ok_or("one line of text without ':'")
    }
}

impl FromValue for Id {
    fn from_value(value: Value) -> Parsed<Self> {
        String::from_value(value)?.trim().parse().map(Self).map_err(|_| "a number from 0 to 4294967295")
    }
}

impl FromValue for NameOrId {
    fn from_value(value: Value) -> Parsed<Self> {
        Id::from_value(value.clone())
            .map(|id| Self::Id(id.0))
            .or_else(|_| Name::from_value(value).map(Self::Name))
    }
}

impl FromValue for Days {
    fn from_value(value: Value) -> Parsed<Self> {
        let text = String::from_value(value)?;
        let since_1970 = || Some(text.parse::<Date>().ok()?.since(date(1970, 1, 1)).ok()?.get_days().into());
        let days = text.parse().ok().or_else(since_1970).filter(|days| *days >= -1);
        days.map(Self).ok_or("a number of days, -1, or a date such as 2030-12-31")
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Display for NameOrId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(out),
            Self::Id(id) => id.fmt(out),
        }
    }
}
