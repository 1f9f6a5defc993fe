//! The races that a cache of file systems can lose.

use std::time::Duration;

use aws_simulator::{Action, Fault, FileSystem, Lifecycle, Stage, Switch};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Fixture, both_ways, has_listed, quick};

const FREQUENT_LISTINGS: [&str; 2] =
    ["--inventory-interval=200ms", "--aws-rate=DescribeFileSystems=200:200"];

fn failing_page() -> Fault {
    Fault::error("InternalServerError", "the page is torn").on_later_pages()
}

#[tokio::test]
async fn a_listing_undoes_no_create_or_delete_made_while_it_ran() {
    let fixture = Fixture::new().await;
    fixture.aws.add_file_systems(60);
    fixture.aws.hold(Stage::Creating);
    fixture.aws.fail_next_file_systems(1, "no luck");
    let replica = fixture.start(&FREQUENT_LISTINGS).await;
    let volume = fixture.plain_claim().await;
    let doomed = fixture.recorded(&volume).await;
    fixture.listed_again().await;
    let stale = Fault::hold_reply().on_later_pages().times(1);
    let stale = fixture.aws.inject(Action::DescribeFileSystems, stale);
    // No later listing will put right what the stale one gets wrong.
    let later = fixture.aws.inject(Action::DescribeFileSystems, failing_page());
    until("a listing in flight", async || stale.hits() == 1).await;

    let young = fixture.ask("young").await;
    fixture.recorded(&young).await;
    fixture.aws.set_file_system_quota(Some(0), None);
    fixture.aws.finish(&doomed);
    fixture.event("data", "ProvisioningFailed", "ServiceLimitExceeded").await;
    stale.clear();
    until("the stale listing to end", async || later.hits() > 0).await;
    replica.metric_is("provisioner_cloud_inventory_resources", 1).await;
    let looks = fixture.looks_at(&doomed);

    fixture.aws.set_file_system_quota(None, None);
    fixture.aws.release(Stage::Creating);
    assert_eq!([fixture.handle("young").await], *fixture.ever_tagged(&young));
    let id = fixture.handle("data").await;
    assert_eq!(fixture.looks_at(&doomed), looks);
    assert_eq!(fixture.ever_tagged(&volume), [doomed, id]);
}

#[tokio::test]
async fn a_failed_page_makes_it_forget_nothing() {
    let fixture = Fixture::new().await;
    fixture.aws.add_file_systems(500);
    let volume = fixture.ask("data").await;
    fixture.seed(&volume, Lifecycle::Available);
    let replica = fixture.start(&FREQUENT_LISTINGS).await;
    has_listed(&replica, 1).await;
    let torn = fixture.aws.inject(Action::DescribeFileSystems, failing_page());
    until("listings to fail", async || torn.hits() >= 4).await;

    fixture.set_class(json!({})).await;
    fixture.binds_once(&volume).await;
    assert_eq!(fixture.calls(Action::CreateFileSystem), 0);
}

#[tokio::test]
async fn nothing_is_created_before_the_first_whole_listing() {
    both_ways(async |fixture| {
        fixture.aws.add_file_systems(120);
        let volume = fixture.plain_claim().await;
        fixture.seed(&volume, Lifecycle::Available);
        let torn = fixture.aws.inject(Action::DescribeFileSystems, failing_page());
        let _replica = fixture.start(&FREQUENT_LISTINGS).await;
        fixture.event("data", "ProvisioningFailed", "the page is torn").await;

        torn.clear();
        fixture.binds_once(&volume).await;
        assert_eq!(fixture.calls(Action::CreateFileSystem), 0);
    })
    .await;
}

#[tokio::test]
async fn a_lost_reply_is_made_good_by_a_listing_if_the_token_is_forgotten() {
    let mut config = quick().with(Switch::FsxForgetsTokens);
    config.timing.file_system_token = Duration::ZERO;
    let fixture = Fixture::with(config).await;
    fixture.aws.inject(Action::CreateFileSystem, Fault::lose_reply().times(1));
    let _replica = fixture.start(&[]).await;
    let volume = fixture.plain_claim().await;
    fixture.binds_once(&volume).await;
    assert_eq!((fixture.calls(Action::CreateFileSystem), fixture.listings()), (1, 2));
}

#[tokio::test]
async fn a_lost_reply_is_made_good_by_the_token_if_the_listing_lags() {
    let mut config = quick().with(Switch::FsxDescribeLags);
    config.timing.file_system_lag = Duration::from_hours(1000);
    let fixture = Fixture::with(config).await;
    let fault = Fault::error_after_effect("InternalServerError", "oops");
    fixture.aws.inject(Action::CreateFileSystem, fault.times(1));
    let _replica = fixture.start(&[]).await;
    let volume = fixture.plain_claim().await;
    fixture.polled(&fixture.recorded(&volume).await).await;

    fixture.aws.advance(Duration::from_hours(1000));
    fixture.binds_once(&volume).await;
    assert_eq!(fixture.calls(Action::CreateFileSystem), 2);
}

#[tokio::test]
async fn a_file_system_is_found_in_any_state_and_its_duplicate_is_reported() {
    let fixture = Fixture::new().await;
    fixture.set_class(json!({})).await;
    let mut waiting = Vec::new();
    for (claim, state) in [
        ("updating", Lifecycle::Updating),
        ("misconfigured", Lifecycle::Misconfigured),
        ("strange", Lifecycle::NotYetInvented),
    ] {
        waiting.push((claim, fixture.seed(&fixture.ask(claim).await, state)));
    }
    let twins = fixture.ask("twins").await;
    let [spare, ready] =
        [Lifecycle::Creating, Lifecycle::Available].map(|s| fixture.seed(&twins, s));
    let _replica = fixture.start(&[]).await;

    assert_eq!(fixture.handle("twins").await, ready);
    fixture.event("twins", "DuplicateFileSystem", &format!("{spare} is also")).await;
    fixture.event("misconfigured", "FileSystemUnhealthy", "is MISCONFIGURED").await;
    fixture.event("strange", "FileSystemUnhealthy", "is NOT_YET_INVENTED").await;
    for (claim, id) in waiting {
        fixture.polled(&id).await;
        assert_eq!(fixture.get(Kind::CLAIM, claim).await.unwrap()["status"]["phase"], "Pending");
        fixture.aws.change_file_system(&id, |fs| fs.lifecycle = Lifecycle::Available);
        assert_eq!(fixture.handle(claim).await, id);
    }
    assert_eq!(fixture.warnings().await.len(), 3);
    assert!(fixture.unresolved().await.contains(&spare));
    let called: Vec<_> = fixture.aws.counts().into_keys().collect();
    assert_eq!(called, [Action::DescribeFileSystems, Action::GetCallerIdentity]);
}

#[tokio::test]
async fn other_types_and_missing_fields_do_no_harm() {
    let fixture = Fixture::new().await;
    let (volume, sparse) = (fixture.plain_claim().await, fixture.ask("sparse").await);
    let seed = |kind, volume: &str| {
        let tags = [("CSIVolumeName".into(), volume.into())].into();
        fixture.aws.add_file_system(FileSystem { tags, ..FileSystem::bare(kind) })
    };
    let (openzfs, bare) = (seed("OPENZFS", &volume), seed("LUSTRE", &sparse));
    let _replica = fixture.start(&[]).await;
    assert_ne!(fixture.handle("data").await, openzfs);

    fixture.event("sparse", "FileSystemUnhealthy", "has no DNS name").await;
    fixture.aws.change_file_system(&bare, |fs| fs.lustre = Some(json!({})));
    let csi = fixture.bound("sparse").await["spec"]["csi"].take();
    assert_eq!(csi["volumeHandle"], bare);
    assert_eq!(csi["volumeAttributes"]["mountname"], "fsx");
}
