//! The `grains` states.

use brine_value::{Map, Value, map};

use super::Delimiter;
use super::tree::find;
use super::write;
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, states};

argument_group!(
    pub struct Key {
        name: String,
        #[default_to(":")]
        delimiter: Delimiter,
    }
);

states!(
    /// Fails unless a grain exists.
    #[state("grains.exists")]
    fn exists(cx: &mut Context, key: Key) -> Result<Plan> {
        Ok(if key.value(cx).is_some() {
            Plan::unchanged("Grain exists")
        } else {
            Plan::failed("Grain does not exist")
        })
    }

    /// Gives a grain its value. Replacing a list or a dictionary, or replacing with one, needs `force`.
    #[state("grains.present")]
    fn present(cx: &mut Context, key: Key, value: Value, #[default_to(false)] force: bool) -> Result<Plan> {
        let name = key.shown();
        let predicted = match key.value(cx) {
            Some(old) if old == value => return Ok(Plan::unchanged("Grain is already set")),
            Some(_) => Report::pending(
                format!("Grain {name} is set to be changed"),
                map! { "changed" => map! { name.as_str() => value.clone() } },
            ),
            None => {
                Report::pending(format!("Grain {name} is set to be added"), map! { "new" => name.as_str() })
            }
        };
        let comment = format!("Set grain {name} to {value}");
        Ok(Plan::change(predicted, move |cx| Ok(Report::done(comment, key.set(cx, value, force, false)?))))
    }

    /// Sets a grain to None, or with `destructive` removes it. A list or a dictionary needs `force`.
    #[state("grains.absent")]
    fn absent(
        cx: &mut Context,
        key: Key,
        #[default_to(false)] destructive: bool,
        #[default_to(false)] force: bool,
    ) -> Result<Plan> {
        let name = key.shown();
        let (predicted, comment, changes) = match key.value(cx) {
            None => return Ok(Plan::unchanged(format!("Grain {name} does not exist"))),
            Some(_) if destructive => (
                format!("Grain {name} is set to be deleted"),
                format!("Grain {name} was deleted"),
                map! { "deleted" => name },
            ),
            Some(Value::Null) => return Ok(Plan::unchanged("Grain is already set")),
            Some(_) => (
                format!("Value for grain {name} is set to be deleted (None)"),
                format!("Value for grain {name} was set to None"),
                map! { "grain" => name, "value" => Value::Null },
            ),
        };
        Ok(Plan::change(Report::pending(predicted, changes.clone()), move |cx| {
            key.set(cx, Value::Null, force, destructive).map(|_| Report::done(comment, changes))
        }))
    }

    /// Makes a list grain hold a value, or each of a list of them. The grain is created if need be.
    #[state("grains.list_present")]
    fn list_present(cx: &mut Context, key: Key, value: Value) -> Result<Plan> {
        let (name, grain) = (key.shown(), key.value(cx));
        let items = match &grain {
            Some(Value::List(items)) => &items[..],
            Some(other) if other.is_truthy() => return Ok(not_a_list(&name)),
            _ => &[],
        };
        let (listed, missing): (Vec<_>, Vec<_>) =
            each(&value).into_iter().partition(|item| items.contains(item));
        if missing.is_empty() {
            return Ok(Plan::unchanged(format!("Value {value} is already in grain {name} (or pending)")));
        }
        let value = if value.as_list().is_some() { Value::List(missing.clone()) } else { value };
        let predicted = match items {
            [] => format!("Grain {name} is set to be added"),
            _ => format!("Value {value} is set to be appended to grain {name}"),
        };
        let note = match Value::List(listed) {
            listed if listed.is_truthy() => {
                format!("Removed value {listed} from update due to value found in \"{name}\" (or pending).\n")
            }
            _ => String::new(),
        };
        let predicted = Report::pending(predicted, map! { "new" => grain.unwrap_or_else(|| "".into()) });
        Ok(Plan::change(predicted, move |cx| {
            let changes = map! { "new" => key.extend(cx, missing, false)? };
            Ok(Report::done(format!("{note}Append value {value} to grain {name}"), changes))
        }))
    }

    /// Takes a value, or each of a list of them, out of a list grain.
    #[state("grains.list_absent")]
    fn list_absent(cx: &mut Context, key: Key, value: Value) -> Result<Plan> {
        let name = key.shown();
        let items = match key.value(cx).filter(Value::is_truthy) {
            Some(Value::List(items)) => items,
            Some(_) => return Ok(not_a_list(&name)),
            None => return Ok(Plan::unchanged(format!("Grain {name} does not exist"))),
        };
        let values = each(&value);
        let comment = |is_done: bool| {
            let line = |value: &Value| match items.contains(value) {
                false => format!("Value {value} is absent from grain {name}"),
                true if is_done => format!("Value {value} was deleted from grain {name}"),
                true => format!("Value {value} in grain {name} is set to be deleted"),
            };
            values.iter().map(line).collect::<Vec<_>>().join("\n")
        };
        let (predicted, comment) = (comment(false), comment(true));
        let listed: Vec<_> = values.into_iter().filter(|value| items.contains(value)).collect();
        if listed.is_empty() {
            return Ok(Plan::unchanged(comment));
        }
        let changes = map! { "deleted" => listed.clone() };
        Ok(Plan::change(Report::pending(predicted, changes.clone()), move |cx| {
            write::remove_all(cx, &key.name, &listed, &key.delimiter).map(|()| Report::done(comment, changes))
        }))
    }

    /// Adds a value to a list grain that exists. With `convert`, a lone value becomes a list first.
    #[state("grains.append")]
    fn append(cx: &mut Context, key: Key, value: Value, #[default_to(false)] convert: bool) -> Result<Plan> {
        let (name, mut missing) = (key.shown(), each(&value));
        let predicted = match key.value(cx) {
            Some(Value::List(items)) => {
                missing.retain(|item| !items.contains(item) && !items.contains(&value));
                if missing.is_empty() {
                    return Ok(Plan::unchanged(format!(
                        "Value {value} is already in the list for grain {name}"
                    )));
                }
                format!("Value {value} in grain {name} is set to be added")
            }
            Some(_) if convert => {
                format!("Grain {name} is set to be converted to list and value {value} will be added")
            }
            Some(_) => return Ok(not_a_list(&name)),
            None => return Ok(Plan::failed(format!("Grain {name} does not exist"))),
        };
        let done =
            Report::done(format!("Value {value} was added to grain {name}"), map! { "added" => value });
        Ok(Plan::change(Report::pending(predicted, done.changes.clone()), move |cx| {
            key.extend(cx, missing, convert).map(|_| done)
        }))
    }
);

fn each(value: &Value) -> Vec<Value> {
    value.as_list().map_or_else(|| vec![value.clone()], <[Value]>::to_vec)
}

fn not_a_list(name: &str) -> Plan {
    Plan::failed(format!("Grain {name} is not a valid list"))
}

impl Key {
    fn shown(&self) -> String {
        self.name.replace(&self.delimiter.0, ":")
    }

    fn value(&self, cx: &Context) -> Option<Value> {
        find(&cx.host.grains(), &self.name, &self.delimiter.0).cloned()
    }

    /// Gives the top-level grain that changed.
    fn set(self, cx: &mut Context, value: Value, force: bool, destructive: bool) -> Result<Map> {
        let mut answer = write::set_grain(cx, &self.name, value, force, destructive, &self.delimiter)?;
        let mut take = |key| answer.remove_str(key).unwrap_or_default();
        match (take("result").is_truthy(), take("changes")) {
            (true, Value::Map(changes)) => Ok(changes),
            _ => Err(Error::Execution(take("comment").to_string())),
        }
    }

    /// Gives the top-level grain that changed.
    fn extend(self, cx: &mut Context, items: Vec<Value>, convert: bool) -> Result<Value> {
        match write::append_to_list(cx, &self.name, items.into(), convert, &self.delimiter)? {
            Value::Str(problem) => Err(Error::Execution(problem)),
            changes => Ok(changes),
        }
    }
}
