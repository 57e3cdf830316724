//! The CA, enrolment, renewal, revocation and rotation.
//!
//! - Identity is read from a certificate that the pinned CA or a successor signed, never from a field of a message.
//! - No clock decides whether a link is allowed: revocation does. Dates only say when to renew.
//! - A node's key, the CA's key and token secrets never appear in a message or a log.

mod application;
mod authority;
mod files;
mod folder;
mod identity;
mod key;
mod registry;
mod revocations;
mod token;
mod trust;

pub use application::Applicant;
pub use authority::Authority;
pub use folder::{Credentials, PkiFolder};
pub use identity::Identity;
pub use key::{NodeKey, fingerprint, is_stock_key};
pub use registry::{Admission, Registry, Standing, member_of};
pub use revocations::Revocations;
pub use token::JoinToken;
pub use trust::{Ca, MAX_HISTORY_BYTES, Trust};
