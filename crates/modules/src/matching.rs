//! `match`: whether a target means this minion.

use brine_proto::{TargetKind, TargetSpec};
use brine_value::{Map, Value};

use crate::error::{Error, Result};
use crate::function::{Context, Rest, functions, matchers};
use crate::merge::Strategy;

functions!(
    /// Tests this minion, or `minion_id`, against a compound target.
    ///
    /// CLI Example: `salt '*' match.compound 'web* and G@os:Debian'`
    #[function("match.compound", Reads)]
    fn compound(cx: &mut Context, tgt: String, minion_id: Option<String>) -> Result<bool> {
        matches_as(cx, &TargetSpec::new(TargetKind::Compound, tgt), minion_id.as_deref())
    }

    /// Tests this minion, or `minion_id`, against a glob.
    ///
    /// CLI Example: `salt '*' match.glob 'web*'`
    #[function("match.glob", Reads)]
    fn glob(cx: &mut Context, tgt: String, minion_id: Option<String>) -> Result<bool> {
        matches_as(cx, &TargetSpec::new(TargetKind::Glob, tgt), minion_id.as_deref())
    }

    /// Tests this minion, or `minion_id`, against a regular expression.
    ///
    /// CLI Example: `salt '*' match.pcre 'web[0-9]+'`
    #[function("match.pcre", Reads)]
    fn pcre(cx: &mut Context, tgt: String, minion_id: Option<String>) -> Result<bool> {
        matches_as(cx, &TargetSpec::new(TargetKind::Pcre, tgt), minion_id.as_deref())
    }

    /// Tests a grain against a glob.
    ///
    /// CLI Example: `salt '*' match.grain 'os:Deb*'`
    #[function("match.grain", Reads)]
    fn grain(cx: &mut Context, tgt: String, #[default_to(":")] delimiter: String) -> Result<bool> {
        matches_as(cx, &TargetSpec { delimiter, ..TargetSpec::new(TargetKind::Grain, tgt) }, None)
    }

    /// Tests a grain against a regular expression.
    ///
    /// CLI Example: `salt '*' match.grain_pcre 'os:(Debian|Ubuntu)'`
    #[function("match.grain_pcre", Reads)]
    fn grain_pcre(cx: &mut Context, tgt: String, #[default_to(":")] delimiter: String) -> Result<bool> {
        matches_as(cx, &TargetSpec { delimiter, ..TargetSpec::new(TargetKind::GrainPcre, tgt) }, None)
    }

    /// Tests a pillar key against a glob.
    ///
    /// CLI Example: `salt '*' match.pillar 'role:web*'`
    #[function("match.pillar", Reads)]
    fn pillar(cx: &mut Context, tgt: String, #[default_to(":")] delimiter: String) -> Result<bool> {
        matches_as(cx, &TargetSpec { delimiter, ..TargetSpec::new(TargetKind::Pillar, tgt) }, None)
    }

    /// Tests a pillar key against a regular expression.
    ///
    /// CLI Example: `salt '*' match.pillar_pcre 'role:(web|db)'`
    #[function("match.pillar_pcre", Reads)]
    fn pillar_pcre(cx: &mut Context, tgt: String, #[default_to(":")] delimiter: String) -> Result<bool> {
        matches_as(cx, &TargetSpec { delimiter, ..TargetSpec::new(TargetKind::PillarPcre, tgt) }, None)
    }

    /// Says whether this minion, or `minion_id`, is in a list.
    ///
    /// CLI Example: `salt '*' match.list web1,web2`
    #[function("match.list", Reads)]
    fn list(cx: &mut Context, tgt: Vec<String>, minion_id: Option<String>) -> Result<bool> {
        matches_as(cx, &TargetSpec::new(TargetKind::List, tgt.join(",")), minion_id.as_deref())
    }

    /// Says whether this minion has an address, or one in a subnet.
    ///
    /// CLI Example: `salt '*' match.ipcidr 10.0.0.0/8`
    #[function("match.ipcidr", Reads)]
    fn ipcidr(cx: &mut Context, tgt: String) -> Result<bool> {
        matches_as(cx, &TargetSpec::new(TargetKind::Ipcidr, tgt), None)
    }

    /// Gives the value of the first key that matches, with `merge` laid over it; or else that of the key `default`.
    ///
    /// CLI Example: `salt '*' match.filter_by '{web*: 80, db*: 5432}'`
    #[function("match.filter_by", Reads)]
    fn filter_by(
        cx: &mut Context,
        lookup: Map,
        #[default_to("compound")] tgt_type: String,
        minion_id: Option<String>,
        merge: Option<Map>,
        #[default_to(false)] merge_lists: bool,
        #[default_to("default")] default: Value,
    ) -> Result<Value> {
        for (target, value) in &lookup {
            if matches_as(cx, &matchers::spec(&target.to_string(), &tgt_type)?, minion_id.as_deref())? {
                return merged(target, value, merge, merge_lists);
            }
        }
        Ok(lookup.get(&default).cloned().unwrap_or_default())
    }

    /// Takes pairs of a target and a value, and then a default. Gives the value of the first target that matches.
    ///
    /// A target may also be True or False.
    ///
    /// CLI Example: `salt '*' match.ifelse 'web*' 80 'db*' 5432 22`
    #[function("match.ifelse", Reads)]
    fn ifelse(
        cx: &mut Context,
        choices: Rest,
        #[default_to("compound")] tgt_type: String,
        minion_id: Option<String>,
        merge: Option<Map>,
        #[default_to(false)] merge_lists: bool,
    ) -> Result<Value> {
        let (pairs, [otherwise]) = choices.0.as_chunks::<2>() else {
            return Err(Error::Invocation(
                "The ifelse function must have an odd number of arguments!".into(),
            ));
        };
        for [target, value] in pairs {
            let is_chosen = match target {
                Value::Bool(verdict) => *verdict,
                _ => matches_as(cx, &matchers::spec(&target.to_string(), &tgt_type)?, minion_id.as_deref())?,
            };
            if is_chosen {
                return merged(target, value, merge, merge_lists);
            }
        }
        Ok(otherwise.clone())
    }

    /// Lists each key once for each of its targets that matches, or gives None.
    ///
    /// CLI Example: `salt '*' match.search_by '{web: [web1, web2], db: [db*]}'`
    #[function("match.search_by", Reads)]
    fn search_by(
        cx: &mut Context,
        lookup: Map,
        #[default_to("compound")] tgt_type: String,
        minion_id: Option<String>,
    ) -> Result<Option<Vec<Value>>> {
        let mut keys = Vec::new();
        for (key, targets) in &lookup {
            for target in targets.one_or_many() {
                if matches_as(cx, &matchers::spec(&target.to_string(), &tgt_type)?, minion_id.as_deref())? {
                    keys.push(key.clone());
                }
            }
        }
        Ok((!keys.is_empty()).then_some(keys))
    }
);

fn merged(target: &Value, value: &Value, merge: Option<Map>, merge_lists: bool) -> Result<Value> {
    match (value.clone(), merge.filter(|merge| !merge.is_empty())) {
        (value, None) => Ok(value),
        (Value::Null, Some(merge)) => Ok(merge.into()),
        (Value::Map(value), Some(merge)) => {
            Ok(Strategy::Recurse { lists: merge_lists }.merged(value, merge).into())
        }
        _ => Err(Error::Invocation(format!("merge needs a dictionary under '{target}'"))),
    }
}

fn matches_as(cx: &Context, spec: &TargetSpec, minion_id: Option<&str>) -> Result<bool> {
    let other = minion_id.filter(|id| !id.is_empty()).map(str::parse).transpose();
    let other = other.map_err(|_| Error::Invocation("minion_id must be a valid id".into()))?;
    cx.matches(spec, other.as_ref().unwrap_or(&cx.settings.id))
}
