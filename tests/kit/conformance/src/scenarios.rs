//! The scenarios. Each begins and ends with the program running, and with no claim or storage.

use serde_json::json;
use testbed::Kind;

use crate::{
    Violation,
    bench::{Bench, Write},
};

type Outcome = Result<(), Violation>;

const BINDS: &str = "`provision` must return a volume that binds";
const DELETES: &str = "`delete` must remove the PV's storage and succeed";

pub async fn run_all(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    life_cycle(bench).await?;
    provision_again(bench).await?;
    delete_again(bench).await?;
    abandon(bench).await?;
    abandon_again(bench).await?;
    crash_in_a_burst(bench).await
}

async fn life_cycle(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    bench.scenario = "life cycle";
    let kept = bench.claim("kept").await;
    bench.expect_bound(1, BINDS).await?;
    bench.expect_storage(1, "a claim must get one piece of storage").await?;
    let kept_storage = bench.storage().await;
    let doomed = bench.claim("doomed").await;
    bench.expect_bound(2, BINDS).await?;
    bench.expect_storage(2, "each claim must get storage of its own").await?;

    let policy = |policy| json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
    bench.cluster.patch(Kind::VOLUME, &kept, policy("Retain")).await;
    bench.cluster.delete(Kind::VOLUME, &doomed).await;
    bench.cluster.remove_claims().await;
    bench
        .expect(DELETES, async || bench.cluster.get(Kind::VOLUME, &doomed).await.is_none())
        .await?;
    let rule = "`delete` must remove its own PV's storage and no other";
    bench.expect(rule, async || bench.storage().await == kept_storage).await?;
    bench.cluster.patch(Kind::VOLUME, &kept, policy("Delete")).await;
    bench.finish(DELETES).await
}

/// Leaves two claims whose storage exists, with no PV and the program dead.
async fn crash_before_the_pvs(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    bench.block(Some(Write::CreateVolume)).await;
    let volumes = [bench.claim("first").await, bench.claim("second").await];
    bench.blocked(&volumes, "`provision` must return a volume").await?;
    bench.kill().await;
    Ok(())
}

async fn provision_again(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    bench.scenario = "provision, repeated after a crash";
    crash_before_the_pvs(bench).await?;
    bench.block(None).await;
    bench.start().await;
    let rule = "`provision` is not idempotent: it must return what an earlier call made for the same request";
    bench.expect_bound(2, rule).await?;
    bench.expect_storage(2, rule).await?;
    bench.finish(DELETES).await
}

async fn delete_again(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    bench.scenario = "delete, repeated after a crash";
    bench.block(Some(Write::DeleteVolume)).await;
    let volume = bench.claim("data").await;
    bench.expect_bound(1, BINDS).await?;
    bench.cluster.remove_claims().await;
    bench.blocked(&[volume], DELETES).await?;
    bench.kill().await;
    bench.block(None).await;
    bench.start().await;
    bench
        .finish("`delete` is not idempotent: it must succeed when the storage is already gone")
        .await
}

async fn abandon(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    bench.scenario = "claims deleted during a crash";
    bench.claim("bystander").await;
    bench.expect_bound(1, BINDS).await?;
    bench.expect_storage(1, "a claim must get one piece of storage").await?;
    let in_use = bench.storage().await;
    crash_before_the_pvs(bench).await?;
    for claim in ["first", "second"] {
        bench.cluster.remove(Kind::CLAIM, claim).await;
    }
    bench.start().await;
    let rule = "storage leaked or was lost: `abandon` must remove what `provision` made for the request, and nothing else";
    bench.expect(rule, async || bench.storage().await == in_use).await?;
    bench
        .expect_no_entries("`abandon` must answer Removed or Absent once the storage is gone")
        .await?;
    bench.finish(DELETES).await
}

async fn abandon_again(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
    bench.scenario = "abandon, repeated after a crash";
    crash_before_the_pvs(bench).await?;
    bench.cluster.remove(Kind::CLAIM, "first").await;
    bench.start().await;
    bench.expect_storage(1, "`abandon` must remove only its own request's storage").await?;
    bench
        .expect("`abandon` must finish", async || bench.cluster.journal().await.len() == 1)
        .await?;
    bench.kill().await;

    // The last entry goes with its ConfigMap.
    bench.cluster.remove_claims().await;
    bench.block(Some(Write::ClearJournal)).await;
    bench.start().await;
    bench.blocked(&["configmaps".into()], "`abandon` must finish").await?;
    bench.kill().await;
    bench.block(None).await;
    bench.start().await;
    let rule =
        "`abandon` is not idempotent: it must answer Absent when the storage is already gone";
    bench.expect_no_entries(rule).await?;
    bench.finish(rule).await
}

async fn crash_in_a_burst(bench: &mut Bench<'_, impl AsyncFn() -> Vec<String>>) -> Outcome {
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
    bench
        .expect_storage(
            4,
            "storage leaked: each remaining claim must have one piece, and the others none",
        )
        .await?;
    bench.finish(DELETES).await
}
