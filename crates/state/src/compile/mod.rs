//! High data to an ordered list of chunks.

mod exclude;
mod extend;
mod graph;
mod index;
mod order;
mod reverse;
mod verify;

use std::collections::HashSet;

use brine_value::{Map, Value, map};

pub use self::graph::{Graph, Step};
use self::index::SlsScope;
pub use self::index::{Index, reference};
use crate::high::{Places, declarations};
use crate::{Chunk, Errors, High};

pub struct CompileOptions<'a> {
    pub disabled_requisites: Vec<String>,
    /// Whether a module has a `mod_watch`. For any other, `watch` is `require`.
    pub can_watch: &'a dyn Fn(&str) -> bool,
}

/// States that are ready to run.
pub struct Program {
    pub(crate) chunks: Vec<Chunk>,
    pub(crate) index: Index,
    pub(crate) graph: Graph,
    /// The graph's steps, in running order.
    pub(crate) order: Vec<usize>,
    pub(crate) places: Places,
}

impl Program {
    /// Each once, in the order of the high data.
    pub fn declared(&self) -> &[Chunk] {
        &self.chunks
    }

    /// In running order. As in Salt, the target of a `prereq` comes twice: first for its dry run.
    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.order.iter().map(|&step| &self.chunks[self.graph.steps[step].chunk])
    }
}

impl High {
    pub fn compile(mut self, options: &CompileOptions) -> Result<Program, Errors> {
        let exclusions = exclude::Exclusions::new(&self.exclusions);
        let mut errors = self.apply_extensions(&exclusions);
        errors.extend(self.verify().err().into_iter().flatten());
        check(errors)?;
        check(self.reverse_requisites(&exclusions, &options.disabled_requisites))?;
        self.states.retain(|id, body| !exclusions.covers(id, body));
        self.compile_as_written(options)
    }

    /// Without `extend`, `exclude`, `use` and the `_in` requisites, as `state.show_low_sls` has it.
    pub fn compile_as_written(self, options: &CompileOptions) -> Result<Program, Errors> {
        self.verify()?;
        let arrange = |scope| -> Result<_, Errors> {
            let mut chunks = self.chunks();
            for chunk in chunks.iter_mut().filter(|chunk| !(options.can_watch)(chunk.module())) {
                demote_watches(chunk);
            }
            let index = Index::new(&chunks, scope);
            let graph = Graph::new(&mut chunks, &index, &self.places, &options.disabled_requisites)?;
            let order = order::sort(&graph, &mut chunks)
                .ok_or_else(|| vec![graph.describe_cycle(&chunks, &self.places)])?;
            Ok((chunks, index, graph, order))
        };
        // Files that include each other would wait for themselves. Trees written for Salt 3006 have such files.
        let (chunks, index, graph, order) =
            arrange(SlsScope::WithIncludes).or_else(|errors| arrange(SlsScope::Own).map_err(|_| errors))?;
        Ok(Program { chunks, index, graph, order, places: self.places })
    }

    /// As written, with no requisite resolved.
    pub fn chunks(&self) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        for (id, body) in &self.states {
            for (module, arguments) in declarations(body) {
                add_chunks(id, body, module, arguments, &mut chunks);
            }
        }
        chunks
    }
}

fn check(errors: Errors) -> Result<(), Errors> {
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn add_chunks(id: &Value, body: &Value, module: &str, arguments: &[Value], chunks: &mut Vec<Chunk>) {
    let mut chunk = map! { "state" => module, "name" => id.clone() };
    for key in ["__sls__", "__env__", "__sls_included_from__"] {
        chunk.extend(
            body.as_map().and_then(|body| body.get_str(key)).map(|value| (key.into(), value.clone())),
        );
    }
    chunk.set("__id__", id.clone());
    let mut names = Vec::new();
    for (key, value) in arguments.iter().filter_map(Value::as_map).flatten() {
        match (key.as_str(), value) {
            (Some("names"), Value::List(more)) => names.extend(more),
            (Some("state"), _) => {}
            (Some("name"), _) if value.as_str().is_none() => chunk.set("name", id.clone()),
            _ => chunk.set(key.clone(), value.clone()),
        }
    }
    chunk.set("fun", arguments.iter().find_map(Value::as_str));
    if names.is_empty() {
        return chunks.push(Chunk(chunk));
    }
    let mut seen = HashSet::new();
    for (position, entry) in names.into_iter().filter(|entry| seen.insert(*entry)).enumerate() {
        let mut named: Map = chunk.clone();
        let (name, own) = entry.as_map().and_then(|entry| entry.first()).unwrap_or((entry, &Value::Null));
        named.set("name", name.clone());
        named.extend(own.as_list().unwrap_or_default().iter().filter_map(Value::as_map).flat_map(Map::clone));
        named.set("name_order", position + 1);
        chunks.push(Chunk(named));
    }
}

fn demote_watches(chunk: &mut Chunk) {
    for (watch, require) in [("watch", "require"), ("watch_any", "require_any")] {
        if let Some(Value::List(targets)) = chunk.0.remove_str(watch) {
            chunk.0.set(require, [chunk.list(require), &targets].concat());
        }
    }
}
