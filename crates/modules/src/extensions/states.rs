//! States that are written in Python, and native ones that Python calls.

use brine_value::{Map, Value, map};

use super::{Extension, Kind};
use crate::error::{Error, Result};
use crate::function::{Context, Report, State};

const REQUIRED_KEYS: [&str; 4] = ["name", "result", "changes", "comment"];

impl Extension {
    /// It is the state's own task to honour `test`.
    pub fn apply(&self, cx: &mut Context, args: &[Value], kwargs: &Map, umask: Option<u32>) -> Report {
        let low = cx.lowstate.get(cx.low_index).cloned().unwrap_or_default();
        let arguments = map! { "env" => cx.saltenv(), "low" => low, "umask" => umask };
        let report =
            self.ask(cx, "apply", args, kwargs, arguments).map_err(Error::into_text).and_then(read_report);
        report.unwrap_or_else(|why| {
            Report::failed(format!("An exception occurred in this state: {why}"), Map::new())
        })
    }
}

/// For `__states__`.
pub(super) fn call(
    cx: &mut Context,
    name: &str,
    args: &[Value],
    kwargs: &Map,
    may_extend: bool,
) -> Result<Map> {
    let report = match if may_extend { cx.extension(Kind::States, name) } else { Err(None) } {
        Ok(extension) => extension.apply(cx, args, kwargs, None),
        Err(Some(reason)) => Report::failed(reason, Map::new()),
        Err(None) => {
            let state = State::all_states().find(|state| state.name == name && cx.policy.offers_state(state));
            let state = state.ok_or_else(|| Error::Execution(format!("'{name}' is not available.")))?;
            let (plan, is_test) = (state.call(cx, args, kwargs), cx.is_test);
            match plan.and_then(|plan| plan.carry_out(cx, is_test)) {
                Err(Error::Execution(why) | Error::Invocation(why)) => Report::failed(why, Map::new()),
                report => report?,
            }
        }
    };
    let Report { result, comment, changes, extra } = report;
    let name = args.first().or(kwargs.get_str("name")).cloned();
    let mut result = map! { "name" => name, "changes" => changes, "result" => result, "comment" => comment };
    result.extend(extra);
    Ok(result)
}

/// Follows the running state's `reload_modules`. As in Salt, a state that may have installed a library implies it.
pub fn reload_after(cx: &Context, has_changes: bool) {
    let Some(chunk) = cx.lowstate.get(cx.low_index) else { return };
    let flag = |key| chunk.get_str(key).is_some_and(Value::is_truthy);
    let text = |key| chunk.get_str(key).and_then(Value::as_str).unwrap_or_default();
    let may_install = match (text("state"), text("fun")) {
        ("pkg" | "pip", _) | ("file", "recurse") => true,
        ("file", "managed") => text("name").ends_with(".py") || text("name").ends_with(".so"),
        ("file", "symlink") => text("name").contains("bin"),
        _ => false,
    };
    let is_asked = ["reload_modules", "reload_grains", "reload_pillar"].into_iter().any(flag);
    if flag("force_reload_modules") || (has_changes && (is_asked || may_install)) {
        cx.reload_extensions();
    }
}

fn read_report(value: Value) -> std::result::Result<Report, String> {
    let Value::Map(mut extra) = value else {
        return Err("Malformed state return. Data must be a dictionary type.".into());
    };
    if extra.get_str("changes").is_some_and(|changes| changes.as_map().is_none()) {
        return Err("'Changes' should be a dictionary.".into());
    }
    let missing: Vec<_> = REQUIRED_KEYS.into_iter().filter(|key| extra.get_str(key).is_none()).collect();
    if !missing.is_empty() {
        return Err(format!(
            "The following keys were not present in the state return: {}.",
            missing.join(", ")
        ));
    }
    let mut take = |key| extra.remove_str(key).unwrap_or_default();
    let result = Some(take("result")).filter(|it| *it != Value::Null).map(|it| it.is_truthy());
    let comment = match take("comment") {
        Value::List(lines) => lines.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"),
        comment => comment.to_string(),
    };
    let changes = take("changes").as_map().cloned().unwrap_or_default();
    Ok(Report { result, comment, changes, extra })
}
