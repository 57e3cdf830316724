//! High data: states by id, as they were written, and where.

use std::collections::HashMap;

use brine_value::yaml::Lines;
use brine_value::{Map, Value};

use crate::Chunk;

/// Each id has a dict of argument lists by module, beside `__sls__` and its kin.
#[derive(Default)]
pub struct High {
    pub(crate) states: Map,
    pub(crate) extensions: Vec<(Value, Map)>,
    pub(crate) exclusions: Vec<Value>,
    pub(crate) places: Places,
}

impl High {
    /// From the form that [`Self::into_map`] gives. `module.function` may be one key.
    pub fn from_map(mut states: Map) -> Self {
        let mut take_list = |key| match states.remove_str(key) {
            Some(Value::List(items)) => items,
            _ => Vec::new(),
        };
        let (extensions, exclusions) = (take_list("__extend__"), take_list("__exclude__"));
        let extensions = extensions.iter().filter_map(Value::as_map).flatten();
        let extensions =
            extensions.filter_map(|(id, body)| Some((id.clone(), body.as_map()?.clone()))).collect();
        for body in states.values_mut() {
            if let Value::Map(body) = body {
                split_functions(body);
            }
        }
        Self { states, extensions, exclusions, places: Places::default() }
    }

    /// What `state.show_sls` returns.
    pub fn into_map(self) -> Map {
        let mut map = self.states;
        if !self.extensions.is_empty() {
            map.set(
                "__extend__",
                self.extensions.into_iter().map(|entry| Map::from_iter([entry])).collect::<Value>(),
            );
        }
        if !self.exclusions.is_empty() {
            map.set("__exclude__", self.exclusions);
        }
        map
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty() && self.extensions.is_empty() && self.exclusions.is_empty()
    }

    /// Adds to what `exclude:` lists: globs of SLS names, `{sls: glob}` and `{id: id}`.
    pub fn exclude(&mut self, items: Vec<Value>) {
        self.exclusions.extend(items);
    }

    /// Of the file that declares the chunk.
    pub fn path_of(&self, chunk: &Chunk) -> Option<&str> {
        let file = self.places.0.get(&(text(&chunk.0, "__env__").to_owned(), chunk.sls().to_owned()))?;
        Some(&file.path)
    }

    /// A line to append to a message about the chunk, or about one of its arguments.
    pub fn place_of(&self, chunk: &Chunk, argument: Option<&str>) -> String {
        match argument {
            Some(argument) => self.places.of_argument(&chunk.0, argument),
            None => self.places.of_state(&chunk.0, chunk.id()),
        }
    }

    /// Forgets `extend:` and `exclude:`, as `state.sls_id` does.
    pub fn drop_amendments(&mut self) {
        self.extensions.clear();
        self.exclusions.clear();
    }
}

/// Turns `pkg.installed: [...]` into `pkg: [..., installed]`. False if a module comes twice.
pub fn split_functions(body: &mut Map) -> bool {
    let mut is_sound = true;
    for key in body.keys().cloned().collect::<Vec<_>>() {
        let Some((module, function)) =
            key.as_str().filter(|key| !key.starts_with('_')).and_then(|key| key.split_once('.'))
        else {
            continue;
        };
        if body[&key].as_list().is_none() {
            continue;
        }
        if body.get_str(module).is_some() {
            is_sound = false;
        } else if let Some(Value::List(mut arguments)) = body.shift_remove(&key) {
            arguments.push(function.into());
            body.set(module, arguments);
        }
    }
    is_sound
}

/// The modules of an id's body, each with its arguments.
pub fn declarations(body: &Value) -> impl Iterator<Item = (&str, &[Value])> {
    let entries = body.as_map().into_iter().flatten();
    entries.filter_map(|(module, arguments)| {
        Some((module.as_str().filter(|it| !it.starts_with("__"))?, arguments.as_list()?))
    })
}

/// The name and value of an argument, or the module and target of a requisite.
pub fn first_entry(item: &Value) -> Option<(&str, &Value)> {
    let (key, value) = item.as_map()?.first()?;
    Some((key.as_str()?, value))
}

/// The text under a key, or nothing.
pub fn text<'a>(map: &'a Map, key: &str) -> &'a str {
    map.get_str(key).and_then(Value::as_str).unwrap_or_default()
}

/// The files that were read, by environment and SLS.
#[derive(Default)]
pub struct Places(HashMap<(String, String), File>);

pub struct File {
    pub path: String,
    pub lines: Lines,
    pub was_templated: bool,
}

impl Places {
    pub fn add(&mut self, saltenv: &str, sls: &str, file: File) {
        self.0.insert((saltenv.to_owned(), sls.to_owned()), file);
    }

    /// A line to append to a message, about the deepest of `keys` that the file has.
    pub fn of_keys(&self, saltenv: &str, sls: &str, keys: &[&str]) -> String {
        let Some(file) = self.0.get(&(saltenv.to_owned(), sls.to_owned())) else { return String::new() };
        match (1..=keys.len()).rev().find_map(|depth| file.lines.of(&keys[..depth])) {
            Some(line) if file.was_templated => format!("\n  at salt://{}:{line} (as rendered)", file.path),
            Some(line) => format!("\n  at salt://{}:{line}", file.path),
            None => format!("\n  at salt://{}", file.path),
        }
    }

    /// The same about an id, whose body or chunk is `origin`.
    pub fn of_state(&self, origin: &Map, id: &str) -> String {
        self.of_state_keys(origin, id, &[id])
    }

    pub fn of_extension(&self, origin: &Map, id: &str) -> String {
        self.of_state_keys(origin, id, &["extend", id])
    }

    pub fn of_argument(&self, chunk: &Map, argument: &str) -> String {
        let (id, module) = (text(chunk, "__id__"), text(chunk, "state"));
        let Some(file) = self.0.get(&(text(chunk, "__env__").to_owned(), text(chunk, "__sls__").to_owned()))
        else {
            return String::new();
        };
        for declaration in [&format!("{module}.{}", text(chunk, "fun")), module] {
            let items = (0_usize..).map(|index| index.to_string());
            let mut items = items.take_while(|index| file.lines.of(&[id, declaration, index]).is_some());
            if let Some(index) =
                items.find(|index| file.lines.of(&[id, declaration, index, argument]).is_some())
            {
                return self.of_state_keys(chunk, id, &[id, declaration, &index, argument]);
            }
        }
        self.of_state(chunk, id)
    }

    fn of_state_keys(&self, origin: &Map, id: &str, keys: &[&str]) -> String {
        let place = self.of_keys(text(origin, "__env__"), text(origin, "__sls__"), keys);
        if place.is_empty() { place } else { format!("{place}, state `{id}`") }
    }
}
