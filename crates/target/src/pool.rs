use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Index;
use std::sync::Arc;

/// Keeps one copy of each distinct value, for as long as anything holds a [`Handle`] to it.
#[derive(Debug)]
pub(crate) struct Pool<T> {
    slots: Vec<Option<Slot<T>>>,
    handles: HashMap<Arc<T>, Handle>,
    vacant: Vec<Handle>,
}

/// Half the size of a pointer, which counts when a million minions hold seventy each.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Handle(u32);

#[derive(Debug)]
struct Slot<T> {
    value: Arc<T>,
    holders: usize,
}

const RELEASED: &str = "a handle is not used after its release";

impl<T: Eq + Hash> Pool<T> {
    /// Each call must be paired with one [`Self::release`].
    pub fn intern(&mut self, value: T) -> Handle {
        if let Some(&handle) = self.handles.get(&value) {
            self.slots[handle.0 as usize].as_mut().expect(RELEASED).holders += 1;
            return handle;
        }
        let handle = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            Handle(u32::try_from(self.slots.len() - 1).expect("memory runs out before 2^32 values"))
        });
        let value = Arc::new(value);
        self.handles.insert(Arc::clone(&value), handle);
        self.slots[handle.0 as usize] = Some(Slot { value, holders: 1 });
        handle
    }

    pub fn release(&mut self, handle: Handle) {
        let place = &mut self.slots[handle.0 as usize];
        let slot = place.as_mut().expect(RELEASED);
        slot.holders -= 1;
        if slot.holders == 0 {
            self.handles.remove(&slot.value);
            *place = None;
            self.vacant.push(handle);
        }
    }

    pub fn is_shared(&self, handle: Handle) -> bool {
        self.slots[handle.0 as usize].as_ref().expect(RELEASED).holders > 1
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.handles.len()
    }
}

impl<T> Index<Handle> for Pool<T> {
    type Output = T;

    fn index(&self, handle: Handle) -> &T {
        &self.slots[handle.0 as usize].as_ref().expect(RELEASED).value
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), handles: HashMap::new(), vacant: Vec::new() }
    }
}
