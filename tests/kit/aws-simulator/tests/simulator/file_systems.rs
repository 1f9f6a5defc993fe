//! The life cycle, tokens, quotas and listing of file systems.

use std::collections::BTreeSet;

use aws_sdk_fsx::{
    error::ProvideErrorMetadata,
    operation::create_file_system::{
        CreateFileSystemError, builders::CreateFileSystemFluentBuilder,
    },
    types::{FileSystem, ServiceLimit, Tag},
};
use aws_simulator::{Action, Lifecycle, Switch};

use crate::support::*;

const NOT_FOUND: &str = "FileSystemNotFound";
const INCOMPATIBLE: &str = "IncompatibleParameterError";

async fn id(request: CreateFileSystemFluentBuilder) -> String {
    request.send().await.unwrap().file_system.unwrap().file_system_id.unwrap()
}

async fn describe(aws: &Aws, id: &str) -> Result<FileSystem, String> {
    let reply = aws.fsx.describe_file_systems().file_system_ids(id).send().await;
    reply
        .map(|reply| reply.file_systems()[0].clone())
        .map_err(|error| error.code().unwrap().to_owned())
}

async fn state(aws: &Aws, id: &str) -> String {
    describe(aws, id).await.map_or_else(|code| code, |fs| fs.lifecycle.unwrap().to_string())
}

async fn delete(aws: &Aws, id: &str) -> String {
    code(aws.fsx.delete_file_system().file_system_id(id).send().await)
}

#[tokio::test]
async fn a_file_system_is_creating_then_available_then_deleting_then_gone() {
    for (lags, aws) in Aws::either_way(Switch::FsxDescribeLags) {
        let tag = Tag::builder().key("CSIVolumeName").value("pvc-1").build();
        let id = id(aws.create_file_system().tags(tag.clone())).await;
        assert_eq!(state(&aws, &id).await, if lags { NOT_FOUND } else { "CREATING" });
        aws.advance(4 * MINUTE);
        assert_eq!(state(&aws, &id).await, "CREATING");
        aws.advance(2 * MINUTE);
        let fs = describe(&aws, &id).await.unwrap();
        assert_eq!((fs.lifecycle(), fs.storage_capacity), (Some(&"AVAILABLE".into()), Some(1200)));
        assert_eq!(fs.dns_name().unwrap(), format!("{id}.fsx.us-east-1.amazonaws.com"));
        assert_eq!(fs.lustre_configuration().unwrap().mount_name(), Some("fsx"));
        assert_eq!(fs.tags(), [tag]);

        assert_eq!([delete(&aws, &id).await, state(&aws, &id).await], ["ok", "DELETING"]);
        aws.advance(2 * MINUTE);
        assert_eq!([delete(&aws, &id).await, state(&aws, &id).await], [NOT_FOUND; 2]);
        assert_eq!(aws.file_systems(), []);
        assert_eq!(aws.file_systems_ever()[0].available_at, Some(5 * MINUTE));
    }
}

#[tokio::test]
async fn a_file_system_can_fail_or_change_state_behind_the_client() {
    let aws = Aws::new();
    aws.fail_next_file_systems(1, "No addresses left.");
    let (failed, sound) = (id(aws.create_file_system()).await, id(aws.create_file_system()).await);
    aws.advance(5 * MINUTE);
    assert_eq!([state(&aws, &failed).await, state(&aws, &sound).await], ["FAILED", "AVAILABLE"]);
    let details = describe(&aws, &failed).await.unwrap().failure_details.unwrap();
    assert_eq!(details.message(), Some("No addresses left."));
    assert_eq!(delete(&aws, &failed).await, "ok");
    for (lifecycle, name) in [
        (Lifecycle::Updating, "UPDATING"),
        (Lifecycle::Misconfigured, "MISCONFIGURED"),
        (Lifecycle::NotYetInvented, "NOT_YET_INVENTED"),
    ] {
        aws.change_file_system(&sound, |fs| fs.lifecycle = lifecycle);
        assert_eq!(state(&aws, &sound).await, name);
    }
}

#[tokio::test]
async fn an_early_or_second_delete_may_be_refused() {
    for (refuses, aws) in Aws::either_way(Switch::FsxRefusesEarlyDelete) {
        let id = id(aws.create_file_system()).await;
        assert_eq!(delete(&aws, &id).await, if refuses { "BadRequest" } else { "ok" });
        aws.advance(5 * MINUTE);
        assert_eq!(state(&aws, &id).await, if refuses { "AVAILABLE" } else { NOT_FOUND });
    }
    for (refuses, aws) in Aws::either_way(Switch::FsxRefusesSecondDelete) {
        let id = &aws.add_file_systems(1)[0];
        assert_eq!(
            [delete(&aws, id).await, delete(&aws, id).await],
            ["ok", if refuses { "BadRequest" } else { "ok" }]
        );
    }
}

#[tokio::test]
async fn a_token_replays_until_it_is_forgotten() {
    for (forgets, aws) in Aws::either_way(Switch::FsxForgetsTokens) {
        let request = aws.create_file_system().client_request_token("t");
        let first = id(request.clone()).await;
        aws.advance(4 * MINUTE);
        assert_eq!(id(request.clone()).await, first);
        assert_eq!(code(request.clone().storage_capacity(2400).send().await), INCOMPATIBLE);
        aws.advance(MINUTE);
        assert_eq!(id(request).await != first, forgets);
    }
    for (spent, aws) in Aws::either_way(Switch::FsxDeletedTokenSpent) {
        let request = aws.create_file_system().client_request_token("t");
        aws.remove_file_system(&id(request.clone()).await);
        assert_eq!(code(request.send().await), if spent { INCOMPATIBLE } else { "ok" });
        assert_eq!(aws.file_systems().is_empty(), spent);
    }
}

#[tokio::test]
async fn a_quota_error_names_its_limit() {
    let aws = Aws::new();
    id(aws.create_file_system()).await;
    for (count, gib, limit) in [
        (Some(1), None, ServiceLimit::FileSystemCount),
        (None, Some(2399), ServiceLimit::TotalStorage),
    ] {
        aws.set_file_system_quota(count, gib);
        match aws.create_file_system().send().await.unwrap_err().into_service_error() {
            CreateFileSystemError::ServiceLimitExceeded(error) => {
                assert_eq!(error.limit, Some(limit))
            }
            other => panic!("unexpected {other:?}"),
        }
    }
    aws.set_file_system_quota(Some(2), Some(2400));
    id(aws.create_file_system()).await;
}

#[tokio::test]
async fn a_listing_is_complete_but_in_no_fixed_order() {
    for (short, aws) in Aws::either_way(Switch::ShortPages) {
        let seeded = aws.add_file_systems(500);
        let list = async || {
            let pages = aws.fsx.describe_file_systems().max_results(1000).into_paginator().send();
            let pages = pages.try_collect().await.unwrap();
            Vec::from_iter(pages.into_iter().flat_map(|page| page.file_systems.unwrap()))
        };
        let listed = list().await;
        assert_eq!(aws.count(Action::DescribeFileSystems).calls, if short { 17 } else { 10 });
        let ids: BTreeSet<_> = listed.iter().filter_map(|fs| fs.file_system_id.clone()).collect();
        assert_eq!((listed.len(), ids), (500, seeded.into_iter().collect()));
        assert_eq!(
            listed
                .iter()
                .filter(|fs| fs.lustre_configuration.is_none() && fs.tags.is_none())
                .count(),
            100
        );
        assert!(list().await != listed);
    }
}

#[tokio::test]
async fn a_describe_takes_fifty_ids_and_one_bad_id_may_fail_it() {
    for (skips, aws) in Aws::either_way(Switch::FsxSkipsUnknownIds) {
        let ids = aws.add_file_systems(51);
        let batch = |count| {
            aws.fsx.describe_file_systems().set_file_system_ids(Some(ids[..count].to_vec())).send()
        };
        assert_eq!(batch(50).await.unwrap().file_systems().len(), 50);
        assert_eq!(code(batch(51).await), "BadRequest");
        aws.remove_file_system(&ids[0]);
        assert_eq!(code(batch(50).await), if skips { "ok" } else { NOT_FOUND });
        assert!(message(batch(1).await).contains(&ids[0]));
    }
}
