//! Telling whether two PVs name the same storage.

use k8s_openapi::api::core::v1::PersistentVolumeSpec;

/// The handle, id or path that tells a PV's storage from any other.
///
/// It leaves out drivers and servers, whose names have aliases. Mistaking two volumes for one
/// only keeps storage, while the opposite mistake would delete it.
pub(crate) fn storage_id(spec: &PersistentVolumeSpec) -> Option<&str> {
    macro_rules! first {
        ($($source:ident . $field:ident),*) => {
            None$(.or(spec.$source.as_ref().map(|source| source.$field.as_str())))*
        };
    }
    // In-tree EBS ids may be URLs, as in `aws://us-east-1a/vol-1`.
    let ebs =
        spec.aws_elastic_block_store.as_ref().and_then(|ebs| ebs.volume_id.rsplit('/').next());
    let id = first!(
        csi.volume_handle,
        host_path.path,
        local.path,
        nfs.path,
        glusterfs.path,
        rbd.image,
        iscsi.iqn,
        cinder.volume_id,
        gce_persistent_disk.pd_name,
        azure_disk.disk_uri,
        azure_file.share_name,
        vsphere_volume.volume_path,
        portworx_volume.volume_id,
        photon_persistent_disk.pd_id,
        quobyte.volume
    );
    id.or(ebs).or(spec.cephfs.as_ref().and_then(|cephfs| cephfs.path.as_deref()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_same_storage_has_one_id_in_any_form() {
        for (source, id) in [
            (json!({"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}}), Some("vol-1")),
            (
                json!({"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}}),
                Some("vol-1"),
            ),
            (json!({"hostPath": {"path": "/data/a"}}), Some("/data/a")),
            (json!({"nfs": {"server": "filer", "path": "/data/a"}}), Some("/data/a")),
            (json!({"flexVolume": {"driver": "opaque"}}), None),
        ] {
            assert_eq!(storage_id(&serde_json::from_value(source).unwrap()), id);
        }
    }
}
