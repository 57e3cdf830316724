//! Python's values: containers are shared, change in place, and may hold themselves.

pub mod arithmetic;
pub mod compare;
mod containers;
mod convert;
pub mod format;
pub mod lookup;
pub mod print;
mod undefined;

use std::rc::Rc;

pub use containers::{Dict, Key, Seq, SeqKind, release};
pub use undefined::{Cause, Undefined};

use crate::error::{Result, bail, fault};
use crate::interpreter::Special;

#[derive(Clone)]
pub enum Obj {
    Undefined(Rc<Undefined>),
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(Rc<str>),
    /// A string that is safe as HTML, such as the `json` and `yaml` filters give. It escapes what is added to it.
    Markup(Rc<str>),
    Bytes(Rc<[u8]>),
    Seq(Rc<Seq>),
    Dict(Rc<Dict>),
    Special(Rc<Special>),
}

impl Obj {
    pub fn list(items: Vec<Obj>) -> Self {
        Self::seq(SeqKind::List, items)
    }

    pub fn tuple(items: impl Into<Vec<Obj>>) -> Self {
        Self::seq(SeqKind::Tuple, items.into())
    }

    pub fn generator(items: Vec<Obj>) -> Self {
        Self::seq(SeqKind::Generator, items)
    }

    pub fn seq(kind: SeqKind, items: Vec<Obj>) -> Self {
        Self::Seq(Rc::new(Seq::new(kind, items)))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) | Self::Markup(text) = self { Some(text) } else { None }
    }

    pub fn as_int(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(number) = self { Some(*number) } else { self.as_int().map(|number| number as f64) }
    }

    pub fn as_list(&self) -> Option<&Rc<Seq>> {
        if let Self::Seq(seq) = self
            && seq.kind == SeqKind::List
        {
            Some(seq)
        } else {
            None
        }
    }

    pub fn as_dict(&self) -> Option<&Rc<Dict>> {
        if let Self::Dict(dict) = self { Some(dict) } else { None }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined(_))
    }

    /// Fails for an undefined value, however lenient.
    pub fn defined(&self) -> Result<&Self> {
        if let Self::Undefined(undefined) = self { Err(undefined.error()) } else { Ok(self) }
    }

    pub fn expect_str(&self) -> Result<&str> {
        self.defined()?.as_str().ok_or_else(|| fault!("expected a string, not '{}'", self.type_name()))
    }

    pub fn expect_int(&self) -> Result<i128> {
        let error = || fault!("'{}' object cannot be interpreted as an integer", self.type_name());
        self.defined()?.as_int().ok_or_else(error)
    }

    pub fn expect_float(&self) -> Result<f64> {
        self.defined()?.as_float().ok_or_else(|| fault!("must be real number, not {}", self.type_name()))
    }

    pub fn expect_dict(&self) -> Result<&Rc<Dict>> {
        self.defined()?.as_dict().ok_or_else(|| fault!("expected a dict, not '{}'", self.type_name()))
    }

    /// New text that is markup if this is.
    pub fn like(&self, text: impl Into<Rc<str>>) -> Self {
        if let Self::Markup(_) = self { Self::Markup(text.into()) } else { Self::Str(text.into()) }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Undefined(_) => "StrictUndefined",
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) => "str",
            Self::Markup(_) => "Markup",
            Self::Bytes(_) => "bytes",
            Self::Seq(seq) => seq.kind.name(),
            Self::Dict(_) => "dict",
            Self::Special(special) => special.type_name(),
        }
    }

    pub fn is_true(&self) -> Result<bool> {
        Ok(match self {
            Self::Undefined(undefined) => undefined.tolerate().map(|()| false)?,
            Self::None => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) | Self::Markup(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::Seq(seq) => seq.kind == SeqKind::Generator || seq.len() > 0,
            Self::Dict(dict) => dict.len() > 0,
            Self::Special(_) => true,
        })
    }

    pub fn length(&self) -> Result<usize> {
        Ok(match self {
            Self::Undefined(undefined) => undefined.tolerate().map(|()| 0)?,
            Self::Str(text) | Self::Markup(text) => text.chars().count(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Seq(seq) if seq.kind != SeqKind::Generator => seq.len(),
            Self::Dict(dict) => dict.len(),
            _ => bail!("object of type '{}' has no len()", self.type_name()),
        })
    }

    pub fn is_iterable(&self) -> bool {
        matches!(self, Self::Str(_) | Self::Markup(_) | Self::Bytes(_) | Self::Seq(_) | Self::Dict(_))
    }

    /// What a loop would go through. This uses up a generator.
    pub fn items(&self) -> Result<Vec<Obj>> {
        Ok(match self {
            Self::Undefined(undefined) => undefined.tolerate().map(|()| vec![])?,
            Self::Str(text) | Self::Markup(text) => {
                crate::limits::check_items(text.len())?;
                text.chars().map(Obj::from).collect()
            }
            Self::Bytes(bytes) => {
                crate::limits::check_items(bytes.len())?;
                bytes.iter().map(|&byte| Self::Int(byte.into())).collect()
            }
            Self::Seq(seq) if seq.kind == SeqKind::Generator => seq.items.take(),
            Self::Seq(seq) => seq.to_vec(),
            Self::Dict(dict) => dict.keys(),
            _ => bail!("'{}' object is not iterable", self.type_name()),
        })
    }

    /// Where a container lives, which tells whether two values are one.
    pub fn address(&self) -> Option<usize> {
        match self {
            Self::Seq(seq) => Some(Rc::as_ptr(seq).addr()),
            Self::Dict(dict) => Some(Rc::as_ptr(dict).addr()),
            Self::Special(special) => Some(Rc::as_ptr(special).addr()),
            _ => None,
        }
    }
}

macro_rules! from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Obj {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

from! {
    bool => Bool, i128 => Int, f64 => Float, &str => Str, String => Str, Rc<str> => Str, Dict => Dict,
    Special => Special, Undefined => Undefined,
}

impl From<usize> for Obj {
    fn from(number: usize) -> Self {
        Self::Int(number as i128)
    }
}

impl From<char> for Obj {
    fn from(c: char) -> Self {
        Self::Str(Rc::from(&*c.encode_utf8(&mut [0; 4])))
    }
}

impl<T: Into<Obj>> From<Option<T>> for Obj {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Obj>> FromIterator<T> for Obj {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::list(items.into_iter().map(Into::into).collect())
    }
}
