//! What a failed lookup gives: it can be tested and replaced, and any other use is an error.

use std::rc::Rc;

use super::Obj;
use crate::error::{Error, Kind, Result};
use crate::interpreter::Special;

pub struct Undefined {
    pub cause: Cause,
    /// It passes for false, empty and blank.
    pub is_lenient: bool,
}

pub enum Cause {
    Variable(Rc<str>),
    Member { owner: Obj, key: Obj },
    Other(String),
}

impl Undefined {
    pub fn tolerate(&self) -> Result<()> {
        if self.is_lenient { Ok(()) } else { Err(self.error()) }
    }

    pub fn error(&self) -> Error {
        let error = |message| Error::new(Kind::Undefined, message);
        match &self.cause {
            Cause::Variable(name) => error(format!("'{name}' is undefined"))
                .hint(format!("set it first, or write `{name} | default(...)`"))
                .missing(name),
            Cause::Other(message) => error(message.clone()),
            Cause::Member { owner, key } => {
                let kind =
                    if owner.is_none() { "None".into() } else { format!("{} object", owner.type_name()) };
                let Some(name) = key.as_str() else {
                    return error(format!("{kind} has no element {}", key.repr().unwrap_or_default()));
                };
                if name.starts_with("__") && name.ends_with("__") {
                    return Error::new(
                        Kind::Syntax,
                        format!("access to attribute '{name}' of '{kind}' is unsafe."),
                    );
                }
                let name = &match owner {
                    Obj::Special(special)
                        if let Special::Salt(module) = &**special
                            && !module.is_empty() =>
                    {
                        format!("{module}.{name}")
                    }
                    _ => name.to_owned(),
                };
                explain(error(format!("'{kind}' has no attribute '{name}'")), owner, name)
            }
        }
    }
}

fn explain(error: Error, owner: &Obj, name: &str) -> Error {
    match owner {
        Obj::Dict(_) if matches!(name, "iteritems" | "iterkeys" | "itervalues") => {
            error.hint(format!("that is Python 2; write `{}()`", &name["iter".len()..]))
        }
        Obj::Dict(dict) => error
            .hint(format!("write `.get('{name}')` for a key that may be missing"))
            .suggest(name, dict.keys().iter().filter_map(Obj::as_str)),
        Obj::Special(special) if matches!(**special, Special::Salt(_)) => {
            error.hint("there is no such function here; `sys.list_functions` lists them")
        }
        _ => error,
    }
}
