//! The cursor over tokens that the grammars of statements and expressions share.

use std::rc::Rc;

use super::Options;
use super::ast::{Block, Name, Template};
use super::lexer::{self, Token, syntax};
use crate::error::{Error, Result};

/// How deeply tags and brackets may nest. Python's stack gives out at about this depth.
const MAX_NESTING: usize = 80;

pub fn parse(text: &str, file: &str, first_line: usize, options: &Options) -> Result<Template> {
    let tokens = lexer::tokenize(text, file, first_line, options)?;
    let mut parser = Parser { tokens, at: 0, nesting: 0, in_loop: false, mentions: vec![], blocks: vec![] };
    match parser.body(None, &[]) {
        Ok((body, _)) => Ok(Template { body, blocks: parser.blocks }),
        Err(error) => Err(error.at(file, parser.line())),
    }
}

pub struct Parser<'a> {
    tokens: Vec<(Token<'a>, usize)>,
    at: usize,
    nesting: usize,
    pub in_loop: bool,
    /// The variables and attributes so far, since some of them change the macro or loop around them.
    pub mentions: Vec<&'a str>,
    pub blocks: Vec<Rc<Block>>,
}

impl<'a> Parser<'a> {
    pub fn peek(&self) -> &Token<'a> {
        &self.tokens[self.at].0
    }

    pub fn peek_second(&self) -> &Token<'a> {
        self.tokens.get(self.at + 1).map_or(&Token::End, |(token, _)| token)
    }

    pub fn line(&self) -> usize {
        self.tokens[self.at].1
    }

    pub fn skip(&mut self) {
        self.at = (self.at + 1).min(self.tokens.len() - 1);
    }

    /// Whether the next token is this name or operator.
    pub fn sees(&self, word: &str) -> bool {
        matches!(self.peek(), Token::Name(found) | Token::Operator(found) if *found == word)
    }

    pub fn eat(&mut self, word: &str) -> bool {
        let found = self.sees(word);
        if found {
            self.skip();
        }
        found
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { Err(self.expected(word)) }
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.peek() != token {
            return Err(self.expected(&token.to_string()));
        }
        self.skip();
        Ok(())
    }

    pub fn word(&mut self) -> Result<&'a str> {
        let Token::Name(word) = *self.peek() else { return Err(self.expected("name")) };
        self.skip();
        Ok(word)
    }

    pub fn name(&mut self) -> Result<Name> {
        self.word().map(Name::from)
    }

    pub fn expected(&self, wanted: &str) -> Error {
        if *self.peek() == Token::End {
            return syntax(format!("unexpected end of template, expected '{wanted}'."));
        }
        let error = syntax(format!("expected token '{wanted}', got '{}'", self.peek()));
        let before = self.tokens[..self.at].iter().rev().take(4).map(|(token, _)| token);
        if before
            .clone()
            .zip(before.skip(1))
            .any(|pair| pair == (&Token::Operator("{"), &Token::Operator("{")))
        {
            error.hint("inside a tag, write a variable without `{{ }}`, and join strings with `~`")
        } else if self.sees("=") {
            error.hint("compare with `==`; change a dict with `{% do d.update({key: value}) %}`")
        } else if self.sees("for") {
            error.hint("Jinja has no comprehensions: use the `map` and `select` filters, or a loop")
        } else {
            error
        }
    }

    /// Reads members up to `close`, with commas between them and perhaps after them.
    pub fn separated<T>(&mut self, close: &str, member: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut members = Vec::new();
        while !self.eat(close) {
            members.push(member(self)?);
            if !self.sees(close) {
                self.expect(",")?;
            }
        }
        Ok(members)
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(syntax(format!("tags or brackets are nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }
}
