//! The calls about links, and their shared polls.

use std::{collections::HashMap, sync::Arc};

use aws_sdk_fsx::types::{
    AutoExportPolicy, AutoImportPolicy, DataRepositoryAssociation, DataRepositoryLifecycle,
    EventType, S3DataRepositoryConfiguration,
};
use provisioner_lib::{
    Error,
    aws::{self, Tags, fsx::*},
    cloud::{self, BatchError, CallError, Waiter, WaiterOptions},
};

use super::{
    api::{Answer, Api, by_file_system, or_absent},
    flags::Timing,
    replies::reason,
    request,
};
use crate::model::{Ends, Link, LinkOrder, LinkState};

/// The most that a reply holds.
const PAGE: i32 = 25;
/// With two links each, these fit one page. The filter would take 20.
const FILE_SYSTEMS_PER_DESCRIBE: usize = 12;

pub struct Links {
    by_file_system: Waiter<String, Vec<Link>, aws::Error>,
    permission: Waiter<(), (), aws::Error>,
}

impl Links {
    pub(super) fn new(api: &Arc<Api>, timing: Timing, metrics: &cloud::Metrics) -> Self {
        let polling = |name| WaiterOptions::new(timing.poll_interval).metrics(metrics, name);
        let (lister, prober) = (api.clone(), api.clone());
        Self {
            by_file_system: Waiter::batched(
                polling("links").batch_size(FILE_SYSTEMS_PER_DESCRIBE),
                move |ids| lister.clone().find_links(ids),
            ),
            permission: Waiter::batched(polling("link_permission").patience(1), move |_| {
                let api = prober.clone();
                async move { Ok(api.peek_at_links().await.map(|()| HashMap::new())?) }
            }),
        }
    }

    /// A file system's links, by a describe that begins after now.
    pub async fn of(&self, id: &str) -> Result<Vec<Link>, CallError<aws::Error>> {
        Ok(self.by_file_system.get(id.into()).await?.as_deref().cloned().unwrap_or_default())
    }

    /// Whether links can be described at all. Callers share the call.
    pub async fn check_permission(&self) -> Result<(), CallError<aws::Error>> {
        self.permission.get(()).await.map(drop)
    }
}

impl Api {
    pub async fn create_link<C: Future<Output = Result<(), Error>>>(
        &self,
        file_system_id: &str,
        order: &LinkOrder,
        tags: &Tags,
        token: &str,
        check: impl FnMut() -> C,
    ) -> Result<Answer, Error> {
        let request = self
            .client
            .create_data_repository_association()
            .file_system_id(file_system_id)
            .file_system_path(&order.ends.directory)
            .data_repository_path(&order.ends.s3)
            .batch_import_meta_data_on_create(order.imports_existing)
            .set_imported_file_chunk_size(order.chunk_mib)
            .set_s3(policies(order))
            .set_tags(request::tags(tags))
            .client_request_token(token);
        let send = || request.clone().send();
        let reply = self.account.call_checked(CREATE_DATA_REPOSITORY_ASSOCIATION, check, send);
        Ok(reply.await?.map(drop).into())
    }

    /// Never with DeleteDataInFileSystem: the files and their objects stay.
    pub async fn delete_link<C: Future<Output = Result<(), Error>>>(
        &self,
        id: &str,
        check: impl FnMut() -> C,
    ) -> Result<Answer, Error> {
        let send = || self.client.delete_data_repository_association().association_id(id).send();
        let reply = self.account.call_checked(DELETE_DATA_REPOSITORY_ASSOCIATION, check, send);
        Ok(reply.await?.map(drop).into())
    }

    /// The least that shows that links can be described.
    pub async fn peek_at_links(&self) -> Result<(), aws::Error> {
        let send = || self.client.describe_data_repository_associations().max_results(1).send();
        self.account.call(DESCRIBE_DATA_REPOSITORY_ASSOCIATIONS, send).await.map(drop)
    }

    async fn find_links(
        self: Arc<Self>,
        ids: Vec<String>,
    ) -> Result<HashMap<String, Vec<Link>>, BatchError<String, aws::Error>> {
        let request = self.client.describe_data_repository_associations();
        let request = request.filters(by_file_system(&ids)).max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let all = self.account.call_paged(DESCRIBE_DATA_REPOSITORY_ASSOCIATIONS, send, |it| {
            (it.associations, it.next_token)
        });
        let mut found = HashMap::<_, Vec<_>>::new();
        for link in or_absent(all.await, &ids)?.into_iter().filter_map(link) {
            found.entry(link.file_system_id.clone()).or_default().push(link);
        }
        Ok(found)
    }
}

fn policies(order: &LinkOrder) -> Option<S3DataRepositoryConfiguration> {
    let events = |names: &[&str]| {
        (!names.is_empty()).then(|| names.iter().copied().map(EventType::from).collect::<Vec<_>>())
    };
    let import = events(&order.import_events)
        .map(|events| AutoImportPolicy::builder().set_events(Some(events)).build());
    let export = events(&order.export_events)
        .map(|events| AutoExportPolicy::builder().set_events(Some(events)).build());
    (import.is_some() || export.is_some()).then(|| {
        let policies = S3DataRepositoryConfiguration::builder();
        policies.set_auto_import_policy(import).set_auto_export_policy(export).build()
    })
}

fn link(described: DataRepositoryAssociation) -> Option<Link> {
    use DataRepositoryLifecycle::*;
    let reason = reason(described.failure_details().and_then(|details| details.message()));
    Some(Link {
        ends: Ends::new(described.file_system_path()?, described.data_repository_path()?),
        state: match described.lifecycle() {
            Some(Available) => LinkState::Available,
            Some(Creating | Updating | Deleting) | None => LinkState::Changing,
            Some(Failed) => LinkState::Failed(reason),
            Some(other) => LinkState::Troubled(format!("{}: {reason}", other.as_str())),
        },
        id: described.association_id?,
        file_system_id: described.file_system_id?,
    })
}
