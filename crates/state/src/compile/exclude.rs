//! `exclude`.

use std::collections::HashSet;

use brine_target::Glob;
use brine_value::{Map, Value};

use crate::high::{first_entry, text};

#[derive(Default)]
pub struct Exclusions {
    ids: HashSet<Value>,
    files: Vec<Glob>,
}

impl Exclusions {
    pub fn new(items: &[Value]) -> Self {
        let mut exclusions = Self::default();
        for item in items {
            match first_entry(item).unwrap_or(("sls", item)) {
                ("sls", Value::Str(pattern)) => exclusions.files.push(Glob::new(pattern)),
                ("id", id) => drop(exclusions.ids.insert(id.clone())),
                _ => {}
            }
        }
        exclusions
    }

    pub fn covers(&self, id: &Value, body: &Value) -> bool {
        self.ids.contains(id) || body.as_map().is_some_and(|body| self.covers_file_of(body))
    }

    pub fn covers_file_of(&self, body: &Map) -> bool {
        self.files.iter().any(|pattern| pattern.matches(text(body, "__sls__")))
    }
}
