//! FSx's actions, each through its limiter.

use std::{collections::HashMap, sync::Arc};

use aws_sdk_fsx::{
    Client,
    types::{DeleteFileSystemLustreConfiguration, Filter, FilterName},
};
use aws_tagging::TagChange;
use provisioner_lib::{
    Clearance, Error,
    aws::{self, Account, Class, fsx::*},
    cloud::BatchError,
};

use super::{replies, request, updates};
use crate::model::{Change, FileSystem, Order};

/// What became of a call that passed its last check and was sent.
pub enum Answer<T = ()> {
    Done(T),
    Failed(aws::Error),
}

impl<T> From<Result<T, aws::Error>> for Answer<T> {
    fn from(outcome: Result<T, aws::Error>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Done)
    }
}

pub struct Api {
    pub account: Account,
    pub(super) client: Client,
}

impl Api {
    pub fn new(account: Account) -> Self {
        Self { client: Client::new(account.config()), account }
    }

    /// Returns the file system that the reply names.
    pub async fn create<C: Future<Output = Result<(), Error>>>(
        &self,
        order: &Order,
        subnet: &str,
        token: &str,
        check: impl FnMut() -> C,
    ) -> Result<Answer<Option<FileSystem>>, Error> {
        let described = if order.backup_id.is_some() {
            let request = request::restore(order).subnet_ids(subnet).client_request_token(token);
            let send = || request.clone().send_with(&self.client);
            let reply = self.account.call_checked(CREATE_FILE_SYSTEM_FROM_BACKUP, check, send);
            reply.await?.map(|reply| reply.file_system)
        } else {
            let request = request::create(order).subnet_ids(subnet).client_request_token(token);
            let send = || request.clone().send_with(&self.client);
            let reply = self.account.call_checked(CREATE_FILE_SYSTEM, check, send);
            reply.await?.map(|reply| reply.file_system)
        };
        Ok(described.map(|described| described.and_then(replies::file_system)).into())
    }

    pub async fn update<C: Future<Output = Result<(), Error>>>(
        &self,
        id: &str,
        change: &Change,
        check: impl FnMut() -> C,
    ) -> Result<Answer, Error> {
        let send = || updates::request(change.clone()).file_system_id(id).send_with(&self.client);
        Ok(self.account.call_checked(UPDATE_FILE_SYSTEM, check, send).await?.map(drop).into())
    }

    /// FSx removes a tag whatever its value.
    pub async fn change_tags(&self, arn: &str, change: &TagChange) -> Result<(), aws::Error> {
        match change {
            TagChange::Set(tags) => {
                let call =
                    self.client.tag_resource().resource_arn(arn).set_tags(request::tags(tags));
                self.account.call(TAG_RESOURCE, || call.clone().send()).await.map(drop)
            }
            TagChange::Remove(tags) => {
                let keys = tags.iter().map(|(key, _)| key.into()).collect();
                let call = self.client.untag_resource().resource_arn(arn).set_tag_keys(Some(keys));
                self.account.call(UNTAG_RESOURCE, || call.clone().send()).await.map(drop)
            }
        }
    }

    pub async fn delete(&self, clearance: &Clearance) -> Result<Answer, Error> {
        // AWS calls this the default, but Intelligent-Tiering is reported to differ.
        let lustre = DeleteFileSystemLustreConfiguration::builder().skip_final_backup(true).build();
        let request = self.client.delete_file_system().lustre_configuration(lustre);
        let send = || request.clone().file_system_id(clearance.storage_id()).send();
        Ok(self
            .account
            .call_checked(DELETE_FILE_SYSTEM, || clearance.confirm(), send)
            .await?
            .map(drop)
            .into())
    }

    pub async fn list(self: Arc<Self>) -> Result<Vec<FileSystem>, aws::Error> {
        let mut listing = self.describe(None).await.inspect_err(|error| {
            tracing::warn!(%error, "cannot list the account's file systems");
        })?;
        listing.retain(FileSystem::is_for_a_claim);
        Ok(listing)
    }

    /// The least that shows that FSx answers us.
    pub async fn peek(&self) -> Result<(), aws::Error> {
        let send = || self.client.describe_file_systems().max_results(1).send();
        self.account.call(DESCRIBE_FILE_SYSTEMS, send).await.map(drop)
    }

    pub(super) async fn find(
        self: Arc<Self>,
        ids: Vec<String>,
    ) -> Result<HashMap<String, FileSystem>, BatchError<String, aws::Error>> {
        let found = or_absent(self.describe(Some(&ids)).await, &ids)?;
        Ok(found.into_iter().map(|fs| (fs.id.clone(), fs)).collect())
    }

    /// Every page, since even a describe by ids may come in several.
    async fn describe(&self, ids: Option<&[String]>) -> Result<Vec<FileSystem>, aws::Error> {
        let request = self.client.describe_file_systems().set_file_system_ids(ids.map(Into::into));
        let send = |token| request.clone().set_next_token(token).send();
        let all = self
            .account
            .call_paged(DESCRIBE_FILE_SYSTEMS, send, |it| (it.file_systems, it.next_token));
        Ok(all.await?.into_iter().filter_map(replies::file_system).collect())
    }
}

pub(super) fn by_file_system(ids: &[String]) -> Filter {
    Filter::builder().name(FilterName::FileSystemId).set_values(Some(ids.into())).build()
}

/// One unknown id may fail a whole describe. Once it is asked about alone, that is its answer.
pub(super) fn or_absent<T>(
    described: Result<Vec<T>, aws::Error>,
    ids: &[String],
) -> Result<Vec<T>, BatchError<String, aws::Error>> {
    match described {
        Err(error) if error.class() == Class::NotFound && ids.len() == 1 => Ok(Vec::new()),
        described => described.map_err(|error| error.blame(ids)),
    }
}
