//! Calls to macros, methods and execution functions.

use brine_value::{Map, Value};

use super::scope::Frame;
use super::{Interpreter, Special};
use crate::builtins::{Args, FUNCTIONS};
use crate::error::{Error, Kind, Result, bail, fault};
use crate::object::{Cause, Dict, Obj};
use crate::syntax::ast::{Argument, Arguments, Expr, Macro};

impl Interpreter<'_> {
    pub(super) fn arguments(&mut self, arguments: &Arguments, frame: &Frame) -> Result<Args> {
        let mut args = Args::default();
        for argument in arguments {
            match argument {
                Argument::Positional(value) => args.positional.push(self.evaluate(value, frame)?),
                Argument::Keyword(name, value) => {
                    args.keywords.push((name.clone(), self.evaluate(value, frame)?))
                }
                Argument::Star(items) => args.positional.extend(self.evaluate(items, frame)?.items()?),
                Argument::DoubleStar(dict) => {
                    for (key, value) in self.evaluate(dict, frame)?.expect_dict()?.to_vec() {
                        args.keywords.push((key.value().expect_str()?.into(), value));
                    }
                }
            }
        }
        self.spend(args.positional.len() + args.keywords.len()).map(|()| args)
    }

    pub(super) fn call_expression(
        &mut self,
        callee: &Expr,
        arguments: &Arguments,
        line: usize,
        frame: &Frame,
    ) -> Result<Obj> {
        let (callee, args) = (self.evaluate(callee, frame)?, self.arguments(arguments, frame)?);
        self.call(&callee, args)
            .map_err(|error| if error.file().is_some() { error.via(&frame.file, line) } else { error })
    }

    pub fn call(&mut self, callee: &Obj, args: Args) -> Result<Obj> {
        let (not_callable, session) =
            (|| fault!("'{}' object is not callable", callee.type_name()), self.session);
        let Obj::Special(special) = callee.defined()? else { return Err(not_callable()) };
        match &**special {
            Special::Macro(definition, frame) => session.budget.nested(|| {
                let frame = self.bind(definition, args, frame)?;
                self.capture(&definition.body, &frame)
            }),
            Special::Method(receiver, method) => method.call(self, receiver, args),
            Special::Salt(name) if special.is_callable() => match FUNCTIONS.get(name) {
                Some(function) => function.call(self, &Obj::None, args),
                None => self.call_host(name, &args),
            },
            Special::Loop(state) if let [items] = &args.positional[..] => self.recurse(state, items),
            Special::Joiner { separator, is_used } => {
                Ok(if is_used.replace(true) { separator.clone().into() } else { "".into() })
            }
            Special::Block { frame, name, level } => {
                let mut out = String::new();
                self.run_block(name, *level, frame, &mut out)?;
                self.charge(out.into())
            }
            _ => Err(not_callable()),
        }
    }

    /// The frame in which a macro's body runs.
    fn bind(&mut self, definition: &Macro, args: Args, outer: &Frame) -> Result<Frame> {
        let (frame, name) = (outer.child(), &definition.name);
        let (mut positional, keywords) = (args.positional.into_iter(), Dict::of(args.keywords));
        let take = |name: &str| keywords.entries.borrow_mut().shift_remove(&crate::object::Key::from(name));
        for (parameter, default) in &definition.parameters {
            let value = match (positional.next().or_else(|| take(parameter)), default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.evaluate(default, &frame)?,
                (None, None) => {
                    self.undefined(Cause::Other(format!("parameter '{parameter}' was not provided")))
                }
            };
            frame.scope.set(parameter, value);
        }
        if definition.takes_caller {
            let caller =
                take("caller").unwrap_or_else(|| self.undefined(Cause::Other("No caller defined".into())));
            frame.scope.set(&"caller".into(), caller);
        }
        if definition.takes_kwargs {
            frame.scope.set(&"kwargs".into(), keywords.into());
        } else if let Some(stray) = keywords.keys().first() {
            let (stray, known) = (stray.text()?, definition.parameters.iter().map(|(name, _)| name));
            return Err(fault!("macro '{name}' takes no keyword argument '{stray}'").suggest(&stray, known));
        }
        if definition.takes_varargs {
            frame.scope.set(&"varargs".into(), Obj::tuple(Vec::from_iter(positional)));
        } else if positional.len() > 0 {
            bail!("macro '{name}' takes not more than {} argument(s)", definition.parameters.len());
        }
        Ok(frame)
    }

    pub fn has_function(&self, name: &str) -> bool {
        FUNCTIONS.get(name).is_some() || self.host.has_function(name)
    }

    pub fn can_run(&self, name: &str) -> bool {
        let is_ours = |function: &str| function == name || function.split('.').next() == Some(name);
        FUNCTIONS.names().any(is_ours) || self.host.can_run(name)
    }

    /// Jinja's `defined`. As in Salt, a function whose program is missing is not.
    pub fn is_defined(&self, value: &Obj) -> bool {
        match value {
            Obj::Special(special) if let Special::Salt(name) = &**special => {
                name.is_empty() || self.can_run(name)
            }
            _ => !value.is_undefined(),
        }
    }

    pub fn call_host(&mut self, name: &str, args: &Args) -> Result<Obj> {
        let positional = args.positional.iter().map(Obj::to_value).collect::<Result<Vec<Value>>>()?;
        let keywords = args.keywords.iter().map(|(name, value)| Ok((&**name, value.to_value()?)));
        let result = self.host.call(name, positional, keywords.collect::<Result<Map>>()?);
        self.charge(Obj::from(&result.map_err(|why| Error::new(Kind::Function, why))?))
    }
}
