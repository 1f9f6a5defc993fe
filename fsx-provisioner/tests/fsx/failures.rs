//! File systems that never become AVAILABLE.

use std::collections::BTreeSet;

use aws_simulator::{Action, Fault, Lifecycle, Stage};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Rig, both_ways};

#[tokio::test]
async fn a_failed_file_system_is_explained_deleted_and_replaced() {
    both_ways(async |rig| {
        rig.aws.fail_next_file_systems(1, "The bucket cannot be read.");
        let _replica = rig.start(&[]).await;
        let volume = rig.plain_claim().await;
        let event = rig.event("data", "FileSystemFailed", "The bucket cannot be read.").await;
        assert_eq!(event["type"], "Warning");

        let id = rig.handle("data").await;
        let [failed, good] = &rig.aws.file_systems_ever()[..] else { panic!("not two") };
        assert_eq!((failed.exists(), &good.id), (false, &id));
        assert_eq!(failed.client_token, Some(volume));
        assert_ne!(good.client_token, failed.client_token);
        assert_eq!(rig.listings(), 1);
    })
    .await;
}

#[tokio::test]
async fn three_tries_are_all_even_across_a_restart_until_the_class_changes() {
    both_ways(async |rig| {
        const EAGER: [&str; 1] = ["--retry-interval-max=200ms"];
        rig.aws.fail_next_file_systems(4, "no luck");
        let mut replica = rig.start(&EAGER).await;
        rig.plain_claim().await;
        rig.event("data", "ProvisioningFailed", "gave up after 3 tries").await;
        for restarts in [true, false] {
            let failures = "controller_persistentvolumeclaim_provision_failed_total";
            until("more retries", async || replica.metrics().await.get(failures) >= Some(6.0))
                .await;
            assert_eq!(rig.calls(Action::CreateFileSystem), 3);
            assert_eq!(rig.aws.file_systems(), []);
            if restarts {
                rig.kill(replica).await;
                replica = rig.start(&EAGER).await;
            }
        }

        rig.set_class(json!({"deploymentType": "SCRATCH_2"})).await;
        rig.bound("data").await;
        let all = rig.aws.file_systems_ever();
        let tokens: BTreeSet<_> = all.iter().map(|fs| &fs.client_token).collect();
        assert_eq!((all.len(), tokens.len(), rig.aws.file_systems().len()), (5, 5, 1));
        rig.journal_emptied().await;
    })
    .await;
}

#[tokio::test]
async fn one_that_someone_deletes_in_mid_creation_is_never_bound() {
    let rig = Rig::new().await;
    rig.aws.hold(Stage::Creating);
    let _replica = rig.start(&[]).await;
    let volume = rig.plain_claim().await;
    let first = rig.recorded(&volume).await;
    rig.aws.change_file_system(&first, |fs| fs.lifecycle = Lifecycle::Deleting);
    rig.polled(&first).await;
    rig.aws.remove_file_system(&first);
    rig.aws.release(Stage::Creating);
    rig.event("data", "ProvisioningFailed", "deleted before it had a PV").await;
    assert_ne!(rig.handle("data").await, first);
}

#[tokio::test]
async fn failing_describes_are_reported_and_cost_no_second_file_system() {
    let rig = Rig::new().await;
    rig.aws.hold(Stage::Creating);
    let _replica = rig.start(&[]).await;
    let volume = rig.plain_claim().await;
    rig.recorded(&volume).await;
    let outage = Fault::error("InternalServerError", "FSx is down");
    let outage = rig.aws.inject(Action::DescribeFileSystems, outage);
    rig.event("data", "ProvisioningFailed", "FSx is down").await;
    outage.clear();
    rig.aws.release(Stage::Creating);
    rig.binds_once(&volume).await;
    assert_eq!(rig.calls(Action::CreateFileSystem), 1);
}

#[tokio::test]
async fn one_that_another_pv_holds_is_neither_adopted_nor_deleted() {
    let rig = Rig::new().await;
    let held = rig.seed(&rig.plain_claim().await, Lifecycle::Available);
    rig.static_volume("held", &held, json!({})).await;
    rig.aws.hold(Stage::Creating);
    rig.aws.fail_next_file_systems(1, "no luck");
    let _replica = rig.start(&[]).await;
    rig.event("data", "ProvisioningFailed", "another PV holds it").await;

    let failing = rig.recorded(&rig.ask("failing").await).await;
    rig.static_volume("failing", &failing, json!({})).await;
    rig.aws.release(Stage::Creating);
    rig.event("failing", "ProvisioningFailed", "a PV holds it").await;
    rig.delete(Kind::CLAIM, "failing").await;
    rig.unresolved().await;
    assert_eq!((rig.aws.file_systems().len(), rig.calls(Action::DeleteFileSystem)), (2, 0));
}
