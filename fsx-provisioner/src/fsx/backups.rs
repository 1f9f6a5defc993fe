//! The calls about backups, and their shared polls.

use std::{collections::HashMap, sync::Arc};

use aws_sdk_fsx::{
    operation::describe_backups::builders::DescribeBackupsFluentBuilder,
    types::{self, BackupLifecycle, BackupType, Filter, FilterName},
};
use provisioner_lib::{
    Clearance, Error, SnapshotRequest,
    aws::{self, Tags, fsx::*},
    cloud::{self, BatchError, Waiter, WaiterOptions},
};

use super::{
    api::{Answer, Api, by_file_system, or_absent},
    flags::Timing,
    replies, request,
};
use crate::model::{Backup, BackupState, Origin};

/// The most that DescribeBackups takes, of ids and of a filter's values.
const IDS_PER_DESCRIBE: usize = 50;
const FILE_SYSTEMS_PER_DESCRIBE: usize = 20;

type Found<T> = Result<HashMap<String, T>, BatchError<String, aws::Error>>;

pub struct Backups {
    pub by_id: Waiter<String, Backup, aws::Error>,
    /// FSx has no filter by tag. Daily backups are left out.
    pub by_file_system: Waiter<String, Vec<Backup>, aws::Error>,
}

impl Backups {
    pub(super) fn new(api: &Arc<Api>, timing: Timing, metrics: &cloud::Metrics) -> Self {
        let polling = |name, batch| {
            WaiterOptions::new(timing.poll_interval).batch_size(batch).metrics(metrics, name)
        };
        let (finder, lister) = (api.clone(), api.clone());
        Self {
            by_id: Waiter::batched(polling("backups", IDS_PER_DESCRIBE), move |ids| {
                finder.clone().find_backups(ids)
            }),
            by_file_system: Waiter::batched(
                polling("backups_by_file_system", FILE_SYSTEMS_PER_DESCRIBE),
                move |ids| lister.clone().backups_of(ids),
            ),
        }
    }
}

impl Api {
    /// Without a token the SDK makes one up. The reply has no backup if it names a deleted one.
    pub async fn create_backup(
        &self,
        wish: &SnapshotRequest,
        tags: &Tags,
        token: Option<&str>,
    ) -> Result<Answer<Option<Backup>>, Error> {
        let request = self.client.create_backup().file_system_id(wish.volume_id());
        let request =
            request.set_tags(request::tags(tags)).set_client_request_token(token.map(Into::into));
        let send = || request.clone().send();
        let reply = self.account.call_checked(CREATE_BACKUP, || wish.confirm(), send).await?;
        Ok(reply.map(|reply| reply.backup.and_then(backup)).into())
    }

    pub async fn delete_backup(&self, clearance: &Clearance) -> Result<Answer, Error> {
        let send = || self.client.delete_backup().backup_id(clearance.storage_id()).send();
        let reply = self.account.call_checked(DELETE_BACKUP, || clearance.confirm(), send);
        Ok(reply.await?.map(drop).into())
    }

    /// Those that were taken for a VolumeSnapshot.
    pub async fn list_backups(&self) -> Result<Vec<Backup>, aws::Error> {
        let mut all = self.describe_backups(self.users_backups()).await?;
        all.retain(|backup| backup.request_name().is_some());
        Ok(all)
    }

    async fn find_backups(self: Arc<Self>, ids: Vec<String>) -> Found<Backup> {
        let request = self.client.describe_backups().set_backup_ids(Some(ids.clone()));
        let found = or_absent(self.describe_backups(request).await, &ids)?;
        Ok(found.into_iter().map(|backup| (backup.id.clone(), backup)).collect())
    }

    async fn backups_of(self: Arc<Self>, ids: Vec<String>) -> Found<Vec<Backup>> {
        let request = self.users_backups().filters(by_file_system(&ids));
        let mut found = HashMap::<_, Vec<_>>::new();
        for backup in or_absent(self.describe_backups(request).await, &ids)? {
            found.entry(backup.file_system_id.clone()).or_default().push(backup);
        }
        Ok(found)
    }

    fn users_backups(&self) -> DescribeBackupsFluentBuilder {
        let kind = BackupType::UserInitiated;
        let filter = Filter::builder().name(FilterName::BackupType).values(kind.as_str());
        self.client.describe_backups().filters(filter.build())
    }

    async fn describe_backups(
        &self,
        request: DescribeBackupsFluentBuilder,
    ) -> Result<Vec<Backup>, aws::Error> {
        let send = |token| request.clone().set_next_token(token).send();
        let all = self.account.call_paged(DESCRIBE_BACKUPS, send, |it| (it.backups, it.next_token));
        Ok(all.await?.into_iter().filter_map(backup).collect())
    }
}

fn backup(described: types::Backup) -> Option<Backup> {
    let fs = described.file_system();
    let progress = described.progress_percent.map(|percent| format!(", {percent}%"));
    Some(Backup {
        state: match described.lifecycle()? {
            BackupLifecycle::Deleted => return None,
            BackupLifecycle::Available => BackupState::Available,
            BackupLifecycle::Failed => BackupState::Failed(replies::reason(
                described.failure_details().and_then(|details| details.message()),
            )),
            stage @ (BackupLifecycle::Transferring | BackupLifecycle::Copying) => {
                BackupState::Transferring(format!("{stage}{}", progress.unwrap_or_default()))
            }
            _ => BackupState::Starting,
        },
        created: described.creation_time?.try_into().ok()?,
        is_copy: described.source_backup_id.is_some(),
        tags: replies::tags(described.tags()),
        file_system_id: fs.and_then(|fs| fs.file_system_id.clone()).unwrap_or_default(),
        origin: fs.and_then(|fs| origin(fs, described.kms_key_id())),
        id: described.backup_id?,
    })
}

fn origin(fs: &types::FileSystem, kms_key: Option<&str>) -> Option<Origin> {
    let lustre = fs.lustre_configuration()?;
    let (cache, metadata) =
        (lustre.data_read_cache_configuration(), lustre.metadata_configuration());
    Some(Origin {
        tier: replies::tier(fs)?,
        gib: replies::gib(fs),
        version: fs.file_system_type_version.clone(),
        kms_key: kms_key.or(fs.kms_key_id()).map(Into::into),
        compression: lustre.data_compression_type().map(ToString::to_string),
        drive_cache: lustre.drive_cache_type().map(ToString::to_string),
        throughput_capacity: lustre.throughput_capacity,
        read_cache_mode: cache.and_then(|it| it.sizing_mode()).map(ToString::to_string),
        read_cache_gib: cache.and_then(|it| it.size_gib),
        metadata_mode: metadata.and_then(|it| it.mode()).map(ToString::to_string),
        metadata_iops: metadata.and_then(|it| it.iops),
    })
}
