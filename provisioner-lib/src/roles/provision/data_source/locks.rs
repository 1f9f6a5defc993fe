//! A lock for each source, so that a write that hangs holds up only the copies of that one.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{Mutex as Lock, OwnedMutexGuard};

use super::source::Source;
use crate::trail::{self, Delay};

#[derive(Default)]
pub(crate) struct SourceLocks(Mutex<HashMap<Source, Weak<Lock<()>>>>);

impl SourceLocks {
    /// Held to put the finalizer on, and to decide that it can come off.
    pub(crate) async fn lock(&self, source: &Source) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(source).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(source.clone(), Arc::downgrade(&lock));
            lock
        };
        let text = format!("the API server has yet to set the finalizer of {source}");
        let _waiting = trail::waiting(move || (Delay::Trouble, text.clone()));
        lock.lock_owned().await
    }
}
