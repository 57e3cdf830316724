//! Salt's ways to lay one dictionary over another.

use brine_value::{Map, Value};

#[derive(Clone, Copy)]
pub enum Strategy {
    /// Dictionaries merge at every depth. With `lists`, a list gains the items that it lacks.
    Recurse { lists: bool },
    /// Each top-level key is replaced whole.
    Overwrite,
    /// A top-level key that both have gets a list of the two values, and new keys are dropped.
    Pair,
}

impl Strategy {
    pub const DEEP: Self = Self::Recurse { lists: false };

    pub fn named(name: &str, lists: bool) -> Self {
        match name {
            "smart" | "recurse" => Self::Recurse { lists },
            // Without the tags of the yamlex renderer, `aggregate` stops at the top level.
            "overwrite" | "aggregate" => Self::Overwrite,
            "list" => Self::Pair,
            "none" => Self::DEEP,
            _ => {
                log::warn!("there is no merge strategy {name:?}; using recurse");
                Self::DEEP
            }
        }
    }

    pub fn apply(self, base: &mut Map, update: Map) {
        for (key, new) in update {
            match (self, base.get_mut(&key), new) {
                (Self::Pair, Some(old), new) => *old = Value::List(vec![std::mem::take(old), new]),
                (Self::Pair, None, _) => {}
                (Self::Recurse { .. }, Some(Value::Map(old)), Value::Map(new)) => self.apply(old, new),
                (Self::Recurse { lists: true }, Some(Value::List(old)), Value::List(new)) => {
                    add_missing(old, new)
                }
                (_, _, new) => base.set(key, new),
            }
        }
    }

    pub fn merged(self, mut base: Map, update: Map) -> Map {
        self.apply(&mut base, update);
        base
    }
}

/// An item that `new` repeats is added as often.
pub fn add_missing(old: &mut Vec<Value>, mut new: Vec<Value>) {
    new.retain(|item| !old.contains(item));
    old.extend(new);
}
