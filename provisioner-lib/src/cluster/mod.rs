//! The Kubernetes API server: requests, watches, what is kept of them, and events.

mod client;
mod connect;
mod events;
pub(crate) mod kinds;
mod lean;
mod permissions;
mod rewind;
mod shared_reads;
mod store;
mod watch;

pub(crate) use client::{
    ApiError, Cluster, FIELD_MANAGER, Object, annotation, has_finalizer, retry_on_conflict,
    unless_gone,
};
pub(crate) use connect::{home_namespace, load_config};
pub(crate) use events::{Events, Severity, Subject};
pub(crate) use lean::Lean;
pub(crate) use permissions::Permission;
pub(crate) use rewind::version;
pub(crate) use shared_reads::SharedReads;
pub(crate) use store::{Before, Change, Loaded, Store};
pub(crate) use watch::Unserved;
