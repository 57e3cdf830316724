//! Renders SLS files and all that they include into high data.

use std::collections::HashSet;

use brine_value::{Map, Value, map};

use crate::high::{File, first_entry, split_functions, text};
use crate::hint::did_you_mean;
use crate::{Catalog, Errors, High, Matches};

const MAX_INCLUDE_DEPTH: usize = 256;
const FIRST_AUTOMATIC_ORDER: i64 = 10_000;

impl Catalog<'_> {
    /// With `auto_order`, a state without an `order` gets one from its position.
    pub fn gather(&mut self, matches: &Matches, auto_order: bool) -> Result<High, Errors> {
        let mut gatherer = Gatherer {
            catalog: self,
            high: High::default(),
            errors: Errors::new(),
            seen: HashSet::new(),
            includers: Vec::new(),
            next_order: auto_order.then_some(FIRST_AUTOMATIC_ORDER),
        };
        for (saltenv, patterns) in &matches.0 {
            if !gatherer.catalog.has_environment(saltenv) {
                let hint = did_you_mean(saltenv, gatherer.catalog.environments.iter().map(String::as_str));
                gatherer
                    .errors
                    .push(format!("No matching salt environment for environment '{saltenv}' found{hint}"));
            }
            for pattern in patterns {
                let missing = format!("No matching sls found for '{pattern}' in env '{saltenv}'");
                gatherer.add_matching(saltenv, pattern, |_| missing);
            }
        }
        if gatherer.errors.is_empty() { Ok(gatherer.high) } else { Err(gatherer.errors) }
    }
}

struct Gatherer<'a, 'tree> {
    catalog: &'a mut Catalog<'tree>,
    high: High,
    errors: Errors,
    seen: HashSet<(String, String)>,
    /// The chain of includes that led here, outermost first.
    includers: Vec<String>,
    next_order: Option<i64>,
}

#[derive(Clone, Copy)]
struct Sls<'a> {
    saltenv: &'a str,
    name: &'a str,
    path: &'a str,
}

impl Gatherer<'_, '_> {
    fn add_matching(&mut self, saltenv: &str, pattern: &str, missing: impl FnOnce(&Self) -> String) {
        let names = self.catalog.expand(saltenv, pattern).map_err(|error| self.errors.push(error));
        for name in names.unwrap_or_default() {
            match self.catalog.path_of(saltenv, &name) {
                Ok(Some(path)) => self.add(Sls { saltenv, name: &name, path: &path }),
                Ok(None) => {
                    let message = missing(self) + &self.catalog.hint_for_missing(saltenv, &name);
                    return self.errors.push(message);
                }
                Err(error) => return self.errors.push(error),
            }
        }
    }

    fn add(&mut self, sls: Sls) {
        let Sls { saltenv, name, path } = sls;
        if !self.seen.insert((saltenv.to_owned(), name.to_owned())) {
            return;
        }
        let document = match self.catalog.tree.render(saltenv, path, Some(name)) {
            Ok(document) => document,
            Err(error) => {
                return self.errors.push(format!("Rendering SLS '{saltenv}:{name}' failed: {error}"));
            }
        };
        let file =
            File { path: path.to_owned(), lines: document.lines, was_templated: document.was_templated };
        self.high.places.add(saltenv, name, file);
        let mut states = match document.value {
            Value::Map(states) => states,
            nothing if !nothing.is_truthy() => return,
            _ => {
                let hint = "an id, and the function under it, each end in a colon";
                return self.complain(sls, &[], format!("SLS {name} does not render to a dictionary"), hint);
            }
        };
        let includes = self.take_list(sls, &mut states, "include", "Include");
        let exclusions = self.take_list(sls, &mut states, "exclude", "Exclude");
        self.high.exclusions.extend(exclusions);
        if let Some(extensions) = states.remove_str("extend") {
            self.add_extensions(sls, extensions);
        }
        let first = self.high.states.len();
        for (id, body) in states {
            self.add_state(sls, id, body);
        }
        let own = first..self.high.states.len();

        self.includers.push(name.to_owned());
        for (index, include) in includes.iter().enumerate() {
            self.include(sls, &["include", &index.to_string()], include);
        }
        self.includers.pop();
        // Only now, so that included states run first.
        own.for_each(|index| self.number(index));
    }

    fn take_list(&mut self, sls: Sls, states: &mut Map, key: &str, title: &str) -> Vec<Value> {
        match states.remove_str(key) {
            Some(Value::List(items)) => return items,
            Some(_) => {
                let message = format!("{title} Declaration in SLS {} is not formed as a list", sls.name);
                self.complain(sls, &[key], message, "put each entry on a line that starts with `- `");
            }
            None => {}
        }
        Vec::new()
    }

    fn add_extensions(&mut self, sls: Sls, extensions: Value) {
        const HINT: &str = "under `extend:`, write ids and their states as at the top of a file";
        let Value::Map(extensions) = extensions else {
            return self.complain(
                sls,
                &["extend"],
                format!("Extension value in SLS '{}' is not a dictionary", sls.name),
                HINT,
            );
        };
        for (id, body) in extensions {
            if let Value::Map(mut body) = body {
                split_functions(&mut body);
                stamp(&mut body, sls);
                self.high.extensions.push((id, body));
            } else {
                let message = format!("Extension name '{id}' in SLS '{}' is not a dictionary", sls.name);
                self.complain(sls, &["extend", &id.to_string()], message, HINT);
            }
        }
    }

    fn add_state(&mut self, sls: Sls, id: Value, body: Value) {
        let Sls { saltenv, name, .. } = sls;
        let mut body = match body {
            Value::Map(body) => body,
            Value::Str(function) if function.contains('.') => map! { function => Value::List(Vec::new()) },
            _ => {
                let message = format!("ID {id} in SLS {name} is not a dictionary");
                return self.complain(
                    sls,
                    &[&id.to_string()],
                    message,
                    "indent a function under it, such as `pkg.installed:`",
                );
            }
        };
        if !split_functions(&mut body) {
            let message =
                format!("ID '{id}' in SLS '{name}' contains multiple state declarations of the same type");
            self.complain(sls, &[&id.to_string()], message, "give each its own id, and the same `name`");
        }
        stamp(&mut body, sls);
        if !self.includers.is_empty() {
            body.set("__sls_included_from__", self.includers.iter().rev().cloned().collect::<Value>());
        }
        let Some(Value::Map(first)) = self.high.states.get(&id) else {
            return self.high.states.set(id, body);
        };
        let message = format!(
            "Detected conflicting IDs, SLS IDs need to be globally unique.\n    The conflicting ID is '{id}' and is found in \
             SLS '{}:{}' and SLS '{saltenv}:{name}'{}",
            text(first, "__env__"),
            text(first, "__sls__"),
            self.high.places.of_state(first, &id.to_string()),
        );
        self.complain(sls, &[&id.to_string()], message, "rename one, or change the first under `extend:`");
    }

    fn include(&mut self, sls: Sls, keys: &[&str], include: &Value) {
        let (saltenv, pattern) = first_entry(include).unwrap_or((sls.saltenv, include));
        let (pattern, within) = (pattern.to_string(), format!("within SLS '{}:{}'", sls.saltenv, sls.name));
        if !self.catalog.has_environment(saltenv) {
            let message = format!("Nonexistent saltenv '{saltenv}' found in include of '{pattern}' {within}");
            let hint = format!("the environments are {}", self.catalog.environments.join(", "));
            return self.complain(sls, keys, message, &hint);
        }
        if self.includers.len() > MAX_INCLUDE_DEPTH {
            let message = format!("Includes nest more than {MAX_INCLUDE_DEPTH} deep {within}");
            return self.complain(sls, keys, message, "include the files side by side");
        }
        let Some(pattern) = absolute(&pattern, sls) else {
            let message =
                format!("Attempted relative include of '{pattern}' {within} goes beyond top level package ");
            return self.complain(sls, keys, message, "one dot is the file's own folder");
        };
        self.add_matching(saltenv, &pattern, |this| {
            format!(
                "Specified SLS {pattern} in saltenv {saltenv} is not available on the salt master or through a configured \
                 fileserver{}",
                this.high.places.of_keys(sls.saltenv, sls.name, keys)
            )
        });
    }

    fn number(&mut self, index: usize) {
        let (Some(next), Value::Map(body)) = (&mut self.next_order, &mut self.high.states[index]) else {
            return;
        };
        for (module, arguments) in body.iter_mut() {
            if let (Value::Str(module), Value::List(arguments)) = (module, arguments)
                && !module.starts_with('_')
                && !arguments.iter().filter_map(first_entry).any(|(key, _)| key == "order")
            {
                arguments.push(map! { "order" => *next }.into());
                *next += 1;
            }
        }
    }

    fn complain(&mut self, sls: Sls, keys: &[&str], message: String, hint: &str) {
        let place = self.high.places.of_keys(sls.saltenv, sls.name, keys);
        self.errors.push(format!("{message}{place}\nhint: {hint}"));
    }
}

fn stamp(body: &mut Map, sls: Sls) {
    body.entry("__sls__".into()).or_insert_with(|| sls.name.into());
    body.entry("__env__".into()).or_insert_with(|| sls.saltenv.into());
}

/// Resolves the leading dots of an include. `None` if they lead out of the environment.
fn absolute(pattern: &str, from: Sls) -> Option<String> {
    let rest = pattern.trim_start_matches('.');
    if rest.len() == pattern.len() {
        return Some(pattern.to_owned());
    }
    let mut parts: Vec<_> = from.path.split('/').collect();
    parts.truncate(parts.len().checked_sub(pattern.len() - rest.len())?);
    parts.extend((!rest.is_empty()).then_some(rest));
    Some(parts.join("."))
}
