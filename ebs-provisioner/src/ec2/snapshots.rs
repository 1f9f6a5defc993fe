//! The calls about snapshots.

use std::{collections::HashMap, time::SystemTime};

use aws_sdk_ec2::{
    operation::create_snapshot::CreateSnapshotOutput,
    primitives::DateTime,
    types::{self, Filter, InstanceSpecification, ResourceType, StorageTier},
};
use provisioner_lib::{
    Clearance, Error, SnapshotRequest,
    aws::{self, ec2::*},
};

use super::{
    api::{Answer, Api, Described, filter, tag_specification},
    flags::MAX_FILTER_VALUES,
};
use crate::model::{
    GroupCut, Lock, LockEnd, Snapshot, SnapshotOrder, SnapshotState, tags::SNAPSHOT_NAME,
};

/// The most that EC2 gives in one page.
const MAX_PAGE: i32 = 1000;

impl Api {
    pub async fn create_snapshot(
        &self,
        order: &SnapshotOrder,
        request: &SnapshotRequest,
    ) -> Result<Answer<Vec<Snapshot>>, Error> {
        let id = request.volume_id();
        let call = (self.client.create_snapshot().volume_id(id))
            // Word for word the stock driver's, as people search by it.
            .description(format!("Created by AWS EBS CSI driver for volume {id}"))
            .set_outpost_arn(order.outpost_arn.clone())
            .tag_specifications(tag_specification(ResourceType::Snapshot, &order.tags));
        let reply = self.account.call_checked(
            CREATE_SNAPSHOT,
            || request.confirm(),
            || call.clone().send(),
        );
        Ok(reply.await?.map(|reply| vec![reply.into()]).into())
    }

    pub async fn create_snapshots(
        &self,
        cut: &GroupCut,
        order: &SnapshotOrder,
        request: &SnapshotRequest,
    ) -> Result<Answer<Vec<Snapshot>>, Error> {
        let excluded = Some(cut.excluded_volumes.clone()).filter(|ids| !ids.is_empty());
        let instance = (InstanceSpecification::builder().instance_id(&cut.instance_id))
            .exclude_boot_volume(cut.excludes_boot_volume)
            .set_exclude_data_volume_ids(excluded);
        let call = (self.client.create_snapshots().instance_specification(instance.build()))
            .description(format!("Created by AWS EBS CSI driver for {}", request.name()))
            .set_outpost_arn(order.outpost_arn.clone())
            .tag_specifications(tag_specification(ResourceType::Snapshot, &order.tags));
        let reply = self.account.call_checked(
            CREATE_SNAPSHOTS,
            || request.confirm(),
            || call.clone().send(),
        );
        Ok(reply
            .await?
            .map(|reply| reply.snapshots.into_iter().flatten().map(Into::into).collect())
            .into())
    }

    pub async fn delete_snapshot(&self, clearance: &Clearance) -> Result<Answer, Error> {
        let send = || self.client.delete_snapshot().snapshot_id(clearance.storage_id()).send();
        let reply = self.account.call_checked(DELETE_SNAPSHOT, || clearance.confirm(), send);
        Ok(reply.await?.map(drop).into())
    }

    pub async fn lock_snapshot(
        &self,
        id: &str,
        lock: &Lock,
        request: &SnapshotRequest,
    ) -> Result<Answer, Error> {
        let call = self.client.lock_snapshot().snapshot_id(id).lock_mode(lock.mode.as_str().into());
        let call = match lock.end {
            LockEnd::AfterDays(days) => call.lock_duration(days),
            LockEnd::At(time) => call.expiration_date(time.into()),
        };
        let send = || call.clone().set_cool_off_period(lock.cool_off_hours).send();
        Ok(self
            .account
            .call_checked(LOCK_SNAPSHOT, || request.confirm(), send)
            .await?
            .map(drop)
            .into())
    }

    /// Answers with what went wrong in each zone where something did.
    pub async fn enable_fast_restore(
        &self,
        id: &str,
        zones: &[String],
        request: &SnapshotRequest,
    ) -> Result<Answer<Vec<String>>, Error> {
        let call = self.client.enable_fast_snapshot_restores().source_snapshot_ids(id);
        let send = || call.clone().set_availability_zones(Some(zones.into())).send();
        let reply =
            self.account.call_checked(ENABLE_FAST_SNAPSHOT_RESTORES, || request.confirm(), send);
        let problems = reply.await?.map(|reply| {
            let zones =
                reply.unsuccessful().iter().flat_map(|it| it.fast_snapshot_restore_state_errors());
            let problems = zones.map(|zone| {
                let (code, message) = zone.error().map(|it| (it.code(), it.message())).unzip();
                [zone.availability_zone(), code.flatten(), message.flatten()]
                    .map(|it| it.unwrap_or("unknown"))
                    .join(": ")
            });
            problems.collect()
        });
        Ok(problems.into())
    }

    pub(super) async fn snapshots_by_name(self, names: Vec<String>) -> Described<Vec<Snapshot>> {
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for snapshot in self.own_snapshots(filter(&format!("tag:{SNAPSHOT_NAME}"), &names)).await? {
            let name = snapshot.tags.get(SNAPSHOT_NAME).unwrap_or_default().to_owned();
            found.entry(name).or_default().push(snapshot);
        }
        Ok(found)
    }

    /// Most of a crowd are pending, and one call shows all those. The rest go by a filter, because
    /// in a list of ids one that is missing fails the whole call.
    pub(super) async fn snapshots_by_id(self, mut ids: Vec<String>) -> Described<Snapshot> {
        let by_id = |snapshot: Snapshot| (snapshot.id.clone(), snapshot);
        let mut found = HashMap::new();
        if ids.len() > MAX_FILTER_VALUES {
            found.extend(
                self.own_snapshots(filter("status", &["pending"])).await?.into_iter().map(by_id),
            );
            ids.retain(|id| !found.contains_key(id));
        }
        for ids in ids.chunks(MAX_FILTER_VALUES) {
            // With no owner, as an imported snapshot may be shared by another account.
            found.extend(
                self.snapshots(filter("snapshot-id", ids), None).await?.into_iter().map(by_id),
            );
        }
        Ok(found)
    }

    /// The account's snapshots that were taken for a content.
    pub async fn named_snapshots(&self) -> Result<Vec<Snapshot>, aws::Error> {
        self.own_snapshots(filter("tag-key", &[SNAPSHOT_NAME])).await
    }

    async fn own_snapshots(&self, filter: Filter) -> Result<Vec<Snapshot>, aws::Error> {
        self.snapshots(filter, Some(vec!["self".into()])).await
    }

    async fn snapshots(
        &self,
        filter: Filter,
        owners: Option<Vec<String>>,
    ) -> Result<Vec<Snapshot>, aws::Error> {
        // Without an owner, pages would run through every public snapshot of the region.
        let page_size = owners.is_some().then_some(MAX_PAGE);
        let request = self
            .client
            .describe_snapshots()
            .filters(filter)
            .set_owner_ids(owners)
            .set_max_results(page_size);
        let send = |token| request.clone().set_next_token(token).send();
        let all =
            self.account.call_paged(DESCRIBE_SNAPSHOTS, send, |it| (it.snapshots, it.next_token));
        Ok(all.await?.into_iter().map(Into::into).collect())
    }
}

fn state(
    state: Option<types::SnapshotState>,
    progress: Option<String>,
    (message, tier): (Option<String>, Option<StorageTier>),
) -> SnapshotState {
    use types::SnapshotState::{Completed, Error, Recoverable};
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    match state {
        Some(Completed) if tier == Some(StorageTier::Archive) => {
            SnapshotState::Unusable("it is archived; bring it back with RestoreSnapshotTier".into())
        }
        Some(Completed) => SnapshotState::Completed,
        Some(Error) => SnapshotState::Unusable(format!(
            "EC2 has it in state error ({})",
            given(message).as_deref().unwrap_or("no reason given")
        )),
        Some(Recoverable) => SnapshotState::Unusable("it is in the Recycle Bin".into()),
        _ => SnapshotState::Pending(format!("{} done", given(progress).as_deref().unwrap_or("0%"))),
    }
}

fn time(time: Option<DateTime>) -> SystemTime {
    time.and_then(|time| time.try_into().ok()).unwrap_or_else(SystemTime::now)
}

/// The SDK has three types with nearly the same fields.
macro_rules! snapshot_from {
    ($($type:ty: $reply:ident => $message_and_tier:expr;)*) => {$(
        impl From<$type> for Snapshot {
            fn from($reply: $type) -> Self {
                Self {
                    id: $reply.snapshot_id.unwrap_or_default(),
                    volume_id: $reply.volume_id.unwrap_or_default(),
                    state: state($reply.state, $reply.progress, $message_and_tier),
                    started: time($reply.start_time),
                    gib: $reply.volume_size.unwrap_or_default(),
                    tags: ($reply.tags.into_iter().flatten())
                        .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())))
                        .collect(),
                }
            }
        }
    )*};
}

snapshot_from! {
    types::Snapshot: reply => (reply.state_message, reply.storage_tier);
    CreateSnapshotOutput: reply => (reply.state_message, None);
    types::SnapshotInfo: reply => (None, None);
}
