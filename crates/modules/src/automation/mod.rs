//! Events, and the work that they and the clock set off.

mod beacons;
mod event;
mod reaction;
mod schedule;
mod standing;

pub use self::beacons::Beacon;
pub use self::event::report_of;
pub use self::reaction::{Reaction, Stimulus, render_reactions};
pub use self::schedule::{Now, Scheduled, Timetable};
pub use self::standing::{Table, standing_pillar};
use crate::function::Subject;

pub const SUBJECT: Subject = Subject {
    title: "Automation",
    functions: &[event::FUNCTIONS, schedule::FUNCTIONS, beacons::FUNCTIONS],
    states: &[event::STATES, schedule::states::STATES, beacons::states::STATES],
};
