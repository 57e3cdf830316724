//! From a template's text to its tree.

pub mod ast;
mod expression;
mod lexer;
mod literal;
mod options;
mod parser;
mod statement;

pub use options::Options;
pub use parser::parse;
