//! Python's indexing and slicing.

use super::{Obj, SeqKind};
use crate::error::{Result, bail};

impl Obj {
    /// `self[key]`, or `None` where Python would raise a `LookupError` or a `TypeError`.
    pub fn item(&self, key: &Obj) -> Result<Option<Obj>> {
        let index = |length| key.as_int().and_then(|index| resolve(index, length));
        Ok(match self.defined()? {
            Self::Dict(dict) => dict.get(key.defined()?).unwrap_or(None),
            Self::Seq(seq) if seq.kind.is_indexed() => index(seq.len()).and_then(|index| seq.get(index)),
            Self::Str(text) | Self::Markup(text) => {
                index(text.chars().count()).and_then(|index| text.chars().nth(index)).map(Obj::from)
            }
            Self::Bytes(bytes) => index(bytes.len()).map(|index| Obj::Int(bytes[index].into())),
            _ => None,
        })
    }

    pub fn slice(&self, bounds: [Option<i128>; 3]) -> Result<Obj> {
        Ok(match self.defined()? {
            Self::Seq(seq) if seq.kind.is_indexed() => {
                let kind = if seq.kind.is_tuple() { SeqKind::Tuple } else { seq.kind };
                Self::seq(kind, slice(&seq.items.borrow(), bounds)?)
            }
            Self::Str(text) | Self::Markup(text) => {
                self.like(String::from_iter(slice(&Vec::from_iter(text.chars()), bounds)?))
            }
            Self::Bytes(bytes) => Self::Bytes(slice(bytes, bounds)?.into()),
            _ => bail!("'{}' object is not subscriptable", self.type_name()),
        })
    }
}

/// An index, which counts from the end if it is negative.
pub fn resolve(index: i128, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i128 } else { index })
        .ok()
        .filter(|&index| index < length)
}

/// A slice's bound, brought within `0..=length`.
pub fn clamp(bound: i128, length: usize) -> usize {
    (if bound < 0 { bound + length as i128 } else { bound }).clamp(0, length as i128) as usize
}

fn slice<T: Clone>(items: &[T], [start, stop, step]: [Option<i128>; 3]) -> Result<Vec<T>> {
    let (length, step) = (items.len(), step.unwrap_or(1));
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    let before = |bound| clamp(bound, length);
    let after = |bound: i128| if bound == -1 { length } else { clamp(bound.saturating_add(1), length) };
    let part = |range| items.get(range).unwrap_or(&[][..]).iter();
    Ok(match step {
        0 => bail!("slice step cannot be zero"),
        1.. => part(start.map_or(0, before)..stop.map_or(length, before)).step_by(stride).cloned().collect(),
        _ => {
            part(stop.map_or(0, after)..start.map_or(length, after)).rev().step_by(stride).cloned().collect()
        }
    })
}
