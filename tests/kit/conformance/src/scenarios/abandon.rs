//! `abandon`, for claims that are deleted while the program is dead.

use serde_json::json;
use testbed::{Kind, merged};

use super::volume::crash_before_the_pvs;
use crate::{
    bench::{BINDS, Bench, Bound, DELETES, Outcome},
    block::Write,
    pv,
};

pub async fn own(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "claims deleted during a crash";
    let in_use = bench.provision("bystander").await?;
    bench.write(&in_use.storage).await;
    crash_before_the_pvs(bench).await?;
    for claim in ["first", "second"] {
        bench.cluster.remove(Kind::CLAIM, claim).await;
    }
    bench.start().await;
    bench.expect_no_open_entries().await?;
    bench.ensure_intact(&in_use.storage, "`abandon` must not remove what a PV holds").await?;
    let rule = "storage leaked: `abandon` must remove what `provision` made for the request";
    bench.expect_storage(1, rule).await?;
    bench
        .expect_no_entries("`abandon` must answer Removed or Absent once the storage is gone")
        .await?;
    bench.block(None).await;
    bench.finish(DELETES).await
}

pub async fn again(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "abandon, repeated after a crash";
    crash_before_the_pvs(bench).await?;
    let both_entries = bench.journal().await;
    bench.cluster.remove(Kind::CLAIM, "first").await;
    bench.start().await;
    bench.expect("`abandon` must finish", async || bench.journal_keys().await.len() == 1).await?;
    bench.expect_storage(1, "`abandon` must remove only its own request's storage").await?;
    bench.kill().await;

    bench.cluster.remove_claims().await;
    bench.set_journal(&both_entries).await;
    bench.block(None).await;
    bench.start().await;
    let rule =
        "`abandon` is not idempotent: it must answer Absent when the storage is already gone";
    bench.expect_no_entries(rule).await?;
    bench.finish(rule).await
}

/// As when an operator has found the storage of a stuck claim, and given it a PV.
pub async fn held(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "an unfinished request whose storage another PV holds";
    bench.block(Some(Write::CreateVolume)).await;
    let name = bench.claim("data").await;
    bench.expect_blocked("data", "`provision` must return a volume").await?;
    let unfinished = bench.journal().await;
    bench.block(None).await;
    bench.expect_bound(1, BINDS).await?;
    let volume = Bound {
        pv: bench.cluster.get(Kind::VOLUME, &name).await.unwrap_or_default(),
        storage: bench.storage().await.pop_first().unwrap_or_default(),
    };
    bench.write(&volume.storage).await;
    bench.kill().await;
    bench.set_journal(&unfinished).await;
    let (cluster, holder) = (bench.cluster.clone(), bench.name.clone());
    let unclaimed = json!({"claimRef": null, "persistentVolumeReclaimPolicy": "Retain"});
    let spec = merged(volume.pv["spec"].clone(), unclaimed);
    cluster.create(Kind::VOLUME, &holder, json!({"spec": spec})).await;
    cluster.remove_claims().await;
    let only_kubernetes = json!({"metadata": {"finalizers": ["kubernetes.io/pv-protection"]}});
    cluster.patch(Kind::VOLUME, &name, only_kubernetes).await;
    cluster.remove(Kind::VOLUME, &name).await;

    bench.start().await;
    bench.expect_no_open_entries().await?;
    let rule = "`abandon` must not remove what a PV holds; ask `may_remove` or `is_held` first";
    bench.ensure_intact(&volume.storage, rule).await?;
    cluster.remove(Kind::VOLUME, &holder).await;
    reclaim(bench, &[volume]).await
}

/// A backend that names storage after the claim's name finds that of its predecessor.
pub async fn found(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "a claim named like an earlier one whose storage was retained";
    let earlier = [bench.provision("full").await?, bench.provision("empty").await?];
    bench.write(&earlier[0].storage).await;
    for volume in &earlier {
        bench.set_policy(&volume.pv, "Retain").await;
        bench.cluster.delete(Kind::VOLUME, pv::name(&volume.pv)).await;
    }
    bench.cluster.remove_claims().await;
    bench.expect("a retained PV must go", async || bench.volumes().await.is_empty()).await?;

    bench.block(Some(Write::CreateVolume)).await;
    for claim in ["full", "empty"] {
        bench.claim(claim).await;
        bench.expect_blocked_or_put_off(claim).await?;
    }
    bench.kill().await;
    bench.cluster.remove_claims().await;
    bench.block(None).await;
    bench.start().await;
    bench.expect_no_open_entries().await?;
    let rule = "`abandon` must not remove what was there before the request; \
                record new storage with `will_make`, and remove only what `made` names";
    bench.ensure_intact(&earlier[0].storage, rule).await?;
    bench.ensure_exists(&earlier[1].storage, rule).await?;
    reclaim(bench, &earlier).await
}

/// Ends a scenario that has left storage without its PV.
async fn reclaim(bench: &Bench<'_>, volumes: &[Bound]) -> Outcome {
    bench.set_journal(&[]).await;
    for volume in volumes {
        bench.cluster.create(Kind::VOLUME, pv::name(&volume.pv), pv::to_reclaim(&volume.pv)).await;
    }
    bench.finish(DELETES).await
}

pub async fn in_a_burst(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "a crash at no particular moment";
    for index in 0..8 {
        bench.claim(&format!("claim-{index}")).await;
    }
    bench.expect(BINDS, async || !bench.storage().await.is_empty()).await?;
    bench.kill().await;
    for index in [0, 2, 4, 6] {
        bench.cluster.remove(Kind::CLAIM, &format!("claim-{index}")).await;
    }
    bench.start().await;
    bench.expect_bound(4, "`provision` must finish what it was interrupted in").await?;
    bench.expect_no_entries("`abandon` must cope with a half-made volume").await?;
    let rule = "storage leaked: each remaining claim must have one piece, and the others none";
    bench.expect_storage(4, rule).await?;
    bench.finish(DELETES).await
}
