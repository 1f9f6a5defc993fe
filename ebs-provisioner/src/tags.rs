//! A new volume's tags: the stock driver's, which its IAM policies go by, and the user's.

use provisioner_lib::aws::Tags;

use crate::{
    flags::VolumeFlags,
    parameters::{Iops, Parameters},
    template::{Names, Template},
};

/// Holds the PV's name, and so ties a volume to its claim before there is a PV.
pub const VOLUME_NAME: &str = "CSIVolumeName";
/// These two tell a later resize how to rescale IOPS.
pub const IOPS_PER_GIB: &str = "ebs.csi.aws.com/IOPSPerGb";
pub const RESCALE_IOPS: &str = "ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify";
const RESERVED_KEYS: [&str; 2] = [VOLUME_NAME, "CSIVolumeSnapshotName"];
const RESERVED_PREFIXES: [&str; 2] = ["kubernetes.io", "ebs.csi.aws.com/"];

/// A tag from a class or a flag.
#[derive(Clone, Debug, PartialEq)]
pub struct UserTag {
    /// The parameter or flag, for messages.
    pub origin: String,
    pub key: String,
    pub template: String,
}

impl UserTag {
    /// Checks all that does not depend on a claim.
    fn parse(&self) -> Result<Template, String> {
        check_key(&self.key)?;
        self.template.parse().map_err(|problem| self.bad_template(problem))
    }

    fn value(&self, names: Names) -> Result<String, String> {
        let value = self.parse()?.render(names).map_err(|problem| self.bad_template(problem))?;
        Tags::check_pair(&self.key, &value).map_err(|error| error.to_string())?;
        Ok(value)
    }

    fn bad_template(&self, problem: String) -> String {
        format!("mend the template of the tag {:?}: {problem}", self.key)
    }
}

/// Refuses a key that is not the user's to set or remove.
pub fn check_key(key: &str) -> Result<(), String> {
    if RESERVED_KEYS.contains(&key) || RESERVED_PREFIXES.iter().any(|it| key.starts_with(it)) {
        return Err(format!("the tag {key:?} is reserved for the driver; choose another key"));
    }
    Tags::check_pair(key, "").map_err(|error| error.to_string())
}

fn extra_tags(flags: &VolumeFlags) -> impl Iterator<Item = UserTag> {
    let pairs = flags.extra_tags.iter().flat_map(Tags::iter);
    pairs.map(|(key, value)| UserTag {
        origin: "--extra-tags".into(),
        key: key.into(),
        template: value.into(),
    })
}

/// Refuses flags that would fail every claim.
pub fn check_flags(flags: &VolumeFlags) -> Result<(), String> {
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
) -> Result<(Tags, Vec<String>), String> {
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

/// The part of [`for_volume`] that comes from classes.
pub fn for_parameters(
    names: Names,
    parameters: &Parameters,
    flags: &VolumeFlags,
) -> Result<(Tags, Vec<String>), String> {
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
pub fn extra(names: Names, flags: &VolumeFlags) -> Result<(Tags, Vec<String>), String> {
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
) -> Result<(Tags, Vec<String>), String> {
    let (mut tags, mut dropped) = (Tags::new(), Vec::new());
    for tag in user_tags {
        match tag.value(names).map_err(|problem| format!("{}: {problem}", tag.origin)) {
            Ok(value) => _ = tags.insert(tag.key, value),
            Err(problem) if flags.warn_on_invalid_tag => dropped.push(problem),
            Err(problem) => return Err(problem),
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
