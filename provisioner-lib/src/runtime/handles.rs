//! What outlasts a term.

use std::sync::Arc;

use super::{
    backend::Backend, identity::Identity, reporter::Reporter, stores::Stores, workers::Workers,
};
use crate::{Capabilities, Options, cluster::Cluster, queue::Locks};

pub(crate) struct Runtime {
    pub identity: Identity,
    pub options: Options,
    pub capabilities: Capabilities,
    pub backend: Backend,
    pub cluster: Cluster,
    pub reporter: Reporter,
    pub stores: Stores,
    /// By the name of the PV.
    pub locks: Locks,
    pub workers: Arc<Workers>,
}
