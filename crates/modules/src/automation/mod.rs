//! Events, and the work that they and the clock set off.

mod event;
mod reaction;

pub use self::event::report_of;
pub use self::reaction::{Reaction, Stimulus, render_reactions};
use crate::function::Subject;

pub const SUBJECT: Subject =
    Subject { title: "Automation", functions: &[event::FUNCTIONS], states: &[event::STATES] };
