//! Who is at the other end of the socket, by the kernel's word, and what room they get.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brine_topology::Config;
use nix::unistd::{Uid, User};

use super::{Client, Responses, Services};
use crate::access::{Acl, audit};
use crate::clock;
use crate::throttle::Throttle;

/// For each user but root and the node's own, so that none of them can crowd out an operator.
const MAX_OPEN_REQUESTS: usize = 64;
const RATE: Throttle = Throttle::new(50, 500);

#[derive(Default)]
pub struct Visitors(Mutex<State>);

#[derive(Default)]
struct State {
    acl: Arc<Acl>,
    by_uid: HashMap<Uid, (Visit, Throttle)>,
}

/// There is a clone for each open request.
type Visit = Arc<()>;

impl Visitors {
    /// Says whether other users may come at all. A config is checked before it gets here.
    pub fn reconfigure(&self, config: &Config) -> bool {
        let acl = Acl::read(config).unwrap_or_default();
        let is_open = acl.admits_others();
        self.state().acl = acl.into();
        is_open
    }

    /// With no client, the responses hold the refusal.
    pub async fn receive(&self, uid: Uid, services: &Services) -> (Option<Client>, Responses, Option<Visit>) {
        let (mut client, responses) = Client::new("root".into());
        // Root needs no look-up, which could wait for a directory server.
        if uid.is_root() {
            return (Some(client), responses, None);
        }
        let is_owner = uid == Uid::effective();
        let visit = if is_owner { None } else { self.enter(uid) };
        if !is_owner && visit.is_none() {
            client.fail("this user has made too many requests; try again");
            return (None, responses, None);
        }
        let acl = self.state().acl.clone();
        let look_up =
            move || User::from_uid(uid).ok().flatten().map(|user| (acl.rights_of(&user), user.name));
        let found = tokio::task::spawn_blocking(look_up).await.ok().flatten();
        let rights;
        (rights, client.user) = found.unwrap_or_else(|| (None, uid.to_string()));
        if !is_owner && rights.is_none() {
            client.fail(audit::refusal(&services.config(), &client, "any request"));
            return (None, responses, visit);
        }
        client.rights = rights.filter(|_| !is_owner).map(Arc::new);
        client.is_by_acl = !is_owner;
        (Some(client), responses, visit)
    }

    fn enter(&self, uid: Uid) -> Option<Visit> {
        let (now, by_uid) = (clock::now(), &mut self.state().by_uid);
        by_uid.retain(|_, (visit, rate)| Arc::strong_count(visit) > 1 || !rate.is_rested(now));
        let (visit, rate) = by_uid.entry(uid).or_insert_with(|| (Visit::default(), RATE));
        (Arc::strong_count(visit) <= MAX_OPEN_REQUESTS && rate.allow(now)).then(|| visit.clone())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
