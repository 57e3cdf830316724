//! Evaluates expressions.

use std::cmp::Ordering;

use super::scope::Frame;
use super::statements::locate;
use super::{Interpreter, Special};
use crate::builtins::{self, FILTERS, GLOBALS, TESTS, Table};
use crate::error::{Result, bail};
use crate::limits::push;
use crate::object::arithmetic::Operator;
use crate::object::{Cause, Dict, Key, Obj, Undefined};
use crate::syntax::ast::{Arguments, Comparison, Expr, Form, Name, Named};

impl Interpreter<'_> {
    pub(super) fn evaluate(&mut self, expr: &Expr, frame: &Frame) -> Result<Obj> {
        self.spend(1).and_then(|()| self.form(expr, frame)).map_err(|error| locate(error, frame, expr.line))
    }

    pub(super) fn holds(&mut self, condition: &Expr, frame: &Frame) -> Result<bool> {
        self.evaluate(condition, frame)?.is_true().map_err(|error| locate(error, frame, condition.line))
    }

    /// Each arm is a call, which keeps this recursive function's stack frame small.
    fn form(&mut self, expr: &Expr, frame: &Frame) -> Result<Obj> {
        match &*expr.form {
            Form::Constant(value) => Ok(value.clone()),
            Form::Variable(name) => Ok(self.variable(name, frame)),
            Form::List(items) => self.each(items, frame).map(Obj::list),
            Form::Tuple(items) => self.each(items, frame).map(Obj::tuple),
            Form::Dict(entries) => self.dict(entries, frame),
            Form::Attribute(subject, name) => {
                self.evaluate(subject, frame).and_then(|owner| self.attribute(&owner, name))
            }
            Form::Item(subject, key) => {
                self.pair(subject, key, frame).and_then(|(owner, key)| self.item(&owner, &key))
            }
            Form::Slice(subject, bounds) => self.slice(subject, bounds, frame),
            Form::Call(callee, arguments) => self.call_expression(callee, arguments, expr.line, frame),
            Form::Filter(subject, filter, arguments) => {
                self.apply(&FILTERS, filter, subject, arguments, frame)
            }
            Form::Test(subject, test, arguments) => self.apply(&TESTS, test, subject, arguments, frame),
            Form::Not(operand) => self.holds(operand, frame).map(|holds| Obj::Bool(!holds)),
            Form::Negate(operand) => self.signed(-1, operand, frame),
            Form::Positive(operand) => self.signed(1, operand, frame),
            Form::Arithmetic(left, operator, right) => self
                .pair(left, right, frame)
                .and_then(|(left, right)| self.charge(operator.apply(&left, &right)?)),
            Form::Concat(parts) => self.concat(parts, frame),
            Form::Compare(first, rest) => self.compare(first, rest, frame),
            Form::And(left, right) => self.short_circuit(left, false, right, frame),
            Form::Or(left, right) => self.short_circuit(left, true, right, frame),
            Form::Conditional { condition, then, otherwise } => {
                self.choose(condition, then, otherwise.as_ref(), frame)
            }
            Form::Capture(body) => self.capture(body, &frame.child()),
        }
    }

    fn variable(&self, name: &Name, frame: &Frame) -> Obj {
        frame.scope.get(name).unwrap_or_else(|| match GLOBALS.get(name) {
            Some(function) => Special::Method(Obj::None, function).into(),
            None if **name == *"self" => {
                Special::Blocks(Frame { scope: frame.page.top.clone(), ..frame.clone() }).into()
            }
            None => self.undefined(Cause::Variable(name.clone())),
        })
    }

    fn each(&mut self, items: &[Expr], frame: &Frame) -> Result<Vec<Obj>> {
        items.iter().map(|item| self.evaluate(item, frame)).collect()
    }

    fn pair(&mut self, left: &Expr, right: &Expr, frame: &Frame) -> Result<(Obj, Obj)> {
        Ok((self.evaluate(left, frame)?, self.evaluate(right, frame)?))
    }

    fn dict(&mut self, entries: &[(Expr, Expr)], frame: &Frame) -> Result<Obj> {
        let dict = Dict::default();
        for (key, value) in entries {
            let (key, value) = self.pair(key, value, frame)?;
            dict.set(Key::new(&key)?, value);
        }
        Ok(dict.into())
    }

    /// `owner.name`, which prefers a method to a key.
    pub fn attribute(&self, owner: &Obj, name: &Name) -> Result<Obj> {
        let key = Obj::Str(name.clone());
        match self.own_attribute(owner, name) {
            Some(found) => Ok(found),
            None => Ok(owner.item(&key)?.unwrap_or_else(|| self.missing(owner, key))),
        }
    }

    /// `owner[key]`, which prefers a key to a method.
    pub fn item(&self, owner: &Obj, key: &Obj) -> Result<Obj> {
        let found = owner.item(key)?.or_else(|| self.own_attribute(owner, key.as_str()?));
        Ok(found.unwrap_or_else(|| self.missing(owner, key.clone())))
    }

    pub fn missing(&self, owner: &Obj, key: Obj) -> Obj {
        if key.is_undefined() {
            return key;
        }
        self.undefined(Cause::Member { owner: owner.clone(), key })
    }

    /// Python's `getattr`.
    pub fn own_attribute(&self, owner: &Obj, name: &str) -> Option<Obj> {
        let field = match owner {
            Obj::Special(special) => self.field(special, name),
            Obj::Seq(group) if group.kind == crate::object::SeqKind::Group => {
                ["grouper", "list"].iter().position(|field| *field == name).and_then(|index| group.get(index))
            }
            _ => None,
        };
        field.or_else(|| Some(Special::Method(owner.clone(), builtins::method(owner, name)?).into()))
    }

    fn field(&self, special: &Special, name: &str) -> Option<Obj> {
        match special {
            Special::Module { exports, .. } => exports.get_str(name),
            Special::Namespace(attributes) => attributes.get_str(name),
            Special::Loop(state) => state.attribute(name),
            Special::Cycler { items, position } if name == "current" => items.get(position.get()),
            Special::Macro(definition, _) if name == "name" => Some(definition.name.clone().into()),
            Special::Macro(definition, _) if name == "arguments" => Some(Obj::tuple(Vec::from_iter(
                definition.parameters.iter().map(|(name, _)| name.clone().into()),
            ))),
            Special::Salt(prefix) if prefix.is_empty() && !name.contains('.') => {
                (!matches!(name, "" | "get") && !name.starts_with('_'))
                    .then(|| Special::Salt(name.into()).into())
            }
            Special::Salt(prefix) => {
                let name = if prefix.is_empty() { name.into() } else { format!("{prefix}.{name}") };
                self.has_function(&name).then(|| Special::Salt(name.into()).into())
            }
            Special::Blocks(frame) => frame
                .page
                .block(name, 0)
                .map(|_| Special::Block { frame: frame.clone(), name: name.into(), level: 0 }.into()),
            Special::Block { frame, name: block, level } if name == "super" => {
                Some(Special::Block { frame: frame.clone(), name: block.clone(), level: level + 1 }.into())
            }
            _ => None,
        }
    }

    fn slice(&mut self, subject: &Expr, bounds: &[Option<Expr>; 3], frame: &Frame) -> Result<Obj> {
        let subject = self.evaluate(subject, frame)?;
        let mut numbers = [None; 3];
        for (number, bound) in numbers.iter_mut().zip(bounds) {
            let value = bound.as_ref().map(|bound| self.evaluate(bound, frame)).transpose()?;
            *number = value.filter(|value| !value.is_none()).map(|value| value.expect_int()).transpose()?;
        }
        self.charge(subject.slice(numbers)?)
    }

    fn apply(
        &mut self,
        table: &Table,
        named: &Named,
        subject: &Expr,
        arguments: &Arguments,
        frame: &Frame,
    ) -> Result<Obj> {
        let builtin = named.as_ref().map_err(|name| table.unknown(name))?;
        let (subject, args) = (self.evaluate(subject, frame)?, self.arguments(arguments, frame)?);
        builtin.call(self, &subject, args)
    }

    fn signed(&mut self, sign: i128, operand: &Expr, frame: &Frame) -> Result<Obj> {
        let operand = self.evaluate(operand, frame)?;
        if operand.defined()?.as_float().is_none() {
            bail!("bad operand type for a sign: '{}'", operand.type_name());
        }
        Operator::Multiply.apply(&operand, &Obj::Int(sign))
    }

    fn concat(&mut self, parts: &[Expr], frame: &Frame) -> Result<Obj> {
        let mut text = String::new();
        for part in parts {
            push(&mut text, &self.evaluate(part, frame)?.text()?)?;
        }
        self.charge(text.into())
    }

    fn compare(&mut self, first: &Expr, rest: &[(Comparison, Expr)], frame: &Frame) -> Result<Obj> {
        let mut left = self.evaluate(first, frame)?;
        for (comparison, right) in rest {
            let right = self.evaluate(right, frame)?;
            if !self.compares(&left, *comparison, &right)? {
                return Ok(false.into());
            }
            left = right;
        }
        Ok(true.into())
    }

    pub fn compares(&self, left: &Obj, comparison: Comparison, right: &Obj) -> Result<bool> {
        let ordered = |holds: fn(Ordering) -> bool| Ok(left.order(right)?.is_some_and(holds));
        match comparison {
            Comparison::Equal => left.equals(right),
            Comparison::NotEqual => Ok(!left.equals(right)?),
            Comparison::Less => ordered(Ordering::is_lt),
            Comparison::LessOrEqual => ordered(Ordering::is_le),
            Comparison::Greater => ordered(Ordering::is_gt),
            Comparison::GreaterOrEqual => ordered(Ordering::is_ge),
            Comparison::NotIn => Ok(!self.compares(left, Comparison::In, right)?),
            Comparison::In => match right {
                Obj::Special(special) if matches!(**special, Special::Salt(_)) => {
                    left.expect_str().map(|name| name.contains('.') && self.can_run(name))
                }
                Obj::Seq(seq) => self.spend(seq.len() / 16).and_then(|()| right.contains(left)),
                _ => right.contains(left),
            },
        }
    }

    fn short_circuit(&mut self, left: &Expr, stops_at: bool, right: &Expr, frame: &Frame) -> Result<Obj> {
        let left = self.evaluate(left, frame)?;
        if left.is_true()? == stops_at { Ok(left) } else { self.evaluate(right, frame) }
    }

    fn choose(
        &mut self,
        condition: &Expr,
        then: &Expr,
        otherwise: Option<&Expr>,
        frame: &Frame,
    ) -> Result<Obj> {
        if let Some(chosen) = if self.holds(condition, frame)? { Some(then) } else { otherwise } {
            return self.evaluate(chosen, frame);
        }
        let line = condition.line;
        let message = format!(
            "the inline if-expression on line {line} evaluated to false and no else section was defined."
        );
        Ok(Undefined { cause: Cause::Other(message), is_lenient: true }.into())
    }
}
