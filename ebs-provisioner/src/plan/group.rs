//! How to snapshot a group of volumes at one moment. EC2 can do so only for those of one instance.

use provisioner_lib::parameters::Mistake;

use crate::model::{GroupCut, Instance, Phase, Volume};

/// The most data volumes that CreateSnapshots can leave out.
const MAX_EXCLUDED: usize = 40;
const RULE: &str =
    "EC2 can snapshot a group at one moment only if all its volumes are attached to one instance";

/// The instance that all the volumes are attached to.
pub fn common_instance<'a>(volumes: &[&'a Volume]) -> Result<&'a str, Mistake> {
    let hosts = |volume: &'a Volume| {
        let attached = volume.attachments.iter().filter(|it| it.phase == Phase::Attached);
        Vec::from_iter(attached.map(|it| it.instance_id.as_str()))
    };
    let mut candidates = volumes.iter().take(1).flat_map(|volume| hosts(volume));
    candidates.find(|host| volumes.iter().all(|volume| hosts(volume).contains(host))).ok_or_else(
        || {
            let whereabouts = volumes.iter().map(|volume| match &hosts(volume)[..] {
                [] => format!("{} is not attached", volume.id),
                hosts => format!("{} is attached to {}", volume.id, hosts.join(" and ")),
            });
            format!("{RULE}, but {}", Vec::from_iter(whereabouts).join(", ")).into()
        },
    )
}

pub fn cut(instance: &Instance, wanted: &[String]) -> Result<GroupCut, Mistake> {
    let (boot, data): (Vec<_>, Vec<_>) = instance
        .attachments
        .iter()
        .partition(|it| instance.root_device.as_ref() == Some(&it.device));
    let others = data.iter().map(|it| &it.volume_id).filter(|id| !wanted.contains(id));
    let excluded_volumes = Vec::from_iter(others.cloned());
    if excluded_volumes.len() > MAX_EXCLUDED {
        let (id, count) = (&instance.id, excluded_volumes.len());
        return Err(format!(
            "{id} has {count} volumes outside the group, and EC2 can leave out at most {MAX_EXCLUDED}"
        )
        .into());
    }
    let excludes_boot_volume = !boot.iter().any(|it| wanted.contains(&it.volume_id));
    Ok(GroupCut { instance_id: instance.id.clone(), excludes_boot_volume, excluded_volumes })
}
