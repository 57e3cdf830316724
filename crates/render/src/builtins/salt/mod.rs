//! What Salt adds to Jinja.

pub mod collections;
pub mod combinations;
pub mod digests;
pub mod functions;
pub mod host;
mod json;
pub mod network;
mod pretty;
pub mod serializers;
pub mod text;
pub mod trees;
mod yaml;
