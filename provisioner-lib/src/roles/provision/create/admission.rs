//! What a backend's capabilities let it be asked for, and let it see.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};

use crate::{
    Capabilities, Class, VolumeMode,
    provisioner::Intent,
    roles::provision::data_source::{Kind, Origin},
    runtime::{Failure, Reason},
};

/// The part of a request that needs no further reads, unless the backend cannot serve the claim.
pub(crate) fn admit(
    able: &Capabilities,
    provisioner: &str,
    class: Arc<Class>,
    claim: &PersistentVolumeClaim,
    node: Option<&str>,
) -> Result<Intent, Failure> {
    let mut intent = Intent::new(class, claim)?;
    if let Some(feature) = unsupported(able, &intent, claim, node) {
        return Err(
            Reason::Unsupported.because(format!("{provisioner} does not support {feature}"))
        );
    }
    intent.claim.include(&able.claim_keys, claim);
    if able.claim_metadata {
        intent.include_claim_metadata(claim);
    }
    Ok(intent)
}

fn unsupported(
    able: &Capabilities,
    intent: &Intent,
    claim: &PersistentVolumeClaim,
    node: Option<&str>,
) -> Option<&'static str> {
    let spec = claim.spec.as_ref()?;
    let source = match Origin::of(&claim.metadata, spec) {
        Origin::Copy(source) => Some(source),
        Origin::Empty | Origin::Populator(_) => None,
    };
    let kind = source.as_ref().map(|source| source.kind);
    let selects = spec.selector.as_ref().is_some_and(|selector| {
        selector.match_labels.iter().flatten().count()
            + selector.match_expressions.iter().flatten().count()
            > 0
    });
    let needs = [
        (selects, "claims with a selector"),
        (intent.claim.volume_mode == VolumeMode::Block && !able.block_mode, "volumeMode: Block"),
        (kind == Some(Kind::Claim) && !able.clones, "cloning a claim (dataSource)"),
        (
            kind == Some(Kind::Snapshot) && !able.snapshots,
            "restoring a VolumeSnapshot (dataSource)",
        ),
        (
            source.is_some_and(|source| source.namespace != intent.claim.namespace),
            "a data source in another namespace",
        ),
        (
            attributes_class_name(spec).is_some() && !able.attributes_classes,
            "a VolumeAttributesClass",
        ),
        (
            node.is_none() && able.own_node.is_some(),
            "claims with no selected node; give the class volumeBindingMode: WaitForFirstConsumer",
        ),
    ];
    needs.into_iter().find_map(|(is_lacking, feature)| is_lacking.then_some(feature))
}

pub(super) fn attributes_class_name(spec: &PersistentVolumeClaimSpec) -> Option<&str> {
    spec.volume_attributes_class_name.as_deref().filter(|name| !name.is_empty())
}
