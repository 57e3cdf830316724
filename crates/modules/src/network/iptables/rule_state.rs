//! What the states `append`, `insert` and `delete` share.

use brine_value::{Map, Value, map};

use super::program::{Chain, Family};
use super::rule::{self, NO_PROTOCOL};
use super::states::{changes, pending, then_save};
use super::{NO_POSITION, Optional};
use crate::error::{Error, Result};
use crate::function::{
    Argument, Context, FromValue, Keywords, Plan, Report, Signature, Word, argument_group,
};
use crate::process::Output;

argument_group!(
    /// Those of one rule, or with `rules` of several. The options that are named here would be taken for
    /// misspellings of `watch` and `umask`.
    pub struct RuleArguments {
        name: String,
        #[default_to("filter")]
        table: Word,
        #[default_to("ipv4")]
        family: Family,
        chain: Option<Word>,
        position: Optional<i64>,
        save: Optional<Save>,
        rules: Option<Vec<Map>>,
        _match: Option<Value>,
        mask: Option<Value>,
        keywords: Keywords,
    }
);

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Action {
    Append,
    Insert,
    Delete,
}

/// The file to save to, or `None` for the usual one.
#[derive(Clone)]
pub struct Save(Option<String>);

#[derive(Clone)]
struct Step {
    name: String,
    action: Action,
    chain: Chain,
    position: Option<i64>,
    rule: String,
    file: Option<String>,
}

pub fn plan_rules(cx: &mut Context, action: Action, mut arguments: RuleArguments) -> Result<Plan> {
    let Some(rules) = arguments.rules.take() else { return Step::new(cx, action, arguments)?.plan(cx) };
    let (mut steps, mut saves) = (Vec::new(), Vec::new());
    for mut keywords in rules {
        keywords.entry("name".into()).or_insert(arguments.name.as_str().into());
        let mut signature = Signature::default();
        RuleArguments::declare("", &mut signature);
        let mut own = RuleArguments::take("", &mut signature.bind("rules", &[], &keywords)?)?;
        own.save.0 = own.save.0.or_else(|| arguments.save.0.clone());
        let mut step = Step::new(cx, action, own)?;
        let save = step.file.take().map(|file| (step.chain.family, file));
        saves.extend(save.filter(|save| !saves.contains(save)));
        steps.push(step);
    }

    let mut predicted = run_steps(cx, &steps, true);
    for (family, file) in &saves {
        if predicted.result == Some(true) && !family.is_saved(cx, Some(file.clone()))? {
            predicted = pending(format!("{}\nThe rules need to be saved to {file}", predicted.comment));
        }
    }
    if predicted.result.is_some() {
        return Ok(Plan::Settled(predicted));
    }
    Ok(Plan::change(predicted, move |cx| {
        let mut report = run_steps(cx, &steps, false);
        let only_saves = report.result == Some(true) && report.changes.is_empty();
        for (family, file) in saves {
            report = then_save(cx, report, family, Some(file.clone()), |comment, _| comment.into());
            if only_saves && report.result == Some(true) {
                report.changes.set("saved", file);
            }
        }
        Ok(report)
    }))
}

/// Each is planned just before it is carried out, since an earlier one may have added the same rule.
fn run_steps(cx: &mut Context, steps: &[Step], is_test: bool) -> Report {
    let (mut results, mut comments, mut changed) = (Vec::new(), Vec::new(), Vec::new());
    for step in steps {
        let report = step.clone().plan(cx).and_then(|plan| plan.carry_out(cx, is_test));
        let mut report = report.unwrap_or_else(|error| Report::failed(error.into_text(), Map::new()));
        results.push(report.result);
        comments.push(report.comment);
        changed.extend(report.changes.remove_str("locale"));
    }
    let result = [Some(false), None].into_iter().find(|worse| results.contains(worse)).unwrap_or(Some(true));
    let changes = if changed.is_empty() {
        Map::new()
    } else {
        map! { "locale" => changed }
    };
    Report { result, ..Report::done(comments.join("\n"), changes) }
}

impl Step {
    fn new(cx: &Context, action: Action, arguments: RuleArguments) -> Result<Self> {
        let RuleArguments { name, table, family, chain, position, save, _match, mask, mut keywords, .. } =
            arguments;
        let refusal = |text: &str| Error::Invocation(text.into());
        let chain =
            Chain::new(family, table, chain.ok_or_else(|| refusal("Error: Chain needs to be specified"))?);
        let named = [("match", _match), ("mask", mask)];
        keywords.0.extend(named.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        let rule = rule::build(keywords.0)?.ok_or_else(|| refusal(NO_PROTOCOL))?;
        let is_by_position = action == Action::Delete && position.0.is_some_and(|position| position > 0);
        if rule.is_empty() && !is_by_position {
            return Err(refusal("Error: Rule needs to be specified"));
        } else if action == Action::Insert && position.0.is_none() {
            return Err(refusal(NO_POSITION));
        }
        let file = Save::file(save.0.as_ref(), cx, family)?;
        Ok(Self { name, action, chain, position: position.0, rule, file })
    }

    fn plan(self, cx: &mut Context) -> Result<Plan> {
        let (name, family, command) = (&self.name, self.chain.family, self.command_line());
        let is_there = match self.position {
            Some(position) if self.rule.is_empty() => {
                position <= self.chain.rule_count(cx)?.unwrap_or(0) as i64
            }
            _ => self.chain.has_rule(cx, &self.rule)?,
        };
        let (status, is_needed) = match (self.action, is_there) {
            (Action::Delete, true) => ("needs to be deleted", true),
            (Action::Delete, false) => ("already absent", false),
            (_, true) => ("already set", false),
            (_, false) => ("needs to be set", true),
        };
        let comment = match self.action {
            Action::Append => format!("iptables rule for {name} {status} ({command}) for {family}"),
            _ => format!("iptables rule for {name} {status} for {family} ({command})"),
        };
        if is_needed {
            return Ok(Plan::change(pending(comment), move |cx| self.apply(cx)));
        }
        let Some(file) = self.file.clone().filter(|_| is_there) else { return Ok(Plan::unchanged(comment)) };
        if family.is_saved(cx, Some(file.clone()))? {
            return Ok(Plan::unchanged(comment));
        }
        Ok(Plan::change(pending(format!("{comment}\nThe rules need to be saved to {file}")), move |cx| {
            let said = family.save(cx, Some(file.clone()))?;
            let comment =
                format!("{comment}\nSaved iptables rule {} for {family}\n{command}\n{said}", self.name);
            Ok(Report::done(comment, map! { "saved" => file }))
        }))
    }

    fn apply(self, cx: &mut Context) -> Result<Report> {
        let Self { name, action, chain, rule, .. } = &self;
        let (family, command, position) = (chain.family, self.command_line(), self.position.unwrap_or(1));
        let output = match action {
            Action::Append => chain.run(cx, "-A", rule)?,
            Action::Insert => chain.insert(cx, position, rule)?,
            Action::Delete if rule.is_empty() => chain.run(cx, "-D", &position.to_string())?,
            Action::Delete => self.delete_every_copy(cx)?,
        };
        let (verb, participle, comment) = match action {
            Action::Delete => ("delete", "Deleted", format!("Delete iptables rule for {name} {command}")),
            _ => ("set", "Set", format!("Set iptables rule for {name} to: {command} for {family}")),
        };
        if let Some(why) = output.complaint() {
            let end = if *action == Action::Append { format!(" for {family}") } else { String::new() };
            let comment = format!(
                "Failed to {verb} iptables rule for {name}.\nAttempted rule was {command}{end}\n{why}"
            );
            return Ok(Report::failed(comment, Map::new()));
        }
        let saved = |_: &str, said: &str| {
            format!("{participle} and saved iptables rule {name} for {family}\n{command}\n{said}")
        };
        Ok(then_save(cx, Report::done(comment, changes(name)), family, self.file.clone(), saved))
    }

    /// Otherwise the rule would still hold, and the next run would have work to do.
    fn delete_every_copy(&self, cx: &Context) -> Result<Output> {
        let first = self.chain.run(cx, "-D", &self.rule)?;
        while first.is_success && self.chain.run(cx, "-D", &self.rule).is_ok_and(|next| next.is_success) {}
        Ok(first)
    }

    fn command_line(&self) -> String {
        let command = match self.action {
            Action::Append => "A",
            Action::Insert => "I",
            Action::Delete => "D",
        };
        let position = self.position.map(|position| position.to_string()).unwrap_or_default();
        rule::command_line(&self.chain, command, &position, &self.rule).trim().into()
    }
}

impl Save {
    /// Settled before any change, so that a host without a usual file fails early.
    pub fn file(save: Option<&Self>, cx: &Context, family: Family) -> Result<Option<String>> {
        save.map(|save| family.file(cx, save.0.clone())).transpose()
    }
}

impl FromValue for Save {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::Bool(true) => Ok(Self(None)),
            Value::Str(path) if path.starts_with('/') => Ok(Self(Some(path))),
            Value::Str(word) if word.eq_ignore_ascii_case("true") => Ok(Self(None)),
            _ => Err("True, False or an absolute path"),
        }
    }
}
