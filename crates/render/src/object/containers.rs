//! Sequences and dicts. No borrow of their contents outlives a call that could run a template's code.

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};

use indexmap::{Equivalent, IndexMap};

use super::Obj;
use crate::error::{Result, bail};
use crate::limits::Walk;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum SeqKind {
    List,
    Tuple,
    /// A tuple whose members are also called `grouper` and `list`.
    Group,
    Set,
    Range,
    /// Always true, without a length, and empty once read.
    Generator,
    Keys,
    Values,
    Items,
}

impl SeqKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::Tuple | Self::Group => "tuple",
            Self::Set => "set",
            Self::Range => "range",
            Self::Generator => "generator",
            Self::Keys => "dict_keys",
            Self::Values => "dict_values",
            Self::Items => "dict_items",
        }
    }

    pub fn is_tuple(self) -> bool {
        matches!(self, Self::Tuple | Self::Group)
    }

    pub fn is_indexed(self) -> bool {
        matches!(self, Self::List | Self::Tuple | Self::Group | Self::Range)
    }
}

pub struct Seq {
    pub kind: SeqKind,
    pub items: RefCell<Vec<Obj>>,
}

impl Seq {
    pub fn new(kind: SeqKind, items: Vec<Obj>) -> Self {
        Self { kind, items: RefCell::new(items) }
    }

    pub fn len(&self) -> usize {
        self.items.borrow().len()
    }

    pub fn get(&self, index: usize) -> Option<Obj> {
        self.items.borrow().get(index).cloned()
    }

    pub fn to_vec(&self) -> Vec<Obj> {
        self.items.borrow().clone()
    }
}

#[derive(Default)]
pub struct Dict {
    /// Python's `OrderedDict`, which the YAML writer does not sort.
    pub is_ordered: bool,
    pub entries: RefCell<IndexMap<Key, Obj>>,
}

impl Dict {
    pub fn new(is_ordered: bool) -> Self {
        Self { is_ordered, entries: RefCell::default() }
    }

    pub fn of<K: Into<Key>>(entries: impl IntoIterator<Item = (K, Obj)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Self { is_ordered: false, entries: RefCell::new(entries) }
    }

    pub fn len(&self) -> usize {
        self.entries.borrow().len()
    }

    pub fn get(&self, key: &Obj) -> Result<Option<Obj>> {
        Ok(self.get_key(&Key::new(key)?))
    }

    pub fn get_key(&self, key: &Key) -> Option<Obj> {
        self.entries.borrow().get(key).cloned()
    }

    pub fn get_str(&self, key: &str) -> Option<Obj> {
        self.entries.borrow().get(&StrKey(key)).cloned()
    }

    pub fn set(&self, key: impl Into<Key>, value: Obj) {
        self.entries.borrow_mut().insert(key.into(), value);
    }

    pub fn keys(&self) -> Vec<Obj> {
        self.entries.borrow().keys().map(|key| key.0.clone()).collect()
    }

    pub fn values(&self) -> Vec<Obj> {
        self.entries.borrow().values().cloned().collect()
    }

    pub fn to_vec(&self) -> Vec<(Key, Obj)> {
        self.entries.borrow().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// The entries as tuples.
    pub fn pairs(&self) -> Vec<Obj> {
        self.to_vec().into_iter().map(|(key, value)| Obj::tuple([key.0, value])).collect()
    }

    pub fn copy(&self) -> Self {
        Self { is_ordered: self.is_ordered, entries: self.entries.clone() }
    }

    /// Python's `update`, from a dict or from pairs.
    pub fn update(&self, source: &Obj) -> Result<()> {
        if let Obj::Dict(source) = source {
            let entries = source.to_vec();
            self.entries.borrow_mut().extend(entries);
            return Ok(());
        }
        for pair in source.items()? {
            match &pair.items()?[..] {
                [key, value] => self.set(Key::new(key)?, value.clone()),
                other => {
                    bail!("dictionary update sequence element has length {}; 2 is required", other.len())
                }
            }
        }
        Ok(())
    }
}

/// A value that Python can hash. As there, `1`, `1.0` and `True` are one key.
#[derive(Clone)]
pub struct Key(Obj);

impl Key {
    pub fn new(value: &Obj) -> Result<Self> {
        fn check(value: &Obj, walk: &mut Walk) -> Result<()> {
            match value.defined()? {
                Obj::Seq(seq) if seq.kind.is_tuple() => walk.enter(seq.len(), |walk| {
                    seq.items.borrow().iter().try_for_each(|item| check(item, walk))
                }),
                Obj::Seq(_) | Obj::Dict(_) => bail!("unhashable type: '{}'", value.type_name()),
                _ => Ok(()),
            }
        }
        check(value, &mut Walk::default()).map(|()| Self(value.clone()))
    }

    pub fn value(&self) -> &Obj {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<std::rc::Rc<str>> for Key {
    fn from(text: std::rc::Rc<str>) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(&other.0).unwrap_or(false)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Obj::Str(text) | Obj::Markup(text) => text.hash(state),
            Obj::Bytes(bytes) => bytes.hash(state),
            Obj::Seq(tuple) => tuple.items.borrow().iter().for_each(|item| Self(item.clone()).hash(state)),
            // Adding zero turns -0.0 into 0.0.
            other => other.as_float().map(|number| (number + 0.0).to_bits()).hash(state),
        }
    }
}

#[derive(Hash)]
struct StrKey<'a>(&'a str);

impl Equivalent<Key> for StrKey<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        key.0.as_str() == Some(self.0)
    }
}

impl Drop for Seq {
    fn drop(&mut self) {
        release(self.items.take());
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        release(self.entries.take().into_iter().flat_map(|(key, value)| [key.0, value]));
    }
}

/// Drops a container's members without unbounded recursion: a loop can nest lists a million deep.
pub fn release(members: impl IntoIterator<Item = Obj>) {
    const MAX_DEPTH: usize = 64;
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
        static POSTPONED: RefCell<Vec<Obj>> = const { RefCell::new(Vec::new()) };
    }
    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        // It fails only while the thread ends, and then the members are dropped here.
        let _ = POSTPONED.try_with(|postponed| postponed.borrow_mut().extend(members));
        return;
    }
    DEPTH.set(depth + 1);
    members.into_iter().for_each(drop);
    while depth == 0
        && let Ok(Some(member)) = POSTPONED.try_with(|postponed| postponed.borrow_mut().pop())
    {
        drop(member);
    }
    DEPTH.set(depth);
}
