//! `listen` and `listen_in`: a `mod_watch` at the end of the run.

use brine_value::{Map, map};

use super::attempt::Task;
use super::{Run, has_changes};
use crate::Program;
use crate::compile::reference;

impl Run<'_> {
    /// Gives the results by tag. As in Salt, listeners run even after `failhard`.
    pub(super) fn listen(&mut self) -> Map {
        let Program { chunks, index, places, graph, order } = self.program;
        let (mut listeners, mut missing) = (Vec::new(), Vec::new());
        for &position in order.iter().filter(|&&step| !graph.steps[step].is_dry_run) {
            let is_changed = |other: &usize| self.result(*other).is_some_and(has_changes);
            for (kind, target) in chunks[position].list("listen").iter().filter_map(reference) {
                let found = index.find(kind, &target.to_string());
                missing.extend((found.is_empty() && kind != "id").then_some((kind, target)));
                listeners.extend(found.iter().any(is_changed).then_some(position));
            }
            if is_changed(&position) {
                for (kind, target) in chunks[position].list("listen_in").iter().filter_map(reference) {
                    let found = index.find(kind, &target.to_string());
                    missing.extend(found.is_empty().then_some((kind, target)));
                    listeners.extend(found.iter());
                }
            }
        }

        let (mut results, mut has_run) = (Map::new(), vec![false; chunks.len()]);
        for position in listeners {
            if std::mem::replace(&mut has_run[position], true) || self.host.is_stopped() {
                continue;
            }
            let mut watcher = chunks[position].watcher();
            watcher.0.set("__id__", format!("listener_{}", chunks[position].id()));
            let tag = watcher.tag();
            let result = self.perform(Task::new(self.host, position, watcher, places, self.options.is_test));
            self.announce(position, &result);
            let halts = self.halts(&chunks[position], &result);
            results.set(tag, result);
            if halts {
                break;
            }
        }
        for (kind, target) in missing {
            let result = map! {
                "comment" => format!("Referenced state {kind}: {target} does not exist"),
                "name" => format!("listen_{kind}:{target}"),
                "result" => false,
                "changes" => Map::new(),
                "__run_num__" => self.take_number(),
            };
            results.set(format!("Listen_Error_|-listen_{target}_|-listen_{kind}_|-Listen_Error"), result);
        }
        results
    }
}
