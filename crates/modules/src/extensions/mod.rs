//! Users' own Python, and the Salt that `salt_fallback` names.
//!
//! Python starts only when a file that may hold the wanted function has been found, and never in a rehearsal or
//! on the daemon's event loop.

mod beacons;
mod callbacks;
mod files;
pub mod grains;
mod lookup;
pub mod pillar;
mod render;
pub mod returners;
mod runners;
mod saltutil;
mod session;
mod shared;
pub mod states;
pub mod sync;

use brine_proto::{Call, Job, JobId, Work};
use brine_value::Map;

pub use self::beacons::PythonBeacon;
pub use self::lookup::Extension;
pub use self::runners::{may_have_runner, run_runner, runner_docs};
pub use self::session::Session;
pub use self::shared::Shared;
use crate::function::{Context, Subject};
use crate::{Host, JobControl};

pub const SUBJECT: Subject =
    Subject { title: "Python extensions", functions: &[saltutil::FUNCTIONS], states: &[saltutil::STATES] };

/// The kinds of extension that we run.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Kind {
    Beacons,
    Grains,
    Modules,
    Pillar,
    Returners,
    Runners,
    States,
    Utils,
}

impl Kind {
    /// With an underscore before it, its folder in the file roots.
    pub fn name(self) -> &'static str {
        match self {
            Self::Beacons => "beacons",
            Self::Grains => "grains",
            Self::Modules => "modules",
            Self::Pillar => "pillar",
            Self::Returners => "returners",
            Self::Runners => "runners",
            Self::States => "states",
            Self::Utils => "utils",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        use Kind::*;
        [Beacons, Grains, Modules, Pillar, Returners, Runners, States, Utils]
            .into_iter()
            .find(|it| it.name() == name)
    }

    /// The setting that lists further folders of them.
    fn folders_setting(self) -> String {
        match self {
            Self::Modules | Self::Returners | Self::Runners => {
                format!("{}_dirs", self.name().trim_end_matches('s'))
            }
            _ => format!("{}_dirs", self.name()),
        }
    }
}

/// For work that the node does of its own accord.
fn outside_a_job<T>(host: &Host, purpose: &str, work: impl FnOnce(&mut Context) -> T) -> T {
    let call = Call { function: purpose.into(), args: Vec::new(), kwargs: Map::new() };
    let origin = host.settings().id.clone();
    let job = Job { jid: JobId::next(None, 0, 0), origin, user: String::new(), work: Work::Single(call) };
    work(&mut Context::new(host, &job, &JobControl::default()))
}
