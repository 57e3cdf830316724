//! What `file.find` looks for.

use std::fs::Metadata;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_render::regex::{Flags, Regex};
use brine_target::Glob;
use brine_value::Value;

use super::access::Owner;
use super::document;
use super::path::{basename, shown};
use crate::error::{Error, Result};
use crate::function::{FromValue, argument_group};

argument_group!(
    pub struct Criteria {
        name: Option<String>,
        iname: Option<String>,
        regex: Option<String>,
        iregex: Option<String>,
        // `type` is a keyword.
        _type: Option<Types>,
        owner: Option<String>,
        group: Option<String>,
        size: Option<Size>,
        mtime: Option<Times>,
        grep: Option<String>,
    }
);

/// Letters such as `f` and `d`.
pub struct Types(String);

/// In bytes.
struct Size(RangeInclusive<u64>);

/// In seconds since 1970.
struct Times(RangeInclusive<i64>);

pub struct Filter {
    criteria: Criteria,
    name: Option<Glob>,
    iname: Option<Glob>,
    regexes: [Option<Regex>; 2],
    grep: Option<Regex>,
    uids: Option<Vec<u32>>,
    gids: Option<Vec<u32>>,
}

impl Criteria {
    pub fn compile(self) -> Result<Filter> {
        let regex = |text: &Option<String>, flags| text.as_ref().map(|it| Regex::new(it, flags)).transpose();
        Ok(Filter {
            name: self.name.as_deref().map(Glob::new),
            iname: self.iname.as_ref().map(|it| Glob::new(&it.to_lowercase())),
            regexes: [regex(&self.regex, Flags::NONE)?, regex(&self.iregex, Flags::IGNORECASE)?],
            grep: regex(&self.grep, Flags::MULTILINE)?,
            uids: self.owner.as_ref().map(|names| ids(names, "user", Owner::user)).transpose()?,
            gids: self.group.as_ref().map(|names| ids(names, "group", Owner::group)).transpose()?,
            criteria: self,
        })
    }
}

impl Filter {
    pub fn passes(&self, path: &Path, found: &Metadata) -> Result<bool> {
        let (text, Criteria { _type: types, size, mtime, .. }) = (shown(path), &self.criteria);
        let name = basename(&text);
        let mut passes = self.name.as_ref().is_none_or(|glob| glob.matches(name))
            && self.iname.as_ref().is_none_or(|glob| glob.matches(&name.to_lowercase()))
            && types.as_ref().is_none_or(|types| types.has(found))
            && size.as_ref().is_none_or(|Size(range)| range.contains(&found.len()))
            && mtime.as_ref().is_none_or(|Times(range)| range.contains(&found.mtime()))
            && self.uids.as_ref().is_none_or(|ids| ids.contains(&found.uid()))
            && self.gids.as_ref().is_none_or(|ids| ids.contains(&found.gid()));
        for regex in self.regexes.iter().flatten() {
            passes = passes && regex.match_start(name)?.is_some();
        }
        Ok(match &self.grep {
            Some(regex) if passes && found.is_file() => {
                regex.search(&String::from_utf8_lossy(&document::read(path)?))?.is_some()
            }
            grep => passes && grep.is_none(),
        })
    }
}

pub fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ']).filter(|word| !word.is_empty())
}

fn ids(names: &str, kind: &str, look_up: fn(Value) -> Owner) -> Result<Vec<u32>> {
    let id = |name: &str| name.parse().ok().or_else(|| look_up(name.into()).id);
    words(names)
        .map(|name| id(name).ok_or_else(|| Error::Invocation(format!("no such {kind} \"{name}\""))))
        .collect()
}

pub fn type_letter(found: &Metadata) -> char {
    match found.mode() & libc::S_IFMT {
        libc::S_IFDIR => 'd',
        libc::S_IFLNK => 'l',
        libc::S_IFCHR => 'c',
        libc::S_IFBLK => 'b',
        libc::S_IFIFO => 'p',
        libc::S_IFSOCK => 's',
        _ => 'f',
    }
}

impl Types {
    pub fn has(&self, found: &Metadata) -> bool {
        self.0.contains(['a', type_letter(found)])
    }
}

impl FromValue for Types {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let letters: String = words(&String::from_value(value)?).collect();
        let is_valid = !letters.is_empty() && letters.chars().all(|letter| "abcdflps".contains(letter));
        is_valid.then_some(Self(letters)).ok_or("made of the letters bcdflps, or a for all")
    }
}

/// The sign, if any, and the rest in lower case.
fn signed(value: Value) -> std::result::Result<(Option<char>, String), &'static str> {
    let text = String::from_value(value)?.to_lowercase().replace(' ', "");
    let sign = text.chars().next().filter(|c| "+-".contains(*c));
    Ok((sign, text[usize::from(sign.is_some())..].into()))
}

fn amount(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

impl FromValue for Size {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        const EXPECTED: &str = "such as +10m (at least), -1k (at most) or 512b";
        // The command line takes the sign from `+5`, so a bare number could mean either.
        if value.as_int().is_some_and(|number| number > 0) {
            return Err("given with its unit, such as +512b");
        }
        let (sign, text) = signed(value)?;
        let power = text.chars().last().and_then(|unit| "bkmgt".find(unit));
        let unit = 1_u64 << (10 * power.unwrap_or(0));
        let number = amount(&text[..text.len() - usize::from(power.is_some())]).ok_or(EXPECTED)?;
        let bytes = (number * unit as f64) as u64;
        Ok(Self(match sign {
            Some('-') => 0..=bytes,
            Some(_) => bytes..=u64::MAX,
            None => bytes..=bytes.saturating_add(unit - 1),
        }))
    }
}

impl FromValue for Times {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        const UNITS: [(char, f64); 5] =
            [('w', 604_800.0), ('d', 86_400.0), ('h', 3600.0), ('m', 60.0), ('s', 1.0)];
        let (sign, text) = signed(value)?;
        let seconds = |part: &str| {
            UNITS.iter().find_map(|(unit, length)| Some(amount(part.strip_suffix(*unit)?)? * length))
        };
        let age: Option<f64> = text.split_inclusive(char::is_alphabetic).map(seconds).sum();
        let age = age.filter(|_| !text.is_empty()).ok_or("such as +30d (older) or -1d12h (newer)")?;
        let time = jiff::Timestamp::now().as_second().saturating_sub(age as i64);
        Ok(Self(if sign == Some('-') { time..=i64::MAX } else { i64::MIN..=time }))
    }
}
