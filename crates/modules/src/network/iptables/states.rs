//! The `iptables` states. As in Salt, their changes are `{'locale': name}`.

use brine_value::{Map, map};

use super::Optional;
use super::program::{Chain, Family};
use super::rule_state::{Action, RuleArguments, Save, plan_rules};
use crate::error::Result;
use crate::function::{Context, Plan, Report, Word, states};

states!(
    /// Puts a rule at the end of a chain, unless the chain has it. The keywords of `iptables.build_rule` make the
    /// rule, or `rules` lists several. `save` is True or the path of a file.
    #[state("iptables.append")]
    fn append(cx: &mut Context, arguments: RuleArguments) -> Result<Plan> {
        plan_rules(cx, Action::Append, arguments)
    }

    /// Like `iptables.append`, at a `position`: 1 is first, and -1 before the last rule.
    #[state("iptables.insert")]
    fn insert(cx: &mut Context, arguments: RuleArguments) -> Result<Plan> {
        plan_rules(cx, Action::Insert, arguments)
    }

    /// Deletes a rule, given as for `iptables.append`, or by its `position` alone.
    #[state("iptables.delete")]
    fn delete(cx: &mut Context, arguments: RuleArguments) -> Result<Plan> {
        plan_rules(cx, Action::Delete, arguments)
    }

    /// Makes a chain.
    #[state("iptables.chain_present")]
    fn chain_present(
        cx: &mut Context,
        name: Word,
        #[default_to("filter")] table: Word,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Plan> {
        let chain = Chain::new(family, table.clone(), name.clone());
        if chain.rule_count(cx)?.is_some() {
            return Ok(Plan::unchanged(format!(
                "iptables {name} chain is already exist in {table} table for {family}"
            )));
        }
        let subject = format!("{name} chain in {table} table");
        Ok(Plan::change(pending(format!("iptables {subject} needs to be set for {family}")), move |cx| {
            Ok(match chain.run(cx, "-N", "")?.complaint() {
                None => {
                    Report::done(format!("iptables {subject} create success for {family}"), changes(&name))
                }
                Some(why) => {
                    Report::failed(format!("Failed to create {subject}: {why} for {family}"), Map::new())
                }
            })
        }))
    }

    /// Deletes a chain, with its rules.
    #[state("iptables.chain_absent")]
    fn chain_absent(
        cx: &mut Context,
        name: Word,
        #[default_to("filter")] table: Word,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Plan> {
        let chain = Chain::new(family, table.clone(), name.clone());
        let Some(count) = chain.rule_count(cx)? else {
            return Ok(Plan::unchanged(format!(
                "iptables {name} chain is already absent in {table} table for {family}"
            )));
        };
        let subject = format!("{name} chain in {table} table");
        Ok(Plan::change(pending(format!("iptables {subject} needs to be removed {family}")), move |cx| {
            if let Some(why) = chain.run(cx, "-F", "")?.complaint() {
                return Ok(Report::failed(
                    format!("Failed to flush {subject}: {why} for {family}"),
                    Map::new(),
                ));
            }
            let flushed = if count == 0 {
                Map::new()
            } else {
                map! { "flushed" => &*name }
            };
            Ok(match chain.run(cx, "-X", "")?.complaint() {
                None => {
                    Report::done(format!("iptables {subject} delete success for {family}"), changes(&name))
                }
                Some(why) => {
                    Report::failed(format!("Failed to delete {subject}: {why} for {family}"), flushed)
                }
            })
        }))
    }

    /// Sets a chain's policy. `save` is True or the path of a file.
    #[state("iptables.set_policy")]
    fn set_policy(
        cx: &mut Context,
        name: String,
        #[default_to("filter")] table: Word,
        #[default_to("ipv4")] family: Family,
        chain: Word,
        policy: Word,
        save: Optional<Save>,
    ) -> Result<Plan> {
        let subject = format!("iptables default policy for chain {chain} on table {table} for {family}");
        if family.running(cx)?.policy(&table, &chain).is_some_and(|current| current == *policy) {
            return Ok(Plan::unchanged(format!("{subject} already set to {policy}")));
        }
        let file = Save::file(save.0.as_ref(), cx, family)?;
        Ok(Plan::change(pending(format!("{subject} needs to be set to {policy}")), move |cx| {
            let done = format!("default policy for {chain} to {policy} family {family}");
            if let Some(why) = Chain::new(family, table, chain).run(cx, "-P", &policy)?.complaint() {
                return Ok(Report::failed(
                    format!("Failed to set iptables default policy\n{why}"),
                    Map::new(),
                ));
            }
            let report = Report::done(format!("Set {done}"), changes(&name));
            Ok(then_save(cx, report, family, file, |_, _| format!("Set and saved {done}")))
        }))
    }

    /// Deletes the rules of a chain, or of a whole table. `save` is True or the path of a file.
    #[state("iptables.flush")]
    fn flush(
        cx: &mut Context,
        name: String,
        #[default_to("filter")] table: Word,
        #[default_to("ipv4")] family: Family,
        chain: Optional<Word>,
        save: Optional<Save>,
    ) -> Result<Plan> {
        let predicted =
            format!("iptables rules in {name} table {table} chain {family} family needs to be flushed");
        let chain = Chain::or_all(family, table, chain);
        let subject = format!("iptables rules in {} table {} chain {family} family", chain.table, chain.name);
        if chain.rule_count(cx)? == Some(0) {
            return Ok(Plan::unchanged(format!("{subject} are already flushed")));
        }
        let file = Save::file(save.0.as_ref(), cx, family)?;
        Ok(Plan::change(pending(predicted), move |cx| {
            if let Some(why) = chain.run(cx, "-F", "")?.complaint() {
                return Ok(Report::failed(format!("Failed to flush iptables rules\n{why}"), Map::new()));
            }
            let report = Report::done(format!("Flush {subject}"), changes(&name));
            Ok(then_save(cx, report, family, file, |comment, _| comment.into()))
        }))
    }
);

pub(super) fn pending(comment: String) -> Report {
    Report::pending(comment, Map::new())
}

pub(super) fn changes(name: &str) -> Map {
    map! { "locale" => name }
}

/// `reword` is given the comment and what the save said. The changes stand even if the save fails.
pub(super) fn then_save(
    cx: &mut Context,
    report: Report,
    family: Family,
    file: Option<String>,
    reword: impl FnOnce(&str, &str) -> String,
) -> Report {
    match file.map(|file| family.save(cx, Some(file))) {
        None => report,
        Some(Ok(said)) => Report { comment: reword(&report.comment, &said), ..report },
        Some(Err(error)) => {
            let comment = format!("{}\nFailed to save the rules: {}", report.comment, error.into_text());
            Report::failed(comment, report.changes)
        }
    }
}
