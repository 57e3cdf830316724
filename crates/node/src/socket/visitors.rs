//! Who is at the other end of the socket, by the kernel's word, and what room they get.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use nix::unistd::{Uid, User};

use super::{Client, Responses, Services};
use crate::clock;
use crate::throttle::Throttle;

/// For each user but root and the node's own, so that none of them can crowd out an operator.
const MAX_OPEN_REQUESTS: usize = 64;
const RATE: Throttle = Throttle::new(50, 500);

#[derive(Default)]
pub struct Visitors(Mutex<HashMap<Uid, (Visit, Throttle)>>);

/// There is a clone for each open request.
type Visit = Arc<()>;

impl Visitors {
    /// `None` if the user has made too many requests.
    pub fn enter(&self, uid: Uid) -> Option<Visit> {
        if is_operator(uid) {
            return Some(Visit::default());
        }
        let (now, mut by_uid) = (clock::now(), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        by_uid.retain(|_, (visit, rate)| Arc::strong_count(visit) > 1 || !rate.is_rested(now));
        let (visit, rate) = by_uid.entry(uid).or_insert_with(|| (Visit::default(), RATE));
        (Arc::strong_count(visit) <= MAX_OPEN_REQUESTS && rate.allow(now)).then(|| visit.clone())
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
