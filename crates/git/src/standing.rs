//! What a run must know of the git remotes above it.

use brine_value::{Map, Value, map};

use crate::Repository;

/// Among the options that a relay passes down. A node that does not know it takes it for one more option.
const KEY: &str = "__git";

#[derive(Clone, Default)]
pub struct Standing {
    /// Each names the commits in service at one relay with gitfs, from the master down.
    pub pins: Vec<String>,
    pub warnings: Vec<String>,
    /// Those of the warnings that say that files may be missing.
    pub gaps: Vec<String>,
}

impl Standing {
    pub fn take_from(options: &mut Map) -> Self {
        let carried = options.remove_str(KEY).unwrap_or_default();
        let list = |key| {
            let items = carried.as_map().and_then(|it| it.get_str(key)?.as_list());
            items.unwrap_or_default().iter().map(Value::to_string).collect()
        };
        Self { pins: list("pins"), warnings: list("warnings"), gaps: list("gaps") }
    }

    pub fn put_in(self, options: &mut Map) {
        if !self.pins.is_empty() || !self.warnings.is_empty() {
            options.set(KEY, map! { "pins" => self.pins, "warnings" => self.warnings, "gaps" => self.gaps });
        }
    }

    /// Adds a warning for each remote of git_pillar that serves an old commit.
    pub fn note_stale(&mut self, repositories: &[Repository]) {
        for repository in repositories {
            let record = repository.record().ok().filter(|record| record.refs.is_some());
            self.note(record.and_then(|record| repository.warning(&record)), false);
        }
    }

    pub(crate) fn note(&mut self, warning: Option<String>, is_gap: bool) {
        if let Some(warning) = warning.filter(|it| !self.warnings.contains(it)) {
            self.gaps.extend(is_gap.then(|| warning.clone()));
            self.warnings.push(warning);
        }
    }
}
