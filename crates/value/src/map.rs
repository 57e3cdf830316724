use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Deref, DerefMut};

use indexmap::{Equivalent, IndexMap};

use crate::Value;

/// A dict: keys of any type, in the order they were inserted. Equality ignores that order.
///
/// `get(&Value)` comes from [`IndexMap`]; the `*_str` methods look up a string key without allocating.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Map(Box<IndexMap<Value, Value>>);

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn get_str(&self, key: &str) -> Option<&Value> {
        self.0.get(&StrKey(key))
    }

    pub fn get_str_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.0.get_mut(&StrKey(key))
    }

    /// Removes a key, keeping the order of the rest.
    pub fn remove_str(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(&StrKey(key))
    }

    pub fn set(&mut self, key: impl Into<Value>, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }
}

#[derive(Hash)]
struct StrKey<'a>(&'a str);

impl Equivalent<Value> for StrKey<'_> {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self.0)
    }
}

impl Deref for Map {
    type Target = IndexMap<Value, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Map {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Hash for Map {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // A sum, because equal maps may differ in order.
        let entry_hash = |entry| {
            let mut hasher = DefaultHasher::new();
            Hash::hash(&entry, &mut hasher);
            hasher.finish()
        };
        state.write_u64(self.iter().map(entry_hash).fold(0, u64::wrapping_add));
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(Box::new(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

impl IntoIterator for Map {
    type Item = (Value, Value);
    type IntoIter = indexmap::map::IntoIter<Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// Builds a [`Map`]: `map! { "pid" => 7, "stdout" => "text" }`.
#[macro_export]
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::Map::from_iter([$(($crate::Value::from($key), $crate::Value::from($value))),*])
    };
}
