//! Finds the chunks that a requisite names.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use brine_target::Glob;
use brine_value::Value;

use crate::Chunk;
use crate::high::first_entry;
use crate::hint::did_you_mean;

/// One item of a requisite: a module, `id` or `sls`, and the target.
pub fn reference(item: &Value) -> Option<(&str, &Value)> {
    if item.as_str().is_some() { Some(("id", item)) } else { first_entry(item) }
}

/// What the target of `sls:` stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum SlsScope {
    /// Its states and those that it includes, as since Salt 3007.
    WithIncludes,
    /// Its own states, as in Salt 3006, if it has any.
    Own,
}

type Found = Rc<[usize]>;

#[derive(Default)]
pub struct Index {
    /// Chunks by the two parts of a [`reference`].
    kinds: HashMap<String, HashMap<String, Vec<usize>>>,
    /// Spares a search of all the names for each state that repeats a glob.
    globs: RefCell<HashMap<(String, String), Found>>,
}

impl Index {
    pub fn new(chunks: &[Chunk], scope: SlsScope) -> Self {
        let declaring: HashSet<_> = chunks.iter().map(Chunk::sls).collect();
        let mut index = Self::default();
        for (position, chunk) in chunks.iter().enumerate() {
            let name = chunk.name();
            for kind in [chunk.module(), "id"] {
                index.add(kind, chunk.id(), position);
                index.add(kind, &name, position);
            }
            let includers = chunk.list("__sls_included_from__").iter().filter_map(Value::as_str);
            let includers =
                includers.filter(|sls| scope == SlsScope::WithIncludes || !declaring.contains(sls));
            for sls in includers.chain([chunk.sls()]) {
                index.add("sls", sls, position);
            }
        }
        index
    }

    pub fn find(&self, kind: &str, target: &str) -> Found {
        let Some(names) = self.kinds.get(kind) else { return Found::default() };
        let exact = names.get(target).map_or(&[][..], Vec::as_slice);
        if Glob::is_literal(target) {
            return exact.into();
        }
        let search = || {
            let glob = Glob::new(target);
            let matching = names.iter().filter(|(name, _)| glob.matches(name)).flat_map(|(_, found)| found);
            let mut found: Vec<_> = matching.chain(exact).copied().collect();
            found.sort_unstable();
            found.dedup();
            found.into()
        };
        self.globs.borrow_mut().entry((kind.to_owned(), target.to_owned())).or_insert_with(search).clone()
    }

    /// A line about a target that was not found.
    pub fn hint(&self, kind: &str, target: &str, chunks: &[Chunk]) -> String {
        if let Some(&other) = self.find("id", target).first() {
            return format!("\nhint: did you mean `{}: {target}`?", chunks[other].module());
        }
        let hint = did_you_mean(
            target,
            self.kinds
                .get(if kind == "sls" { kind } else { "id" })
                .into_iter()
                .flat_map(HashMap::keys)
                .map(String::as_str),
        );
        if hint.is_empty() { "\nhint: `include` the SLS that declares it".to_owned() } else { hint }
    }

    fn add(&mut self, kind: &str, name: &str, position: usize) {
        let found = self.kinds.entry(kind.to_owned()).or_default().entry(name.to_owned()).or_default();
        if found.last() != Some(&position) {
            found.push(position);
        }
    }
}
