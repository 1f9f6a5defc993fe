//! The library on a real control plane.
//!
//! Tests share one. To show that something does not happen, a test waits for a later claim to go
//! through the same provisioner, and then counts calls.

mod attaching;
mod backend;
mod cleanup;
mod conformance;
mod crashes;
mod dead_tasks;
mod deleting;
mod election;
mod embedding;
mod fairness;
mod fixture;
mod held_up;
mod journal_faults;
mod metrics;
mod neighbours;
mod provisioning;
mod reads;
mod refreshing;
mod reservations;
mod resizing;
mod restores;
mod retries;
mod secrets;
mod sources;
mod stale_attachments;
mod topology;
mod unfinished;
