//! Peers that misbehave, against real nodes: each is cut off or ignored, and harms nobody else.
//!
//! A rogue holds the key of a node that enrolled as any other does, as whoever broke into that host would.

mod cas;
mod frames;
mod impostors;
mod minions;
mod peer;
mod strangers;
mod syndics;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use brine_pki::{Applicant, Authority, Credentials, Identity, NodeKey, PkiFolder};
use brine_proto::keys::{Application, KeyRecord};
use brine_proto::local::KeyState;
use brine_proto::wire::{Parcel, Precedent, Terms, Up, Wish};
use brine_proto::{Call, Job, JobId, Moment, Outcome, Return, Role, Work};
use serde_json::json;

use crate::fleet::Node;

const AT_ANY_TIME: Terms =
    Terms { deadline: Moment(u64::MAX), may_queue: true, wish: Wish::Start, precedent: Precedent::None };

/// Stops the node, once it has enrolled, and takes its key and certificate.
fn take_over(node: &Node) -> Credentials {
    node.wait_for_log("received a certificate");
    node.stop();
    credentials_of(node)
}

fn credentials_of(node: &Node) -> Credentials {
    let folder = PkiFolder::new(&node.pki_dir());
    let (key, trust) = (folder.key().unwrap().unwrap(), folder.trust().unwrap().unwrap());
    Credentials::new(key.into(), folder.certificate().unwrap().unwrap(), trust.into()).unwrap()
}

/// The same id, role, site and key, certified by a CA of the same name that is not the tree's.
fn under_foreign_ca(real: &Credentials) -> Credentials {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (certificate, key) = Authority::generate(now).unwrap();
    let authority = Authority::from_pem(&certificate, &key).unwrap();
    let issued = authority.issue(&accepted_record(real), now, Duration::from_secs(3600)).unwrap();
    Credentials::new(real.key.clone(), issued.into(), Arc::new(authority.trust().clone())).unwrap()
}

fn accepted_record(Credentials { identity, key, .. }: &Credentials) -> KeyRecord {
    let Identity { role, site, generation, .. } = identity.clone();
    KeyRecord {
        name: identity.key_name(),
        public_key: key.public_key().into(),
        state: Some(KeyState::Accepted),
        role,
        site,
        generation,
        was_accepted: true,
        was_relay: role.is_relay(),
        token: None,
        may_adopt: false,
        ca: 0,
    }
}

/// A minion's application, under a new key.
fn application(id: &str, site: &str) -> Up {
    let key = NodeKey::generate().unwrap();
    let application = Application {
        id: id.parse().unwrap(),
        role: Role::Minion,
        public_key: key.public_key().into(),
        asked_at: site.parse().unwrap(),
        move_from: None,
        token: None,
        predecessor: None,
        adoption: None,
    };
    Up::Apply(Applicant::sign(&application, &key).unwrap())
}

/// A job that no operator issued, which leaves the file `obeyed` in the node's folder.
fn forged_job(origin: &str, node: &Node) -> Parcel {
    let command = format!("touch {}", node.path("obeyed").display());
    let call = Call { function: "cmd.run".into(), args: vec![command.into()], kwargs: Default::default() };
    let (origin, work) = (origin.parse().unwrap(), Work::Single(call));
    Parcel::new(&Job { jid: unissued_jid(), origin, user: "root".into(), work })
}

fn unissued_jid() -> JobId {
    JobId::next(None, SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 3_600_000, 0)
}

fn returned(text: &str) -> Outcome {
    Outcome::Returned(Return::new(&text.into(), 0))
}

/// Issues a job that waits for minions that are away.
#[track_caller]
fn issue(relay: &Node, arguments: &str) -> JobId {
    let ran = relay.brine(&format!("exec --async --ttl 600 {arguments}")).succeeds();
    ran.stdout.split_whitespace().last().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_answers(relay: &Node, id: &str) {
    assert_eq!(relay.exec(&format!("{id} test.ping")), json!({ id: true }));
}
