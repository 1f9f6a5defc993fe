//! A new volume's or snapshot's tags: the stock driver's, which its IAM policies go by, and the user's.

use provisioner_lib::{SnapshotRequest, aws::Tags, parameters::Mistake};

use super::{
    VolumeFlags,
    parameters::{Iops, Parameters},
    template::{Names, VOLUME_FIELDS},
    user_tag::{UserTag, check_key},
};
use crate::model::tags::{IOPS_PER_GIB, RESCALE_IOPS, SNAPSHOT_NAME, VOLUME_NAME};

fn extra_tags(flags: &VolumeFlags) -> impl Iterator<Item = UserTag> {
    let pairs = flags.extra_tags.iter().flat_map(Tags::iter);
    pairs.map(|(key, value)| UserTag {
        origin: "--extra-tags".into(),
        key: key.into(),
        template: value.into(),
        fields: VOLUME_FIELDS,
    })
}

/// Refuses flags that would fail every claim.
pub fn check_flags(flags: &VolumeFlags) -> Result<(), Mistake> {
    let cluster: Tags = cluster_tags(flags, "").into_iter().collect();
    cluster.check().map_err(|error| format!("--k8s-tag-cluster-id: {error}"))?;
    for tag in extra_tags(flags).filter(|_| !flags.warn_on_invalid_tag) {
        tag.parse().map_err(|problem| format!("{}: {problem}", tag.origin))?;
    }
    Ok(())
}

/// The tags, and what is wrong with those that `--warn-on-invalid-tag` left out.
pub fn for_volume(
    names: Names,
    parameters: &Parameters,
    flags: &VolumeFlags,
) -> Result<(Tags, Vec<String>), Mistake> {
    let mut tags = Tags::from_iter([
        (VOLUME_NAME, names.volume),
        ("ebs.csi.aws.com/cluster", "true"),
        ("kubernetes.io/created-for/pv/name", names.volume),
        ("kubernetes.io/created-for/pvc/name", names.claim),
        ("kubernetes.io/created-for/pvc/namespace", names.namespace),
    ]);
    tags.extend(cluster_tags(flags, names.volume));
    let (of_parameters, mut dropped) = for_parameters(names, parameters, flags)?;
    let (extra, also_dropped) = extra(names, flags)?;
    tags.extend(of_parameters.into_iter().chain(extra));
    dropped.extend(also_dropped);
    Ok((tags, dropped))
}

/// As with the stock driver, the class beats `--extra-tags` here, whose templates stay as typed.
pub fn for_snapshot(
    request: &SnapshotRequest,
    of_class: Vec<UserTag>,
    flags: &VolumeFlags,
) -> Result<(Tags, Vec<String>), Mistake> {
    let mut tags =
        Tags::from_iter([(SNAPSHOT_NAME, request.name()), ("ebs.csi.aws.com/cluster", "true")]);
    tags.extend(cluster_tags(flags, request.name()));
    tags.remove("KubernetesCluster");
    let is_valid = |tag: &UserTag| {
        check_key(&tag.key).is_ok() && Tags::check_pair(&tag.key, &tag.template).is_ok()
    };
    tags.extend(extra_tags(flags).filter(is_valid).map(|tag| (tag.key, tag.template)));
    let names = Names {
        claim: request.object_name(),
        namespace: request.namespace(),
        volume: request.content_name(),
    };
    let (of_class, dropped) = render(of_class.into_iter(), names, flags)?;
    tags.extend(of_class);
    tags.check()?;
    Ok((tags, dropped))
}

/// The part of [`for_volume`] that comes from classes.
pub fn for_parameters(
    names: Names,
    parameters: &Parameters,
    flags: &VolumeFlags,
) -> Result<(Tags, Vec<String>), Mistake> {
    let (mut tags, dropped) = render(parameters.tags.iter().cloned(), names, flags)?;
    if let Some(Iops::PerGib(iops)) = parameters.iops {
        tags.insert(IOPS_PER_GIB, iops.to_string());
    }
    if let Some(rescale) = parameters.rescale_iops_on_resize {
        tags.insert(RESCALE_IOPS, rescale.to_string());
    }
    Ok((tags, dropped))
}

/// The part of [`for_volume`] that comes from `--extra-tags`.
pub fn extra(names: Names, flags: &VolumeFlags) -> Result<(Tags, Vec<String>), Mistake> {
    render(extra_tags(flags), names, flags)
}

/// `--extra-tags` as typed.
pub fn extra_templates(flags: &VolumeFlags) -> Tags {
    extra_tags(flags).map(|tag| (tag.key, tag.template)).collect()
}

fn render(
    user_tags: impl Iterator<Item = UserTag>,
    names: Names,
    flags: &VolumeFlags,
) -> Result<(Tags, Vec<String>), Mistake> {
    let (mut tags, mut dropped) = (Tags::new(), Vec::new());
    for tag in user_tags {
        match tag.value(names).map_err(|problem| format!("{}: {problem}", tag.origin)) {
            Ok(value) => _ = tags.insert(tag.key, value),
            Err(problem) if flags.warn_on_invalid_tag => dropped.push(problem),
            Err(problem) => return Err(problem.into()),
        }
    }
    Ok((tags, dropped))
}

fn cluster_tags(flags: &VolumeFlags, volume: &str) -> Vec<(String, String)> {
    let id = flags.k8s_tag_cluster_id.as_deref().unwrap_or_default().trim();
    if id.is_empty() {
        return Vec::new();
    }
    vec![
        (format!("kubernetes.io/cluster/{id}"), "owned".into()),
        ("Name".into(), format!("{id}-dynamic-{volume}")),
        ("KubernetesCluster".into(), id.into()),
        ("ebs.csi.aws.com/cluster-name".into(), id.into()),
    ]
}
