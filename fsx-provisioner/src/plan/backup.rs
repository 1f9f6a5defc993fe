//! From a VolumeSnapshot to the backup that it asks for.

use aws_tagging::{Chosen, SNAPSHOT_FIELDS, TagFlags};
use provisioner_lib::{
    SnapshotRequest,
    aws::Tags,
    parameters::{Mistake, Reader},
};

use super::tags::{self, RULES};
use crate::model::{
    ELASTIC_VOLUME_NAME, FileSystem, SNAPSHOT_NAME, VOLUME_NAME,
    tier::{SCRATCH_1, SCRATCH_2},
};

/// The tags that the flags and the class ask for, and the name. It needs no call.
pub fn own_tags(request: &SnapshotRequest, flags: &TagFlags) -> Result<Tags, Mistake> {
    let mut reader = Reader::new(request.parameters());
    let from_class = tags::read(&mut reader, SNAPSHOT_FIELDS);
    if let Some((key, hint)) = reader.unknown().next() {
        return Err(format!("unknown parameter {key:?}; {hint}").into());
    }
    if let Some(mistake) = reader.mistakes().first() {
        return Err(mistake.clone());
    }
    let mut all = Chosen::from(flags.cluster_tags(request.name()));
    all.tags.insert(SNAPSHOT_NAME, request.name());
    // The flag's templates speak of a claim, so the backup inherits what they came to.
    let extra = flags.extra_templates().into_iter();
    all.tags.extend(extra.filter(|(key, value)| RULES.check(key, value).is_ok()));
    all.add(flags.render(from_class, request.into(), &RULES)?);
    all.tags.check()?;
    all.report(|reason, message| request.warn(reason, message));
    Ok(all.tags)
}

/// Adds the file system's tags, as far as there is room. FSx copies none once it is given any.
pub fn with_inherited(mut tags: Tags, fs: &FileSystem) -> Tags {
    for (key, value) in fs.tags.iter() {
        // The file system may be another cluster's, whose `orphans` would then list this backup.
        let names_cluster = key.starts_with("kubernetes.io/cluster/") || key == "KubernetesCluster";
        let is_free = tags.get(key).is_none()
            && !names_cluster
            && ![VOLUME_NAME, ELASTIC_VOLUME_NAME].contains(&key);
        if is_free && tags.insert(key, value).is_none() && tags.check().is_err() {
            tags.remove(key);
        }
    }
    tags
}

/// The request's name, unless FSx would refuse it, as it may that of a hand-written content.
pub fn token(request: &SnapshotRequest) -> Option<&str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    Some(request.name()).filter(|name| name.len() <= 63 && name.chars().all(is_allowed))
}

/// Refuses the file systems of which FSx takes no backup.
pub fn check_source(fs: &FileSystem, has_links: bool) -> Result<(), Mistake> {
    let obstacle = match fs.tier.as_ref().map(|tier| tier.deployment.as_str()) {
        None => "is not a Lustre file system".into(),
        Some(scratch @ (SCRATCH_1 | SCRATCH_2)) => format!("is of deploymentType {scratch}"),
        _ if fs.settings.import_path.is_some() => "has an s3ImportPath".into(),
        _ if has_links => "has dataRepositoryAssociations".into(),
        _ => return Ok(()),
    };
    Err(format!("{} {obstacle}; FSx backs up only persistent ones with no link to S3", fs.id)
        .into())
}
