//! Checks the shape of high data.

use brine_value::Value;

use super::check;
use crate::chunk::is_requisite;
use crate::high::{first_entry, text};
use crate::{Errors, High};

const DASH_HINT: &str = "\nhint: put each item on a line that starts with `- `";

impl High {
    pub fn verify(&self) -> Result<(), Errors> {
        let mut errors = Errors::new();
        for (id, body) in &self.states {
            let Value::Map(body) = body else {
                errors.push(format!("The type {id} in {body} is not formatted as a dictionary"));
                continue;
            };
            let mut checker = Checker { id, sls: text(body, "__sls__"), faults: Vec::new() };
            checker.id();
            for (module, arguments) in body {
                checker.declaration(&module.to_string(), arguments);
            }
            let place = || self.places.of_state(body, &id.to_string());
            errors.extend(checker.faults.into_iter().map(|(message, hint)| message + &place() + hint));
        }
        check(errors)
    }
}

struct Checker<'a> {
    id: &'a Value,
    sls: &'a str,
    /// Each with the line of its hint, if any.
    faults: Vec<(String, &'static str)>,
}

impl Checker<'_> {
    fn id(&mut self) {
        let Self { id, sls, .. } = *self;
        if id.as_str().is_none() {
            let kind = id.type_name();
            let message = format!(
                "ID '{id}' in SLS '{sls}' is not formed as a string, but is type {kind}. It may need to be quoted."
            );
            self.faults.push((message, ""));
        }
    }

    fn declaration(&mut self, module: &str, arguments: &Value) {
        let Self { id, sls, .. } = *self;
        let arguments = match arguments {
            _ if module.starts_with("__") => return,
            Value::List(arguments) => arguments,
            Value::Null => {
                let message = format!(
                    "ID '{id}' in SLS '{sls}' contains a short declaration ({module}) with a trailing colon. When not passing \
                     any arguments to a state, the colon must be omitted."
                );
                return self.faults.push((message, ""));
            }
            _ => {
                return self
                    .faults
                    .push((format!("State '{id}' in SLS '{sls}' is not formed as a list"), DASH_HINT));
            }
        };
        for argument in arguments {
            self.argument(argument);
        }
        let functions: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
        if functions.is_empty() {
            let hint = "\nhint: name it after the module, as in `pkg.installed:`";
            self.faults.push((format!("No function declared in state '{id}' in SLS '{sls}'"), hint));
        } else if functions.len() > 1 {
            let message = format!(
                "Too many functions declared in state '{id}' in SLS '{sls}'. Please choose one of the following: {}",
                functions.join(", ")
            );
            self.faults.push((message, "\nhint: an argument needs a colon, and a space after it"));
        }
    }

    fn argument(&mut self, argument: &Value) {
        let Self { id, sls, .. } = *self;
        if let Some(function) = argument.as_str().filter(|function| function.trim().contains(' ')) {
            let message = format!(
                "The function \"{function}\" in state \"{id}\" in SLS \"{sls}\" has whitespace, a function with whitespace is \
                 not supported, perhaps this is an argument that is missing a \":\""
            );
            self.faults.push((message, ""));
        }
        let Some((key, value)) = first_entry(argument) else { return };
        let not_a_list =
            |what| format!("The {what} in state '{id}' in SLS '{sls}' needs to be formed as a list");
        if key == "names" && value.as_list().is_none() {
            self.faults.push((not_a_list("'names' argument".to_owned()), DASH_HINT));
        }
        if !is_requisite(key) {
            return;
        }
        match value {
            Value::List(items) => items.iter().for_each(|item| self.requisite(item)),
            _ => self.faults.push((not_a_list(format!("{key} statement")), DASH_HINT)),
        }
        if argument.as_map().is_some_and(|argument| argument.len() > 1) {
            let message = format!("Multiple dictionaries defined in argument of state '{id}' in SLS '{sls}'");
            self.faults.push((message, DASH_HINT));
        }
    }

    fn requisite(&mut self, item: &Value) {
        let Self { id, sls, .. } = *self;
        if item.as_str().is_some() {
            return;
        }
        let Some((kind, target)) =
            first_entry(item).filter(|_| item.as_map().is_some_and(|item| item.len() == 1))
        else {
            let message = format!(
                "Requisite declaration {item} in state {id} in SLS {sls} is not formed as a single key dictionary"
            );
            return self.faults.push((message, DASH_HINT));
        };
        if let Some((module, _)) = kind.split_once('.') {
            let message = format!(
                "Invalid requisite type '{kind}' in state '{id}', in SLS '{sls}'. Requisite types must not contain dots, did \
                 you mean '{module}'?"
            );
            self.faults.push((message, ""));
        }
        if matches!(target, Value::List(_) | Value::Map(_)) {
            let message =
                format!("Illegal requisite \"{target}\" in SLS \"{sls}\", please check your syntax.\n");
            self.faults.push((message, "\nhint: give each target its own line, with its module"));
        }
    }
}
