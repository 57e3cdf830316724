//! Plans and errors in the shapes that the `file` states share.

use brine_value::{Map, Value};

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report};

/// Fails with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::Error::Execution(format!($($message)+)))
    };
}
pub(crate) use refuse;

/// `apply` notes each change as it makes it, so that a failure loses none, and returns the comment.
pub fn change(
    predicted: Report,
    apply: impl FnOnce(&mut Context, &mut Map) -> Result<String> + 'static,
) -> Plan {
    Plan::change(predicted, |cx| {
        let mut changes = Map::new();
        Ok(match apply(cx, &mut changes) {
            Ok(comment) => Report::done(comment, changes),
            Err(error) => Report::failed(error.into_text(), changes),
        })
    })
}

/// Nothing to do, which Salt words differently under `test=True`.
pub fn unchanged(predicted: String, real: String) -> Plan {
    change(Report::done(predicted, Map::new()), |_, _| Ok(real))
}

/// A failure that Salt words differently under `test=True`.
pub fn failed(predicted: String, real: String) -> Plan {
    change(Report::failed(predicted, Map::new()), |_, _| Err(Error::Execution(real)))
}

/// Adds a key to the result, whether or not the plan is carried out.
pub fn with_extra(plan: Plan, key: &'static str, value: Value) -> Plan {
    map_reports(plan, move |report| report.extra.set(key, value.clone()))
}

/// Alters both the predicted result and the real one.
pub fn map_reports(plan: Plan, alter: impl Fn(&mut Report) + 'static) -> Plan {
    let altered = move |mut report: Report| {
        alter(&mut report);
        report
    };
    match plan {
        Plan::Settled(report) => Plan::Settled(altered(report)),
        Plan::Change { predicted, apply } => {
            Plan::change(altered(predicted), move |cx| apply(cx).map(altered))
        }
    }
}

/// Refuses the first of these arguments that is set.
pub fn refuse_unsupported(arguments: &[(&str, bool)]) -> Result<()> {
    match arguments.iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => Err(Error::Invocation(format!("The argument '{name}' is not supported"))),
        None => Ok(()),
    }
}

pub fn is_on(cx: &Context, option: &str) -> bool {
    cx.settings.options.get_str(option).is_some_and(Value::is_truthy)
}
