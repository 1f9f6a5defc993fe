//! The options that the node plugin hands to mkfs.

use std::collections::BTreeMap;

use provisioner_lib::parameters::{Mistake, Reader};

use super::values::switch;

const BIG_ALLOC: &str = "ext4BigAlloc";
const CLUSTER_SIZE: &str = "ext4ClusterSize";
const SIZES: [&str; 5] =
    ["blockSize", "inodeSize", "bytesPerInode", "numberOfInodes", CLUSTER_SIZE];
const SWITCHES: [&str; 2] = [BIG_ALLOC, "ext4EncryptionSupport"];

#[derive(Debug, Default, PartialEq)]
pub struct Format(BTreeMap<&'static str, String>);

impl Format {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let mut options = BTreeMap::new();
        for key in SIZES {
            options.extend(reader.read(key, plain).map(|size| (key, size)));
        }
        for key in SWITCHES {
            options.extend((reader.read(key, switch) == Some(true)).then(|| (key, "true".into())));
        }
        if options.contains_key(CLUSTER_SIZE) && !options.contains_key(BIG_ALLOC) {
            reader.refuse(CLUSTER_SIZE, format!("it needs {BIG_ALLOC}: \"true\""));
        }
        Self(options)
    }

    /// The PV's volume attributes for this file system, or for a block volume if there is none.
    pub fn attributes(&self, fs_type: Option<&str>) -> Result<BTreeMap<String, String>, Mistake> {
        let is_supported = |key: &str| match fs_type {
            None | Some("ntfs") => false,
            Some("xfs") => matches!(key, "blockSize" | "inodeSize"),
            Some("ext3") => !key.starts_with("ext4"),
            Some(_) => true,
        };
        if let Some(key) = self.0.keys().find(|key| !is_supported(key)) {
            let target = fs_type.unwrap_or("volumeMode: Block");
            return Err(format!(
                "StorageClass parameter {key} does not apply to {target}; use a class without it"
            )
            .into());
        }
        Ok(self.0.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect())
    }
}

/// The value ends up on a command line that runs as root.
fn plain(text: &str) -> Result<String, Mistake> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric());
    Ok(is_plain.then(|| text.into()).ok_or(format!("{text:?} must be only letters and digits"))?)
}
