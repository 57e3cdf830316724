//! Whether a target means this minion.

use brine_proto::{NodeId, TargetKind, TargetSpec};
use brine_target::{Inventory, Nodegroups, Target};
use brine_value::{Map, Value};

use super::Context;
use crate::error::{Error, Result};

impl Context<'_> {
    /// `matcher` is what a top file says after `match:`, and `compound` if it says nothing.
    pub fn top_matches(&self, target: &str, matcher: &str) -> Result<bool> {
        self.matches(&spec(target, matcher)?, &self.settings.id)
    }

    /// Tests this minion under the name `id`. As in Salt, a malformed target matches nothing.
    pub fn matches(&self, spec: &TargetSpec, id: &NodeId) -> Result<bool> {
        use brine_target::Error::{TooLarge, Unsupported};
        let failed = |why: &dyn std::fmt::Display| {
            Error::Execution(format!("cannot match '{}': {why}", spec.expression))
        };
        let needs_groups = spec.kind == TargetKind::Nodegroup || spec.expression.contains("N@");
        let groups = needs_groups
            .then(|| Nodegroups::from_value(self.options().get_str("nodegroups").unwrap_or(&Value::Null)));
        let target =
            match Target::parse(spec, &groups.transpose().map_err(|why| failed(&why))?.unwrap_or_default()) {
                Ok(target) if target.sites().is_empty() => target,
                Ok(_) => return Err(failed(&"sites (C@) work only in a job's target; use a grain")),
                Err(why @ (Unsupported(_) | TooLarge { .. })) => return Err(failed(&why)),
                Err(why) => {
                    log::warn!("the target {:?} matches nothing: {why}", spec.expression);
                    return Ok(false);
                }
            };
        let mut inventory = Inventory::default();
        inventory.insert(id.clone(), "global".parse().expect("a valid site"));
        if target.uses_grains() {
            inventory.set_grains(id, Map::clone(&self.host.grains()));
        }
        if target.uses_pillar() {
            inventory.set_pillar(id, Map::clone(&*self.sound_pillar()?));
        }
        Ok(!inventory.select(&target).map_err(|why| failed(&why))?.is_empty())
    }
}

/// Reads a target by the name of its matcher.
pub fn spec(target: &str, matcher: &str) -> Result<TargetSpec> {
    if matcher == "pillar_exact" {
        let literal = target.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
        return Ok(TargetSpec::new(TargetKind::Pillar, literal));
    }
    let kind = TargetKind::ALL.into_iter().find(|kind| kind.as_str() == matcher).ok_or_else(|| {
        let known = TargetKind::ALL.map(TargetKind::as_str).join(", ");
        Error::Execution(format!("'{target}' has the unknown matcher '{matcher}'; use one of {known}"))
    })?;
    Ok(TargetSpec::new(kind, target))
}
