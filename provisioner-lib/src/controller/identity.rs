//! The names by which this controller knows what is its own.

#[derive(Default)]
pub struct Identity {
    pub name: String,
    pub additional_names: Vec<String>,
    pub csi_driver: Option<String>,
    /// Set if the attach role runs.
    pub attach_finalizer: Option<String>,
    /// Set if the backend refreshes its volumes.
    pub revision: Option<String>,
}

impl Identity {
    /// Whether classes and PVs with this provisioner are ours.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.additional_names.iter().any(|other| other == name)
    }

    /// The name that CSI objects know the backend by.
    pub fn driver(&self) -> &str {
        self.csi_driver.as_deref().unwrap_or(&self.name)
    }

    /// Whether the backend can work on a volume or snapshot of this driver or provisioner.
    pub fn drives(&self, owner: &str) -> bool {
        self.csi_driver.as_ref().map_or_else(|| self.answers_to(owner), |driver| driver == owner)
    }
}
