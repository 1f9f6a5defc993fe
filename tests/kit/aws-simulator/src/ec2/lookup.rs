//! Finding resources by id, and the errors for ids that are malformed or unknown.

use super::model::{Instance, InstanceState, Snapshot, Volume};
use crate::{
    Switch,
    wire::{ApiError, Result, ensure, is_id},
    world::Call,
};

/// A kind of resource, as EC2's errors name it.
pub(super) struct Kind {
    prefix: &'static str,
    noun: &'static str,
    malformed: &'static str,
    not_found: &'static str,
}

pub(super) const VOLUME: Kind = Kind {
    prefix: "vol",
    noun: "volume",
    malformed: "InvalidVolumeID.Malformed",
    not_found: "InvalidVolume.NotFound",
};
pub(super) const SNAPSHOT: Kind = Kind {
    prefix: "snap",
    noun: "snapshot",
    malformed: "InvalidSnapshotID.Malformed",
    not_found: "InvalidSnapshot.NotFound",
};
pub(super) const INSTANCE: Kind = Kind {
    prefix: "i",
    noun: "instance ID",
    malformed: "InvalidInstanceID.Malformed",
    not_found: "InvalidInstanceID.NotFound",
};

impl Kind {
    pub fn is_id(&self, id: &str) -> bool {
        is_id(id, self.prefix, |digits| digits == 8 || digits == 17)
    }

    pub fn check(&self, id: &str) -> Result<()> {
        ensure!(
            self.is_id(id),
            self.malformed,
            "Invalid id: \"{id}\" (expecting \"{}-...\")",
            self.prefix
        );
        Ok(())
    }

    pub fn not_found(&self, call: &Call, ids: &[&str]) -> ApiError {
        let message = if call.is_on(Switch::NotFoundOmitsIds) {
            format!("The {} does not exist.", self.noun)
        } else {
            format!("The {} '{}' does not exist.", self.noun, ids.join(", "))
        };
        ApiError::new(self.not_found, message)
    }
}

/// A volume, as calls other than describes find it.
pub(super) fn volume_mut<'a>(call: &'a mut Call, id: &str) -> Result<&'a mut Volume> {
    VOLUME.check(id)?;
    let not_found = VOLUME.not_found(call, &[id]);
    let (lags, now) = (call.is_on(Switch::MutationsLag), call.now);
    let volume = call.account.ec2.volumes.get_mut(id);
    volume.filter(|volume| volume.exists() && (!lags || volume.visible_at <= now)).ok_or(not_found)
}

pub(super) fn snapshot_mut<'a>(call: &'a mut Call, id: &str) -> Result<&'a mut Snapshot> {
    SNAPSHOT.check(id)?;
    let not_found = SNAPSHOT.not_found(call, &[id]);
    let (lags, now) = (call.is_on(Switch::MutationsLag), call.now);
    let snapshot = call.account.ec2.snapshots.get_mut(id);
    snapshot.filter(|it| it.exists() && (!lags || it.visible_at <= now)).ok_or(not_found)
}

pub(super) fn instance_mut<'a>(call: &'a mut Call, id: &str) -> Result<&'a mut Instance> {
    INSTANCE.check(id)?;
    let not_found = INSTANCE.not_found(call, &[id]);
    let instance = call.account.ec2.instances.get_mut(id);
    instance.filter(|instance| instance.state != InstanceState::Unknown).ok_or(not_found)
}
