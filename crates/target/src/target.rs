use brine_proto::{TargetKind, TargetSpec};

use crate::compound::Parser;
use crate::expression::Expression;
use crate::{Error, MAX_TARGET_BYTES, Nodegroups};

/// A target that is known to be well-formed, with its nodegroups expanded.
#[derive(Debug)]
pub struct Target(pub(crate) Expression);

impl Target {
    pub fn parse(spec: &TargetSpec, nodegroups: &Nodegroups) -> Result<Self, Error> {
        let text = spec.expression.as_str();
        Error::check_limit(text.len(), MAX_TARGET_BYTES, "bytes")?;
        let expression = match spec.kind {
            // Salt's command line takes a list without commas to be separated by spaces.
            TargetKind::List if !text.contains(',') => Expression::ids(text.split_whitespace())?,
            kind => Parser::new(nodegroups).term(kind, text, &spec.delimiter)?,
        };
        if spec.sites.is_empty() {
            return Ok(Self(expression));
        }
        let sites = Expression::Any(spec.sites.iter().cloned().map(Expression::Site).collect());
        Ok(Self(Expression::All(vec![sites, expression])))
    }

    pub fn uses_grains(&self) -> bool {
        self.0.uses_grains()
    }

    pub fn uses_pillar(&self) -> bool {
        self.0.uses_pillar()
    }

    /// The site names it mentions, sorted. A misspelt one would quietly match nothing, or under `not`, all.
    pub fn sites(&self) -> Vec<&str> {
        let mut names = self.0.sites();
        names.sort_unstable();
        names.dedup();
        names
    }
}
