//! The races that a cache of file systems can lose.

use std::time::Duration;

use aws_simulator::{Action, Fault, FileSystem, Lifecycle, Stage, Switch};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Rig, both_ways, has_listed, quick};

const FREQUENT_LISTINGS: [&str; 2] =
    ["--inventory-interval=200ms", "--aws-rate=DescribeFileSystems=200:200"];

fn failing_page() -> Fault {
    Fault::error("InternalServerError", "the page is torn").on_later_pages()
}

#[tokio::test]
async fn a_listing_undoes_no_create_or_delete_made_while_it_ran() {
    let rig = Rig::new().await;
    rig.aws.add_file_systems(60);
    rig.aws.hold(Stage::Creating);
    rig.aws.fail_next_file_systems(1, "no luck");
    let replica = rig.start(&FREQUENT_LISTINGS).await;
    let volume = rig.plain_claim().await;
    let doomed = rig.recorded(&volume).await;
    rig.listed_again().await;
    let stale = Fault::hold_reply().on_later_pages().times(1);
    let stale = rig.aws.inject(Action::DescribeFileSystems, stale);
    // No later listing will put right what the stale one gets wrong.
    let later = rig.aws.inject(Action::DescribeFileSystems, failing_page());
    until("a listing in flight", async || stale.hits() == 1).await;

    let young = rig.ask("young").await;
    rig.recorded(&young).await;
    rig.aws.set_file_system_quota(Some(0), None);
    rig.aws.finish(&doomed);
    rig.event("data", "ProvisioningFailed", "ServiceLimitExceeded").await;
    stale.clear();
    until("the stale listing to end", async || later.hits() > 0).await;
    replica.metric_is("provisioner_cloud_inventory_resources", 1).await;
    let looks = rig.looks_at(&doomed);

    rig.aws.set_file_system_quota(None, None);
    rig.aws.release(Stage::Creating);
    assert_eq!([rig.handle("young").await], *rig.ever_tagged(&young));
    let id = rig.handle("data").await;
    assert_eq!(rig.looks_at(&doomed), looks);
    assert_eq!(rig.ever_tagged(&volume), [doomed, id]);
}

#[tokio::test]
async fn a_failed_page_makes_it_forget_nothing() {
    let rig = Rig::new().await;
    rig.aws.add_file_systems(500);
    let volume = rig.ask("data").await;
    rig.seed(&volume, Lifecycle::Available);
    let replica = rig.start(&FREQUENT_LISTINGS).await;
    has_listed(&replica, 1).await;
    let torn = rig.aws.inject(Action::DescribeFileSystems, failing_page());
    until("listings to fail", async || torn.hits() >= 4).await;

    rig.set_class(json!({})).await;
    rig.binds_once(&volume).await;
    assert_eq!(rig.calls(Action::CreateFileSystem), 0);
}

#[tokio::test]
async fn nothing_is_created_before_the_first_whole_listing() {
    both_ways(async |rig| {
        rig.aws.add_file_systems(120);
        let volume = rig.plain_claim().await;
        rig.seed(&volume, Lifecycle::Available);
        let torn = rig.aws.inject(Action::DescribeFileSystems, failing_page());
        let _replica = rig.start(&FREQUENT_LISTINGS).await;
        rig.event("data", "ProvisioningFailed", "the page is torn").await;

        torn.clear();
        rig.binds_once(&volume).await;
        assert_eq!(rig.calls(Action::CreateFileSystem), 0);
    })
    .await;
}

#[tokio::test]
async fn a_lost_reply_is_made_good_by_a_listing_if_the_token_is_forgotten() {
    let mut config = quick().with(Switch::FsxForgetsTokens);
    config.timing.file_system_token = Duration::ZERO;
    let rig = Rig::with(config).await;
    rig.aws.inject(Action::CreateFileSystem, Fault::lose_reply().times(1));
    let _replica = rig.start(&[]).await;
    let volume = rig.plain_claim().await;
    rig.binds_once(&volume).await;
    assert_eq!((rig.calls(Action::CreateFileSystem), rig.listings()), (1, 2));
}

#[tokio::test]
async fn a_lost_reply_is_made_good_by_the_token_if_the_listing_lags() {
    let mut config = quick().with(Switch::FsxDescribeLags);
    config.timing.file_system_lag = Duration::from_hours(1000);
    let rig = Rig::with(config).await;
    let fault = Fault::error_after_effect("InternalServerError", "oops");
    rig.aws.inject(Action::CreateFileSystem, fault.times(1));
    let _replica = rig.start(&[]).await;
    let volume = rig.plain_claim().await;
    rig.polled(&rig.recorded(&volume).await).await;

    rig.aws.advance(Duration::from_hours(1000));
    rig.binds_once(&volume).await;
    assert_eq!(rig.calls(Action::CreateFileSystem), 2);
}

#[tokio::test]
async fn a_file_system_is_found_in_any_state_and_its_duplicate_is_reported() {
    let rig = Rig::new().await;
    rig.set_class(json!({})).await;
    let mut waiting = Vec::new();
    for (claim, state) in [
        ("updating", Lifecycle::Updating),
        ("misconfigured", Lifecycle::Misconfigured),
        ("strange", Lifecycle::NotYetInvented),
    ] {
        waiting.push((claim, rig.seed(&rig.ask(claim).await, state)));
    }
    let twins = rig.ask("twins").await;
    let [spare, ready] = [Lifecycle::Creating, Lifecycle::Available].map(|s| rig.seed(&twins, s));
    let _replica = rig.start(&[]).await;

    assert_eq!(rig.handle("twins").await, ready);
    rig.event("twins", "DuplicateFileSystem", &format!("{spare} is also")).await;
    rig.event("misconfigured", "FileSystemUnhealthy", "is MISCONFIGURED").await;
    rig.event("strange", "FileSystemUnhealthy", "is NOT_YET_INVENTED").await;
    for (claim, id) in waiting {
        rig.polled(&id).await;
        assert_eq!(rig.get(Kind::CLAIM, claim).await.unwrap()["status"]["phase"], "Pending");
        rig.aws.change_file_system(&id, |fs| fs.lifecycle = Lifecycle::Available);
        assert_eq!(rig.handle(claim).await, id);
    }
    assert_eq!(rig.warnings().await.len(), 3);
    assert!(rig.unresolved().await.contains(&spare));
    let called: Vec<_> = rig.aws.counts().into_keys().collect();
    assert_eq!(called, [Action::DescribeFileSystems, Action::GetCallerIdentity]);
}

#[tokio::test]
async fn other_types_and_missing_fields_do_no_harm() {
    let rig = Rig::new().await;
    let (volume, sparse) = (rig.plain_claim().await, rig.ask("sparse").await);
    let seed = |kind, volume: &str| {
        let tags = [("CSIVolumeName".into(), volume.into())].into();
        rig.aws.add_file_system(FileSystem { tags, ..FileSystem::bare(kind) })
    };
    let (openzfs, bare) = (seed("OPENZFS", &volume), seed("LUSTRE", &sparse));
    let _replica = rig.start(&[]).await;
    assert_ne!(rig.handle("data").await, openzfs);

    rig.event("sparse", "FileSystemUnhealthy", "has no DNS name").await;
    rig.aws.change_file_system(&bare, |fs| fs.lustre = Some(json!({})));
    let csi = rig.bound("sparse").await["spec"]["csi"].take();
    assert_eq!(csi["volumeHandle"], bare);
    assert_eq!(csi["volumeAttributes"]["mountname"], "fsx");
}
