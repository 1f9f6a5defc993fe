//! The PV for a volume that a backend has made, field for field as the Go projects write it.

use k8s_openapi::{
    api::core::v1::{
        CSIPersistentVolumeSource, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
        PersistentVolume, PersistentVolumeSpec, VolumeNodeAffinity,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    Capabilities, Place, Topology, Volume, VolumeMode,
    cluster::FIELD_MANAGER,
    keys,
    provisioner::{Intent, SecretUse, storage_id},
    quantity,
};

pub(crate) fn build(
    request: &Intent,
    volume: Volume,
    place: Place,
    able: &Capabilities,
    csi_identity: &str,
) -> PersistentVolume {
    let Intent { claim, class, .. } = request;
    let mut spec = *volume.source.0;
    let mut annotations = volume.annotations;
    annotations.insert(keys::PROVISIONED_BY.into(), class.provisioner.clone());
    if !place.is_empty() {
        annotations.insert(keys::PLACE.into(), place.stamp(storage_id(&spec)));
    }
    for (purpose, keys, always) in [
        (
            SecretUse::Provisioner,
            [keys::DELETION_SECRET_NAME, keys::DELETION_SECRET_NAMESPACE],
            spec.csi.is_some() || able.csi_driver.is_some(),
        ),
        (
            SecretUse::ControllerModify,
            [keys::MODIFY_SECRET_NAME, keys::MODIFY_SECRET_NAMESPACE],
            false,
        ),
    ] {
        if let Some(secret) =
            request.csi.secrets.get(&purpose).cloned().or(always.then(Default::default))
        {
            annotations.extend(
                keys.map(Into::into)
                    .into_iter()
                    .zip([secret.name, secret.namespace].map(Option::unwrap_or_default)),
            );
        }
    }
    if let Some(csi) = &mut spec.csi {
        complete_csi(csi, request, csi_identity);
    }
    // The class's come last, where they win.
    let mut mount_options = volume.mount_options;
    mount_options.retain(|option| !class.mount_options.contains(option));
    mount_options.extend_from_slice(&class.mount_options);
    // A volume of no stated size has the requested one, as in CSI.
    let bytes = volume.bytes.filter(|bytes| *bytes > 0).unwrap_or(claim.bytes);
    PersistentVolume {
        metadata: ObjectMeta {
            name: Some(request.volume_name.clone()),
            labels: Some(volume.labels).filter(|labels| !labels.is_empty()),
            annotations: Some(annotations),
            // Under any policy: the PV must outlive the journal entry, or that would pass for unused.
            finalizers: Some(vec![keys::VOLUME_FINALIZER.into()]),
            ..Default::default()
        },
        spec: Some(PersistentVolumeSpec {
            access_modes: Some(claim.access_modes.clone()),
            capacity: Some([("storage".into(), quantity::from_bytes(bytes))].into()),
            claim_ref: Some(claim.subject().reference()),
            mount_options: Some(mount_options).filter(|options| !options.is_empty()),
            node_affinity: node_affinity(volume.topologies),
            persistent_volume_reclaim_policy: Some(format!("{:?}", class.reclaim_policy)),
            storage_class_name: Some(class.name.clone()),
            volume_attributes_class_name: request
                .attributes
                .as_ref()
                .map(|class| class.name.clone()),
            volume_mode: Some(format!("{:?}", claim.volume_mode)),
            ..spec
        }),
        status: None,
    }
}

/// Whether one of our leaders created this PV, rather than another controller or a person.
pub(crate) fn was_created_by_us(pv: &PersistentVolume) -> bool {
    pv.metadata.managed_fields.iter().flatten().any(|writer| {
        writer.manager.as_deref() == Some(FIELD_MANAGER)
            && writer.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:spec").is_some())
    })
}

/// The topologies of a PV's node affinity, as far as it has the form that we write.
pub(crate) fn topologies(pv: &PersistentVolume) -> Vec<Topology> {
    let affinity = pv.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    let label = |rule: &NodeSelectorRequirement| match rule.values.as_deref()? {
        [value] if rule.operator == "In" => Some((rule.key.clone(), value.clone())),
        _ => None,
    };
    let terms = affinity.into_iter().flat_map(|required| &required.node_selector_terms);
    terms.map(|term| term.match_expressions.iter().flatten().filter_map(label).collect()).collect()
}

fn complete_csi(csi: &mut CSIPersistentVolumeSource, request: &Intent, identity: &str) {
    let fs_type = csi.fs_type.take().or_else(|| request.csi.fs_type.clone());
    csi.fs_type = fs_type.filter(|_| request.claim.volume_mode == VolumeMode::Filesystem);
    csi.volume_attributes
        .get_or_insert_default()
        .insert(keys::CSI_PROVISIONER_IDENTITY.into(), identity.into());
    for (purpose, field) in [
        (SecretUse::ControllerPublish, &mut csi.controller_publish_secret_ref),
        (SecretUse::NodeStage, &mut csi.node_stage_secret_ref),
        (SecretUse::NodePublish, &mut csi.node_publish_secret_ref),
        (SecretUse::ControllerExpand, &mut csi.controller_expand_secret_ref),
        (SecretUse::NodeExpand, &mut csi.node_expand_secret_ref),
    ] {
        *field = field.take().or_else(|| request.csi.secrets.get(&purpose).cloned());
    }
}

fn node_affinity(topologies: Vec<Topology>) -> Option<VolumeNodeAffinity> {
    // An empty topology fits every node, whereas an empty term would fit none.
    if topologies.is_empty() || topologies.iter().any(Topology::is_empty) {
        return None;
    }
    let rule = |(key, value)| NodeSelectorRequirement {
        key,
        operator: "In".into(),
        values: Some(vec![value]),
    };
    let term = |topology: Topology| NodeSelectorTerm {
        match_expressions: Some(topology.into_iter().map(rule).collect()),
        match_fields: None,
    };
    let node_selector_terms = topologies.into_iter().map(term).collect();
    Some(VolumeNodeAffinity { required: Some(NodeSelector { node_selector_terms }) })
}
