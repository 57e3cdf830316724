//! The values that are not data.

use std::cell::Cell;
use std::rc::Rc;

use super::loops::Loop;
use super::scope::Frame;
use crate::builtins::Builtin;
use crate::object::{Dict, Obj, Seq};
use crate::syntax::ast::{Macro, Name};

pub enum Special {
    Macro(Rc<Macro>, Frame),
    /// With its receiver, which is `None` for a function.
    Method(Obj, &'static Builtin),
    Module {
        text: Rc<str>,
        exports: Dict,
    },
    Namespace(Rc<Dict>),
    Loop(Loop),
    Cycler {
        items: Seq,
        position: Cell<usize>,
    },
    Joiner {
        separator: Rc<str>,
        is_used: Cell<bool>,
    },
    /// `salt` itself if the name is empty, one of its modules, or a function.
    Salt(Name),
    /// `self`.
    Blocks(Frame),
    /// `self.name`, or `super` at a level above 0.
    Block {
        frame: Frame,
        name: Name,
        level: usize,
    },
}

impl Special {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Macro(..) => "Macro",
            Self::Method(..) => "builtin_function_or_method",
            Self::Module { .. } => "TemplateModule",
            Self::Namespace(_) => "jinja2.utils.Namespace",
            Self::Loop(_) => "LoopContext",
            Self::Cycler { .. } => "Cycler",
            Self::Joiner { .. } => "Joiner",
            Self::Salt(name) if name.contains('.') => "function",
            Self::Salt(_) => "salt.utils.templates.AliasedLoader",
            Self::Blocks(_) => "TemplateReference",
            Self::Block { .. } => "BlockReference",
        }
    }

    pub fn is_callable(&self) -> bool {
        match self {
            Self::Macro(..) | Self::Method(..) | Self::Loop(_) | Self::Joiner { .. } | Self::Block { .. } => {
                true
            }
            Self::Salt(name) => name.contains('.'),
            Self::Module { .. } | Self::Namespace(_) | Self::Cycler { .. } | Self::Blocks(_) => false,
        }
    }

    pub fn text(&self) -> Rc<str> {
        match self {
            Self::Module { text, .. } => text.clone(),
            Self::Macro(definition, _) => format!("<Macro '{}'>", definition.name).into(),
            Self::Method(_, method) => format!("<built-in method {}>", method.name()).into(),
            _ => format!("<{}>", self.type_name()).into(),
        }
    }
}
