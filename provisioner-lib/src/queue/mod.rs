//! The work queue, which knows no role and no kind of object.
//!
//! kube's `Controller` forgets deleted objects and lets any update cut a backoff short. Here a job
//! outlives its object, and runs early only when it is woken on purpose.

mod jobs;
mod locks;
mod next;
#[cfg(test)]
mod tests;

pub(crate) use jobs::{Key, Needs, Queue, Run, Standing};
pub(crate) use locks::{Access, Lock, Locks};
pub(crate) use next::Next;
