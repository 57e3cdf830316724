use std::collections::BTreeSet;

use crate::grain::GrainTest;
use crate::network::Network;
use crate::regex::Regex;
use crate::{Error, Glob};

/// A parsed target. Its depth is bounded by [`crate::MAX_NESTING`].
#[derive(Debug)]
pub(crate) enum Expression {
    Ids(BTreeSet<String>),
    Glob(Glob),
    Regex(Regex),
    Grain(Box<GrainTest>),
    Pillar(Box<GrainTest>),
    Network(Network),
    Site(String),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

impl Expression {
    pub fn ids<'a>(ids: impl Iterator<Item = &'a str>) -> Result<Self, Error> {
        let ids: BTreeSet<_> = ids.map(str::trim).filter(|id| !id.is_empty()).map(str::to_owned).collect();
        if ids.is_empty() { Err(Error::Empty) } else { Ok(Self::Ids(ids)) }
    }

    /// Joins alternatives. Those that name ids become one set, so that `a or b or …` costs as a list does.
    pub fn any(alternatives: Vec<Self>) -> Self {
        let mut named = BTreeSet::new();
        let mut others = Vec::new();
        for alternative in alternatives {
            match alternative {
                Self::Ids(ids) => named.extend(ids),
                other => others.push(other),
            }
        }
        if others.is_empty() {
            return Self::Ids(named);
        }
        others.extend((!named.is_empty()).then_some(Self::Ids(named)));
        Self::Any(others)
    }

    /// Ids outside of which nothing can match, if the expression names them.
    pub fn candidates(&self) -> Option<&BTreeSet<String>> {
        match self {
            Self::Ids(ids) => Some(ids),
            Self::All(parts) => parts.iter().filter_map(Self::candidates).min_by_key(|ids| ids.len()),
            _ => None,
        }
    }

    pub fn sites(&self) -> Vec<&str> {
        match self {
            Self::Site(name) => vec![name],
            Self::Not(inner) => inner.sites(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::sites).collect(),
            _ => Vec::new(),
        }
    }

    pub fn uses_grains(&self) -> bool {
        match self {
            Self::Grain(_) | Self::Network(_) => true,
            Self::Ids(_) | Self::Glob(_) | Self::Regex(_) | Self::Pillar(_) | Self::Site(_) => false,
            Self::Not(inner) => inner.uses_grains(),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::uses_grains),
        }
    }

    pub fn uses_pillar(&self) -> bool {
        match self {
            Self::Pillar(_) => true,
            Self::Not(inner) => inner.uses_pillar(),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::uses_pillar),
            _ => false,
        }
    }
}
