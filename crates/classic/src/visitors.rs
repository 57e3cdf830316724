//! What the connections from one address share, so that it cannot take what all need.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::Semaphore;

/// One address's part of the budget for large requests.
pub(crate) const SHARE_KIB: u32 = 256 << 10;

/// Each connection holds one reference.
pub(crate) struct Visitor {
    pub address: IpAddr,
    pub share: Semaphore,
}

#[derive(Default)]
pub(crate) struct Visitors(Mutex<HashMap<IpAddr, Weak<Visitor>>>);

impl Visitors {
    pub fn at(&self, address: IpAddr) -> Arc<Visitor> {
        let mut visitors = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        visitors.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            if visitors.len() == visitors.capacity() {
                visitors.retain(|_, visitor| visitor.strong_count() > 0);
            }
            let visitor = Arc::new(Visitor { address, share: Semaphore::new(SHARE_KIB as usize) });
            visitors.insert(address, Arc::downgrade(&visitor));
            visitor
        })
    }
}
