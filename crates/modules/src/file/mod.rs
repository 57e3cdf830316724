//! The `file` states, and the execution functions under them.
//!
//! - Content is replaced by a rename, and has its final owner and mode before anyone else can open it.
//! - A state that fails halfway reports the changes that it did make.

pub mod access;
mod attributes;
mod backups;
mod clean;
mod converge;
mod cosmetic;
mod criteria;
pub mod diff;
pub mod digest;
pub mod document;
pub mod encoding;
pub mod filter;
pub mod formats;
mod inline;
pub mod outcome;
pub mod path;
mod placement;
mod programs;
mod ranges;
mod requisites;
mod selection;
pub mod shared;
pub mod source;
mod status;
pub mod tree;
pub mod write;

pub mod absent;
pub mod accumulated;
pub mod append;
pub mod blockreplace;
pub mod comment;
pub mod copy;
pub mod decode;
pub mod directory;
pub mod find;
pub mod hardlink;
pub mod inspect;
pub mod keyvalue;
pub mod line;
pub mod managed;
pub mod mknod;
pub mod ownership;
pub mod patch;
pub mod recurse;
pub mod rename;
pub mod replace;
pub mod retention;
pub mod serialize;
pub mod symlink;
pub mod tidied;
pub mod touch;

pub const SUBJECT: crate::function::Subject = crate::function::Subject {
    title: "Files",
    functions: &[
        absent::FUNCTIONS,
        append::FUNCTIONS,
        attributes::FUNCTIONS,
        backups::FUNCTIONS,
        blockreplace::FUNCTIONS,
        comment::FUNCTIONS,
        converge::FUNCTIONS,
        copy::FUNCTIONS,
        directory::FUNCTIONS,
        find::FUNCTIONS,
        hardlink::FUNCTIONS,
        inspect::FUNCTIONS,
        line::FUNCTIONS,
        managed::FUNCTIONS,
        ownership::FUNCTIONS,
        programs::FUNCTIONS,
        ranges::FUNCTIONS,
        rename::FUNCTIONS,
        replace::FUNCTIONS,
        status::FUNCTIONS,
        symlink::FUNCTIONS,
        tidied::FUNCTIONS,
        touch::FUNCTIONS,
    ],
    states: &[
        absent::STATES,
        accumulated::STATES,
        append::STATES,
        blockreplace::STATES,
        comment::STATES,
        copy::STATES,
        decode::STATES,
        directory::STATES,
        hardlink::STATES,
        keyvalue::STATES,
        line::STATES,
        managed::STATES,
        mknod::STATES,
        patch::STATES,
        recurse::STATES,
        rename::STATES,
        replace::STATES,
        retention::STATES,
        serialize::STATES,
        symlink::STATES,
        tidied::STATES,
        touch::STATES,
    ],
};
