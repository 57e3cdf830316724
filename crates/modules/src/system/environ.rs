//! `environ`: the variables that a job's commands inherit.

use std::ffi::{OsStr, OsString};

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, functions, states};

argument_group!(
    pub struct Manner {
        #[default_to(false)]
        false_unsets: bool,
        #[default_to(false)]
        clear_all: bool,
        #[default_to(false)]
        update_minion: bool,
        // It has no effect in Salt either, but on Windows.
        _permanent: Option<Value>,
    }
);

/// `None` unsets a variable.
type Assignments = Vec<(OsString, Option<OsString>)>;

functions!(
    /// Gives the value of an environment variable, or `default`.
    ///
    /// CLI Example: `salt '*' environ.get PATH`
    #[function("environ.get", Instant)]
    fn get(cx: &mut Context, key: String, #[default_to("")] default: Value) -> Result<Value> {
        Ok(cx.environment().get(OsStr::new(&key)).map_or(default, |value| text(value)))
    }

    /// Says whether an environment variable is set, or with `value` whether it is set to that.
    ///
    /// CLI Example: `salt '*' environ.has_value LANG C.UTF-8`
    #[function("environ.has_value", Instant)]
    fn has_value(cx: &mut Context, key: String, value: Option<String>) -> Result<bool> {
        Ok(cx.environment().get(OsStr::new(&key)).is_some_and(|found| value.is_none_or(|it| *found == *it)))
    }

    /// Gives a dictionary of one environment variable, or of a list of them.
    ///
    /// CLI Example: `salt '*' environ.item '[HOME, PATH]'`
    #[function("environ.item", Instant)]
    fn item(cx: &mut Context, keys: Vec<String>, #[default_to("")] default: Value) -> Result<Map> {
        keys.into_iter().map(|key| Ok((key.clone(), get(cx, key, default.clone())?))).collect()
    }

    /// Gives all the environment variables.
    ///
    /// CLI Example: `salt '*' environ.items`
    #[function("environ.items", Instant)]
    fn items(cx: &mut Context) -> Result<Map> {
        Ok(cx.environment().iter().map(|(name, value)| (text(name), text(value))).collect())
    }

    /// Sets an environment variable for the rest of the job. False empties it, or with `false_unsets` unsets it.
    ///
    /// CLI Example: `salt '*' environ.setval EDITOR vi`
    #[function("environ.setval", Changes)]
    fn setval(
        cx: &mut Context,
        key: String,
        val: Value,
        #[default_to(false)] false_unsets: bool,
        _permanent: Option<Value>,
    ) -> Result<Value> {
        let manner = Manner { false_unsets, clear_all: false, update_minion: false, _permanent };
        Ok(setenv(cx, map! { key => val }, manner)?.values().next().cloned().unwrap_or_default())
    }

    /// Sets a dictionary of environment variables for the rest of the job. False empties one.
    ///
    /// false_unsets: True has False unset it.
    /// clear_all: True treats every other variable as if it were given as False.
    /// update_minion: True sets them for later jobs too, until the minion restarts.
    ///
    /// CLI Example: `salt '*' environ.setenv '{EDITOR: vi}' update_minion=True`
    #[function("environ.setenv", Changes)]
    fn setenv(cx: &mut Context, environ: Map, manner: Manner) -> Result<Map> {
        Ok(manner.assign(cx, manner.assignments(cx, &environ)?))
    }
);

states!(
    /// Sets the environment variable `name`, or a dictionary of them, for the states that follow.
    ///
    /// false_unsets, clear_all, update_minion: as for the function `environ.setenv`.
    #[state("environ.setenv")]
    fn present(cx: &mut Context, name: Value, value: Value, manner: Manner) -> Result<Plan> {
        let environ = if let Value::Map(all) = value {
            all
        } else {
            map! { name => value }
        };
        let (assignments, current) = (manner.assignments(cx, &environ)?, cx.environment());
        let of_minion =
            |name| cx.host.overlay.variables().get(name).cloned().unwrap_or_else(|| std::env::var_os(name));
        let pending = describe(assignments.iter().filter(|(name, value)| {
            current.get(name) != value.as_ref() || (manner.update_minion && of_minion(name) != *value)
        }));
        if pending.is_empty() {
            let predicted = Report::done("Environ values are already set with the correct values", pending);
            return Ok(Plan::change(predicted, |_| {
                Ok(Report::done("Environ values were already set with the correct values", Map::new()))
            }));
        }
        Ok(Plan::change(Report::pending("Environ values will be changed", pending), move |cx| {
            Ok(Report::done("Environ values were set", manner.assign(cx, assignments)))
        }))
    }
);

impl Manner {
    fn assignments(&self, cx: &Context, environ: &Map) -> Result<Assignments> {
        let cleared = (!self.false_unsets).then(OsString::new);
        let is_other = |name: &OsString| self.clear_all && environ.get(&text(name)).is_none();
        let others = cx.environment().into_keys().filter(is_other).map(|name| Ok((name, cleared.clone())));
        let given = environ.iter().map(|(name, value)| {
            let name = name.to_string();
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(Error::Invocation(
                    "The name of a variable cannot be empty, or hold '=' or NUL".into(),
                ));
            }
            match value {
                Value::Bool(false) => Ok((name.into(), cleared.clone())),
                Value::Str(text) if !text.contains('\0') => Ok((name.into(), Some(text.into()))),
                Value::Int(number) => Ok((name.into(), Some(number.to_string().into()))),
                _ => Err(Error::Invocation("Environ value must be string, dict or False".into())),
            }
        });
        others.chain(given).collect()
    }

    fn assign(&self, cx: &Context, assignments: Assignments) -> Map {
        if self.update_minion {
            cx.host.overlay.variables().extend(assignments.clone());
        }
        let described = describe(assignments.iter());
        cx.control.overlay.variables().extend(assignments);
        described
    }
}

fn describe<'a>(assignments: impl Iterator<Item = &'a (OsString, Option<OsString>)>) -> Map {
    assignments.map(|(name, value)| (text(name), value.as_deref().map(text))).collect()
}

fn text(raw: &OsStr) -> Value {
    raw.to_string_lossy().into_owned().into()
}
