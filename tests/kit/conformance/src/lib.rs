//! Checks a provisioner built on `provisioner-lib` against the backend's contract.
//!
//! The program is run as it ships, on a throwaway control plane. An admission policy refuses the
//! write that follows a backend call, and the process is then killed: so each call is repeated
//! after a real crash, at the worst moment, without a hook in the program. The kit learns what the
//! program does from its `/status` and `/metrics`, and tests each role that it has.
//!
//! ```no_run
//! # async fn test() {
//! use std::{fs, process::Command};
//!
//! let program = || {
//!     let mut command = Command::new("target/debug/my-provisioner");
//!     command.arg("--root=/tmp/volumes");
//!     command
//! };
//! let storage = async || {
//!     let entries = fs::read_dir("/tmp/volumes").unwrap();
//!     entries.map(|entry| entry.unwrap().path().display().to_string()).collect()
//! };
//! provisioner_conformance::Conformance::new("example.com/mine", program)
//!     .run(storage)
//!     .await
//!     .unwrap();
//! # }
//! ```

mod bench;
mod block;
mod cluster;
mod journal;
mod pv;
mod scenarios;
mod storage;

use std::{collections::BTreeMap, fmt, process::Command, time::Duration};

use bench::Bench;
pub use cluster::Cluster;
pub use scenarios::Scenario;
use storage::Data;

/// A provisioner, and what it needs in order to make a volume.
#[must_use]
pub struct Conformance<'a> {
    provisioner: String,
    program: Box<dyn Fn() -> Command + 'a>,
    parameters: BTreeMap<String, String>,
    size: String,
    node_labels: BTreeMap<String, String>,
    csi_driver: Option<String>,
    node_id: Option<String>,
    attributes: BTreeMap<String, String>,
    data: Option<Box<dyn Data + 'a>>,
    cluster: Option<Cluster>,
    only: Option<Scenario>,
    skipped: Vec<Scenario>,
    patience: Duration,
}

impl<'a> Conformance<'a> {
    /// `program` must take the library's common flags, which are added to it, and answer to the
    /// name `provisioner`.
    pub fn new(provisioner: impl Into<String>, program: impl Fn() -> Command + 'a) -> Self {
        Self {
            provisioner: provisioner.into(),
            program: Box::new(program),
            parameters: BTreeMap::new(),
            size: "1Gi".into(),
            node_labels: BTreeMap::new(),
            csi_driver: None,
            node_id: None,
            attributes: BTreeMap::new(),
            data: None,
            cluster: None,
            only: None,
            skipped: Vec::new(),
            patience: Duration::from_secs(180),
        }
    }

    /// Adds a parameter to the StorageClass.
    pub fn parameter(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.insert(key.into(), value.into());
        self
    }

    /// The size of each claim: 1Gi unless set.
    pub fn size(mut self, size: impl Into<String>) -> Self {
        self.size = size.into();
        self
    }

    /// Adds a label to the node that every claim selects.
    pub fn node_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.node_labels.insert(key.into(), value.into());
        self
    }

    /// Registers a CSI driver on that node, with those labels as its topology.
    pub fn csi_driver(mut self, name: impl Into<String>) -> Self {
        self.csi_driver = Some(name.into());
        self
    }

    /// The id of a machine that volumes can be attached to. Without it the kit makes one up.
    pub fn node_id(mut self, id: impl Into<String>) -> Self {
        self.node_id = Some(id.into());
        self
    }

    /// Adds a parameter to the VolumeAttributesClass that volumes are changed to. A backend that
    /// modifies volumes needs at least one.
    pub fn attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    /// Lets the kit see data being lost. `write(id, text)` keeps a text in the storage with this id, as
    /// [`run`](Self::run)'s listing has it, and `read(id)` returns the text if it is still there.
    pub fn data(
        mut self,
        write: impl AsyncFn(&str, &str) + 'a,
        read: impl AsyncFn(&str) -> Option<String> + 'a,
    ) -> Self {
        self.data = Some(Box::new((write, read)));
        self
    }

    /// Runs on a cluster that the test has started, and may use meanwhile. Each serves one run.
    pub fn cluster(mut self, cluster: &Cluster) -> Self {
        self.cluster = Some(cluster.clone());
        self
    }

    /// Runs only this scenario, as while you mend what it has found. It fails if the program lacks
    /// the scenario's role.
    pub fn only(mut self, scenario: Scenario) -> Self {
        self.only = Some(scenario);
        self
    }

    /// Leaves out a scenario that this test cannot play, as when it has no machine to attach to.
    /// Otherwise a role that the program has and the kit cannot test is a failure.
    pub fn skip(mut self, scenario: Scenario) -> Self {
        self.skipped.push(scenario);
        self
    }

    /// How long one step may take: three minutes unless set. It must exceed the backend's
    /// visibility lag.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs every scenario, and stops at the first that fails.
    ///
    /// `storage` lists the ids of all storage that exists. What it lists at the start is ignored,
    /// but must be left alone. A failed run may leave storage behind.
    ///
    /// # Panics
    /// If the control plane or the program cannot be started.
    pub async fn run(self, storage: impl AsyncFn() -> Vec<String>) -> Result<(), Violation> {
        let cluster = match &self.cluster {
            Some(cluster) => cluster.clone(),
            None => Cluster::start().await,
        };
        let is_chosen = |it: &Scenario| {
            cluster.plays(*it)
                && self.only.is_none_or(|only| only == *it)
                && !self.skipped.contains(it)
        };
        let mut bench = Bench::new(&self, &cluster, &storage).await;
        let rule = "its `/status` must show that it provisions, or the kit cannot tell which roles to test";
        bench.ensure(bench.does("provision"), rule).await?;
        for scenario in Scenario::all().filter(is_chosen) {
            let operation = scenario.operation();
            if bench.does(operation) {
                scenario.run(&mut bench).await?;
            } else {
                let rule = format!("{scenario:?} cannot be played, since it does not {operation}");
                bench.ensure(self.only.is_none(), &rule).await?;
            }
        }
        Ok(())
    }
}

/// A rule that the provisioner broke.
pub struct Violation(String);

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// As `Display`, so that `unwrap` prints something readable.
impl fmt::Debug for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Violation {}
