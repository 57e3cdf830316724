//! Python's equality, order and membership.

use std::cmp::Ordering;

use super::{Obj, SeqKind};
use crate::error::{Result, bail};
use crate::limits::Walk;

impl Obj {
    pub fn equals(&self, other: &Self) -> Result<bool> {
        equal(self, other, &mut Walk::default())
    }

    /// `None` where a number is NaN.
    pub fn order(&self, other: &Self) -> Result<Option<Ordering>> {
        order(self, other, &mut Walk::default())
    }

    pub fn is_less(&self, other: &Self) -> Result<bool> {
        Ok(self.order(other)? == Some(Ordering::Less))
    }

    pub fn contains(&self, member: &Self) -> Result<bool> {
        Ok(match (self, member) {
            (Self::Undefined(undefined), _) => undefined.tolerate().map(|()| false)?,
            (Self::Str(text) | Self::Markup(text), _) => match member.defined()?.as_str() {
                Some(part) => text.contains(part),
                None => bail!("'in <string>' requires string as left operand, not {}", member.type_name()),
            },
            (Self::Bytes(bytes), Self::Bytes(part)) => {
                part.is_empty() || bytes.windows(part.len()).any(|window| *window == **part)
            }
            (Self::Seq(seq), _) => position(&seq.items.borrow(), member)?.is_some(),
            (Self::Dict(_), Self::Undefined(undefined)) => undefined.tolerate().map(|()| false)?,
            (Self::Dict(dict), _) => dict.get(member)?.is_some(),
            _ => bail!("argument of type '{}' is not iterable", self.type_name()),
        })
    }
}

pub fn position(items: &[Obj], wanted: &Obj) -> Result<Option<usize>> {
    let mut walk = Walk::default();
    for (index, item) in items.iter().enumerate() {
        if equal(item, wanted, &mut walk)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn equal(a: &Obj, b: &Obj, walk: &mut Walk) -> Result<bool> {
    let is_set = |kind| matches!(kind, SeqKind::Set | SeqKind::Keys | SeqKind::Items);
    Ok(match (a, b) {
        (Obj::Str(a) | Obj::Markup(a), Obj::Str(b) | Obj::Markup(b)) => a == b,
        (Obj::Undefined(undefined), other) | (other, Obj::Undefined(undefined)) => {
            undefined.tolerate().map(|()| other.is_undefined())?
        }
        (Obj::None, Obj::None) => true,
        (Obj::Bytes(a), Obj::Bytes(b)) => a == b,
        _ if a.address().is_some() && a.address() == b.address() => true,
        (Obj::Seq(a), Obj::Seq(b)) if a.len() == b.len() => walk.enter(a.len(), |walk| {
            let (ours, theirs) = (a.items.borrow(), b.items.borrow());
            if is_set(a.kind) && is_set(b.kind) {
                return all(ours.iter(), |item| {
                    all(theirs.iter(), |other| Ok(!equal(item, other, walk)?)).map(|none| !none)
                });
            }
            Ok(a.kind.name() == b.kind.name() && all(ours.iter().zip(&*theirs), |(a, b)| equal(a, b, walk))?)
        })?,
        (Obj::Dict(a), Obj::Dict(b)) if a.len() == b.len() => walk.enter(a.len(), |walk| {
            all(a.entries.borrow().iter(), |(key, ours)| {
                b.get_key(key).map_or(Ok(false), |theirs| equal(ours, &theirs, walk))
            })
        })?,
        _ => numeric_order(a, b) == Some(Some(Ordering::Equal)),
    })
}

fn all<T>(items: impl Iterator<Item = T>, mut holds: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    for item in items {
        if !holds(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn numeric_order(a: &Obj, b: &Obj) -> Option<Option<Ordering>> {
    match a.as_int().zip(b.as_int()) {
        Some((a, b)) => Some(Some(a.cmp(&b))),
        None => Some(a.as_float()?.partial_cmp(&b.as_float()?)),
    }
}

fn order(a: &Obj, b: &Obj, walk: &mut Walk) -> Result<Option<Ordering>> {
    match (a.defined()?, b.defined()?) {
        (Obj::Str(a) | Obj::Markup(a), Obj::Str(b) | Obj::Markup(b)) => Ok(Some(a.cmp(b))),
        (Obj::Bytes(a), Obj::Bytes(b)) => Ok(Some(a.cmp(b))),
        (Obj::Seq(a), Obj::Seq(b)) if a.kind.is_indexed() && a.kind.name() == b.kind.name() => {
            walk.enter(0, |walk| {
                for (a, b) in a.items.borrow().iter().zip(&*b.items.borrow()) {
                    if !equal(a, b, walk)? {
                        return order(a, b, walk);
                    }
                }
                Ok(Some(a.len().cmp(&b.len())))
            })
        }
        _ => match numeric_order(a, b) {
            Some(ordering) => Ok(ordering),
            None => {
                bail!("'<' not supported between instances of '{}' and '{}'", a.type_name(), b.type_name())
            }
        },
    }
}

/// Sorts items by their keys, stably. The standard sort could panic, since keys need not be comparable.
pub fn sort<T>(mut keyed: Vec<(Obj, T)>, reverse: bool) -> Result<Vec<(Obj, T)>> {
    if keyed.len() < 2 {
        return Ok(keyed);
    }
    let right = keyed.split_off(keyed.len() / 2);
    let [mut left, mut right] =
        [sort(keyed, reverse)?, sort(right, reverse)?].map(|half| half.into_iter().peekable());
    let mut sorted = Vec::with_capacity(left.len() + right.len());
    while let (Some((a, _)), Some((b, _))) = (left.peek(), right.peek()) {
        let right_first = if reverse { a.is_less(b)? } else { b.is_less(a)? };
        sorted.extend(if right_first { right.next() } else { left.next() });
    }
    sorted.extend(left.chain(right));
    Ok(sorted)
}

pub fn sort_by(items: Vec<Obj>, reverse: bool, mut key: impl FnMut(&Obj) -> Result<Obj>) -> Result<Vec<Obj>> {
    let keyed = items.into_iter().map(|item| Ok((key(&item)?, item))).collect::<Result<_>>()?;
    Ok(sort(keyed, reverse)?.into_iter().map(|(_, item)| item).collect())
}
