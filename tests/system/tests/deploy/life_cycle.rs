//! Each provisioner's whole work, with only the chart's rights and its IAM policy.

use aws_simulator::{Account, Config, Instance, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, until};

use crate::{
    policy::Policy,
    release::{Release, values},
    support::{run, text},
};

pub const EBS: &str = "ebs.csi.aws.com";
pub const ZONE: &str = "topology.kubernetes.io/zone";
const REGION: &str = "topology.kubernetes.io/region";

/// The patch for an EBS class that needs no node.
pub fn in_one_zone() -> Value {
    confined_to(ZONE, "us-east-1a")
}

fn confined_to(key: &str, value: &str) -> Value {
    json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": key, "values": [value]}]}]})
}

/// The patch for an FSx class whose file systems can grow.
pub fn lustre() -> Value {
    let parameters = json!({"subnetId": "subnet-0123456789abcdef0", "deploymentType": "SCRATCH_2"});
    json!({"parameters": parameters, "allowVolumeExpansion": true})
}

pub fn sized(storage: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": storage}}}})
}

async fn handle(sandbox: &Sandbox, claim: &str) -> String {
    text(&sandbox.bound(claim).await["spec"]["csi"]["volumeHandle"]).into()
}

pub async fn attached(sandbox: &Sandbox, count: usize) {
    until(&format!("{count} attachments"), async || {
        let all = sandbox.list(Kind::ATTACHMENT).await;
        all.iter().filter(|it| it["status"]["attached"] == true).count() == count
    })
    .await;
}

pub async fn grow(sandbox: &Sandbox, claim: &str, size: &str) {
    let claim = sandbox.patch(Kind::CLAIM, claim, sized(size)).await;
    let has_grown = |pv: &Value| pv["spec"]["capacity"]["storage"] == size;
    sandbox.wait_for(Kind::VOLUME, text(&claim["spec"]["volumeName"]), size, has_grown).await;
}

/// Runs the subcommands in the container, as with `kubectl exec`.
fn inspect(release: &Release, aws: &Account, class: &str) {
    let checked = run(release.container_command(aws).args(["check", "--cluster"]));
    assert!(checked.contains(class) && !checked.contains("forbidden"), "{checked}");
    run(release.container_command(aws).arg("orphans"));
    run(release.container_command(aws).arg("status"));
}

pub async fn delete_all(sandbox: &Sandbox, release: &Release) {
    let claims = sandbox.list(Kind::CLAIM).await;
    sandbox.remove_claims().await;
    for claim in claims {
        sandbox.gone(Kind::VOLUME, text(&claim["spec"]["volumeName"])).await;
    }
    release.journal().journal_emptied().await;
}

#[tokio::test]
async fn an_ebs_volume_is_made_attached_grown_snapshotted_copied_retagged_and_deleted() {
    let sandbox = Sandbox::alone().await;
    let aws = Simulator::start(Config::scaled(100.0)).unwrap();
    Policy::of(&["ebs"]).enforce(&aws);
    sandbox.define_group_snapshots("v1").await;
    let _controller = sandbox.snapshot_controller();
    let with_flags = |flags: &[&str]| {
        let on = json!({"create": true});
        values("ebs", json!({"csiDriver": on, "defaultStorageClass": on, "extraArgs": flags}))
    };
    let release = Release::install(&sandbox, "ebs", &with_flags(&[])).await;
    let pod = release.start(&aws).await;

    let instance = aws.add_instance(Instance::default());
    sandbox.node("node", json!({ZONE: "us-east-1a", REGION: "us-east-1"})).await;
    sandbox.csi_node("node", EBS, &instance, &[ZONE]).await;
    sandbox.claim("data", "", json!({"spec": {"storageClassName": null}})).await;
    sandbox.pod("app", "data", json!({})).await;
    let id = handle(&sandbox, "data").await;
    attached(&sandbox, 1).await;

    grow(&sandbox, "data", "2Gi").await;
    assert_eq!(aws.volume(&id).unwrap().size_gib, 2);

    let no_zone = confined_to(REGION, "us-east-1");
    sandbox.class("regional", EBS, no_zone).await;
    sandbox.claim("anywhere", "regional", json!({})).await;
    sandbox.bound("anywhere").await;

    let fast = json!({"driverName": EBS, "parameters": {"throughput": "250"}});
    sandbox.create(Kind::ATTRIBUTES_CLASS, "fast", fast).await;
    let mut patient = in_one_zone();
    patient["parameters"] = json!({"blockAttachUntilInitialized": "true"});
    sandbox.class("patient", EBS, patient).await;
    let kept = json!({"lockMode": "governance", "lockDuration": "1", "fastSnapshotRestoreAvailabilityZones": "us-east-1a"});
    sandbox.snapshot_class("locked", EBS, json!({"parameters": kept})).await;
    sandbox.snapshot_of("backup", "anywhere", "locked").await;
    sandbox.snapshot_ready("backup").await;
    sandbox.patch(Kind::CLAIM, "data", json!({"metadata": {"labels": {"app": "db"}}})).await;
    sandbox.group_snapshot_class("together", EBS, json!({})).await;
    sandbox.group_snapshot_of("group", json!({"app": "db"}), "together").await;
    sandbox.group_snapshot_ready("group").await;
    sandbox.remove(Kind::GROUP_SNAPSHOT, "group").await;
    let backup =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "backup"});
    let spec = json!({"dataSource": backup, "volumeAttributesClassName": "fast"});
    sandbox.claim("restored", "patient", json!({"spec": spec})).await;
    sandbox.bound("restored").await;
    sandbox.pod("reader", "restored", json!({})).await;
    attached(&sandbox, 2).await;
    let original = json!({"kind": "PersistentVolumeClaim", "name": "restored"});
    sandbox.claim("clone", "patient", json!({"spec": {"dataSource": original}})).await;
    for name in ["app", "reader"] {
        sandbox.remove(Kind::POD, name).await;
    }
    let clone = text(&sandbox.bound("clone").await["metadata"]["name"]).to_owned();
    sandbox.delete(Kind::CLAIM, "clone").await;
    sandbox.gone(Kind::VOLUME, &clone).await;
    until("no attachments", async || sandbox.list(Kind::ATTACHMENT).await.is_empty()).await;
    inspect(&release, &aws, "ebs-csi-default-sc");
    Policy::of(&["ebs"]).assert_fits(&aws);

    pod.stop().await;
    let policy = Policy::of(&["ebs", "ebs-retag"]);
    policy.enforce(&aws);
    let volume = sandbox.bound("data").await["metadata"]["name"].take();
    for (key, team) in [("team", Some("blue")), ("colour", None)] {
        let flags = with_flags(&["--sync-tags", &format!("--extra-tags={key}=blue")]);
        let pod = Release::install(&sandbox, "ebs", &flags).await.start(&aws).await;
        let is_recorded = |pv: &Value| {
            let record = pv["metadata"]["annotations"]["provisioner-lib/extra-tags"].as_str();
            record.is_some_and(|record| record.contains(key))
        };
        sandbox.wait_for(Kind::VOLUME, text(&volume), key, is_recorded).await;
        assert_eq!(aws.volume(&id).unwrap().tag("team"), team);
        pod.stop().await;
    }

    let pod = release.start(&aws).await;
    delete_all(&sandbox, &release).await;
    until("no volumes", async || aws.volumes().is_empty()).await;
    pod.stop().await;
    policy.assert_fits(&aws);
}

#[tokio::test]
async fn a_file_system_is_made_grown_changed_retagged_and_deleted() {
    let sandbox = Sandbox::shared().await;
    let aws = Simulator::start(Config::scaled(500.0)).unwrap();
    let policy = Policy::of(&["fsx", "fsx-retag"]);
    policy.enforce(&aws);
    let flags = json!({
        "clusterId": "prod",
        "extraArgs": ["--sync-tags", "--tags-from-labels=team"],
        "volumeAttributesClasses": [{"name": "packed", "parameters": {"dataCompressionType": "LZ4"}}],
    });
    let release = Release::install(&sandbox, "fsx", &values("fsx", flags)).await;
    let pod = release.start(&aws).await;

    sandbox.class("lustre", "fsx.csi.aws.com", lustre()).await;
    sandbox.claim("data", "lustre", sized("1200Gi")).await;
    let id = handle(&sandbox, "data").await;
    inspect(&release, &aws, "lustre");
    grow(&sandbox, "data", "2400Gi").await;
    assert_eq!(aws.file_system(&id).unwrap().capacity_gib, Some(2400));
    assert_eq!(aws.file_system(&id).unwrap().tag("KubernetesCluster"), Some("prod"));
    aws.finish(&id);
    let packed = json!({"spec": {"volumeAttributesClassName": "packed"}});
    sandbox.patch(Kind::CLAIM, "data", packed).await;
    sandbox.event("data", "VolumeModifySuccessful", "packed").await;
    for team in [Some("blue"), None] {
        sandbox.patch(Kind::CLAIM, "data", json!({"metadata": {"labels": {"team": team}}})).await;
        until("the tag", async || aws.file_system(&id).unwrap().tag("team") == team).await;
    }

    delete_all(&sandbox, &release).await;
    assert!(aws.file_system(&id).is_none());
    pod.stop().await;
    policy.assert_fits(&aws);
}
