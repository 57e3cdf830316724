//! `for`, and its `loop` variable.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::scope::Frame;
use super::statements::Flow;
use super::{Interpreter, Special};
use crate::error::{Result, bail};
use crate::limits::check_items;
use crate::object::{Obj, Seq, SeqKind};
use crate::syntax::ast::{For, Name};

pub struct Loop {
    definition: Rc<For>,
    frame: Frame,
    /// Those that have passed the condition.
    items: Rc<Seq>,
    index: Cell<usize>,
    depth: usize,
    /// What `loop.changed` was last given.
    pub remembered: RefCell<Option<Obj>>,
}

impl Loop {
    pub fn index(&self) -> usize {
        self.index.get()
    }

    pub fn attribute(&self, name: &str) -> Option<Obj> {
        let (index, length) = (self.index(), self.items.len());
        Some(match name {
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "revindex" => length.saturating_sub(index).into(),
            "revindex0" => length.saturating_sub(index + 1).into(),
            "first" => (index == 0).into(),
            "last" => (index + 1 >= length).into(),
            "length" => length.into(),
            "depth" => (self.depth + 1).into(),
            "depth0" => self.depth.into(),
            "previtem" => self.items.get(index.checked_sub(1)?)?,
            "nextitem" => self.items.get(index + 1)?,
            _ => return None,
        })
    }
}

impl Interpreter<'_> {
    pub(super) fn for_loop(&mut self, definition: &Rc<For>, frame: &Frame, out: &mut String) -> Result<Flow> {
        let items = self.evaluate(&definition.items, frame)?;
        self.iterate(definition, &items, 0, frame, out)
    }

    /// `loop(items)`.
    pub(super) fn recurse(&mut self, outer: &Loop, items: &Obj) -> Result<Obj> {
        if !outer.definition.is_recursive {
            bail!("The loop must be marked 'recursive' to call it recursively.");
        }
        let (mut out, session) = (String::new(), self.session);
        session
            .budget
            .nested(|| self.iterate(&outer.definition, items, outer.depth + 1, &outer.frame, &mut out))?;
        self.charge(out.into())
    }

    fn iterate(
        &mut self,
        definition: &Rc<For>,
        items: &Obj,
        depth: usize,
        frame: &Frame,
        out: &mut String,
    ) -> Result<Flow> {
        // As in Python, a loop over a list sees what its body adds to the list.
        let source = match items.as_list() {
            Some(list) => list.clone(),
            None => Seq::new(SeqKind::List, items.items()?).into(),
        };
        self.spend(source.len() / 8)?;
        let passed = match definition.condition {
            Some(_) => Seq::new(SeqKind::List, vec![]).into(),
            None => source.clone(),
        };
        let variable = Rc::new(Special::Loop(Loop {
            definition: definition.clone(),
            frame: frame.clone(),
            items: passed.clone(),
            index: Cell::new(0),
            depth,
            remembered: RefCell::default(),
        }));
        let (name, mut tested, mut index) = (Name::from("loop"), 0, 0);
        loop {
            while let Some(condition) = &definition.condition
                && (definition.looks_ahead || passed.len() == index)
                && let Some(item) = source.get(tested)
            {
                tested += 1;
                let trial = frame.child();
                self.assign(&definition.target, item.clone(), &trial)?;
                if self.holds(condition, &trial)? {
                    passed.items.borrow_mut().push(item);
                }
            }
            let Some(item) = passed.get(index) else { break };
            self.spend(1).and(check_items(index))?;
            if let Special::Loop(state) = &*variable {
                state.index.set(index);
            }
            index += 1;
            let turn = frame.child();
            turn.scope.set(&name, Obj::Special(variable.clone()));
            self.assign(&definition.target, item, &turn)?;
            if self.run(&definition.body, &turn, out)? == Flow::Break {
                break;
            }
        }
        if index == 0 { self.run(&definition.otherwise, &frame.child(), out) } else { Ok(Flow::Onward) }
    }
}
