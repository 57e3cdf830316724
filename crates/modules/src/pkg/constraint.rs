//! What a state may say of a version: `1.2-3`, `1.2*`, `>=1.2`, or several of those with commas between.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use brine_target::Glob;

use super::Manager;
use crate::error::{Error, Result};

/// Longer ones first, as they begin with the shorter.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("!=", &[Less, Greater]),
    ("==", &[Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

#[derive(Clone)]
pub struct Constraint {
    /// As written.
    pub text: String,
    /// How a version may compare with each bound.
    bounds: Vec<(&'static [Ordering], String)>,
}

impl Constraint {
    pub fn parse(text: &str) -> Result<Self> {
        let bound = |part: &str| {
            let part = part.trim();
            let split = OPERATORS.iter().find_map(|(sign, orders)| Some((*orders, part.strip_prefix(sign)?)));
            let (orders, version) = split.unwrap_or((&[Equal], part));
            let version = version.trim_start();
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".+-~:_^*?".contains(c);
            // Apt would read a final `-` as an order to remove the package.
            (!version.is_empty() && !version.ends_with('-') && version.chars().all(is_allowed))
                .then(|| (orders, version.to_owned()))
        };
        let bounds = text.split(',').map(bound).collect::<Option<_>>().ok_or_else(|| {
            Error::Invocation(format!("'{text}' is not a version; write it like 1.2-3, 1.2* or >=1.2,<2"))
        })?;
        Ok(Self { text: text.to_owned(), bounds })
    }

    /// The version or pattern, if that is all there is to it.
    pub fn sole_version(&self) -> Option<&str> {
        if let [([Equal], version)] = self.bounds.as_slice() { Some(version) } else { None }
    }

    /// Makes a lone version a minimum.
    pub fn or_newer(&self) -> Self {
        let minimum = |version: &str| vec![(&[Greater, Equal][..], version.to_owned())];
        Self {
            text: self.text.clone(),
            bounds: self.sole_version().map_or_else(|| self.bounds.clone(), minimum),
        }
    }

    /// Unless `ignore_epoch` says, the epoch counts if the bound has one or is a minimum or maximum.
    pub(super) fn admits(&self, manager: &dyn Manager, version: &str, ignore_epoch: Option<bool>) -> bool {
        self.bounds.iter().all(|(orders, bound)| {
            let is_limit = orders.contains(&Less) != orders.contains(&Greater);
            let ignores_epoch = ignore_epoch.unwrap_or(!is_limit && !bound.contains(':'));
            let [version, bound] =
                [version, bound].map(|it| if ignores_epoch { without_epoch(it) } else { it });
            let is_match = bound.contains(['*', '?']) && Glob::new(bound).matches(version);
            orders.contains(&if is_match { Equal } else { manager.compare(version, bound) })
        })
    }
}

pub fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}
