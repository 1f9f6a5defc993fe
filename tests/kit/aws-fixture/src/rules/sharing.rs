//! Several PVs that name one piece of storage.

use aws_simulator::Fault;
use serde_json::{Value, json};
use testbed::{Kind, merged, until};

use crate::{AwsFixture, Service};

impl<S: Service> AwsFixture<S> {
    /// Makes a PV and a claim by hand, and waits until they are Bound. Returns the PV's name.
    async fn share(&self, claim: &str, id: &str, policy: &str) -> String {
        let mut patch = json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
        if !S::IS_ZONAL {
            // Each team has a subdirectory of the file system.
            let attributes = json!({"mountname": format!("fsx/{claim}")});
            patch = merged(patch, json!({"spec": {"csi": {"volumeAttributes": attributes}}}));
        }
        // Reserved, or another test's claim could take it.
        patch["spec"]["claimRef"] = json!({"namespace": self.name(), "name": claim});
        let pv = self.stock_pv(claim, id, patch).await;
        self.claim(claim, "", json!({"spec": {"volumeName": pv}})).await;
        self.bound(claim).await;
        pv
    }
}

pub async fn storage_outlives_a_released_pv_while_a_retained_one_is_bound_to_it<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let _replica = fixture.run().await;
    let id = S::seed(&fixture.aws);
    let first = fixture.share("team-a", &id, "Delete").await;
    let second = fixture.share("team-b", &id, "Retain").await;
    fixture.delete(Kind::CLAIM, "team-a").await;
    fixture.goes_and_leaves(&first, &id, &second).await;
}

pub async fn a_pv_of_another_provisioner_keeps_the_storage_too<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let id = S::seed(&fixture.aws);
    let theirs = json!({"annotations": {"pv.kubernetes.io/provisioned-by": "example.com/other"}});
    let other = fixture.stock_pv("theirs", &id, json!({"metadata": theirs})).await;
    let ours = fixture.released_pv("ours", &id, json!({})).await;
    let _replica = fixture.run().await;
    fixture.goes_and_leaves(&ours, &id, &other).await;
}

pub async fn so_does_a_pv_that_is_made_while_the_delete_is_throttled<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let _replica = fixture.run().await;
    let id = S::seed(&fixture.aws);
    let throttle = fixture.aws.inject(S::DELETE, Fault::throttle());
    let released = fixture.released_pv("released", &id, json!({})).await;
    until("the delete to queue", async || throttle.hits() > 0).await;

    let late = fixture.stock_pv("late", &id, json!({})).await;
    // While throttled, only the check after the limiter can end the call.
    fixture.event(&released, "StorageKept", &late).await;
    throttle.clear();
    fixture.gone(Kind::VOLUME, &released).await;
    assert_eq!(fixture.deletes_of(&id), throttle.hits());
}

pub async fn if_all_pvs_say_delete_the_last_one_deletes_the_storage<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let _replica = fixture.run().await;
    let id = S::seed(&fixture.aws);
    let first = fixture.share("team-a", &id, "Delete").await;
    let last = fixture.share("team-b", &id, "Delete").await;
    fixture.delete(Kind::CLAIM, "team-a").await;
    fixture.goes_and_leaves(&first, &id, &last).await;

    fixture.delete(Kind::CLAIM, "team-b").await;
    fixture.gone(Kind::VOLUME, &last).await;
    fixture.storage_gone(&id).await;
}

pub async fn pvs_that_are_released_together_do_not_leave_the_storage_to_each_other<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let ids = [(); 4].map(|()| S::seed(&fixture.aws));
    let mut pvs = Vec::new();
    for id in &ids {
        for team in ["a", "b", "c"] {
            pvs.push(fixture.released_pv(&format!("{id}-{team}"), id, json!({})).await);
        }
    }
    for pv in &pvs {
        fixture
            .wait_for(Kind::VOLUME, pv, "Released", |pv| pv["status"]["phase"] == "Released")
            .await;
    }

    let _replica = fixture.run().await;
    for pv in &pvs {
        fixture.gone(Kind::VOLUME, pv).await;
    }
    for id in &ids {
        assert!(fixture.deletes_of(id) > 0, "every PV of {id} has gone, and none deleted it");
        fixture.storage_gone(id).await;
    }
}

pub async fn a_deletion_costs_no_listing_of_pvs<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let mut command = fixture.command(&super::QUICK);
    let _replica =
        fixture.launch(command.arg("--kubeconfig").arg(fixture.plane().audited_kubeconfig())).await;
    let requests = |verb: &str| {
        let is_it =
            |it: &&Value| it["verb"] == verb && it["objectRef"]["resource"] == "persistentvolumes";
        fixture.plane().audit_log().unwrap().iter().filter(is_it).count()
    };
    // One at a time, so that no two can share a listing.
    let delete_one = async || {
        let id = S::seed(&fixture.aws);
        fixture.gone(Kind::VOLUME, &fixture.released_pv(&id, &id, json!({})).await).await;
        assert_eq!(fixture.deletes_of(&id), 1);
    };
    delete_one().await;
    let at_start = requests("list");
    for _ in 0..4 {
        delete_one().await;
    }
    until("the audit log to show the deletions", async || requests("delete") >= 5).await;
    assert_eq!(requests("list"), at_start);
}
