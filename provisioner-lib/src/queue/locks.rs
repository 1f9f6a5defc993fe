//! One operation on a volume at a time, whichever queue it comes from.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Exclusive,
    /// Beside other shared holders, even while an exclusive one waits.
    Shared,
    /// Exclusive, but given up as soon as another wants the lock.
    Yielding,
    /// Likewise, but not for a yielding job, which is less urgent still.
    Interruptible,
}

#[derive(Clone, Debug)]
pub(crate) struct Lock {
    pub name: Arc<str>,
    pub access: Access,
}

struct Held {
    access: Access,
    holders: usize,
    /// The operation that took it first.
    by: &'static str,
    wanted: CancellationToken,
    on_release: Vec<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Default)]
pub(crate) struct Locks(Arc<Mutex<HashMap<Arc<str>, Held>>>);

pub(crate) struct Guard {
    locks: Locks,
    name: Arc<str>,
    /// Fires when a yielding or interruptible holder must stop.
    pub wanted: CancellationToken,
}

impl Locks {
    /// Takes the lock, or else names its holder and calls `on_release` once it is free.
    pub(crate) fn take(
        &self,
        Lock { name, access }: &Lock,
        by: &'static str,
        on_release: impl FnOnce() + Send + 'static,
    ) -> Result<Guard, &'static str> {
        let mut locks = self.0.lock();
        let held = locks.entry(name.clone()).or_insert_with(|| Held {
            access: *access,
            holders: 0,
            by,
            wanted: CancellationToken::new(),
            on_release: Vec::new(),
        });
        if held.holders == 0 || [held.access, *access] == [Access::Shared; 2] {
            held.holders += 1;
            return Ok(Guard {
                locks: self.clone(),
                name: name.clone(),
                wanted: held.wanted.clone(),
            });
        }
        let is_urgent = *access != Access::Yielding;
        if is_urgent && matches!(held.access, Access::Yielding | Access::Interruptible) {
            held.wanted.cancel();
        }
        held.on_release.push(Box::new(on_release));
        Err(held.by)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut locks = self.locks.0.lock();
        let is_last = locks.get_mut(&self.name).is_some_and(|held| {
            held.holders -= 1;
            held.holders == 0
        });
        let released = is_last.then(|| locks.remove(&self.name)).flatten();
        drop(locks);
        released.into_iter().flat_map(|held| held.on_release).for_each(|call| call());
    }
}
