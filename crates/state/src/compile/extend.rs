//! `extend`.

use std::cell::OnceCell;
use std::collections::HashMap;

use brine_value::{Map, Value};

use super::exclude::Exclusions;
use crate::chunk::is_requisite;
use crate::high::{declarations, first_entry, text};
use crate::hint::did_you_mean;
use crate::{Errors, High};

/// Finds ids by their arguments. An id is known by its position in the high data.
pub struct ByArgument {
    /// By the value of `name`, with the module.
    names: HashMap<String, Vec<(usize, String)>>,
    /// Salt takes any other argument for a name too.
    others: HashMap<String, Vec<(usize, String)>>,
}

impl ByArgument {
    pub fn new(states: &Map) -> Self {
        let mut found = Self { names: HashMap::new(), others: HashMap::new() };
        for (position, body) in states.values().enumerate() {
            for (module, arguments) in declarations(body) {
                for (key, value) in arguments.iter().filter_map(first_entry) {
                    let table = if key == "name" { &mut found.names } else { &mut found.others };
                    if let Value::Str(value) = value {
                        table.entry(value.clone()).or_default().push((position, module.to_owned()));
                    }
                }
            }
        }
        found
    }

    pub fn find(&self, module: &str, name: &str) -> Vec<usize> {
        let search = |table: &HashMap<String, Vec<(usize, String)>>| -> Vec<_> {
            table
                .get(name)
                .into_iter()
                .flatten()
                .filter(|(_, other)| other == module)
                .map(|(position, _)| *position)
                .collect()
        };
        Some(search(&self.names)).filter(|found| !found.is_empty()).unwrap_or_else(|| search(&self.others))
    }

    /// The first state of any module with this `name`.
    pub fn first_named(&self, name: &str) -> Option<(usize, String)> {
        self.names.get(name)?.first().cloned()
    }

    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }
}

impl High {
    pub(super) fn apply_extensions(&mut self, exclusions: &Exclusions) -> Errors {
        let (mut errors, by_argument) = (Errors::new(), OnceCell::new());
        for (id, body) in std::mem::take(&mut self.extensions) {
            let mut modules = body.iter().filter(|(key, _)| !key.to_string().starts_with("__")).peekable();
            let Some((first_module, _)) = modules.peek() else { continue };
            let by_name = || {
                let by_argument = by_argument.get_or_init(|| ByArgument::new(&self.states));
                let found = by_argument.find(&first_module.to_string(), &id.to_string());
                found.first().copied().filter(|_| found.len() == 1)
            };
            let Some(position) = self.states.get_index_of(&id).or_else(by_name) else {
                let id = id.to_string();
                let hint = did_you_mean(&id, self.states.keys().filter_map(Value::as_str));
                errors.push(cannot_extend(&id, &body) + &self.places.of_extension(&body, &id) + &hint);
                continue;
            };
            if !exclusions.covers_file_of(&body) {
                for (module, arguments) in modules {
                    extend(&mut self.states[position], module, arguments);
                }
            }
        }
        errors
    }
}

pub fn cannot_extend(id: &str, origin: &Map) -> String {
    let (saltenv, sls) = (text(origin, "__env__"), text(origin, "__sls__"));
    format!(
        "Cannot extend ID '{id}' in '{saltenv}:{sls}'. It is not part of the high state.\nThis is likely due to a missing \
         include statement or an incorrectly typed ID.\nEnsure that a state with an ID of '{id}' is available\nin \
         environment '{saltenv}' and to SLS '{sls}'"
    )
}

/// Appends to requisites, and replaces the function and other arguments.
pub fn extend(body: &mut Value, module: &Value, additions: &Value) {
    let Value::Map(body) = body else { return };
    match (body.get_mut(module), additions) {
        (Some(Value::List(arguments)), Value::List(additions)) => {
            additions.iter().for_each(|new| amend(arguments, new))
        }
        // If they are not a list, the check of the whole will say so.
        _ => body.set(module.clone(), additions.clone()),
    }
}

fn amend(arguments: &mut Vec<Value>, new: &Value) {
    let key = first_entry(new).map(|(key, _)| key);
    let is_replaced = |old: &Value| match (first_entry(old), key) {
        (Some((old, _)), Some(key)) => old == key || (old, key) == ("names", "name"),
        _ => old.as_str().is_some() && new.as_str().is_some(),
    };
    let Some(old) = arguments.iter_mut().rfind(|old| is_replaced(old)) else {
        return arguments.push(new.clone());
    };
    if let (Value::Map(old), Some((key, Value::List(more)))) = (&mut *old, first_entry(new))
        && is_requisite(key)
        && let Some(Value::List(targets)) = old.get_str_mut(key)
    {
        targets.extend(more.iter().cloned());
    } else {
        *old = new.clone();
    }
}
