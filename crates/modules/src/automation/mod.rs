//! Events, and the work that they and the clock set off.

mod beacons;
mod event;
mod mine;
mod orchestration;
mod publish;
mod reaction;
mod schedule;
mod standing;

pub use self::beacons::Beacon;
pub use self::event::report_of;
pub use self::orchestration::minions::states_succeeded;
use self::orchestration::{minions, relay, waiting};
pub use self::reaction::{Reaction, Stimulus, render_reactions};
pub use self::schedule::{Now, Scheduled, Timetable};
pub use self::standing::{Table, sound_pillar, standing_pillar};
use crate::function::Subject;

pub const SUBJECT: Subject = Subject {
    title: "Automation",
    functions: &[
        event::FUNCTIONS,
        schedule::FUNCTIONS,
        beacons::FUNCTIONS,
        mine::FUNCTIONS,
        publish::FUNCTIONS,
        minions::FUNCTIONS,
        relay::FUNCTIONS,
    ],
    states: &[
        event::STATES,
        schedule::states::STATES,
        beacons::states::STATES,
        minions::STATES,
        relay::STATES,
        waiting::STATES,
    ],
};
