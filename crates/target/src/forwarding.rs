//! A target for a stock syndic, whose minions are in no inventory of ours.

use brine_proto::wire::SaltTarget;
use brine_proto::{SitePath, TargetKind, TargetSpec};

use crate::expression::Expression;
use crate::grain::DEFAULT_DELIMITER;
use crate::{Error, Nodegroups, Target};

const NOBODY: &str = "E@$.";

impl Target {
    /// This target as stock Salt reads it, or `None` if it can match no minion of `site`.
    /// `spec` is what it was parsed from, and `may_be_there` tells which ids the site can have.
    pub fn for_syndic(
        &self,
        spec: &TargetSpec,
        nodegroups: &Nodegroups,
        site: &SitePath,
        may_be_there: impl Fn(&str) -> bool,
    ) -> Result<Option<SaltTarget>, Error> {
        if verdict(&self.0, site, &may_be_there) == Some(false) {
            return Ok(None);
        }
        let (text, mut words) = (spec.expression.as_str(), Vec::new());
        let kind = match spec.kind {
            TargetKind::List => {
                let ids = self.0.candidates().into_iter().flatten();
                words.extend(ids.filter(|id| may_be_there(id)).cloned());
                TargetKind::List
            }
            TargetKind::Nodegroup => {
                expand(&format!("N@{text}"), nodegroups, site, &mut words);
                TargetKind::Compound
            }
            TargetKind::Compound => {
                text.split_whitespace().for_each(|word| expand(word, nodegroups, site, &mut words));
                TargetKind::Compound
            }
            // A syndic drops the delimiter of a job, but not that of a word.
            TargetKind::Grain | TargetKind::GrainPcre | TargetKind::Pillar | TargetKind::PillarPcre
                if spec.delimiter != DEFAULT_DELIMITER =>
            {
                if spec.delimiter.chars().count() != 1 {
                    return Err(Error::Syntax(
                        "a stock syndic takes only a delimiter of one character".into(),
                    ));
                }
                let prefix = match spec.kind {
                    TargetKind::Grain => 'G',
                    TargetKind::GrainPcre => 'P',
                    TargetKind::Pillar => 'I',
                    _ => 'J',
                };
                words.push(format!("{prefix}{}@{text}", spec.delimiter));
                TargetKind::Compound
            }
            kind => {
                words.push(text.to_owned());
                kind
            }
        };
        Ok(Some(SaltTarget { kind, words }))
    }
}

/// Parsing has bounded the depth and the size.
fn expand(word: &str, nodegroups: &Nodegroups, site: &SitePath, words: &mut Vec<String>) {
    if let Some(group) = word.strip_prefix("N@").and_then(|name| nodegroups.words(name)) {
        words.push("(".into());
        group.iter().for_each(|word| expand(word, nodegroups, site, words));
        words.push(")".into());
    } else if let Some(name) = word.strip_prefix("C@") {
        words.push(if site.names().any(|it| it == name) { "*" } else { NOBODY }.into());
    } else {
        words.push(word.into());
    }
}

/// What the expression says of every minion of the site alike. `None`: it depends on the minion.
fn verdict(expression: &Expression, site: &SitePath, may_be_there: &dyn Fn(&str) -> bool) -> Option<bool> {
    let join = |parts: &[Expression], decisive| {
        let verdicts: Vec<_> = parts.iter().map(|part| verdict(part, site, may_be_there)).collect();
        if verdicts.contains(&Some(decisive)) {
            Some(decisive)
        } else {
            (!verdicts.contains(&None)).then_some(!decisive)
        }
    };
    match expression {
        Expression::Ids(ids) => (!ids.iter().any(|id| may_be_there(id))).then_some(false),
        Expression::Site(name) => Some(site.names().any(|it| it == name)),
        Expression::Not(inner) => verdict(inner, site, may_be_there).map(|matches| !matches),
        Expression::All(parts) => join(parts, false),
        Expression::Any(parts) => join(parts, true),
        Expression::Glob(_)
        | Expression::Regex(_)
        | Expression::Grain(_)
        | Expression::Pillar(_)
        | Expression::Network(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use brine_value::map;

    use super::*;

    fn forwarded(spec: &TargetSpec) -> Option<String> {
        let groups =
            Nodegroups::from_value(&map! { "db" => "db1,db2", "all" => "N@db or web*" }.into()).unwrap();
        let (target, site) = (Target::parse(spec, &groups).unwrap(), "top/old".parse().unwrap());
        let target = target.for_syndic(spec, &groups, &site, |id| id != "ours").unwrap()?;
        Some(format!("{}: {}", target.kind.as_str(), target.words.join(" ")))
    }

    #[test]
    fn a_syndic_gets_what_only_we_know_spelt_out_and_nothing_that_cannot_match() {
        use TargetKind::*;
        let cases = [
            (Glob, "web*", Some("glob: web*")),
            (Glob, "ours", None),
            (List, "ours,theirs", Some("list: theirs")),
            (Nodegroup, "all", Some("compound: ( ( L@db1,db2 ) or web* )")),
            (Compound, "C@eu and web*", None),
            (Compound, "web* not C@top", None),
            (Compound, "C@eu or C@old and not ours", Some("compound: E@$. or * and not ours")),
        ];
        for (kind, text, expected) in cases {
            assert_eq!(forwarded(&TargetSpec::new(kind, text)).as_deref(), expected, "{text}");
        }
        let by_grain = TargetSpec { delimiter: "|".into(), ..TargetSpec::new(Grain, "a|b:c") };
        assert_eq!(forwarded(&by_grain).unwrap(), "compound: G|@a|b:c");
        assert_eq!(forwarded(&TargetSpec { sites: vec!["eu".into()], ..by_grain }), None);
    }
}
