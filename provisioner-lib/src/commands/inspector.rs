//! The backend as the subcommands see it.

use std::time::SystemTime;

use crate::{
    AttributesClass, Error, Options, ProvisionRequest, Secret, SnapshotRequest, finding::Finding,
};

/// What the subcommands need to know of a backend.
pub trait Inspector {
    /// The provisioner's name, unless `--provisioner-name` gives another.
    fn default_name(&self) -> &str;

    /// Further names whose classes it serves under its default name.
    fn additional_names(&self) -> &[&str] {
        &[]
    }

    /// Says what would be made for a request, a fact to a line, or why nothing would. It calls
    /// nothing. The request has no node, and what the backend reports on it is printed too.
    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error>;

    /// The same for a snapshot class, whose request names no volume. `None` if the backend takes no
    /// such snapshots.
    fn preview_snapshot(&self, request: &SnapshotRequest) -> Option<Result<Vec<String>, Error>> {
        let _ = request;
        None
    }

    /// The same for a VolumeAttributesClass. `None` if the backend takes none.
    fn preview_attributes(&self, class: &AttributesClass) -> Option<Result<Vec<String>, Error>> {
        let _ = class;
        None
    }

    /// For `check --aws`: tries the account that a class's secret leads to, or else the process's
    /// own, without changing anything in it.
    fn probe_account(
        &self,
        secret: Option<&Secret>,
    ) -> impl Future<Output = Result<Vec<Finding>, Error>> {
        let _ = secret;
        async { Err("this provisioner cannot try its backend".into()) }
    }

    /// The same for what a request needs of its account, such as a key or a network.
    fn probe_class(
        &self,
        request: &ProvisionRequest,
    ) -> impl Future<Output = Result<Vec<Finding>, Error>> {
        let _ = request;
        async { Ok(Vec::new()) }
    }

    /// Lists the storage that this provisioner may have made.
    fn list(&self) -> impl Future<Output = Result<Listing, Error>>;

    /// The same in the account that a class's secret leads to.
    fn list_with(&self, secret: &Secret) -> impl Future<Output = Result<Listing, Error>> {
        let _ = secret;
        async { Err("this provisioner lists only its own account".into()) }
    }
}

/// The storage that exists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Every piece, whether or not a PV names it.
    pub storage: Vec<Storage>,
    /// Every snapshot, whether or not a content names it.
    pub snapshots: Vec<Storage>,
    /// What the reader must know, above all if some of it may be another cluster's.
    pub caveats: Vec<String>,
}

/// One piece of storage.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Storage {
    /// Its CSI handle or path.
    pub id: String,
    /// The name of the PV that it was made for, or of a snapshot's [request](SnapshotRequest::name).
    pub volume_name: Option<String>,
    /// The claim that it was made for, as `NAMESPACE/NAME`.
    pub claim: Option<String>,
    /// Its size.
    pub bytes: Option<u64>,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// Whether a machine has it attached.
    pub is_attached: bool,
}

pub(super) fn name<'a>(options: &'a Options, inspector: &'a impl Inspector) -> &'a str {
    options.provisioner_name.as_deref().unwrap_or(inspector.default_name())
}

/// Whether the program serves a StorageClass or PV that gives this provisioner.
pub(super) fn serves(options: &Options, inspector: &impl Inspector, provisioner: &str) -> bool {
    let name = name(options, inspector);
    provisioner == name
        || name == inspector.default_name() && inspector.additional_names().contains(&provisioner)
}
