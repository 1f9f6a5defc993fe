//! `attach` and `detach`.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    bench::{Bench, DELETES, Outcome, own_refusal},
    pv,
};

fn is_attached(attachment: &Value) -> bool {
    attachment["status"]["attached"] == true
}

fn refusal(attachment: &Value) -> Option<&str> {
    own_refusal(&attachment["status"]["attachError"]["message"])
}

pub async fn run(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "attaching";
    let volume = bench.provision("data").await?;
    bench.write(&volume.storage).await;
    let (cluster, name) = (bench.cluster.clone(), bench.name.clone());
    let source = json!({"persistentVolumeName": pv::name(&volume.pv)});
    let spec = json!({"attacher": bench.driver(), "nodeName": name, "source": source});
    cluster.create(Kind::ATTACHMENT, &name, json!({"spec": spec})).await;
    let may_refuse = bench.settings.node_id.is_none();
    let is_answered = |it: &Value| is_attached(it) || may_refuse && refusal(it).is_some();
    let first =
        bench.expect_object(Kind::ATTACHMENT, &name, "`attach` must succeed", is_answered).await?;
    if let Some(refusal) = refusal(&first) {
        bench.note_untested(&format!("give a `node_id`, since a made-up one gets: {refusal}"));
        bench.kill().await;
        cluster.patch(Kind::ATTACHMENT, &name, json!({"metadata": {"finalizers": null}})).await;
        cluster.remove(Kind::ATTACHMENT, &name).await;
        bench.start().await;
        return bench.finish(DELETES).await;
    }

    bench.kill().await;
    let unrecorded = json!({"status": {"attached": false, "attachmentMetadata": null}});
    cluster.patch(Kind::ATTACHMENT, &format!("{name}/status"), unrecorded).await;
    bench.start().await;
    let rule = "`attach` is not idempotent: for a volume that is attached, it must succeed with the same answer";
    let second = bench.expect_object(Kind::ATTACHMENT, &name, rule, is_attached).await?;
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
