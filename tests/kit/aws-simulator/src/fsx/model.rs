//! A file system.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{REGION, Tags, Update};

/// A file system. The default is an available SCRATCH_1 Lustre one, to seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileSystem {
    /// Its id. Leave it empty when seeding to have one made up.
    pub id: String,
    /// `LUSTRE`, `WINDOWS`, `ONTAP` or `OPENZFS`.
    pub file_system_type: String,
    /// Its state.
    pub lifecycle: Lifecycle,
    /// Sent as `FailureDetails.Message`.
    pub failure: Option<String>,
    /// Its size; Intelligent-Tiering has none.
    pub capacity_gib: Option<u32>,
    /// Such as `SSD`.
    pub storage_type: Option<String>,
    /// Such as `2.15`.
    pub version: Option<String>,
    /// The subnets that it is in.
    pub subnet_ids: Vec<String>,
    /// Its security groups, which no describe returns.
    pub security_group_ids: Vec<String>,
    /// The ARN of its key, if it is persistent.
    pub kms_key_arn: Option<String>,
    /// Its `LustreConfiguration`, exactly as describes return it.
    pub lustre: Option<Value>,
    /// Its tags.
    pub tags: Tags,
    /// Its updates, oldest first.
    pub updates: Vec<Update>,
    /// Whether it has ever been [written to](crate::Account::write_to).
    pub holds_data: bool,
    /// The token that it was created under.
    pub client_token: Option<String>,
    /// The backup that it was restored from.
    pub restored_from: Option<String>,
    /// The creation time that clients are told, by the real clock.
    pub creation_time: Timestamp,
    /// When it was created.
    pub created_at: Duration,
    /// When describes begin to show it.
    pub visible_at: Duration,
    /// When it became available, if it ever did.
    pub available_at: Option<Duration>,
    /// When it ceased to exist.
    pub gone_at: Option<Duration>,
}

impl Default for FileSystem {
    fn default() -> Self {
        Self {
            capacity_gib: Some(1200),
            storage_type: Some("SSD".to_owned()),
            version: Some("2.10".to_owned()),
            subnet_ids: vec!["subnet-0123456789abcdef0".to_owned()],
            lustre: Some(json!({ "DeploymentType": "SCRATCH_1", "MountName": "fsx" })),
            ..Self::bare("LUSTRE")
        }
    }
}

impl FileSystem {
    /// An available file system of any type, with every optional field missing.
    pub fn bare(file_system_type: &str) -> Self {
        Self {
            id: String::new(),
            file_system_type: file_system_type.to_owned(),
            lifecycle: Lifecycle::Available,
            failure: None,
            capacity_gib: None,
            storage_type: None,
            version: None,
            subnet_ids: Vec::new(),
            security_group_ids: Vec::new(),
            kms_key_arn: None,
            lustre: None,
            tags: Tags::new(),
            updates: Vec::new(),
            holds_data: false,
            client_token: None,
            restored_from: None,
            creation_time: Timestamp::now(),
            created_at: Duration::ZERO,
            visible_at: Duration::ZERO,
            available_at: None,
            gone_at: None,
        }
    }

    /// Whether it is still there; one that is DELETING or FAILED is.
    pub fn exists(&self) -> bool {
        self.lifecycle != Lifecycle::Deleted
    }

    /// The value of a tag.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    /// Its DNS name, if it has a Lustre configuration.
    pub fn dns_name(&self) -> Option<String> {
        self.lustre.as_ref().map(|_| format!("{}.fsx.{REGION}.amazonaws.com", self.id))
    }

    /// The name under which it is mounted.
    pub fn mount_name(&self) -> Option<&str> {
        self.lustre.as_ref()?["MountName"].as_str()
    }

    /// Such as `PERSISTENT_2`.
    pub fn deployment_type(&self) -> Option<&str> {
        self.lustre.as_ref()?["DeploymentType"].as_str()
    }

    /// As FSx describes it.
    pub(crate) fn describe(&self, account: &str) -> Value {
        let actions: Vec<_> = self.updates.iter().rev().flat_map(Update::actions).collect();
        without_nulls(json!({
            "OwnerId": account,
            "FileSystemId": self.id,
            "ResourceARN": format!("arn:aws:fsx:{REGION}:{account}:file-system/{}", self.id),
            "FileSystemType": self.file_system_type,
            "FileSystemTypeVersion": self.version,
            "CreationTime": epoch_seconds(self.creation_time),
            "Lifecycle": self.lifecycle,
            "FailureDetails": self.failure.as_ref().map(|message| json!({ "Message": message })),
            "StorageCapacity": self.capacity_gib,
            "StorageType": self.storage_type,
            "SubnetIds": (!self.subnet_ids.is_empty()).then_some(&self.subnet_ids),
            "DNSName": self.dns_name(),
            "KmsKeyId": self.kms_key_arn,
            "LustreConfiguration": self.lustre,
            "AdministrativeActions": (!actions.is_empty()).then_some(actions),
            "Tags": tag_list(&self.tags),
        }))
    }
}

/// Where a file system is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum Lifecycle {
    Creating,
    Available,
    Updating,
    Misconfigured,
    MisconfiguredUnavailable,
    Failed,
    Deleting,
    /// No call finds it any more.
    Deleted,
    /// Stands for a state that AWS adds after the client was built.
    NotYetInvented,
}

pub(super) fn tag_list(tags: &Tags) -> Option<Value> {
    let list = tags.iter().map(|(key, value)| json!({ "Key": key, "Value": value }));
    (!tags.is_empty()).then(|| list.collect())
}

pub(super) fn epoch_seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

/// FSx leaves out the members that have no value.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
}
