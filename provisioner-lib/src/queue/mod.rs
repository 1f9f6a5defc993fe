//! The work queue, which knows no role and no kind of object.
//!
//! kube's `Controller` forgets deleted objects and lets any update cut a backoff short. Here a job
//! outlives its object, and runs early only when it is woken on purpose.

mod jobs;
mod locks;
mod next;
#[cfg(test)]
mod tests;

pub use jobs::{Key, Needs, Queue, Run, Standing};
pub use locks::{Access, Lock, Locks};
pub use next::Next;
