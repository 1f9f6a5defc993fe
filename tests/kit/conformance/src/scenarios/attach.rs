//! `attach` and `detach`.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    bench::{Bench, DELETES, Outcome},
    pv,
};

fn is_attached(attachment: &Value) -> bool {
    attachment["status"]["attached"] == true
}

pub async fn run(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "attaching";
    let volume = bench.provision("data").await?;
    bench.write(&volume.storage).await;
    let (cluster, name) = (bench.cluster.clone(), bench.name.clone());
    let source = json!({"persistentVolumeName": pv::name(&volume.pv)});
    let spec = json!({"attacher": bench.driver(), "nodeName": name, "source": source});
    cluster.create(Kind::ATTACHMENT, &name, json!({"spec": spec})).await;
    let attached = async || cluster.get(Kind::ATTACHMENT, &name).await.filter(is_attached);
    let rule = match bench.settings.node_id {
        Some(_) => "`attach` must succeed",
        None => {
            "`attach` must succeed; if it needs a real machine, give a `node_id` or `skip` this scenario"
        }
    };
    let first = bench.expect_of("attach", rule, attached).await?;

    bench.kill().await;
    let unrecorded = json!({"status": {"attached": false, "attachmentMetadata": null}});
    cluster.patch(Kind::ATTACHMENT, &format!("{name}/status"), unrecorded).await;
    bench.start().await;
    let rule = "`attach` is not idempotent: for a volume that is attached, it must succeed with the same answer";
    let second = bench.expect_of("attach", rule, attached).await?;
    let [before, after] = [&first, &second].map(|it| &it["status"]["attachmentMetadata"]);
    bench.ensure(before == after, &format!("{rule}, and not {before} and then {after}")).await?;
    cluster.delete(Kind::ATTACHMENT, &name).await;
    bench.expect_gone(Kind::ATTACHMENT, &name, "`detach` must succeed").await?;

    bench.kill().await;
    let kept = &second["metadata"];
    let metadata = json!({"annotations": kept["annotations"], "finalizers": kept["finalizers"]});
    cluster.create(Kind::ATTACHMENT, &name, json!({"metadata": metadata, "spec": spec})).await;
    cluster.delete(Kind::ATTACHMENT, &name).await;
    bench.start().await;
    let rule = "`detach` is not idempotent: it must succeed for a volume that is not attached";
    bench.expect_gone_again(Kind::ATTACHMENT, &name, "detach", rule).await?;
    bench.ensure_intact(&volume.storage, "attaching and detaching must keep the data").await?;
    bench.finish(DELETES).await
}
