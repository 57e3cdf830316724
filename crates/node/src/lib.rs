//! The daemon: it gives the relay and minion logic their sockets, disks and clock.
//!
//! Its tasks run on one thread, and whatever may block runs on another. The state of a relay
//! has one owner, the [`hub`]; that of a minion has one, the agent. Other tasks reach them by message.

mod access;
mod backoff;
mod clock;
mod daemon;
mod desk;
mod enrolment;
mod export;
mod gate;
mod hub;
mod huge_pages;
mod library;
pub mod logging;
mod lowstate;
mod memory;
mod metrics;
mod minion;
mod peers;
mod profile;
mod reactor;
mod returners;
mod runners;
mod schedule;
mod socket;
mod standing;
mod succession;
mod survey;
mod throttle;
mod whereabouts;

pub use access::eauth::pam::{HELPER as PAM_HELPER, answer as answer_for_pam};
pub use access::{Login, LoginError, Session};
pub use brine_classic::{
    LISTEN_BACKLOG as STOCK_LISTEN_BACKLOG, open_files_for as open_files_for_stock_minions,
};
pub use brine_quic::SOCKET_BUFFER_BYTES;
pub use brine_returners::takes_events;
pub use daemon::{
    Options, check, local_fingerprints, raise_open_file_limit, run, stand_by, stock_fingerprint,
};
pub use enrolment::key_argument;
pub use gate::{Front, Gate};
pub use hub::public_pem;
pub use huge_pages::{HugePages, keep_huge_pages};
pub use library::sources_by;
pub use minion::{MinionNode, module_settings};
pub use returners::Delivery;
pub use socket::{Responses, Visit, connect};
