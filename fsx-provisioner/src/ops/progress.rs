//! What a request keeps in the journal, beside its file system's id.

use provisioner_lib::{Error, ProvisionRequest};
use serde::{Deserialize, Serialize};

/// Its serialised form is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The token of the present try, unless that is the volume's name.
    pub token: Option<String>,
    /// How many file systems were lost before they had a PV.
    pub failures: u32,
    pub last_failure: String,
    /// A token was sent again. If FSx had forgotten it, there is a second file system.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resent: bool,
    /// Failed file systems that may hold data, and have unresolved entries of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// How many links failed or vanished. It is a part of their tokens.
    #[serde(skip_serializing_if = "is_zero")]
    pub lost_links: u32,
}

impl Progress {
    pub fn of(request: &ProvisionRequest) -> Self {
        let data = request.checkpoint().data;
        data.and_then(|data| serde_json::from_str(&data).ok()).unwrap_or_default()
    }

    /// Saves it, with no file system.
    pub async fn save(&self, request: &ProvisionRequest) -> Result<(), Error> {
        self.save_with(request, None).await
    }

    pub async fn save_with(
        &self,
        request: &ProvisionRequest,
        id: Option<&str>,
    ) -> Result<(), Error> {
        let (id, data) = (id.map(Into::into), serde_json::to_string(self)?);
        request.save_checkpoint(|saved| (saved.storage_id, saved.data) = (id, Some(data))).await
    }

    /// Whether the last file system is gone, and no create has been sent since.
    pub fn is_between_tries(&self) -> bool {
        self.failures > 0 && self.token.is_none()
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
