//! The `module` states, which call execution functions.

use brine_value::{Map, Value, map};

use crate::error::Result;
use crate::function::{Context, Keywords, Plan, Report, Signature, states};

/// Arguments of the state itself, which in the old form reach the function with `m_` before them.
const RESERVED: [&str; 5] = ["name", "names", "fun", "state", "saltenv"];

states!(
    /// Calls execution functions.
    ///
    /// Either each argument is a function with its list of arguments (`- service.restart: [nginx]`), or `name`
    /// is the function and the other arguments are its own, with `m_name` for its `name`.
    #[state("module.run")]
    fn run(cx: &mut Context, name: String, runas: Option<String>, arguments: Keywords) -> Result<Plan> {
        let Keywords(arguments) = arguments;
        let is_new_form = !arguments.is_empty() && arguments.keys().all(|key| key.to_string().contains('.'));
        Ok(if is_new_form {
            plan_listed(cx, arguments, runas)
        } else {
            plan_named(cx, name, arguments, runas)
        })
    }

    /// Like `module.run`, but only when a `watch` or `listen` fires.
    #[state("module.wait")]
    fn wait(_: &mut Context, _name: Value, _arguments: Keywords) -> Result<Plan> {
        Ok(Plan::unchanged(""))
    }

    /// Another name for `module.wait`.
    #[state("module.watch")]
    fn watch(cx: &mut Context, name: Value, arguments: Keywords) -> Result<Plan> {
        wait(cx, name, arguments)
    }

    /// Calls the functions.
    #[state("module.mod_watch")]
    fn mod_watch(
        cx: &mut Context,
        name: String,
        _sfun: Value,
        runas: Option<String>,
        arguments: Keywords,
    ) -> Result<Plan> {
        run(cx, name, runas, arguments)
    }
);

fn plan_listed(cx: &Context, calls: Map, runas: Option<String>) -> Plan {
    let named = map! { "name" => calls.keys().cloned().collect::<Value>() };
    let functions = calls.keys().map(function_in);
    let (known, missing): (Vec<_>, Vec<_>) = functions.partition(|name| cx.signature_of(name).is_some());
    // Salt prints a boolean where it means a plural.
    let plural = |names: &[String]| if names.len() > 1 { "True" } else { "" };
    let mut comment = format!("Function{} {} to be executed.", plural(&known), known.join(", "));
    if !missing.is_empty() {
        let rest = if cx.is_test && !known.is_empty() { format!(" {comment}") } else { String::new() };
        comment = format!("Unavailable function{}: {}.{rest}", plural(&missing), missing.join(", "));
        return Plan::Settled(Report { extra: named, ..Report::failed(comment, Map::new()) });
    }
    Plan::change(Report { extra: named.clone(), ..Report::pending(comment, Map::new()) }, move |cx| {
        let (mut failures, mut successes, mut changes) = (Vec::new(), Vec::new(), Map::new());
        for (key, given) in calls {
            let given = if given == Value::Null { &[] } else { given.one_or_many() };
            let args: Vec<_> = given.iter().filter(|item| item.as_map().is_none()).cloned().collect();
            let kwargs = given.iter().filter_map(Value::as_map).flat_map(Map::clone).collect();
            let comment = |map: &Map, default: &str| {
                map.get_str("comment").map_or(default.to_owned(), Value::to_string)
            };
            match call(cx, &function_in(&key), &args, kwargs, runas.as_deref()) {
                Ok(value) if succeeded(&value) => {
                    let summary =
                        value.as_map().map_or_else(|| value.to_string(), |map| comment(map, "Success"));
                    successes.push(format!("{key}: {summary}"));
                    changes.set(key, value);
                }
                Ok(Value::Map(map)) => {
                    failures.push(format!("'{key}' failed: {}", comment(&map, "(error message N/A)")))
                }
                Ok(value) => failures.push(format!("'{key}': {value}")),
                Err(error) => failures.push(format!("'{key}' failed: {error}")),
            }
        }
        Ok(Report {
            result: Some(failures.is_empty()),
            comment: [failures, successes].concat().join(", "),
            changes,
            extra: named,
        })
    })
}

/// A suffix after a colon lets one state call a function twice.
fn function_in(key: &Value) -> String {
    key.to_string().split(':').next().unwrap_or_default().to_owned()
}

fn plan_named(cx: &Context, name: String, arguments: Map, runas: Option<String>) -> Plan {
    let Some(signature) = cx.signature_of(&name) else {
        return Plan::failed(format!("Module function {name} is not available"));
    };
    Plan::change(
        Report::pending(format!("Module function {name} is set to execute"), Map::new()),
        move |cx| {
            let (args, kwargs) = match fit(&signature, arguments) {
                Ok(fitted) => fitted,
                Err(comment) => return Ok(Report::failed(comment, Map::new())),
            };
            Ok(match call(cx, &name, &args, kwargs, runas.as_deref()) {
                Ok(value) => Report {
                    result: Some(succeeded(&value)),
                    ..Report::done(format!("Module function {name} executed"), map! { "ret" => value })
                },
                Err(error) => Report::failed(
                    format!("Module function {name} threw an exception. Exception: {error}"),
                    Map::new(),
                ),
            })
        },
    )
}

/// Picks a function's arguments from those of a state in the old form. `args` and `kwargs` hold any others.
fn fit(signature: &Signature, mut given: Map) -> std::result::Result<(Vec<Value>, Map), String> {
    let key_of = |name| if RESERVED.contains(&name) { format!("m_{name}") } else { name.to_owned() };
    let missing: Vec<_> =
        signature.required().map(key_of).filter(|key| given.get_str(key).is_none()).collect();
    if !missing.is_empty() {
        return Err(format!("The following arguments are missing: {}", missing.join(" ")));
    }
    let mut kwargs: Map =
        signature.names().filter_map(|name| Some((name, given.remove_str(&key_of(name))?))).collect();
    match given.remove_str("kwargs") {
        Some(Value::Map(more)) => kwargs.extend(more),
        Some(_) => return Err("'kwargs' must be a dict.".into()),
        None => {}
    }
    match given.remove_str("args").or_else(|| given.remove_str("m_names")) {
        Some(Value::List(rest)) => {
            let required = signature.required().filter_map(|name| kwargs.remove_str(name));
            Ok((required.chain(rest).collect(), kwargs))
        }
        Some(_) => Err("'args' must be a list.".into()),
        None => Ok((Vec::new(), kwargs)),
    }
}

/// The state's `runas` applies to a function that takes one.
fn call(cx: &mut Context, name: &str, args: &[Value], mut kwargs: Map, runas: Option<&str>) -> Result<Value> {
    if let Some(user) = runas
        && cx.signature_of(name).is_some_and(|signature| signature.names().any(|name| name == "runas"))
    {
        kwargs.entry("runas".into()).or_insert(user.into());
    }
    cx.call(name, args, &kwargs)
}

fn succeeded(value: &Value) -> bool {
    let is_sound = |(key, value): (&Value, &Value)| match (key.as_str(), value) {
        (Some("result"), Value::Bool(false)) => false,
        (Some("retcode"), code) => *code == 0.into(),
        (_, Value::Map(_)) => succeeded(value),
        _ => true,
    };
    value.as_map().map_or(*value != false.into(), |map| map.iter().all(is_sound))
}
