//! A throwaway Kubernetes control plane on loopback, and what tests need to drive it.
//!
//! A [`ControlPlane`] is real etcd, kube-apiserver, kube-controller-manager and kube-scheduler,
//! with no kubelet. A [`Sandbox`] is one test's namespace on it, and a [`Replica`] is a
//! provisioner process. Everything ends when it is dropped, or when this process dies.
//!
//! Apart from starting the control plane, failures panic: they are a test's failures.

mod control_plane;
mod kind;
mod metrics;
mod objects;
mod process;
mod proxy;
mod replica;
mod sandbox;
mod snapshots;
mod stock;
mod tools;
mod wait;

pub use control_plane::{ControlPlane, EtcdSnapshot};
pub use kind::Kind;
pub use metrics::{Metrics, http_get};
pub use objects::{merged, text};
pub use process::{Process, Scratch, built_program, free_port};
pub use proxy::{Link, Proxy};
pub use replica::Replica;
pub use sandbox::Sandbox;
pub use snapshots::{SnapshotController, restore_of};
pub use stock::{Stock, StockPod};
pub use tools::Tools;
pub use wait::{eventually, until};
