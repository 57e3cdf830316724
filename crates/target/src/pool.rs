use std::hash::{BuildHasher, RandomState};
use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

/// Keeps one item for each distinct key, for as long as anything holds a [`Handle`] to it.
#[derive(Debug)]
pub(crate) struct Pool<T> {
    slots: Vec<Option<Slot<T>>>,
    handles: HashTable<Handle>,
    vacant: Vec<Handle>,
    hasher: RandomState,
}

pub(crate) trait Keyed {
    fn key(&self) -> &[u8];
}

/// Half the size of a pointer, which counts when a million minions hold dozens each.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Handle(u32);

#[derive(Debug)]
struct Slot<T> {
    item: T,
    holders: u32,
    /// Kept, so that the table can grow without reading every key again.
    hash: u32,
}

const RELEASED: &str = "a handle is not used after its release";

impl<T: Keyed> Pool<T> {
    /// `make` gives the item of a new key. Each call must be paired with one [`Self::release`].
    pub fn intern(&mut self, key: &[u8], make: impl FnOnce() -> T) -> Handle {
        let hash = self.hasher.hash_one(key) as u32;
        if let Some(&handle) = self.handles.find(widen(hash), |&handle| self[handle].key() == key) {
            self.hold(handle);
            return handle;
        }
        let handle = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            Handle(u32::try_from(self.slots.len() - 1).expect("memory runs out before 2^32 items"))
        });
        self.slots[handle.index()] = Some(Slot { item: make(), holders: 1, hash });
        let hash_of = |handle: &Handle| widen(self.slots[handle.index()].as_ref().expect(RELEASED).hash);
        self.handles.insert_unique(widen(hash), handle, hash_of);
        handle
    }

    /// As [`Self::intern`], for an item that is at hand.
    pub fn hold(&mut self, handle: Handle) {
        let holders = &mut self.slots[handle.index()].as_mut().expect(RELEASED).holders;
        *holders = holders.checked_add(1).expect("memory runs out before 2^32 holders");
    }

    pub fn release(&mut self, handle: Handle) {
        let place = &mut self.slots[handle.index()];
        let slot = place.as_mut().expect(RELEASED);
        slot.holders -= 1;
        if slot.holders == 0 {
            self.handles.find_entry(widen(slot.hash), |&other| other == handle).expect(RELEASED).remove();
            *place = None;
            self.vacant.push(handle);
        }
    }

    pub fn is_shared(&self, handle: Handle) -> bool {
        self.slots[handle.index()].as_ref().expect(RELEASED).holders > 1
    }

    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten().map(|slot| &slot.item)
    }

    /// Room for a note on each item, at its [`Handle::index`].
    pub fn notes<N>(&self) -> Vec<Option<N>> {
        self.slots.iter().map(|_| None).collect()
    }
}

/// The table looks at both ends of a hash.
fn widen(hash: u32) -> u64 {
    (u64::from(hash) << 32) | u64::from(hash)
}

impl Handle {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl<T> Index<Handle> for Pool<T> {
    type Output = T;

    fn index(&self, handle: Handle) -> &T {
        &self.slots[handle.index()].as_ref().expect(RELEASED).item
    }
}

/// The item's key must stay as it is.
impl<T> IndexMut<Handle> for Pool<T> {
    fn index_mut(&mut self, handle: Handle) -> &mut T {
        &mut self.slots[handle.index()].as_mut().expect(RELEASED).item
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), handles: HashTable::new(), vacant: Vec::new(), hasher: RandomState::new() }
    }
}
