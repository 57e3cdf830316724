//! What a template asks for in any of its branches, found without running it.

use std::collections::HashMap;

use brine_value::Map;

use crate::builtins::{FILTERS, TESTS};
use crate::error::Result;
use crate::pipeline::{RENDERERS, decode, renderers};
use crate::syntax::ast::{Action, Argument, Arguments, Body, Expr, Form, Name, Named, Target};
use crate::syntax::{self, Options};

/// Stands in an outline for text that only a run can tell.
pub const COMPUTED: char = '\u{fffc}';

#[derive(Default)]
pub struct Survey {
    /// Each with its line and its kind: `filter`, `test` or `renderer`.
    pub unknown: Vec<(usize, &'static str, String)>,
    pub calls: Vec<FunctionCall>,
    /// The lines that the file writes, by their number in it, with all branches one after another. Each macro has a
    /// list of its own. Empty unless they are to be read as YAML.
    pub outlines: Vec<Vec<(usize, String)>>,
}

/// Of `salt['module.function']` or `salt.module.function`. One that is only named has no keywords.
pub struct FunctionCall {
    pub line: usize,
    pub function: String,
    pub keywords: Vec<String>,
}

/// `pipeline` is the default renderers of an SLS file, and `None` for a plain template.
pub fn survey(bytes: &[u8], file: &str, pipeline: Option<&str>, opts: &Map) -> Result<Survey> {
    let (text, mut walk) = (decode(bytes, file)?, Walk::default());
    let names = pipeline.map_or_else(|| vec!["jinja".to_owned()], |pipeline| renderers(&text, pipeline));
    if let Some(name) = names.iter().find(|name| !RENDERERS.contains(&name.as_str())) {
        return Ok(Survey { unknown: vec![(1, "renderer", name.clone())], ..Survey::default() });
    }
    if names.iter().any(|name| name == "py") {
        return Ok(Survey::default());
    }
    if names.iter().any(|name| name == "jinja") {
        let usual = Options::from_opts(opts, if pipeline.is_some() { "jinja_sls_env" } else { "jinja_env" });
        let template = match usual.with_header(&text) {
            Some((options, body)) => syntax::parse(&body, file, 2, &options),
            None => syntax::parse(&text, file, 1, &usual),
        };
        walk.body(&template?.body);
    } else {
        walk.write(1, &text);
    }
    walk.survey.outlines.push(walk.lines);
    if !names.iter().any(|name| name == "yaml") {
        walk.survey.outlines.clear();
    }
    Ok(walk.survey)
}

#[derive(Default)]
struct Walk {
    survey: Survey,
    lines: Vec<(usize, String)>,
    /// A branch has begun or ended since the last text.
    has_branched: bool,
    /// The variables that have been set to functions.
    bound: HashMap<Name, String>,
}

impl Walk {
    fn write(&mut self, first_line: usize, text: &str) {
        for (index, part) in text.split('\n').enumerate() {
            match self.lines.last_mut().filter(|_| index == 0) {
                Some((_, open)) if !open.trim().is_empty() => {
                    // Branches within a line are alternatives, and must not join into one word.
                    open.extend((self.has_branched && !part.trim().is_empty()).then_some(COMPUTED));
                    open.push_str(part);
                }
                Some((number, open)) => {
                    *number = first_line;
                    open.push_str(part);
                }
                None => self.lines.push((first_line + index, part.to_owned())),
            }
        }
        self.has_branched = false;
    }

    fn branch(&mut self, body: &Body) {
        self.has_branched = true;
        self.body(body);
        self.has_branched = true;
    }

    /// Gives the lines of a body that is not written where it stands.
    fn aside(&mut self, body: &Body) -> Vec<(usize, String)> {
        let outer = std::mem::take(&mut self.lines);
        self.body(body);
        std::mem::replace(&mut self.lines, outer)
    }

    fn body(&mut self, body: &Body) {
        for statement in body {
            match &statement.action {
                Action::Text(text) => self.write(statement.line, text),
                Action::Print(value) => {
                    self.expression(value);
                    self.write(statement.line, &COMPUTED.to_string());
                }
                Action::Do(value) | Action::Extends(value) => self.expression(value),
                Action::Set(target, value) => self.bind(target, value),
                Action::Include { path, .. } | Action::Import { path, .. } => self.expression(path),
                Action::If(branches, otherwise) => {
                    for (condition, body) in branches {
                        self.expression(condition);
                        self.branch(body);
                    }
                    self.branch(otherwise);
                }
                Action::For(each) => {
                    self.expressions([&each.items].into_iter().chain(&each.condition));
                    self.branch(&each.body);
                    self.branch(&each.otherwise);
                }
                Action::With(bindings, body) => {
                    bindings.iter().for_each(|(target, value)| self.bind(target, value));
                    self.body(body);
                }
                Action::Macro(declared) => {
                    self.expressions(declared.parameters.iter().filter_map(|(_, default)| default.as_ref()));
                    let lines = self.aside(&declared.body);
                    self.survey.outlines.push(lines);
                }
                Action::Call(callee, arguments, caller) => {
                    self.expression(callee);
                    self.arguments(arguments);
                    self.aside(&caller.body);
                }
                Action::Block(block) => self.body(&block.body),
                Action::Autoescape(_, body) | Action::Group(body) => self.body(body),
                Action::Break | Action::Continue => {}
            }
        }
    }

    fn bind(&mut self, target: &Target, value: &Expr) {
        self.expression(value);
        if let Target::Name(name) = target {
            match self.function_in(value) {
                Some(function) => self.bound.insert(name.clone(), function),
                None => self.bound.remove(name),
            };
        }
    }

    fn function_in(&self, expression: &Expr) -> Option<String> {
        match &*expression.form {
            Form::Variable(name) => self.bound.get(name).cloned(),
            _ => path_below_salt(expression).filter(|path| path.matches('.').count() == 1),
        }
    }

    fn expression(&mut self, expression: &Expr) {
        let line = expression.line;
        match &*expression.form {
            // `salt.a.b` counts only where it is called, since trees also name their own data `salt`.
            Form::Item(inner, _)
                if path_below_salt(inner).is_some_and(|path| path.is_empty())
                    && path_below_salt(expression).is_some() =>
            {
                let named = self.function_in(expression);
                self.survey.calls.extend(named.map(|function| FunctionCall {
                    line,
                    function,
                    keywords: Vec::new(),
                }))
            }
            // Asking whether a function exists is no use of it.
            Form::Test(subject, Ok(test), _)
                if matches!(test.name(), "defined" | "undefined") && self.function_in(subject).is_some() => {}
            Form::Constant(_) | Form::Variable(_) => {}
            Form::List(items) | Form::Tuple(items) | Form::Concat(items) => self.expressions(items),
            Form::Dict(entries) => self.expressions(entries.iter().flat_map(|(key, value)| [key, value])),
            Form::Attribute(inner, _) | Form::Not(inner) | Form::Negate(inner) | Form::Positive(inner) => {
                self.expression(inner)
            }
            Form::Item(left, right)
            | Form::Arithmetic(left, _, right)
            | Form::And(left, right)
            | Form::Or(left, right) => self.expressions([left, right]),
            Form::Slice(whole, bounds) => {
                self.expressions([whole].into_iter().chain(bounds.iter().flatten()))
            }
            Form::Compare(first, rest) => {
                self.expressions([first].into_iter().chain(rest.iter().map(|it| &it.1)))
            }
            Form::Conditional { condition, then, otherwise } => {
                self.expressions([condition, then].into_iter().chain(otherwise))
            }
            Form::Filter(subject, named, arguments) => {
                self.survey.unknown.extend(unknown_operand(named, arguments).map(|it| (line, it.0, it.1)));
                self.applied(line, "filter", subject, named, arguments)
            }
            Form::Test(subject, named, arguments) => self.applied(line, "test", subject, named, arguments),
            Form::Call(callee, arguments) => {
                let keywords = arguments.iter().filter_map(|argument| match argument {
                    Argument::Keyword(name, _) => Some(name.to_string()),
                    _ => None,
                });
                match self.function_in(callee) {
                    Some(function) => {
                        self.survey.calls.push(FunctionCall { line, function, keywords: keywords.collect() })
                    }
                    None => self.expression(callee),
                }
                self.arguments(arguments);
            }
            Form::Capture(body) => drop(self.aside(body)),
        }
    }

    fn expressions<'a>(&mut self, all: impl IntoIterator<Item = &'a Expr>) {
        all.into_iter().for_each(|expression| self.expression(expression));
    }

    fn applied(
        &mut self,
        line: usize,
        kind: &'static str,
        subject: &Expr,
        named: &Named,
        arguments: &Arguments,
    ) {
        self.expression(subject);
        self.survey.unknown.extend(named.as_ref().err().map(|name| (line, kind, name.clone())));
        self.arguments(arguments);
    }

    fn arguments(&mut self, arguments: &Arguments) {
        use Argument::{DoubleStar, Keyword, Positional, Star};
        self.expressions(
            arguments.iter().map(|(Positional(it) | Keyword(_, it) | Star(it) | DoubleStar(it))| it),
        );
    }
}

/// The kind and name of what `map`, `select` or their kin are told to apply, if there is no such thing.
fn unknown_operand(filter: &Named, arguments: &Arguments) -> Option<(&'static str, String)> {
    let (kind, table, position) = match filter.as_ref().ok()?.name() {
        "map" => ("filter", &FILTERS, 0),
        "select" | "reject" => ("test", &TESTS, 0),
        "selectattr" | "rejectattr" => ("test", &TESTS, 1),
        _ => return None,
    };
    let Argument::Positional(operand) = arguments.get(position)? else { return None };
    let Form::Constant(name) = &*operand.form else { return None };
    name.as_str().filter(|name| table.get(name).is_none()).map(|name| (kind, name.to_owned()))
}

/// The keys and attributes that lead from the variable `salt` to the expression, with dots between them.
fn path_below_salt(expression: &Expr) -> Option<String> {
    let (inner, name) = match &*expression.form {
        Form::Variable(name) => return (&**name == "salt").then(String::new),
        Form::Attribute(inner, name) => (inner, &**name),
        Form::Item(inner, Expr { form, .. }) => match &**form {
            Form::Constant(key) => (inner, key.as_str()?),
            _ => return None,
        },
        _ => return None,
    };
    let path = path_below_salt(inner)?;
    Some(if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") })
}
