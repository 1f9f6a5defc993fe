//! One file system for a claim, whoever began it.

use std::time::Duration;

use aws_simulator::{Action, Config, Fault, Lifecycle, Stage, Switch};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Rig, both_ways};

#[tokio::test]
async fn a_kill_before_or_after_the_reply_to_a_create_makes_no_second() {
    both_ways(async |rig| {
        rig.aws.hold(Stage::Creating);
        let replica = rig.start(&[]).await;
        let answered = rig.plain_claim().await;
        rig.recorded(&answered).await;
        let silence = rig.aws.inject(Action::CreateFileSystem, Fault::hold_reply().times(1));
        let unanswered = rig.ask("unanswered").await;
        until("a create", async || silence.hits() == 1).await;
        rig.kill(replica).await;
        rig.aws.advance(Duration::from_hours(1));
        rig.aws.release(Stage::Creating);

        let _replica = rig.start(&[]).await;
        rig.binds_once(&answered).await;
        assert_eq!([rig.handle("unanswered").await], *rig.ever_tagged(&unanswered));
        assert_eq!(rig.calls(Action::CreateFileSystem), 2);
    })
    .await;
}

#[tokio::test]
async fn it_is_silent_on_standby_and_then_finishes_what_the_stock_controller_began() {
    let rig = Rig::new().await;
    let leases = rig.within("kube-system");
    leases.take_lease(rig.name(), "stock", 3600).await;
    let replica = rig.start(&["--inventory-interval=200ms"]).await;
    let volume = rig.plain_claim().await;
    let id = rig.seed(&volume, Lifecycle::Creating);
    replica.metric_is("provisioner_lease_foreign_holder", 1).await;
    assert_eq!(rig.aws.total().calls, 0);

    leases.patch(Kind::LEASE, rig.name(), json!({"spec": {"holderIdentity": ""}})).await;
    rig.event("data", "CreatingFileSystem", &id).await;
    rig.aws.change_file_system(&id, |fs| fs.lifecycle = Lifecycle::Available);
    rig.binds_once(&volume).await;
    assert_eq!(rig.calls(Action::CreateFileSystem), 0);
}

#[tokio::test]
async fn a_token_that_was_used_with_other_tags_is_not_swapped_for_a_new_one() {
    let rig = Rig::with(Config::scaled(0.0).with(Switch::FsxDescribeLags)).await;
    let silence = rig.aws.inject(Action::CreateFileSystem, Fault::hold_reply().times(1));
    let replica = rig.start(&["--extra-tags=release=old"]).await;
    let volume = rig.plain_claim().await;
    until("a create", async || silence.hits() == 1).await;
    rig.kill(replica).await;

    let replica = rig.start(&["--extra-tags=release=new"]).await;
    rig.event("data", "ProvisioningFailed", "in case an earlier call made something").await;
    // Spares the test that wait.
    rig.kill(replica).await;
    rig.aws.advance(Duration::from_hours(1));
    let _replica = rig.start(&[]).await;
    rig.binds_once(&volume).await;
}
