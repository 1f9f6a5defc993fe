//! What every role stands on. It knows no role.
//!
//! A role plugs in through a [`RoleBuilder`]. It subscribes to the watches and keeps summaries of
//! its own. In each term it starts [`Reconciler`]s, whose [`Job`]s the runtime queues, runs, retries
//! and reports on.

mod backend;
mod failure;
mod fingerprint;
pub(crate) mod gate;
mod handles;
mod identity;
mod job;
mod labels;
mod lookup;
mod own_node;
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

pub(crate) use backend::{Backend, Erased};
pub(crate) use failure::{Failure, Reason};
pub(crate) use fingerprint::{Fingerprint, is_within, overlap, server};
pub(crate) use handles::Runtime;
pub(crate) use identity::Identity;
pub(crate) use job::{Job, until};
pub(crate) use labels::{Labels, expand_topologies};
pub(crate) use lookup::{class_name, read_secret};
pub(crate) use own_node::OwnNode;
pub(crate) use progress::Dependency;
pub(crate) use reconciler::{Inbox, Reconciler, Work};
pub(crate) use reporter::{Operation, Reporter};
pub(crate) use role::{Installed, RoleBuilder};
pub(crate) use stores::{Registration, Stores, attached_volume, attachment_key};
pub(crate) use tasks::{TaskDied, Tasks};
pub(crate) use terms::Terms;
pub(crate) use watches::{LeanAttachment, LeanClaim, LeanVolume, Watches};
