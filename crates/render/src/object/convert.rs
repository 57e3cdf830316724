//! Copies: to and from plain data, and Python's `deepcopy`.

use std::collections::HashMap;

use brine_value::{Map, Value};

use super::{Dict, Key, Obj};
use crate::error::Result;
use crate::limits::Walk;

impl From<&Value> for Obj {
    fn from(value: &Value) -> Self {
        Self::from_value(value, false)
    }
}

impl Obj {
    pub fn from_value(value: &Value, is_ordered: bool) -> Self {
        match value {
            Value::Null => Self::None,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Str(text) => text.as_str().into(),
            Value::Bytes(bytes) => Self::Bytes(bytes[..].into()),
            Value::List(items) => items.iter().map(|item| Self::from_value(item, is_ordered)).collect(),
            Value::Map(map) => Self::from_map(map, is_ordered),
        }
    }

    pub fn from_map(map: &Map, is_ordered: bool) -> Self {
        let mut dict = Dict::of(map.iter().map(|(key, value)| {
            // Plain data allows keys that Python does not.
            let key = Key::new(&key.into()).unwrap_or_else(|_| key.repr().as_str().into());
            (key, Self::from_value(value, is_ordered))
        }));
        dict.is_ordered = is_ordered;
        dict.into()
    }

    /// Any sequence becomes a list, and a macro or the like becomes its text.
    pub fn to_value(&self) -> Result<Value> {
        self.to_value_within(&mut Walk::default())
    }

    pub fn to_value_within(&self, walk: &mut Walk) -> Result<Value> {
        Ok(match self {
            Self::Undefined(undefined) => undefined.tolerate().map(|()| Value::Null)?,
            Self::None => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Float(number) => Value::Float(*number),
            Self::Bytes(bytes) => walk.copy_text(bytes.len()).map(|()| Value::Bytes(bytes.to_vec()))?,
            Self::Str(_) | Self::Markup(_) | Self::Special(_) => {
                let text = self.text()?;
                walk.copy_text(text.len())?;
                Value::Str(text.to_string())
            }
            Self::Seq(seq) => walk.enter(seq.len(), |walk| {
                seq.items.borrow().iter().map(|item| item.to_value_within(walk)).collect()
            })?,
            Self::Dict(dict) => Value::Map(walk.enter(dict.len(), |walk| {
                (dict.entries.borrow().iter())
                    .map(|(key, value)| {
                        Ok((key.value().to_value_within(walk)?, value.to_value_within(walk)?))
                    })
                    .collect()
            })?),
        })
    }

    /// Parts that were one in the original are one in the copy.
    pub fn deep_copy(&self) -> Result<Self> {
        self.copy_within(&mut HashMap::new(), &mut Walk::default())
    }

    fn copy_within(&self, copies: &mut HashMap<usize, Obj>, walk: &mut Walk) -> Result<Self> {
        let Some(address) = self.address() else { return Ok(self.clone()) };
        if let Some(copy) = copies.get(&address) {
            return Ok(copy.clone());
        }
        let copy = match self {
            Self::Seq(seq) => Self::seq(
                seq.kind,
                walk.enter(seq.len(), |walk| {
                    seq.items.borrow().iter().map(|item| item.copy_within(copies, walk)).collect()
                })?,
            ),
            Self::Dict(dict) => walk.enter(dict.len(), |walk| {
                let copy = dict.copy();
                for value in copy.entries.borrow_mut().values_mut() {
                    *value = value.copy_within(copies, walk)?;
                }
                Ok(Self::from(copy))
            })?,
            _ => self.clone(),
        };
        copies.insert(address, copy.clone());
        Ok(copy)
    }
}
