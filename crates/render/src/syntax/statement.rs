//! The grammar of tags: Jinja's own, its `do` and loop controls, and Salt's.

use std::rc::Rc;

use super::ast::{Action, Bind, Block, Body, Expr, For, Form, Macro, Name, Statement, Target};
use super::lexer::{Token, syntax};
use super::parser::Parser;
use crate::builtins::FILTERS;
use crate::error::{Error, Result};

const TAGS: &str = "autoescape block break call continue do extends filter for from if import import_json \
    import_text import_yaml include load_json load_text load_yaml macro print profile raw set with";

/// A tag whose end is yet to come, and its line.
type Open<'a> = (&'a str, usize);

impl<'a> Parser<'a> {
    /// Reads up to and including the name of one of the tags in `ends`.
    pub fn body(&mut self, open: Option<Open>, ends: &[&str]) -> Result<(Body, &'a str)> {
        let mut body = Body::new();
        loop {
            let (line, token) = (self.line(), self.peek().clone());
            self.skip();
            let action = match token {
                Token::Text(text) => Action::Text(text.into()),
                Token::PrintBegin => {
                    let value = self.tuple(Self::expression)?;
                    self.expect_token(&Token::PrintEnd)?;
                    Action::Print(value)
                }
                Token::TagBegin => {
                    let tag = self.word().map_err(|_| syntax("tag name expected"))?;
                    if ends.contains(&tag) {
                        return Ok((body, tag));
                    }
                    let action = self.nested(|parser| parser.tag((tag, line)))?;
                    let action = action.ok_or_else(|| unknown_tag(tag, open, ends))?;
                    self.expect_token(&Token::TagEnd)?;
                    action
                }
                _ if open.is_none() => return Ok((body, "")),
                _ => return Err(unclosed(syntax("Unexpected end of template."), open, ends)),
            };
            body.push(Statement { line, action });
        }
    }

    fn inner(&mut self, open: Open, ends: &[&str]) -> Result<(Body, &'a str)> {
        self.eat(":");
        self.expect_token(&Token::TagEnd)?;
        self.body(Some(open), ends)
    }

    /// A body that `break` and `continue` cannot leave.
    fn sealed(&mut self, open: Open, end: &str) -> Result<Body> {
        let in_loop = std::mem::replace(&mut self.in_loop, false);
        let (body, _) = self.inner(open, &[end])?;
        self.in_loop = in_loop;
        Ok(body)
    }

    fn tag(&mut self, open: Open) -> Result<Option<Action>> {
        let (tag, line) = open;
        Ok(Some(match tag {
            "if" => self.conditional(open)?,
            "for" => self.for_loop(open)?,
            "break" | "continue" if !self.in_loop => return Err(syntax(format!("'{tag}' outside loop"))),
            "break" => Action::Break,
            "continue" => Action::Continue,
            "set" => self.set(open)?,
            "do" => Action::Do(self.tuple(Self::expression)?),
            "print" => self.print(line)?,
            "with" => self.with(open)?,
            "filter" => Action::Print(self.capture(open, "endfilter", true)?),
            "macro" => self.named_macro(open)?,
            "call" => self.call_block(open)?,
            "include" => self.include()?,
            "import" | "import_yaml" | "import_json" | "import_text" => self.import(tag)?,
            "from" => self.import_names()?,
            "load_yaml" | "load_json" | "load_text" => self.load(open)?,
            "extends" => Action::Extends(self.expression()?),
            "block" => self.block(open)?,
            "autoescape" => Action::Autoescape(self.expression()?, self.inner(open, &["endautoescape"])?.0),
            "profile" => {
                self.expect("as")?;
                self.expression()?;
                Action::Group(self.inner(open, &["endprofile"])?.0)
            }
            _ => return Ok(None),
        }))
    }

    fn conditional(&mut self, open: Open) -> Result<Action> {
        let mut branches = Vec::new();
        loop {
            let condition = self.tuple(Self::or)?;
            let (body, end) = self.inner(open, &["elif", "else", "endif"])?;
            branches.push((condition, body));
            match end {
                "elif" => {}
                "else" => return Ok(Action::If(branches, self.inner(open, &["endif"])?.0)),
                _ => return Ok(Action::If(branches, vec![])),
            }
        }
    }

    fn for_loop(&mut self, open: Open) -> Result<Action> {
        let target = self.target()?;
        self.expect("in")?;
        let items = self.tuple(Self::or)?;
        let condition = self.eat("if").then(|| self.expression()).transpose()?;
        let is_recursive = self.eat("recursive");
        let (mentioned, in_loop) = (self.mentions.len(), std::mem::replace(&mut self.in_loop, true));
        let (body, end) = self.inner(open, &["else", "endfor"])?;
        self.in_loop = in_loop;
        let looks_ahead = (self.mentions[mentioned..].iter())
            .any(|name| matches!(*name, "last" | "length" | "nextitem" | "revindex" | "revindex0"));
        let otherwise = if end == "else" { self.inner(open, &["endfor"])?.0 } else { vec![] };
        Ok(Action::For(Rc::new(For { target, items, condition, is_recursive, looks_ahead, body, otherwise })))
    }

    fn target(&mut self) -> Result<Target> {
        let first = self.single_target()?;
        if !self.sees(",") {
            return Ok(first);
        }
        let mut members = vec![first];
        while self.eat(",") && !self.sees("in") && !self.sees(")") {
            members.push(self.single_target()?);
        }
        Ok(Target::Tuple(members))
    }

    fn single_target(&mut self) -> Result<Target> {
        if self.eat("(") {
            let target = self.nested(Self::target)?;
            return self.expect(")").map(|()| target);
        }
        let name = self.name()?;
        if matches!(&*name, "true" | "false" | "none" | "True" | "False" | "None") {
            return Err(syntax(format!("can't assign to '{name}'")));
        }
        Ok(if self.eat(".") { Target::Attribute(name, self.name()?) } else { Target::Name(name) })
    }

    fn set(&mut self, open: Open) -> Result<Action> {
        let target = self.target()?;
        if self.sees("[") {
            let hint = "change a dict with `{% do d.update({key: value}) %}`";
            return Err(self.expected("end of statement block").hint(hint));
        }
        let value =
            if self.eat("=") { self.tuple(Self::expression)? } else { self.capture(open, "endset", false)? };
        Ok(Action::Set(target, value))
    }

    /// A body under the filters that its opening tag names.
    fn capture(&mut self, open: Open, end: &str, starts_with_filter: bool) -> Result<Expr> {
        let mut value = self.node(open.1, Form::Capture(vec![]))?;
        if starts_with_filter {
            value = self.filter(value)?;
        }
        while self.eat("|") {
            value = self.filter(value)?;
        }
        let mut innermost = &mut *value.form;
        while let Form::Filter(subject, ..) = innermost {
            innermost = &mut subject.form;
        }
        *innermost = Form::Capture(self.sealed(open, end)?);
        Ok(value)
    }

    fn load(&mut self, open: Open) -> Result<Action> {
        self.expect("as")?;
        let target = self.target()?;
        let body = self.sealed(open, "endload")?;
        let text = self.node(open.1, Form::Capture(body))?;
        let filter = FILTERS.get(open.0).ok_or_else(|| open.0.to_owned());
        Ok(Action::Set(target, self.node(open.1, Form::Filter(text, filter, vec![]))?))
    }

    fn print(&mut self, line: usize) -> Result<Action> {
        let mut body = vec![Statement { line, action: Action::Print(self.expression()?) }];
        while self.eat(",") {
            body.push(Statement { line, action: Action::Print(self.expression()?) });
        }
        Ok(Action::Group(body))
    }

    fn with(&mut self, open: Open) -> Result<Action> {
        let mut assignments = Vec::new();
        while *self.peek() != Token::TagEnd {
            if !assignments.is_empty() {
                self.expect(",")?;
            }
            let target = self.target()?;
            self.expect("=")?;
            assignments.push((target, self.expression()?));
        }
        Ok(Action::With(assignments, self.inner(open, &["endwith"])?.0))
    }

    fn parameters(&mut self) -> Result<Vec<(Name, Option<Expr>)>> {
        self.expect("(")?;
        let parameters = self.separated(")", |parser| {
            Ok((parser.name()?, parser.eat("=").then(|| parser.expression()).transpose()?))
        })?;
        if !parameters.is_sorted_by_key(|(_, default)| default.is_some()) {
            return Err(syntax("non-default argument follows default argument"));
        }
        Ok(parameters)
    }

    fn macro_body(
        &mut self,
        open: Open,
        name: Name,
        parameters: Vec<(Name, Option<Expr>)>,
    ) -> Result<Rc<Macro>> {
        let mentioned = self.mentions.len();
        let body = self.sealed(open, &format!("end{}", open.0))?;
        let [takes_varargs, takes_kwargs, takes_caller] = ["varargs", "kwargs", "caller"].map(|special| {
            self.mentions[mentioned..].contains(&special)
                && parameters.iter().all(|(name, _)| **name != *special)
        });
        Ok(Rc::new(Macro { name, parameters, body, takes_varargs, takes_kwargs, takes_caller }))
    }

    fn named_macro(&mut self, open: Open) -> Result<Action> {
        let (name, parameters) = (self.name()?, self.parameters()?);
        self.macro_body(open, name, parameters).map(Action::Macro)
    }

    fn call_block(&mut self, open: Open) -> Result<Action> {
        let parameters = if self.sees("(") { self.parameters()? } else { vec![] };
        let Form::Call(callee, arguments) = *self.expression()?.form else {
            return Err(syntax("expected call"));
        };
        Ok(Action::Call(callee, arguments, self.macro_body(open, "caller".into(), parameters)?))
    }

    /// Reads `with context` or `without context`.
    fn context(&mut self) -> Option<bool> {
        let with = self.sees("with");
        if !(with || self.sees("without")) || *self.peek_second() != Token::Name("context") {
            return None;
        }
        self.skip();
        self.skip();
        Some(with)
    }

    fn include(&mut self) -> Result<Action> {
        let path = self.expression()?;
        let ignore_missing = self.eat("ignore");
        if ignore_missing {
            self.expect("missing")?;
        }
        Ok(Action::Include { path, ignore_missing, with_context: self.context().unwrap_or(true) })
    }

    fn import(&mut self, tag: &str) -> Result<Action> {
        let path = self.expression()?;
        self.expect("as")?;
        let name = self.name()?;
        let bind = match tag.strip_prefix("import_").and_then(|format| FILTERS.get(&format!("load_{format}")))
        {
            Some(filter) => Bind::Loaded(name, filter),
            None => Bind::Module(name),
        };
        Ok(Action::Import { path, bind, with_context: self.context().unwrap_or(false) })
    }

    fn import_names(&mut self) -> Result<Action> {
        let path = self.expression()?;
        self.expect("import")?;
        let mut names = Vec::new();
        let with_context = loop {
            if let Some(with_context) = self.context() {
                break with_context;
            }
            let name = self.name()?;
            if name.starts_with('_') {
                return Err(syntax("names starting with an underline can not be imported"));
            }
            let alias = if self.eat("as") { self.name()? } else { name.clone() };
            names.push((name, alias));
            if !self.eat(",") {
                break self.context().unwrap_or(false);
            }
        };
        Ok(Action::Import { path, with_context, bind: Bind::Names(names) })
    }

    fn block(&mut self, open: Open) -> Result<Action> {
        let (name, is_scoped, is_required) = (self.name()?, self.eat("scoped"), self.eat("required"));
        let body = self.sealed(open, "endblock")?;
        self.eat(&name);
        if self.blocks.iter().any(|block| block.name == name) {
            return Err(syntax(format!("block '{name}' defined twice")));
        }
        let block = Rc::new(Block { name, is_scoped, is_required, body });
        self.blocks.push(block.clone());
        Ok(Action::Block(block))
    }
}

fn unknown_tag(tag: &str, open: Option<Open>, ends: &[&str]) -> Error {
    let error = unclosed(syntax(format!("Encountered unknown tag '{tag}'.")), open, ends);
    if tag.starts_with("end") && !ends.is_empty() {
        return error;
    }
    error.suggest(tag, TAGS.split(' ').chain(ends.iter().copied()))
}

fn unclosed(error: Error, open: Option<Open>, ends: &[&str]) -> Error {
    match open.zip(ends.last()) {
        Some(((tag, line), end)) => error.hint(format!("the `{tag}` on line {line} needs its `{end}`")),
        None => error,
    }
}
