//! What every role stands on. It knows no role.
//!
//! A role plugs in through a [`RoleBuilder`]. It subscribes to the watches and keeps summaries of
//! its own. In each term it starts [`Reconciler`]s, whose [`Job`]s the runtime queues, runs, retries
//! and reports on.

mod backend;
mod failure;
mod fingerprint;
pub mod gate;
mod handles;
mod identity;
mod job;
mod labels;
mod lookup;
mod progress;
mod reconciler;
mod reporter;
mod role;
mod stores;
mod tasks;
mod terms;
mod watches;
mod worker;
mod workers;

pub use backend::{Backend, Erased};
pub use failure::{Failure, Reason};
pub use fingerprint::{Fingerprint, is_within, server};
pub use handles::Runtime;
pub use identity::Identity;
pub use job::Job;
pub use labels::{Labels, expand_topologies};
pub use lookup::class_name;
pub use progress::Dependency;
pub use reconciler::{Inbox, Reconciler, Work};
pub use reporter::{Operation, Reporter};
pub use role::{Installed, RoleBuilder};
pub use stores::{Registration, Stores, attached_volume, attachment_key};
pub use tasks::{TaskDied, Tasks};
pub use terms::Terms;
pub use watches::{LeanAttachment, LeanClaim, LeanVolume, Watches};
