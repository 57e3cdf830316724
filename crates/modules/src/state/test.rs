//! The `test` states, which give a chosen result and touch nothing.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, states};
use crate::grains::tree::find;

states!(
    /// Does nothing: a place to hang requisites on.
    #[state("test.nop")]
    fn nop(_: &mut Context, _name: Value) -> Result<Plan> {
        Ok(Plan::unchanged("Success!"))
    }

    /// Succeeds, without changes.
    #[state("test.succeed_without_changes")]
    fn succeed_without_changes(
        _: &mut Context,
        _name: Value,
        #[default_to("Success!")] comment: String,
    ) -> Result<Plan> {
        Ok(Plan::unchanged(comment))
    }

    /// Fails, without changes.
    #[state("test.fail_without_changes")]
    fn fail_without_changes(
        _: &mut Context,
        _name: Value,
        #[default_to("Failure!")] comment: String,
    ) -> Result<Plan> {
        let predicted = Report::failed("If we weren't testing, this would be a failure!", Map::new());
        Ok(Plan::change(predicted, |_| Ok(Report::failed(comment, Map::new()))))
    }

    /// Succeeds, and reports a change.
    #[state("test.succeed_with_changes")]
    fn succeed_with_changes(
        _: &mut Context,
        _name: Value,
        #[default_to("Success!")] comment: String,
    ) -> Result<Plan> {
        let predicted =
            Report::pending("If we weren't testing, this would be successful with changes", pretence());
        Ok(Plan::change(predicted, |_| Ok(Report::done(comment, pretence()))))
    }

    /// Fails, and reports a change.
    #[state("test.fail_with_changes")]
    fn fail_with_changes(
        _: &mut Context,
        _name: Value,
        #[default_to("Failure!")] comment: String,
    ) -> Result<Plan> {
        let predicted =
            Report::pending("If we weren't testing, this would be failed with changes", pretence());
        Ok(Plan::change(predicted, |_| Ok(Report::failed(comment, pretence()))))
    }

    /// Gives the `result`, `comment` and `warnings` asked for, with or without `changes`.
    ///
    /// `changes` and `result` are True, False or Random.
    #[state("test.configurable_test_state")]
    fn configurable_test_state(
        _: &mut Context,
        _name: Value,
        #[default_to(true)] changes: Value,
        #[default_to(true)] result: Value,
        #[default_to("")] comment: String,
        warnings: Option<Vec<String>>,
        #[default_to(false)] allow_test_mode_failure: bool,
    ) -> Result<Plan> {
        let report = Report {
            changes: if choose("changes", &changes)? { pretence() } else { Map::new() },
            result: Some(choose("result", &result)?),
            comment,
            extra: warnings.map(|warnings| ("warnings", warnings)).into_iter().collect(),
        };
        let fails = allow_test_mode_failure && result == false.into();
        let predicted = Report {
            result: if fails { Some(false) } else { (changes == false.into()).then_some(true) },
            comment: if report.comment.is_empty() { "This is a test".into() } else { report.comment.clone() },
            ..report.clone()
        };
        Ok(Plan::change(predicted, |_| Ok(report)))
    }

    /// Shows `text` as its comment.
    #[state("test.show_notification")]
    fn show_notification(_: &mut Context, _name: Value, text: Option<Vec<String>>) -> Result<Plan> {
        let text = text.map(|lines| lines.join("\n")).filter(|text| !text.is_empty());
        text.map(Plan::unchanged).ok_or_else(|| Error::Invocation("Missing required argument text.".into()))
    }

    /// Fails unless the pillar has the keys listed under `present`, and those under each type have that type.
    #[state("test.check_pillar")]
    fn check_pillar(
        cx: &mut Context,
        _name: Value,
        keys: PillarKeys,
        #[default_to(false)] verbose: bool,
    ) -> Result<Plan> {
        let PillarKeys { present, boolean, integer, string, listing, dictionary } = keys;
        let checks = [
            (present, ""),
            (boolean, "bool"),
            (integer, "int"),
            (string, "str"),
            (listing, "list"),
            (dictionary, "dict"),
        ];
        if checks.iter().all(|(keys, _)| keys.is_none()) {
            return Err(Error::Invocation(
                "Name some keys under present, boolean, integer, string, listing or dictionary.".into(),
            ));
        }
        let (pillar, mut faults, mut passed) = (cx.pillar()?, String::new(), String::new());
        for (keys, kind) in checks {
            let shown = match kind {
                "" => "None".to_owned(),
                "str" => "(<class 'str'>,)".to_owned(),
                _ => format!("<class '{kind}'>"),
            };
            for key in keys.unwrap_or_default() {
                match find(&pillar, &key, ":").map(Value::type_name) {
                    None | Some("NoneType") => faults += &format!("Pillar key \"{key}\" is missing.\n"),
                    Some(found) if kind.is_empty() || found == kind || (found, kind) == ("bool", "int") => {
                        passed += &format!("- {key} ({shown})\n");
                    }
                    Some(_) => faults += &format!("Pillar key \"{key}\" is not {shown}.\n"),
                }
            }
        }
        let result = Some(faults.is_empty());
        if verbose && !passed.is_empty() {
            faults += &format!("Those keys passed the check:\n{passed}");
        }
        Ok(Plan::Settled(Report { result, comment: faults, ..Report::default() }))
    }

    /// Lists the watched states that changed.
    #[state("test.mod_watch")]
    fn mod_watch(
        _: &mut Context,
        _name: Value,
        changed_watches: Option<Vec<String>>,
        #[default_to(true)] result: bool,
        #[default_to("Watch statement fired.")] comment: String,
    ) -> Result<Plan> {
        let changes = map! { "Requisites with changes" => changed_watches.unwrap_or_default() };
        Ok(Plan::Settled(Report { result: Some(result), ..Report::done(comment, changes) }))
    }
);

argument_group!(
    pub struct PillarKeys {
        present: Option<Vec<String>>,
        boolean: Option<Vec<String>>,
        integer: Option<Vec<String>>,
        string: Option<Vec<String>>,
        listing: Option<Vec<String>>,
        dictionary: Option<Vec<String>>,
    }
);

fn pretence() -> Map {
    map! { "testing" => map! { "old" => "Unchanged", "new" => "Something pretended to change" } }
}

fn choose(name: &str, given: &Value) -> Result<bool> {
    match given {
        Value::Bool(flag) => Ok(*flag),
        Value::Str(word) if word.eq_ignore_ascii_case("random") => Ok(fastrand::bool()),
        _ => Err(Error::Invocation(format!("{name} must be True, False or Random"))),
    }
}
