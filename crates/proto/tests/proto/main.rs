//! Names, and the wire and disk formats: what they must always read, and what they must refuse.

mod compatibility;
mod decoders;
mod file;
mod names;
mod numbering;
mod samples;
