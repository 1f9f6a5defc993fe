//! `resize`.

use serde_json::{Value, json};
use testbed::{Kind, text};

use crate::{
    bench::{Bench, Bound, DELETES, Outcome},
    block::Write,
    pv,
};

const SIZE: &str = "/spec/capacity/storage";
const WORKS: &str = "`resize` must succeed";
const REPEATS: &str =
    "`resize` is not idempotent: a change that is already made must succeed, and change nothing";

/// One volume grows with a crash and one without, and they must end alike.
pub async fn expand(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "expansion";
    let (calm, crashed) = (bench.provision("calm").await?, bench.provision("crashed").await?);
    let size = doubled(text(&calm.pv["spec"]["capacity"]["storage"]));
    let wish = json!({"spec": {"resources": {"requests": {"storage": size}}}});
    bench.cluster.patch(Kind::CLAIM, "calm", wish.clone()).await;
    let rule =
        format!("{WORKS}; give a class and `size` that can be doubled, or `skip` this scenario");
    let once = changed(bench, &calm, SIZE, &rule).await?;
    let repeated = change_through_a_crash(bench, &crashed, wish, SIZE).await?;
    let rule = format!("{REPEATS}, but one call gave {once} and several gave {repeated}");
    bench.ensure(once == repeated, &rule).await?;
    bench.finish(DELETES).await
}

pub async fn modify(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "modification";
    let rule =
        "the backend modifies volumes, so give an `attribute` to change, or `skip` this scenario";
    bench.ensure(!bench.settings.attributes.is_empty(), rule).await?;
    let class = json!({"driverName": bench.driver(), "parameters": bench.settings.attributes});
    bench.cluster.create(Kind::ATTRIBUTES_CLASS, &bench.name, class).await;
    let volume = bench.provision("crashed").await?;
    let wish = json!({"spec": {"volumeAttributesClassName": bench.name}});
    change_through_a_crash(bench, &volume, wish, "/spec/volumeAttributesClassName").await?;
    bench.finish(DELETES).await
}

async fn change_through_a_crash(
    bench: &mut Bench<'_>,
    volume: &Bound,
    wish: Value,
    field: &str,
) -> Outcome<Value> {
    let claim = text(&volume.pv["spec"]["claimRef"]["name"]);
    bench.write(&volume.storage).await;
    bench.block(Some(Write::ChangeVolume)).await;
    bench.cluster.patch(Kind::CLAIM, claim, wish).await;
    // A repeat that fails soon takes the place of the block's error in the status.
    let has_returned = async || {
        let events = bench.cluster.events(claim).await;
        events.iter().any(|event| bench.tells_of_block(&event["message"]))
    };
    bench.expect(WORKS, has_returned).await?;
    bench.kill().await;
    bench.block(None).await;
    bench.start().await;
    let value = changed(bench, volume, field, REPEATS).await?;
    bench.ensure_intact(&volume.storage, "`resize` must keep the data").await?;
    Ok(value)
}

/// Waits until a field of the PV has another value, and returns that.
async fn changed(bench: &Bench<'_>, volume: &Bound, field: &str, rule: &str) -> Outcome<Value> {
    let differs = |now: &Value| now.pointer(field) != volume.pv.pointer(field);
    let pv = async || bench.cluster.get(Kind::VOLUME, pv::name(&volume.pv)).await.filter(differs);
    let now = bench.expect_of(if field == SIZE { "resize" } else { "modify" }, rule, pv).await?;
    Ok(now.pointer(field).cloned().unwrap_or_default())
}

/// The API server writes a size as a whole number and a suffix.
fn doubled(size: &str) -> String {
    let (number, suffix) =
        size.split_at(size.find(|c: char| !c.is_ascii_digit()).unwrap_or(size.len()));
    format!("{}{suffix}", number.parse::<u128>().unwrap_or_default() * 2)
}
