//! One file system for a claim, whoever began it.

use std::time::Duration;

use aws_simulator::{Action, Config, Fault, Lifecycle, Stage, Switch};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Fixture, both_ways};

#[tokio::test]
async fn a_kill_before_or_after_the_reply_to_a_create_makes_no_second() {
    both_ways(async |fixture| {
        fixture.aws.hold(Stage::Creating);
        let replica = fixture.start(&[]).await;
        let answered = fixture.plain_claim().await;
        fixture.recorded(&answered).await;
        let silence = fixture.aws.inject(Action::CreateFileSystem, Fault::hold_reply().times(1));
        let unanswered = fixture.ask("unanswered").await;
        until("a create", async || silence.hits() == 1).await;
        fixture.crash(replica).await;
        fixture.aws.advance(Duration::from_hours(1));
        fixture.aws.release(Stage::Creating);

        let _replica = fixture.start(&[]).await;
        fixture.binds_once(&answered).await;
        assert_eq!([fixture.handle("unanswered").await], *fixture.ever_tagged(&unanswered));
        assert_eq!(fixture.calls(Action::CreateFileSystem), 2);
    })
    .await;
}

#[tokio::test]
async fn it_is_silent_on_standby_and_then_finishes_what_the_stock_controller_began() {
    let fixture = Fixture::new().await;
    let leases = fixture.within("kube-system");
    leases.take_lease(fixture.name(), "stock", 3600).await;
    let replica = fixture.start(&["--inventory-interval=200ms"]).await;
    let volume = fixture.plain_claim().await;
    let id = fixture.seed(&volume, Lifecycle::Creating);
    replica.metric_is("provisioner_lease_foreign_holder", 1).await;
    assert_eq!(fixture.aws.total().calls, 1, "only the check of readiness");

    leases.patch(Kind::LEASE, fixture.name(), json!({"spec": {"holderIdentity": ""}})).await;
    fixture.event("data", "CreatingFileSystem", &id).await;
    fixture.aws.change_file_system(&id, |fs| fs.lifecycle = Lifecycle::Available);
    fixture.binds_once(&volume).await;
    assert_eq!(fixture.calls(Action::CreateFileSystem), 0);
}

#[tokio::test]
async fn a_token_that_was_used_with_other_tags_is_not_swapped_for_a_new_one() {
    let fixture = Fixture::with(Config::scaled(0.0).with(Switch::FsxDescribeLags)).await;
    let silence = fixture.aws.inject(Action::CreateFileSystem, Fault::hold_reply().times(1));
    let replica = fixture.start(&["--extra-tags=release=old"]).await;
    let volume = fixture.plain_claim().await;
    until("a create", async || silence.hits() == 1).await;
    fixture.crash(replica).await;

    let replica = fixture.start(&["--extra-tags=release=new"]).await;
    fixture.event("data", "ProvisioningFailed", "in case an earlier call made something").await;
    // Spares the test that wait.
    fixture.crash(replica).await;
    fixture.aws.advance(Duration::from_hours(1));
    let _replica = fixture.start(&[]).await;
    fixture.binds_once(&volume).await;
}
