//! Python's ordering of dict keys.

use crate::{Map, Value};

impl Map {
    /// The entries in the order of Python's `sorted`, or `None` where it would refuse to compare the keys.
    pub fn sorted_entries(&self) -> Option<Vec<(&Value, &Value)>> {
        let mut entries: Vec<_> = self.iter().collect();
        let all_keys = |is_kind: fn(&Value) -> bool| self.keys().all(is_kind);
        if self.len() < 2 || all_keys(|key| matches!(key, Value::Str(_))) {
            entries.sort_unstable_by_key(|(key, _)| key.as_str());
        } else if all_keys(|key| matches!(key, Value::Bytes(_))) {
            entries.sort_unstable_by_key(
                |(key, _)| if let Value::Bytes(bytes) = key { Some(bytes) } else { None },
            );
        } else if all_keys(|key| number(key).is_some()) {
            entries.sort_by(|(a, _), (b, _)| number(a).partial_cmp(&number(b)).expect("NaN is left out"));
        } else {
            return None;
        }
        Some(entries)
    }
}

/// The nearest float, then the exact integer, which tells apart those that round alike.
fn number(value: &Value) -> Option<(f64, i128)> {
    match *value {
        Value::Bool(flag) => Some((flag.into(), flag.into())),
        Value::Int(number) => Some((number as f64, number)),
        Value::Float(number) if !number.is_nan() => Some((number, number as i128)),
        _ => None,
    }
}
