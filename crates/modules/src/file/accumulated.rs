//! `file.accumulated`: text that several states gather for one file.

use std::collections::HashMap;

use brine_value::{Map, Value};

use super::outcome::refuse;
use super::requisites;
use crate::error::Result;
use crate::function::{Context, Plan, states};

/// Those of one run, by file.
#[derive(Clone, Default)]
pub struct Accumulators(HashMap<String, Vec<Accumulator>>);

#[derive(Clone, Default)]
struct Accumulator {
    name: String,
    chunks: Vec<Value>,
    /// The ids of the states that wait for it.
    readers: Vec<Value>,
}

states!(
    /// Adds text for the template of a `file.managed`, or for a `file.blockreplace`, that requires this state.
    #[state("file.accumulated")]
    fn accumulated(
        cx: &mut Context,
        name: String,
        filename: String,
        text: Option<Vec<Value>>,
    ) -> Result<Plan> {
        let Some(text) = text else { refuse!("No text supplied for accumulator") };
        let readers: Vec<_> =
            requisites::dependent_files(cx).filter_map(|chunk| chunk.get_str("__id__").cloned()).collect();
        if readers.is_empty() {
            let field =
                |key| requisites::current(cx).and_then(|own| own.get_str(key)).cloned().unwrap_or_default();
            refuse!("Orphaned accumulator {name} in {}:{}", field("__sls__"), field("__id__"));
        }
        let mut comment = String::new();
        let all = cx.accumulators.0.entry(filename.clone()).or_default();
        let at = all.iter().position(|it| it.name == name).unwrap_or_else(|| {
            all.push(Accumulator { name: name.clone(), ..Accumulator::default() });
            all.len() - 1
        });
        all[at].readers.extend(readers);
        for chunk in text {
            if !all[at].chunks.contains(&chunk) {
                all[at].chunks.push(chunk);
                comment = format!("Accumulator {name} for file {filename} was charged by text");
            }
        }
        Ok(Plan::unchanged(comment))
    }
);

impl Accumulators {
    /// A template's `accumulator`.
    pub(super) fn of(&self, file: &str) -> Option<Map> {
        Some(self.0.get(file)?.iter().map(|it| (it.name.as_str(), it.chunks.clone())).collect())
    }

    /// The text for the state `reader`, or all of the file's if none is for it.
    pub(super) fn lines(&self, file: &str, reader: Option<&Value>) -> Vec<String> {
        let all = self.0.get(file).map_or(&[][..], Vec::as_slice);
        let is_read = |it: &Accumulator| reader.is_some_and(|id| it.readers.contains(id));
        let takes_all = !all.iter().any(is_read);
        all.iter()
            .filter(|it| takes_all || is_read(it))
            .flat_map(|it| &it.chunks)
            .map(Value::to_string)
            .collect()
    }
}
