//! Who is at the other end of the socket, by the kernel's word, and what room they get.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use nix::unistd::{Uid, User};

use super::{Client, Responses, Services};
use crate::clock;
use crate::throttle::Throttle;

/// Each user's requests, so that none of them can crowd out an operator.
pub struct Visitors<Name> {
    max_open: usize,
    rate: Throttle,
    present: Mutex<HashMap<Name, (Visit, Throttle)>>,
}

/// There is a clone for each open request.
pub type Visit = Arc<()>;

impl<Name: Eq + Hash> Visitors<Name> {
    pub fn new(max_open: usize, rate: Throttle) -> Self {
        Self { max_open, rate, present: Mutex::default() }
    }

    /// `None` if the user has made too many requests.
    pub fn admit(&self, user: Name) -> Option<Visit> {
        let (now, mut present) = (clock::now(), self.present.lock().unwrap_or_else(PoisonError::into_inner));
        present.retain(|_, (visit, rate)| Arc::strong_count(visit) > 1 || !rate.is_rested(now));
        let (visit, rate) = present.entry(user).or_insert_with(|| (Visit::default(), self.rate));
        (Arc::strong_count(visit) <= self.max_open && rate.allow(now)).then(|| visit.clone())
    }
}

impl Visitors<Uid> {
    pub fn of_socket() -> Self {
        Self::new(64, Throttle::new(50, 500))
    }

    /// Root and the node's own user have no limit.
    pub fn enter(&self, uid: Uid) -> Option<Visit> {
        if is_operator(uid) { Some(Visit::default()) } else { self.admit(uid) }
    }
}

/// With the rights of `publisher_acl`, which may be empty.
pub async fn identify(uid: Uid, services: &Services) -> (Client, Responses) {
    let (mut client, responses) = Client::new("root".into());
    // Root needs no look-up, which could wait for a directory server.
    if !uid.is_root() {
        let acl = services.acl();
        let look_up =
            move || User::from_uid(uid).ok().flatten().map(|user| (acl.rights_of(&user), user.name));
        let found = tokio::task::spawn_blocking(look_up).await.ok().flatten();
        let rights;
        (rights, client.user) = found.unwrap_or_else(|| (None, uid.to_string()));
        client.is_by_acl = !is_operator(uid);
        client.rights = client.is_by_acl.then(|| rights.unwrap_or_default().into());
    }
    (client, responses)
}

fn is_operator(uid: Uid) -> bool {
    uid.is_root() || uid == Uid::effective()
}
