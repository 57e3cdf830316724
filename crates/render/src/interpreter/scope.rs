//! Where variables live.

use std::cell::RefCell;
use std::rc::Rc;

use super::imports::Loaded;
use crate::object::{Dict, Obj, release};
use crate::syntax::ast::{Block, Name};

/// The variables of a file, a macro's call, a turn of a loop or a `with`.
pub struct Scope {
    variables: RefCell<Vec<Variable>>,
    parent: Option<Rc<Scope>>,
    /// No template assigns to it.
    is_fixed: bool,
}

#[derive(Clone)]
struct Variable {
    name: Name,
    value: Obj,
    is_exported: bool,
}

impl Scope {
    pub fn fixed(
        parent: Option<Rc<Self>>,
        variables: impl IntoIterator<Item = (impl Into<Name>, Obj)>,
    ) -> Rc<Self> {
        let scope = Self { variables: RefCell::default(), parent, is_fixed: true };
        variables.into_iter().for_each(|(name, value)| scope.set(&name.into(), value));
        scope.into()
    }

    pub fn child(self: &Rc<Self>) -> Rc<Self> {
        Self { variables: RefCell::default(), parent: Some(self.clone()), is_fixed: false }.into()
    }

    fn chain(self: &Rc<Self>) -> impl Iterator<Item = &Rc<Self>> {
        std::iter::successors(Some(self), |scope| scope.parent.as_ref())
    }

    pub fn get(self: &Rc<Self>, name: &str) -> Option<Obj> {
        self.chain().find_map(|scope| {
            scope
                .variables
                .borrow()
                .iter()
                .find(|variable| *variable.name == *name)
                .map(|found| found.value.clone())
        })
    }

    pub fn set(&self, name: &Name, value: Obj) {
        self.put(Variable { name: name.clone(), value, is_exported: !name.starts_with('_') });
    }

    /// What a file imports, it does not export.
    pub fn set_private(&self, name: &Name, value: Obj) {
        self.put(Variable { name: name.clone(), value, is_exported: false });
    }

    fn put(&self, variable: Variable) {
        let mut variables = self.variables.borrow_mut();
        match variables.iter_mut().find(|other| other.name == variable.name) {
            Some(slot) => *slot = variable,
            None => variables.push(variable),
        }
    }

    /// Everything in sight, as it is now.
    pub fn snapshot(self: &Rc<Self>) -> Rc<Self> {
        let changing = self.chain().take_while(|scope| !scope.is_fixed);
        let variables = RefCell::new(changing.flat_map(|scope| scope.variables.borrow().clone()).collect());
        Self { variables, parent: self.chain().find(|scope| scope.is_fixed).cloned(), is_fixed: true }.into()
    }

    pub fn names(self: &Rc<Self>) -> Vec<Name> {
        self.chain()
            .flat_map(|scope| scope.variables.borrow().clone())
            .map(|variable| variable.name)
            .collect()
    }

    pub fn exports(&self) -> Dict {
        let variables = self.variables.borrow();
        let exported = variables.iter().filter(|variable| variable.is_exported);
        Dict::of(exported.map(|variable| (variable.name.clone(), variable.value.clone())))
    }

    pub fn clear(&self) {
        self.variables.take();
    }
}

/// A scope can hold a `loop` that holds an earlier scope, and so on without bound.
impl Drop for Scope {
    fn drop(&mut self) {
        release(self.variables.take().into_iter().map(|variable| variable.value));
    }
}

/// Where a statement runs.
#[derive(Clone)]
pub struct Frame {
    pub scope: Rc<Scope>,
    pub file: Name,
    pub page: Rc<Page>,
    pub autoescapes: bool,
}

impl Frame {
    pub fn child(&self) -> Self {
        Self { scope: self.scope.child(), ..self.clone() }
    }
}

/// One run of a template and of those that it extends.
pub struct Page {
    pub top: Rc<Scope>,
    /// With their files. An override comes before what it overrides.
    pub blocks: RefCell<Vec<(Rc<Block>, Name)>>,
    pub extends: RefCell<Option<Rc<Loaded>>>,
}

impl Page {
    pub fn block(&self, name: &str, level: usize) -> Option<(Rc<Block>, Name)> {
        self.blocks.borrow().iter().filter(|(block, _)| *block.name == *name).nth(level).cloned()
    }
}
