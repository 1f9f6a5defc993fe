//! File systems that never become AVAILABLE.

use std::collections::BTreeSet;

use aws_simulator::{Action, Fault, Lifecycle, Stage};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Fixture, both_ways};

#[tokio::test]
async fn a_failed_file_system_is_explained_deleted_and_replaced() {
    both_ways(async |fixture| {
        fixture.aws.fail_next_file_systems(1, "The bucket cannot be read.");
        let _replica = fixture.start(&[]).await;
        let volume = fixture.plain_claim().await;
        let event = fixture.event("data", "FileSystemFailed", "The bucket cannot be read.").await;
        assert_eq!(event["type"], "Warning");

        let id = fixture.handle("data").await;
        let [failed, good] = &fixture.aws.file_systems_ever()[..] else { panic!("not two") };
        assert_eq!((failed.exists(), &good.id), (false, &id));
        assert_eq!(failed.client_token, Some(volume));
        assert_ne!(good.client_token, failed.client_token);
        assert_eq!(fixture.listings(), 1);
    })
    .await;
}

#[tokio::test]
async fn three_tries_are_all_even_across_a_restart_until_the_class_changes() {
    both_ways(async |fixture| {
        const EAGER: [&str; 1] = ["--retry-interval-max=200ms"];
        fixture.aws.fail_next_file_systems(4, "no luck");
        let mut replica = fixture.start(&EAGER).await;
        fixture.plain_claim().await;
        fixture.event("data", "ProvisioningFailed", "gave up after 3 tries").await;
        for restarts in [true, false] {
            let failures = "controller_persistentvolumeclaim_provision_failed_total";
            until("more retries", async || replica.metrics().await.get(failures) >= Some(6.0))
                .await;
            assert_eq!(fixture.calls(Action::CreateFileSystem), 3);
            assert_eq!(fixture.aws.file_systems(), []);
            if restarts {
                fixture.crash(replica).await;
                replica = fixture.start(&EAGER).await;
            }
        }

        fixture.set_class(json!({"deploymentType": "SCRATCH_2"})).await;
        fixture.bound("data").await;
        let all = fixture.aws.file_systems_ever();
        let tokens: BTreeSet<_> = all.iter().map(|fs| &fs.client_token).collect();
        assert_eq!((all.len(), tokens.len(), fixture.aws.file_systems().len()), (5, 5, 1));
        fixture.journal_emptied().await;
    })
    .await;
}

#[tokio::test]
async fn one_that_someone_deletes_in_mid_creation_is_never_bound() {
    let fixture = Fixture::new().await;
    fixture.aws.hold(Stage::Creating);
    let _replica = fixture.start(&[]).await;
    let volume = fixture.plain_claim().await;
    let first = fixture.recorded(&volume).await;
    fixture.aws.change_file_system(&first, |fs| fs.lifecycle = Lifecycle::Deleting);
    fixture.polled(&first).await;
    fixture.aws.remove_file_system(&first);
    fixture.aws.release(Stage::Creating);
    fixture.event("data", "ProvisioningFailed", "deleted before it had a PV").await;
    assert_ne!(fixture.handle("data").await, first);
}

#[tokio::test]
async fn failing_describes_are_reported_and_cost_no_second_file_system() {
    let fixture = Fixture::new().await;
    fixture.aws.hold(Stage::Creating);
    let _replica = fixture.start(&[]).await;
    let volume = fixture.plain_claim().await;
    fixture.recorded(&volume).await;
    let outage = Fault::error("InternalServerError", "FSx is down");
    let outage = fixture.aws.inject(Action::DescribeFileSystems, outage);
    fixture.event("data", "ProvisioningFailed", "FSx is down").await;
    outage.clear();
    fixture.aws.release(Stage::Creating);
    fixture.binds_once(&volume).await;
    assert_eq!(fixture.calls(Action::CreateFileSystem), 1);
}

#[tokio::test]
async fn one_that_another_pv_holds_is_neither_adopted_nor_deleted() {
    let fixture = Fixture::new().await;
    let held = fixture.seed(&fixture.plain_claim().await, Lifecycle::Available);
    fixture.static_volume("held", &held, json!({})).await;
    fixture.aws.hold(Stage::Creating);
    fixture.aws.fail_next_file_systems(1, "no luck");
    let _replica = fixture.start(&[]).await;
    fixture.event("data", "ProvisioningFailed", "another PV holds it").await;

    let failing = fixture.recorded(&fixture.ask("failing").await).await;
    fixture.static_volume("failing", &failing, json!({})).await;
    fixture.aws.release(Stage::Creating);
    fixture.event("failing", "ProvisioningFailed", "a PV holds it").await;
    fixture.delete(Kind::CLAIM, "failing").await;
    fixture.unresolved().await;
    assert_eq!((fixture.aws.file_systems().len(), fixture.calls(Action::DeleteFileSystem)), (2, 0));
}
