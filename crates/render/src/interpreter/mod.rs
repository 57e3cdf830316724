//! Walks a template's tree.

mod calls;
mod expressions;
mod imports;
mod loops;
mod scope;
mod special;
mod statements;

use std::collections::HashMap;
use std::rc::Rc;

pub use special::Special;

use self::imports::Loaded;
use self::scope::Scope;
use crate::error::Result;
use crate::limits::{BYTES_PER_STEP, check_items, check_text};
use crate::object::{Cause, Obj, Undefined};
use crate::syntax::Options;
use crate::syntax::ast::{Name, Template};
use crate::{Host, Session, Source, context};

/// Renders one file, with all that it imports.
pub struct Interpreter<'a> {
    pub session: &'a Session,
    pub host: &'a mut dyn Host,
    pub saltenv: &'a str,
    options: Rc<Options>,
    /// The variables of the file itself.
    context: Rc<Scope>,
    /// What a file imported without context sees: the above, with the location of the file last read.
    globals: Rc<Scope>,
    /// Where `./` leads when there is no `tpldir`.
    folder: &'a str,
    /// By the name that they were asked for.
    loaded: HashMap<Name, Rc<Loaded>>,
    /// Scopes that hold a macro or the like, which holds them in turn.
    closures: Vec<Rc<Scope>>,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        session: &'a Session,
        host: &'a mut dyn Host,
        source: &Source<'a>,
        options: Rc<Options>,
    ) -> Self {
        let context = Scope::fixed(None, context::variables(session, source));
        Self {
            session,
            host,
            saltenv: source.saltenv,
            options,
            globals: context.clone(),
            context,
            folder: context::folder_of(source.path),
            loaded: HashMap::new(),
            closures: Vec::new(),
        }
    }

    pub fn render(mut self, template: &Rc<Template>, file: &str) -> Result<String> {
        let mut out = String::new();
        self.run_template(template, file.into(), &self.context.clone(), &mut out)?;
        Ok(out)
    }

    pub fn undefined(&self, cause: Cause) -> Obj {
        Undefined { cause, is_lenient: self.session.allows_undefined }.into()
    }

    /// The variables that the file started with.
    pub fn context(&self) -> Obj {
        self.context.exports().into()
    }

    pub fn spend(&self, steps: usize) -> Result<()> {
        self.session.budget.spend(steps)
    }

    /// Counts a value against the limits, if it is new.
    pub fn charge(&self, value: Obj) -> Result<Obj> {
        let (bytes, items) = match &value {
            Obj::Str(text) | Obj::Markup(text) if Rc::strong_count(text) == 1 => (text.len(), 0),
            Obj::Bytes(bytes) if Rc::strong_count(bytes) == 1 => (bytes.len(), 0),
            Obj::Seq(seq) if Rc::strong_count(seq) == 1 => (0, seq.len()),
            Obj::Dict(dict) if Rc::strong_count(dict) == 1 => (0, dict.len()),
            _ => (0, 0),
        };
        check_text(bytes)?;
        check_items(items)?;
        self.spend(bytes / BYTES_PER_STEP + items).map(|()| value)
    }
}

impl Drop for Interpreter<'_> {
    fn drop(&mut self) {
        self.closures.iter().for_each(|scope| scope.clear());
    }
}
