//! The Kubernetes API server: requests, watches, what is kept of them, and events.

mod client;
mod connect;
mod events;
mod lean;
mod permissions;
mod rewind;
mod store;
mod watch;

pub use client::{
    ApiError, Cluster, FIELD_MANAGER, Object, annotation, has_finalizer, retry_on_conflict,
    unless_gone,
};
pub use connect::{home_namespace, load_config};
pub use events::{Events, Severity, Subject};
pub use lean::Lean;
pub use permissions::Permission;
pub use rewind::version;
pub use store::{Before, Change, Loaded, Store};
