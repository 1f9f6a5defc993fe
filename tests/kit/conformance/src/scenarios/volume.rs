//! `provision` and `delete`.

use testbed::Kind;
use tokio::time::Instant;

use crate::{
    bench::{BINDS, Bench, DELETES, Outcome},
    block::Write,
    pv,
};

/// The library clears an entry that has no PV only if the backend says that nothing exists. Each such
/// clear is held up until the kit has looked.
pub async fn errors(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "the kinds of errors";
    bench.block(Some(Write::ClearJournal(&[]))).await;
    let (volume, start) = (bench.claim("first").await, Instant::now());
    loop {
        let has_pv = async || bench.cluster.get(Kind::VOLUME, &volume).await.is_some();
        bench.expect(BINDS, async || bench.is_blocked("first").await || has_pv().await).await?;
        if has_pv().await {
            break;
        }
        let rule = "`provision` made storage and then returned an error which promises that it made \
                    nothing, such as `retry` or `wait`, so the storage leaks if the claim is deleted. \
                    Return `Error::in_progress`, or use `?`";
        bench.ensure(bench.storage().await.is_empty(), rule).await?;
        bench.ensure(start.elapsed() < bench.settings.patience, BINDS).await?;
        let keys = bench.journal_keys().await;
        bench.block(Some(Write::ClearJournal(&keys))).await;
    }
    bench.block(None).await;
    bench.expect_bound(1, BINDS).await?;
    bench
        .expect_storage(1, "a claim must get one piece of storage, however often it is tried")
        .await?;
    bench.finish(DELETES).await
}

pub async fn life_cycle(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "life cycle";
    let kept = bench.provision("kept").await?;
    bench.write(&kept.storage).await;
    let doomed = bench.provision("doomed").await?;
    bench.write(&doomed.storage).await;
    bench.ensure_intact(&kept.storage, "a new volume must leave the others alone").await?;

    bench.set_policy(&kept.pv, "Retain").await;
    bench.cluster.delete(Kind::VOLUME, pv::name(&doomed.pv)).await;
    bench.cluster.remove_claims().await;
    bench.expect_gone(Kind::VOLUME, pv::name(&doomed.pv), DELETES).await?;
    let rule = "`delete` must remove its own PV's storage and no other";
    bench.ensure_intact(&kept.storage, rule).await?;
    bench.expect_storage(1, rule).await?;
    bench.set_policy(&kept.pv, "Delete").await;
    bench.finish(DELETES).await
}

/// Leaves the claims `first` and `second`, whose storage exists, with no PV and the program dead.
pub async fn crash_before_the_pvs(bench: &mut Bench<'_>) -> Outcome {
    bench.block(Some(Write::CreateVolume)).await;
    for claim in ["first", "second"] {
        bench.claim(claim).await;
    }
    for claim in ["first", "second"] {
        bench.expect_blocked(claim, "`provision` must return a volume").await?;
    }
    bench.kill().await;
    Ok(())
}

/// A replay can meet storage that is in use, as after a restore of etcd.
pub async fn provision_again(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "provision, repeated after a crash";
    crash_before_the_pvs(bench).await?;
    bench.expect_storage(2, "each claim must get one piece of storage, of its own").await?;
    let made = bench.storage().await;
    for storage in &made {
        bench.write(storage).await;
    }
    bench.block(None).await;
    bench.start().await;
    let rule = "`provision` is not idempotent: it must return what an earlier call made for the same request, as it is";
    bench.expect_bound(2, rule).await?;
    bench.expect_storage(2, rule).await?;
    for storage in &made {
        bench.ensure_intact(storage, rule).await?;
    }
    bench.finish(DELETES).await
}

pub async fn delete_again(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "delete, repeated after a crash";
    bench.block(Some(Write::DeleteVolume)).await;
    let volume = bench.provision("data").await?;
    bench.cluster.remove_claims().await;
    bench.expect_blocked(pv::name(&volume.pv), DELETES).await?;
    bench.kill().await;
    bench.block(None).await;
    bench.start().await;
    let rule = "`delete` is not idempotent: it must succeed when the storage is already gone";
    bench.expect_gone_again(Kind::VOLUME, pv::name(&volume.pv), "delete", rule).await?;
    bench.finish(rule).await
}
