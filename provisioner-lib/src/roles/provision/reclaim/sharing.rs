//! Whether another PV names the storage of one that is to be deleted.
//!
//! A listing for each deletion would be too dear. So the PV cache keeps a few bytes about each
//! PV's storage, which point out the PVs that are worth a live read.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    Error,
    cluster::{Lean, version},
    keys,
    provisioner::storage_id,
    roles::provision::volume::VolumeSummary,
    runtime::{Fingerprint, Identity, Runtime, is_within, server},
};

/// Servers have aliases, so another's spelling of one tells nothing. Our backend's own does.
fn names_storage_of(identity: &Identity, other: &PersistentVolume, pv: &PersistentVolume) -> bool {
    let Some((theirs, ours)) = other.spec.as_ref().zip(pv.spec.as_ref()) else { return false };
    let drivers = theirs.csi.as_ref().zip(ours.csi.as_ref());
    let are_by_us = identity.wrote(&other.metadata, theirs) && identity.wrote(&pv.metadata, ours);
    // Everything is within `/`, but only an export on the same server is inside that one.
    let is_inside = |(held, id): (&str, &str)| {
        is_within(held, id)
            && (!is_within("", id) || server(theirs) == server(ours) || is_within("", held))
    };
    let names = [storage_id(theirs), identity.hosted_storage(theirs)];
    names.into_iter().filter_map(|name| name.zip(storage_id(ours))).any(is_inside)
        && drivers.is_none_or(|(theirs, ours)| theirs.driver == ours.driver)
        && (!are_by_us || server(theirs) == server(ours))
}

/// The name of another PV that keeps this one's storage. `pv` is as a live read just showed it.
///
/// One that is on its way out under policy Delete keeps nothing. A PV is marked for deletion
/// before it leaves its storage to another, so two can never leave it to each other.
pub(crate) async fn keeper_of(
    runtime: &Runtime,
    pv: &PersistentVolume,
) -> Result<Option<String>, Error> {
    let Some((spec, id)) = pv.spec.as_ref().and_then(|spec| Some((spec, storage_id(spec)?))) else {
        return Ok(None);
    };
    catch_up(runtime, pv).await?;
    let (name, own) = (
        pv.name_any(),
        Fingerprint::of(&runtime.identity, &pv.metadata, spec, |_| Default::default()),
    );
    let suspects = runtime.stores.volumes.select(|other, volume| {
        let is_suspect = volume.storage.as_ref()?.may_name(id, own.as_ref()?) && other != name;
        is_suspect.then(|| other.to_owned())
    });
    for name in suspects {
        let other = runtime.cluster.get::<PersistentVolume>(None, &name).await;
        if let Some(other) = other.map_err(Error::retry)?
            && names_storage_of(&runtime.identity, &other, pv)
            && (!VolumeSummary::of(&runtime.identity, &other).is_leaving()
                || runtime.stores.is_attached(&name))
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

async fn catch_up(runtime: &Runtime, pv: &PersistentVolume) -> Result<(), Error> {
    let touch = async {
        let check =
            json!({"uid": pv.metadata.uid, "annotations": {keys::WATCH_CHECK: Timestamp::now()}});
        let written = runtime
            .cluster
            .merge::<Lean<PersistentVolume>>(&pv.metadata, json!({"metadata": check}));
        Ok(version(&written.await?.metadata))
    };
    let is_current = runtime.stores.volumes.catch_up(version(&pv.metadata), touch).await;
    is_current.map_err(Error::retry)?.then_some(()).ok_or_else(|| {
        Error::wait("the watch on PVs is behind, so another PV may name the storage unseen")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn storage_is_shared_unless_it_is_certainly_apart() {
        let pv = |by: &str, spec: &Value| {
            let (name, by) = if by == "copy" { ("copy", "us") } else { ("pvc-1", by) };
            let metadata = json!({"name": name, "annotations": {keys::PROVISIONED_BY: by}});
            let mut spec = spec.clone();
            spec["claimRef"] = json!({"uid": "1"});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let csi = |driver: &str| json!({"csi": {"driver": driver, "volumeHandle": "vol-1"}});
        let nfs = |server: &str, path: &str| json!({"nfs": {"server": server, "path": path}});
        let in_tree = json!({"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}});
        for (ours, theirs, by, is_shared) in [
            (csi("a"), csi("a"), "us", true),
            (csi("a"), csi("b"), "them", false),
            (csi("a"), in_tree, "them", true),
            (nfs("filer", "/a"), nfs("filer", "/a/b"), "us", true),
            (nfs("filer", "/a/b"), nfs("filer", "/a"), "us", false),
            (nfs("filer", "/a"), nfs("10.0.0.1", "/a/"), "them", true),
            (nfs("filer", "/a"), nfs("10.0.0.1", "/a"), "copy", true),
            (nfs("filer-1", "/"), nfs("filer-2", "/"), "us", false),
            (nfs("filer", "/"), csi("a"), "them", false),
        ] {
            let identity = Identity { name: "us".into(), ..Identity::default() };
            let found = names_storage_of(&identity, &pv(by, &theirs), &pv("us", &ours));
            assert_eq!(found, is_shared, "{ours} {theirs}");
        }
    }
}
