//! What Salt adds to Jinja.

pub mod collections;
pub mod combinations;
pub mod dates;
pub mod digests;
pub mod functions;
pub mod host;
mod json;
pub mod network;
mod pretty;
mod query;
pub mod serializers;
pub mod text;
pub mod trees;
mod xml;
mod yaml;
