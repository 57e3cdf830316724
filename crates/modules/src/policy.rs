//! What the minion's owner has forbidden it to run.

use brine_target::Glob;
use brine_value::{Map, Value};

use crate::function::{Effect, Function, State};

pub struct Policy {
    disabled_modules: Vec<String>,
    /// Empty: all.
    allowed_modules: Vec<String>,
    denied_commands: Vec<Glob>,
    /// Empty: all.
    allowed_commands: Vec<Glob>,
    is_for_pillar: bool,
}

impl Policy {
    pub fn new(options: &Map) -> Self {
        let patterns = |key| texts(options, key).iter().map(|glob| Glob::new(glob)).collect();
        Self {
            disabled_modules: texts(options, "disable_modules"),
            allowed_modules: texts(options, "whitelist_modules"),
            denied_commands: patterns("cmd_blacklist_glob"),
            allowed_commands: patterns("cmd_whitelist_glob"),
            is_for_pillar: false,
        }
    }

    /// A pillar template runs at the master, whose grains, jobs and states are not its to touch.
    pub fn for_pillar(options: &Map) -> Self {
        Self { is_for_pillar: true, ..Self::new(options) }
    }

    /// A function that is not offered behaves as if it did not exist.
    pub fn offers<T>(&self, function: &Function<T>) -> bool {
        let acts_on_node = matches!(
            (function.module(), function.effect),
            ("saltutil" | "state", _) | ("grains", Effect::Changes)
        );
        let is_withheld = self.is_for_pillar && acts_on_node && function.name != "saltutil.runner";
        !is_withheld && self.allows(function.module())
    }

    /// `test` and `module` act only through functions, which are checked in their turn.
    pub fn offers_state(&self, state: &State) -> bool {
        matches!(state.module(), "test" | "module") || self.offers(state)
    }

    /// For a module whose functions may do anything.
    pub fn offers_foreign(&self, module: &str) -> bool {
        !(self.is_for_pillar && matches!(module, "grains" | "saltutil" | "state")) && self.allows(module)
    }

    pub fn disables(&self, module: &str) -> bool {
        lists(&self.disabled_modules, module)
    }

    fn allows(&self, module: &str) -> bool {
        !self.disables(module) && (self.allowed_modules.is_empty() || lists(&self.allowed_modules, module))
    }

    pub fn permits_command(&self, line: &str) -> bool {
        let any_matches = |patterns: &[Glob]| patterns.iter().any(|pattern| pattern.matches(line));
        !any_matches(&self.denied_commands)
            && (self.allowed_commands.is_empty() || any_matches(&self.allowed_commands))
    }
}

fn lists(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed == name)
}

/// A list from the config. A lone value counts as a list of one, so that a forgotten dash still restricts.
fn texts(map: &Map, key: &str) -> Vec<String> {
    match map.get_str(key) {
        Some(Value::List(items)) => items.iter().map(Value::to_string).collect(),
        Some(item) if item.is_truthy() => vec![item.to_string()],
        _ => Vec::new(),
    }
}
