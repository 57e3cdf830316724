//! The steps that run at the relay: runners, and wheel functions.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Plan, Report, Rest, functions, states};

/// These read their files from the environment of whoever calls them.
const ORCHESTRATORS: [&str; 3] = ["state.orchestrate", "state.orch", "state.sls"];

functions!(
    /// Calls a runner, on a host that is a relay. Other keywords are added to `kwarg`.
    ///
    /// full_return: True gives `fun`, `return` and `success`.
    ///
    /// CLI Example: `salt '*' saltutil.runner manage.up`
    #[function("saltutil.runner", Changes)]
    fn runner(
        cx: &mut Context,
        name: String,
        arg: Option<Value>,
        kwarg: Option<Map>,
        #[default_to(false)] full_return: bool,
        saltenv: Option<String>,
        others: Keywords,
    ) -> Result<Value> {
        let low = runner_request(&name, arg, kwarg, others.0, saltenv);
        let (value, has_succeeded) = perform(cx, low)?;
        cx.retcode = (!has_succeeded).into();
        Ok(if full_return { in_full(format!("runner.{name}"), value, has_succeeded) } else { value })
    }

    /// Calls a wheel function, on a host that is a master, and gives `fun`, `return` and `success`.
    ///
    /// CLI Example: `salt '*' saltutil.wheel key.list_all`
    #[function("saltutil.wheel", Changes)]
    fn wheel(cx: &mut Context, name: String, args: Rest, kwargs: Keywords) -> Result<Value> {
        let (value, has_succeeded) = perform(cx, request("wheel", &name, args.0.into(), kwargs.0))?;
        Ok(in_full(format!("wheel.{name}"), value, has_succeeded))
    }
);

states!(
    /// Calls the runner `name`, with `arg`, `kwarg` and the state's other arguments.
    #[state("salt.runner")]
    fn runner_state(
        cx: &mut Context,
        name: String,
        arg: Option<Value>,
        kwarg: Option<Map>,
        others: Keywords,
    ) -> Result<Plan> {
        Ok(step("Runner", &name, runner_request(&name, arg, kwarg, others.0, Some(cx.saltenv()))))
    }

    /// Calls the wheel function `name`, with the state's other arguments.
    #[state("salt.wheel")]
    fn wheel_state(_: &mut Context, name: String, others: Keywords) -> Result<Plan> {
        Ok(step("Wheel", &name, request("wheel", &name, Value::Null, others.0)))
    }

    /// Calls several runners at once, and fails if one does.
    ///
    /// runners: a dict with an entry for each, which may give its `name` and `kwarg`.
    #[state("salt.parallel_runners")]
    fn parallel_runners(cx: &mut Context, _name: Value, runners: Value) -> Result<Plan> {
        let runners = match runners {
            Value::Map(runners) => runners,
            name @ Value::Str(_) => map! { name => Value::Null },
            _ => return Ok(Plan::failed("The runners parameter must be a string or dict.")),
        };
        let read = |(id, written): (Value, Value)| {
            let parts = written.one_or_many();
            let mut fields: Map = parts.iter().filter_map(Value::as_map).flat_map(Map::clone).collect();
            let name = fields.remove_str("name").unwrap_or(id.clone()).to_string();
            let kwarg = fields.get_str("kwarg").and_then(Value::as_map).cloned();
            (id, runner_request(&name, fields.remove_str("arg"), kwarg, Map::new(), Some(cx.saltenv())))
        };
        let requests: Vec<_> = runners.into_iter().map(read).collect();
        let predicted = Report::pending("The runner functions would be executed.", Map::new());
        Ok(Plan::change(predicted, |cx| run_together(cx, requests)))
    }
);

fn request(client: &str, name: &str, arg: Value, kwarg: Map) -> Map {
    map! { "client" => client, "fun" => name, "arg" => arg, "kwarg" => kwarg }
}

fn runner_request(
    name: &str,
    arg: Option<Value>,
    kwarg: Option<Map>,
    more: Map,
    saltenv: Option<String>,
) -> Map {
    let mut kwarg = kwarg.unwrap_or_default();
    kwarg.extend(more);
    let has_positional_saltenv = arg.as_ref().and_then(Value::as_list).is_some_and(|it| it.len() > 1);
    if let Some(saltenv) = saltenv.filter(|_| ORCHESTRATORS.contains(&name) && !has_positional_saltenv) {
        kwarg.entry("saltenv".into()).or_insert(saltenv.into());
    }
    request("runner", name, arg.into(), kwarg)
}

/// The return, and whether it means success.
fn perform(cx: &Context, low: Map) -> Result<(Value, bool)> {
    judge(cx.submit(low)?.next(cx, None)?)
}

fn judge(answer: Option<(Value, i32)>) -> Result<(Value, bool)> {
    let (value, retcode) = answer.ok_or_else(|| Error::Execution("the node gave no answer".into()))?;
    let has_succeeded = retcode == 0 && value.as_map().is_none_or(|it| it.get_str("Error").is_none());
    Ok((value, has_succeeded))
}

fn as_failure(error: Error) -> (Value, bool) {
    (error.into_text().into(), false)
}

fn in_full(function: String, value: Value, has_succeeded: bool) -> Value {
    map! { "fun" => function, "return" => value, "success" => has_succeeded }.into()
}

fn step(kind: &str, name: &str, low: Map) -> Plan {
    let subject = format!("{kind} function '{name}'");
    Plan::change(Report::pending(format!("{subject} would be executed."), Map::new()), move |cx| {
        cx.listen_ahead()?;
        Ok(match perform(cx, low).unwrap_or_else(as_failure) {
            (value, true) => Report::done(format!("{subject} executed."), map! { "return" => value }),
            (value, false) => Report::failed(format!("{subject} failed."), map! { "return" => value }),
        })
    })
}

fn run_together(cx: &mut Context, requests: Vec<(Value, Map)>) -> Result<Report> {
    cx.listen_ahead()?;
    let started: Vec<_> = requests.into_iter().map(|(id, low)| (id, cx.submit(low))).collect();
    let (mut returns, mut failed) = (Map::new(), Vec::new());
    for (id, submission) in started {
        let answer = submission.and_then(|mut it| it.next(cx, None));
        let (value, has_succeeded) = answer.and_then(judge).unwrap_or_else(as_failure);
        failed.extend((!has_succeeded).then(|| id.to_string()));
        returns.set(id, value);
    }
    let changes = map! { "ret" => returns };
    Ok(match &failed[..] {
        [] => Report::done("All runner functions executed successfully.", changes),
        [one] => Report::failed(format!("Runner {one} failed."), changes),
        several => Report::failed(format!("Runners {} failed.", several.join(", ")), changes),
    })
}
