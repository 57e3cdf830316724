//! The grammar of expressions, from the loosest binding to the tightest.

use super::ast::{Argument, Arguments, Comparison, Expr, Form, Named};
use super::lexer::{Token, syntax};
use super::parser::Parser;
use crate::builtins::{FILTERS, TESTS, Table};
use crate::error::Result;
use crate::object::Obj;
use crate::object::arithmetic::Operator;

/// How many operators, filters and lookups one expression may chain.
const MAX_HEIGHT: usize = 250;

impl Parser<'_> {
    pub fn node(&self, line: usize, form: Form) -> Result<Expr> {
        let height = 1 + tallest_child(&form);
        if height > MAX_HEIGHT {
            return Err(syntax(format!("an expression chains more than {MAX_HEIGHT} operations")));
        }
        Ok(Expr { line, height, form: Box::new(form) })
    }

    /// An expression, or several with commas and no brackets.
    pub fn tuple(&mut self, member: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first = member(self)?;
        if !self.sees(",") {
            return Ok(first);
        }
        let mut members = vec![first];
        while self.eat(",") && !matches!(self.peek(), Token::TagEnd | Token::PrintEnd | Token::Operator(")"))
        {
            members.push(member(self)?);
        }
        self.node(members[0].line, Form::Tuple(members))
    }

    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let mut then = parser.or()?;
            while parser.eat("if") {
                let condition = parser.or()?;
                let otherwise = parser.eat("else").then(|| parser.expression()).transpose()?;
                then = parser.node(then.line, Form::Conditional { condition, then, otherwise })?;
            }
            Ok(then)
        })
    }

    pub fn or(&mut self) -> Result<Expr> {
        let mut left = self.and()?;
        while self.eat("or") {
            let right = self.and()?;
            left = self.node(left.line, Form::Or(left, right))?;
        }
        Ok(left)
    }

    fn and(&mut self) -> Result<Expr> {
        let mut left = self.not()?;
        while self.eat("and") {
            let right = self.not()?;
            left = self.node(left.line, Form::And(left, right))?;
        }
        Ok(left)
    }

    fn not(&mut self) -> Result<Expr> {
        if !self.eat("not") {
            return self.comparison();
        }
        let operand = self.nested(Self::not)?;
        self.node(operand.line, Form::Not(operand))
    }

    fn comparison(&mut self) -> Result<Expr> {
        let first = self.sum()?;
        let mut rest = Vec::new();
        loop {
            let comparison = match self.peek() {
                Token::Operator("==") => Comparison::Equal,
                Token::Operator("!=") => Comparison::NotEqual,
                Token::Operator("<") => Comparison::Less,
                Token::Operator("<=") => Comparison::LessOrEqual,
                Token::Operator(">") => Comparison::Greater,
                Token::Operator(">=") => Comparison::GreaterOrEqual,
                Token::Name("in") => Comparison::In,
                Token::Name("not") if *self.peek_second() == Token::Name("in") => {
                    self.skip();
                    Comparison::NotIn
                }
                _ if rest.is_empty() => return Ok(first),
                _ => return self.node(first.line, Form::Compare(first, rest)),
            };
            self.skip();
            rest.push((comparison, self.sum()?));
        }
    }

    fn arithmetic(&mut self, operators: &[Operator], operand: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let mut left = operand(self)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator.symbol())) {
            let right = operand(self)?;
            left = self.node(left.line, Form::Arithmetic(left, operator, right))?;
        }
        Ok(left)
    }

    fn sum(&mut self) -> Result<Expr> {
        self.arithmetic(&[Operator::Add, Operator::Subtract], Self::concat)
    }

    fn concat(&mut self) -> Result<Expr> {
        let first = self.product()?;
        if !self.sees("~") {
            return Ok(first);
        }
        let mut parts = vec![first];
        while self.eat("~") {
            parts.push(self.product()?);
        }
        self.node(parts[0].line, Form::Concat(parts))
    }

    fn product(&mut self) -> Result<Expr> {
        self.arithmetic(
            &[Operator::Multiply, Operator::Divide, Operator::Floor, Operator::Modulo],
            Self::power,
        )
    }

    /// Unlike Python's, it groups to the left, and binds less tightly than a sign.
    fn power(&mut self) -> Result<Expr> {
        self.arithmetic(&[Operator::Power], Self::filtered)
    }

    fn filtered(&mut self) -> Result<Expr> {
        let mut subject = self.signed()?;
        loop {
            subject = if self.eat("|") {
                self.filter(subject)?
            } else if self.eat("is") {
                self.test(subject)?
            } else if self.sees("(") {
                self.call(subject)?
            } else {
                return Ok(subject);
            };
        }
    }

    fn signed(&mut self) -> Result<Expr> {
        let form = if self.eat("-") {
            Form::Negate
        } else if self.eat("+") {
            Form::Positive
        } else {
            return self.postfixed();
        };
        let operand = self.nested(Self::signed)?;
        self.node(operand.line, form(operand))
    }

    fn postfixed(&mut self) -> Result<Expr> {
        let mut subject = self.primary()?;
        loop {
            subject = if self.eat(".") {
                self.attribute(subject)?
            } else if self.eat("[") {
                self.subscript(subject)?
            } else if self.sees("(") {
                self.call(subject)?
            } else {
                return Ok(subject);
            };
        }
    }

    fn attribute(&mut self, subject: Expr) -> Result<Expr> {
        let line = self.line();
        if let Token::Int(_) = self.peek() {
            let index = self.primary()?;
            return self.node(line, Form::Item(subject, index));
        }
        let name = self.word()?;
        if matches!(&*subject.form, Form::Variable(variable) if **variable == *"loop") {
            self.mentions.push(name);
        }
        self.node(line, Form::Attribute(subject, name.into()))
    }

    fn subscript(&mut self, subject: Expr) -> Result<Expr> {
        let line = self.line();
        let bound = |parser: &mut Self| {
            (!parser.sees(":") && !parser.sees("]")).then(|| parser.tuple(Self::expression)).transpose()
        };
        let form = match (bound(self)?, self.eat(":")) {
            (Some(index), false) => Form::Item(subject, index),
            (None, false) => Form::Item(subject, self.node(line, Form::Tuple(vec![]))?),
            (start, true) => {
                let stop = bound(self)?;
                Form::Slice(subject, [start, stop, if self.eat(":") { bound(self)? } else { None }])
            }
        };
        self.expect("]")?;
        self.node(line, form)
    }

    fn primary(&mut self) -> Result<Expr> {
        let (line, token) = (self.line(), self.peek().clone());
        if !starts_primary(&token) {
            return Err(syntax(format!("Expected an expression, got '{token}'")));
        }
        self.skip();
        let form = match token {
            Token::Name("true" | "True") => Form::Constant(true.into()),
            Token::Name("false" | "False") => Form::Constant(false.into()),
            Token::Name("none" | "None") => Form::Constant(Obj::None),
            Token::Name(name) => {
                self.mentions.push(name);
                Form::Variable(name.into())
            }
            Token::Int(number) => Form::Constant(Obj::Int(number)),
            Token::Float(number) => Form::Constant(Obj::Float(number)),
            Token::Str(mut text) => {
                while let Token::Str(more) = self.peek() {
                    text.push_str(more);
                    self.skip();
                }
                Form::Constant(text.into())
            }
            Token::Operator("[") => Form::List(self.separated("]", Self::expression)?),
            Token::Operator("{") => Form::Dict(self.separated("}", |parser| {
                let key = parser.expression()?;
                parser.expect(":")?;
                Ok((key, parser.expression()?))
            })?),
            _ if self.eat(")") => Form::Tuple(vec![]),
            _ => {
                let inner = self.tuple(Self::expression)?;
                return self.expect(")").map(|()| inner);
            }
        };
        self.node(line, form)
    }

    fn call(&mut self, callee: Expr) -> Result<Expr> {
        let line = self.line();
        let arguments = self.arguments()?;
        self.node(line, Form::Call(callee, arguments))
    }

    /// None without a bracket.
    fn arguments(&mut self) -> Result<Arguments> {
        if !self.eat("(") {
            return Ok(vec![]);
        }
        let arguments = self.separated(")", |parser| {
            Ok(if parser.eat("*") {
                Argument::Star(parser.expression()?)
            } else if parser.eat("**") {
                Argument::DoubleStar(parser.expression()?)
            } else if *parser.peek_second() == Token::Operator("=") {
                let name = parser.name()?;
                parser.skip();
                Argument::Keyword(name, parser.expression()?)
            } else {
                Argument::Positional(parser.expression()?)
            })
        })?;
        let is_positional = |argument: &&Argument| matches!(argument, Argument::Positional(_));
        if arguments.iter().skip_while(is_positional).any(|argument| is_positional(&argument)) {
            return Err(
                syntax("invalid syntax for function call expression").hint("put named arguments last")
            );
        }
        Ok(arguments)
    }

    fn named(&mut self, table: &Table) -> Result<Named> {
        let mut name = self.word()?.to_owned();
        while self.eat(".") {
            name.extend([".", self.word()?]);
        }
        Ok(table.get(&name).ok_or(name))
    }

    /// What follows a `|`.
    pub fn filter(&mut self, subject: Expr) -> Result<Expr> {
        let line = self.line();
        let (filter, arguments) = (self.named(&FILTERS)?, self.arguments()?);
        self.node(line, Form::Filter(subject, filter, arguments))
    }

    fn test(&mut self, subject: Expr) -> Result<Expr> {
        let (line, is_negated) = (self.line(), self.eat("not"));
        let test = self.named(&TESTS)?;
        let arguments = match self.peek() {
            Token::Name("else" | "or" | "and") | Token::Operator("(") => self.arguments()?,
            Token::Name("is") => return Err(syntax("You cannot chain multiple tests with is")),
            token if starts_primary(token) => vec![Argument::Positional(self.postfixed()?)],
            _ => vec![],
        };
        let test = self.node(line, Form::Test(subject, test, arguments))?;
        if is_negated { self.node(line, Form::Not(test)) } else { Ok(test) }
    }
}

fn starts_primary(token: &Token) -> bool {
    matches!(
        token,
        Token::Name(_) | Token::Str(_) | Token::Int(_) | Token::Float(_) | Token::Operator("(" | "[" | "{")
    )
}

fn tallest_child(form: &Form) -> usize {
    fn tallest<'a>(children: impl IntoIterator<Item = &'a Expr>) -> usize {
        children.into_iter().map(|child| child.height).max().unwrap_or(0)
    }
    match form {
        // A body counts towards the bound on nesting instead.
        Form::Constant(_) | Form::Variable(_) | Form::Capture(_) => 0,
        Form::List(items) | Form::Tuple(items) | Form::Concat(items) => tallest(items),
        Form::Dict(entries) => tallest(entries.iter().flat_map(|(key, value)| [key, value])),
        Form::Attribute(only, _) | Form::Not(only) | Form::Negate(only) | Form::Positive(only) => only.height,
        Form::Item(a, b) | Form::Arithmetic(a, _, b) | Form::And(a, b) | Form::Or(a, b) => tallest([a, b]),
        Form::Slice(subject, bounds) => tallest(bounds.iter().flatten().chain([subject])),
        Form::Compare(first, rest) => tallest(rest.iter().map(|(_, operand)| operand).chain([first])),
        Form::Conditional { condition, then, otherwise } => {
            tallest(otherwise.iter().chain([condition, then]))
        }
        Form::Call(subject, arguments)
        | Form::Filter(subject, _, arguments)
        | Form::Test(subject, _, arguments) => {
            let values = arguments.iter().map(|argument| match argument {
                Argument::Positional(value)
                | Argument::Keyword(_, value)
                | Argument::Star(value)
                | Argument::DoubleStar(value) => value,
            });
            tallest(values.chain([subject]))
        }
    }
}
