//! Tar and zip archives.
//!
//! An archive is read through and judged before anything is written, and nothing is written through a link.

mod extraction;
mod listing;
mod method;
mod pack;
mod read;
mod survey;
mod unpack;

pub mod extracted;
pub mod functions;
