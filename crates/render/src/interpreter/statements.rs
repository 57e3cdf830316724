//! Runs statements.

use std::rc::Rc;

use super::scope::Frame;
use super::{Interpreter, Special};
use crate::builtins::Args;
use crate::error::{Error, Kind, Result, bail, fault};
use crate::limits::{BYTES_PER_STEP, push};
use crate::object::Obj;
use crate::object::print::escape_html;
use crate::syntax::ast::{Action, Arguments, Body, Expr, Macro, Statement, Target};

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Onward,
    Break,
    Continue,
}

impl Interpreter<'_> {
    pub(super) fn run(&mut self, body: &[Statement], frame: &Frame, out: &mut String) -> Result<Flow> {
        for statement in body {
            let flow = self
                .statement(statement, frame, out)
                .map_err(|error| locate(error, frame, statement.line))?;
            if flow != Flow::Onward {
                return Ok(flow);
            }
        }
        Ok(Flow::Onward)
    }

    /// What a body writes.
    pub(super) fn capture(&mut self, body: &[Statement], frame: &Frame) -> Result<Obj> {
        let mut out = String::new();
        self.run(body, frame, &mut out)?;
        self.charge(if frame.autoescapes { Obj::Markup(out.into()) } else { out.into() })
    }

    fn statement(&mut self, statement: &Statement, frame: &Frame, out: &mut String) -> Result<Flow> {
        self.spend(1)?;
        match &statement.action {
            Action::Text(text) => self.spend(text.len() / BYTES_PER_STEP).and_then(|()| push(out, text)),
            Action::Print(value) => self.print(value, frame, out),
            Action::Do(value) => self.evaluate(value, frame).map(drop),
            Action::If(branches, otherwise) => return self.branch(branches, otherwise, frame, out),
            Action::For(definition) => return self.for_loop(definition, frame, out),
            Action::Break => return Ok(Flow::Break),
            Action::Continue => return Ok(Flow::Continue),
            Action::Set(target, value) => {
                self.evaluate(value, frame).and_then(|value| self.assign(target, value, frame))
            }
            Action::With(assignments, body) => return self.with(assignments, body, frame, out),
            Action::Macro(definition) => {
                frame.scope.set(&definition.name, self.closure(definition, frame));
                Ok(())
            }
            Action::Call(callee, arguments, caller) => self.call_block(callee, arguments, caller, frame, out),
            Action::Include { path, ignore_missing, with_context } => {
                self.include(path, *ignore_missing, *with_context, frame, out)
            }
            Action::Import { path, with_context, bind } => self.import(path, *with_context, bind, frame),
            Action::Extends(path) => self.extend(path, frame),
            Action::Block(block) => self.place_block(block, frame, out),
            Action::Autoescape(setting, body) => {
                let autoescapes = self.holds(setting, frame)?;
                return self.run(body, &Frame { autoescapes, ..frame.child() }, out);
            }
            Action::Group(body) => return self.run(body, frame, out),
        }
        .map(|()| Flow::Onward)
    }

    fn print(&mut self, value: &Expr, frame: &Frame, out: &mut String) -> Result<()> {
        let (value, before) = (self.evaluate(value, frame)?, out.len());
        if frame.autoescapes { push(out, &escape_html(&value)?) } else { value.print(out) }?;
        self.spend((out.len() - before) / BYTES_PER_STEP)
    }

    fn branch(
        &mut self,
        branches: &[(Expr, Body)],
        otherwise: &Body,
        frame: &Frame,
        out: &mut String,
    ) -> Result<Flow> {
        for (condition, body) in branches {
            if self.holds(condition, frame)? {
                return self.run(body, frame, out);
            }
        }
        self.run(otherwise, frame, out)
    }

    fn with(
        &mut self,
        assignments: &[(Target, Expr)],
        body: &Body,
        frame: &Frame,
        out: &mut String,
    ) -> Result<Flow> {
        let inner = frame.child();
        for (target, value) in assignments {
            let value = self.evaluate(value, frame)?;
            self.assign(target, value, &inner)?;
        }
        self.run(body, &inner, out)
    }

    fn closure(&mut self, definition: &Rc<Macro>, frame: &Frame) -> Obj {
        self.closures.push(frame.scope.clone());
        Special::Macro(definition.clone(), frame.clone()).into()
    }

    fn call_block(
        &mut self,
        callee: &Expr,
        arguments: &Arguments,
        caller: &Rc<Macro>,
        frame: &Frame,
        out: &mut String,
    ) -> Result<()> {
        let callee = self.evaluate(callee, frame)?;
        let mut args: Args = self.arguments(arguments, frame)?;
        args.keywords.push(("caller".into(), self.closure(caller, frame)));
        self.call(&callee, args)?.print(out)
    }

    pub(super) fn assign(&self, target: &Target, value: Obj, frame: &Frame) -> Result<()> {
        match target {
            Target::Name(name) => frame.scope.set(name, value),
            Target::Attribute(owner, name) => {
                if let Some(Obj::Special(special)) = frame.scope.get(owner)
                    && let Special::Namespace(attributes) = &*special
                {
                    self.session.note_change(&Obj::Dict(attributes.clone()));
                    attributes.set(name.clone(), value);
                } else {
                    let hint = format!("change a dict with `{{% do {owner}.update({name}=...) %}}`");
                    return Err(Error::new(Kind::Syntax, "cannot assign attribute on non-namespace object")
                        .hint(hint));
                }
            }
            Target::Tuple(targets) => {
                let (items, expected) = (value.items()?, targets.len());
                if items.len() > expected {
                    let error = fault!("too many values to unpack (expected {expected})");
                    return Err(error.hint("a loop over a dict's keys and values needs `.items()`"));
                } else if items.len() < expected {
                    bail!("not enough values to unpack (expected {expected}, got {})", items.len());
                }
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item, frame))?;
            }
        }
        Ok(())
    }
}

/// Gives an error its place, and compares a missing variable with those in sight.
pub fn locate(mut error: Error, frame: &Frame, line: usize) -> Error {
    if let Some(name) = error.take_missing() {
        error = error.suggest(&name, frame.scope.names());
    }
    error.at(&frame.file, line)
}
