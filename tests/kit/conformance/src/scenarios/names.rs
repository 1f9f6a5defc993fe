//! Claims with like names, whose storage a backend may mistake for each other's.

use serde_json::json;
use testbed::{Kind, text};

use crate::{
    bench::{BINDS, Bench, DELETES, Outcome},
    block::Write,
    pv,
};

/// Beside `N/data` and `N/b-data` comes `N-b/data`. It is the first to a backend that ignores the
/// namespace, and the second to one that joins the two with a dash.
pub async fn namespaces(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "namespaces";
    let earlier = [bench.provision("data").await?, bench.provision("b-data").await?];
    let other = bench.cluster.within(&format!("{}-b", bench.cluster.name()));
    bench.cluster.create(Kind::NAMESPACE, other.name(), json!({})).await;
    let name = bench.claim_in(&other, "data").await;

    let rule = "claims in two namespaces must get separate storage: name it after `volume_name`, or \
                join the namespace and the name with a character that neither can have, such as `_`";
    let is_apart = async || match bench.cluster.get(Kind::VOLUME, &name).await {
        Some(pv) => Some(!earlier.iter().any(|it| pv::overlap(&it.pv, &pv))),
        // A claim that cannot reserve its storage says which PV has it.
        None => {
            let job = bench.job("data").await?;
            earlier.iter().any(|it| text(&job["step"]).contains(pv::name(&it.pv))).then_some(false)
        }
    };
    bench.ensure(bench.wait(rule, is_apart).await?, rule).await?;
    bench.expect_storage(3, rule).await?;
    other.remove_claims().await;
    bench.finish(DELETES).await
}

/// The predecessor's PV retains its storage at first, so that the kit can choose when it is deleted.
pub async fn successor_and_delete(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "a claim that is made again before its PV is reclaimed";
    let earlier = bench.provision("data").await?;
    let name = pv::name(&earlier.pv);
    bench.set_policy(&earlier.pv, "Retain").await;
    bench.cluster.remove_claims().await;
    bench.block(Some(Write::CreateVolume)).await;
    bench.claim("data").await;
    bench.expect_blocked_or_put_off("data").await?;

    bench.set_policy(&earlier.pv, "Delete").await;
    let is_gone = async || bench.cluster.get(Kind::VOLUME, name).await.is_none();
    let is_put_off = async || {
        bench.cluster.events(name).await.iter().any(|it| it["reason"] == "VolumeDeleteWaiting")
    };
    bench.expect(DELETES, async || is_gone().await || is_put_off().await).await?;
    expect_successor(bench, "delete").await
}

pub async fn successor_and_abandon(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "a claim that is made again during a crash";
    bench.block(Some(Write::CreateVolume)).await;
    let earlier = bench.claim("data").await;
    bench.expect_blocked("data", "`provision` must return a volume").await?;
    bench.kill().await;
    bench.cluster.remove_claims().await;
    bench.claim("data").await;
    bench.start().await;
    let is_settled = async || {
        let entries = bench.cluster.journal().await;
        !entries.iter().any(|it| it["state"] == "open" && it["request"]["volumeName"] == earlier)
    };
    bench.expect("`abandon` must finish", is_settled).await?;
    expect_successor(bench, "abandon").await
}

/// Lets the later claim have its PV, which must name storage that exists.
async fn expect_successor(bench: &mut Bench<'_>, method: &str) -> Outcome {
    bench.block(None).await;
    bench.expect_bound(1, BINDS).await?;
    bench.expect(DELETES, async || bench.volumes().await.len() == 1).await?;
    let rule = format!(
        "the claim's storage was lost to its predecessor's `{method}`: \
         `reserve` storage that is not named after `volume_name`, before you look for it"
    );
    bench.ensure(!bench.storage().await.is_empty(), &rule).await?;
    bench.finish(DELETES).await
}
