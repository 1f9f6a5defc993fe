//! A framework for Kubernetes external volume provisioners.
//!
//! Implement the three methods of [`Provisioner`] for your storage and hand it to a
//! [`Controller`], which watches claims, works out topology, writes PVs and events, retries,
//! elects a leader and serves metrics. It journals each request before the backend sees it, so a
//! crash neither leaks nor duplicates a volume.
//!
//! ```no_run
//! use provisioner_lib::{
//!     Abandoned, Controller, Error, ProvisionRequest, ProvisionedVolume, Provisioner, Volume,
//!     k8s_openapi::api::core::v1::NFSVolumeSource, shutdown_signal,
//! };
//!
//! /// Gives every claim the same export, so there is never anything to remove.
//! struct SharedExport;
//!
//! impl Provisioner for SharedExport {
//!     async fn provision(&self, _: &ProvisionRequest) -> Result<Volume, Error> {
//!         let (server, path) = ("filer".into(), "/shared".into());
//!         Ok(Volume::new(NFSVolumeSource { server, path, read_only: None }))
//!     }
//!
//!     async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> {
//!         Ok(())
//!     }
//!
//!     async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> {
//!         Ok(Abandoned::Absent)
//!     }
//! }
//!
//! # async fn run() -> Result<(), provisioner_lib::RunError> {
//! Controller::builder("example.com/shared", SharedExport)
//!     .metrics_port(8080)
//!     .run(shutdown_signal())
//!     .await
//! # }
//! ```
//!
//! [`Options`] holds the common flags, and [`cloud`] has helpers that keep a burst of claims from
//! throttling a cloud account. [`parameters`] reads a class, and [`commands`] has a `main` and the
//! operator's subcommands. [`testing`] makes requests for a backend's unit tests.
//!
//! # Features
//!
//! - `k8s-latest` (default) selects the newest Kubernetes version of `k8s_openapi`.
//! - `aws` adds the module `aws`: credentials, error classes and paced calls, with no service SDK.
//! - `aws-commands` adds what the subcommands of the EBS and FSx provisioners need beyond that.
//!
//! # Other crates' versions
//!
//! The crates whose types appear in this API are re-exported, so that you need not depend on them.
//! A release that moves to an incompatible version of one, such as [`kube`] or [`k8s_openapi`], is
//! itself incompatible by Cargo's rules. To choose a Kubernetes version yourself, turn `k8s-latest`
//! off and turn on one of `k8s_openapi`'s version features in your program.

#![cfg_attr(docsrs, feature(doc_cfg))]
// So that `pub` marks what is released.
#![warn(unreachable_pub)]

#[cfg(feature = "aws")]
pub mod aws;
mod backoff;
pub mod cloud;
mod cluster;
pub mod commands;
mod controller;
mod election;
mod finding;
mod flag_clashes;
mod journal;
mod keys;
mod logging;
mod metrics;
mod options;
pub mod parameters;
mod provisioner;
pub mod quantity;
mod queue;
mod role;
mod roles;
mod runtime;
mod shutdown;
pub mod testing;
mod text;
mod trail;
mod turns;

pub use controller::{Builder, Controller, Handle, RunError};
pub use logging::{LogFormat, LogOptions};
pub use metrics::Server as MetricsServer;
pub use options::{BooleanFlag, Options, parse_duration, parse_interval};
pub use provisioner::{
    Abandoned, Attachment, AttributesClass, Capabilities, Checkpoint, Claim, Class, Classify,
    Clearance, DataSource, Error, ErrorKind, Node, Place, Provenance, ProvisionRequest,
    ProvisionedVolume, Provisioner, ReclaimPolicy, Resize, ResizeProgress, Resized, Secret,
    Snapshot, SnapshotRequest, StoredSnapshot, Topology, Verdict, Volume, VolumeMode, VolumeSource,
};
pub use role::Role;
pub use shutdown::shutdown_signal;
// The crates whose types appear in this one's API.
pub use {clap, k8s_openapi, kube, prometheus, serde, tracing};
