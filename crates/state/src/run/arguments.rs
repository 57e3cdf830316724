//! Fits a chunk to its function's parameters.

use brine_value::{Map, Value};

use super::guards::COMMAND_OPTIONS;
use super::{Host, Parameters};
use crate::chunk::{GLOBAL_ARGUMENTS, Requisite, is_requisite};
use crate::high::Places;
use crate::hint::{did_you_mean, nearest};
use crate::{Chunk, Errors};

/// Why the chunk cannot be called.
pub fn faults(host: &dyn Host, chunk: &Chunk, parameters: Option<&Parameters>, places: &Places) -> Errors {
    let (function, name, sls) = (chunk.function(), chunk.value("name"), chunk.get("__sls__"));
    let mut faults = Errors::new();
    if name.is_truthy() && name.as_str().is_none() {
        let within = sls.map(|sls| format!("in SLS '{sls}' ")).unwrap_or_default();
        faults.push(format!("ID '{name}' {within}is not formed as a string, but is a {}", name.type_name()));
    }
    if let Some(given) = chunk.get("umask").filter(|_| umask(chunk).is_none()) {
        faults.push(format!("Invalid umask: {given}"));
    }
    let mut hint = String::new();
    match (parameters, sls) {
        (Some(parameters), _) => {
            let missing = parameters.required.iter().filter(|name| chunk.get(name).is_none());
            faults.extend(missing.map(|name| format!("Missing parameter {name} for state {function}")));
        }
        (None, Some(sls)) => {
            let reason =
                host.why_missing(&function).unwrap_or_else(|| format!("'{function}' is not available."));
            faults.push(format!("State '{function}' was not found in SLS '{sls}'\nReason: {reason}"));
        }
        (None, None) => {
            let reason = host.why_missing(&function).map(|reason| format!("\nReason: {reason}"));
            faults.push(format!("Specified state '{function}' was not found{}", reason.unwrap_or_default()));
        }
    }
    if parameters.is_none() {
        hint = did_you_mean(&function, host.state_functions());
    }
    if let Some(last) = faults.last_mut() {
        *last += &(places.of_state(&chunk.0, chunk.id()) + &hint);
    }
    faults
}

/// The digits are octal even when they came as a number.
pub fn umask(chunk: &Chunk) -> Option<u32> {
    u32::from_str_radix(chunk.get("umask")?.to_string().trim_start_matches("0o"), 8).ok()
}

/// What the function is given.
pub fn select(chunk: &Chunk, parameters: &Parameters) -> Map {
    let is_taken =
        |key: &str| parameters.names.contains(&key) || (parameters.takes_others && !is_global(key));
    let taken = chunk.0.iter().filter(|(key, _)| is_taken(&key.to_string()));
    taken.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// An argument that is not among its function's parameters.
pub struct Stray {
    complaint: String,
    place: String,
    meant: Option<&'static str>,
    /// The function is given it, and may have a use for it.
    is_taken: bool,
}

impl Stray {
    /// A function that takes any argument may complain itself, and then lacks only the place.
    pub fn warn(&self, warnings: &mut Vec<Value>) {
        let Self { complaint, place, meant, is_taken } = self;
        let own = warnings.iter().position(|it| it.as_str().is_some_and(|it| it.starts_with(complaint)));
        let own = own.map(|index| warnings.remove(index));
        warnings.extend(match (meant, own) {
            (Some(meant), _) => Some(format!("{complaint}{place}\nhint: did you mean `{meant}`?").into()),
            (None, Some(own)) => Some(format!("{own}{place}").into()),
            (None, None) => (!is_taken).then(|| Value::from(format!("{complaint}{place}"))),
        });
    }
}

pub fn strays(chunk: &Chunk, parameters: &Parameters, places: &Places) -> Vec<Stray> {
    // A `mod_watch` is given arguments that were written for another function.
    if chunk.get("sfun").is_some() {
        return Vec::new();
    }
    let is_guarded = chunk.get("onlyif").or(chunk.get("unless")).is_some();
    let is_used = |key: &&str| {
        parameters.names.contains(key) || is_global(key) || (is_guarded && COMMAND_OPTIONS.contains(key))
    };
    let describe = |key| {
        let globals = GLOBAL_ARGUMENTS
            .iter()
            .copied()
            .chain(Requisite::ALL.map(Requisite::key))
            .chain(["listen", "names"]);
        // These are too like ordinary words, such as `user`.
        let globals = globals.filter(|it| !matches!(*it, "use" | "fun" | "state"));
        let unused = parameters.names.iter().copied().chain(globals).filter(|it| chunk.get(it).is_none());
        let meant = match key {
            "user" if chunk.module() == "cmd" => Some("runas"),
            _ => nearest(key, unused),
        };
        let complaint = format!("`{}` has no argument `{key}`", chunk.function());
        Stray {
            complaint,
            place: places.of_argument(&chunk.0, key),
            meant,
            is_taken: parameters.takes_others,
        }
    };
    chunk.0.keys().filter_map(Value::as_str).filter(|key| !is_used(key)).map(describe).collect()
}

/// Whether the compiler, the engine or a guard has a use for the argument.
pub fn is_for_any_state(key: &str) -> bool {
    is_global(key) || COMMAND_OPTIONS.contains(&key) || matches!(key, "name" | "names" | "name_order")
}

fn is_global(key: &str) -> bool {
    key.starts_with("__") || GLOBAL_ARGUMENTS.contains(&key) || is_requisite(key)
}
