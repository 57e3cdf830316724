//! What Jinja itself provides.

pub mod globals;
pub mod numbers;
pub mod predicates;
pub mod sequences;
pub mod text;
pub mod web;
