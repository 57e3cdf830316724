//! A CA, keys and applicants.

use std::time::Duration;

use brine_pki::{Applicant, Authority, NodeKey};
use brine_proto::keys::{Application, Generation, KeyName, KeyRecord};
use brine_proto::local::KeyState;
use brine_proto::{Role, SitePath};

pub const NOW: u64 = 1_800_000_000;
pub const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub fn authority() -> Authority {
    let (certificate, key) = Authority::generate(NOW).unwrap();
    Authority::from_pem(&certificate, &key).unwrap()
}

pub fn key() -> NodeKey {
    NodeKey::generate().unwrap()
}

pub fn site(path: &str) -> SitePath {
    path.parse().unwrap()
}

/// An accepted key.
pub fn record(id: &str, role: Role, path: &str, key: &NodeKey) -> KeyRecord {
    KeyRecord {
        name: KeyName { id: id.parse().unwrap(), key: key.fingerprint() },
        public_key: key.public_key().into(),
        state: Some(KeyState::Accepted),
        role,
        site: site(path),
        generation: Generation::default(),
        was_accepted: true,
        was_relay: role.is_relay(),
        token: None,
        may_adopt: false,
        ca: 0,
    }
}

pub fn application(id: &str, key: &NodeKey) -> Application {
    let (id, public_key) = (id.parse().unwrap(), key.public_key().into());
    Application {
        id,
        role: Role::Minion,
        public_key,
        asked_at: site("top"),
        move_from: None,
        token: None,
        predecessor: None,
        adoption: None,
    }
}

/// With a key of its own.
pub fn applicant(id: &str) -> Applicant {
    let key = key();
    Applicant::verify(&Applicant::sign(&application(id, &key), &key).unwrap()).unwrap()
}
