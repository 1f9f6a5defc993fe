//! Backups and restores. The snapshot role goes by the stock driver's name, so each test has a
//! control plane of its own.

use std::time::Duration;

use aws_simulator::{Action, Backup, BackupLifecycle, Config, Fault, Stage};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, SnapshotController, merged, restore_of, text, until};

use crate::{fixture::*, links::linked, tiering::tiered};

const CONTENT: Kind = Kind::SNAPSHOT_CONTENT;
const LEASES: [&str; 2] = ["fsx-csi-aws-com", "external-snapshotter-leader-fsx-csi-aws-com"];
const RESTORE: Action = Action::CreateFileSystemFromBackup;

async fn cluster(config: Config) -> (Fixture, SnapshotController) {
    let fixture = Fixture::on(Sandbox::alone().await, config);
    let links =
        [Action::CreateDataRepositoryAssociation, Action::DescribeDataRepositoryAssociations];
    let backups = [Action::CreateBackup, Action::DeleteBackup, Action::DescribeBackups, RESTORE];
    links.into_iter().chain(backups).for_each(|action| fixture.aws.allow(action));
    fixture.define_snapshots().await;
    let class = json!({"parameters": {"extraTags": "plan=nightly"}});
    fixture.snapshot_class("nightly", DRIVER, class).await;
    let controller = fixture.snapshot_controller();
    (fixture, controller)
}

async fn lead(fixture: &Fixture) -> Replica {
    let flags = ["--visibility-lag=2s", "--retry-interval-start=100ms", "--retry-interval-max=1s"];
    fixture.launch(&mut fixture.stock_command(&flags)).await
}

async fn restart(fixture: &Fixture, mut replica: Replica) -> Replica {
    replica.kill();
    for lease in LEASES {
        fixture.within("kube-system").shorten_lease(lease).await;
    }
    // Long enough for FSx to forget a token.
    fixture.aws.advance(Duration::from_hours(1));
    lead(fixture).await
}

/// A claim with a class of its own name.
async fn claim(fixture: &Fixture, name: &str, parameters: Value, patch: Value) -> String {
    let class = merged(json!({"subnetId": SUBNET}), parameters);
    fixture.class(name, DRIVER, json!({"parameters": class})).await;
    fixture.claim(name, name, patch).await
}

async fn restore(fixture: &Fixture, name: &str, of: &str, size: &str, parameters: Value) -> String {
    claim(fixture, name, parameters, merged(sized(size), restore_of(of))).await
}

fn persistent() -> Value {
    json!({"deploymentType": "PERSISTENT_2", "perUnitStorageThroughput": "250", "dataCompressionType": "LZ4", "kmsKeyId": "own-key", "extraTags": "team=blue"})
}

fn backups_of(fixture: &Fixture, id: &str) -> Vec<Backup> {
    fixture.aws.backups().into_iter().filter(|it| it.file_system.id == id).collect()
}

async fn fails(fixture: &Fixture, content: &str, words: &str) {
    let says_so = |it: &Value| text(&it["status"]["error"]["message"]).contains(words);
    fixture.wait_for(CONTENT, content, words, says_so).await;
}

#[tokio::test]
async fn a_kill_at_each_step_leaves_one_backup_and_one_restore() {
    let [_, config] = quick().both_ways();
    let (fixture, _controller) = cluster(config).await;
    let (aws, replica) = (&fixture.aws, lead(&fixture).await);
    claim(&fixture, "data", persistent(), sized("1.2Ti")).await;
    let id = fixture.handle("data").await;
    // The backup must not pass for that cluster's.
    aws.change_file_system(&id, |fs| {
        _ = fs.tags.insert("kubernetes.io/cluster/other".into(), "owned".into())
    });

    [Stage::BackupStarting, Stage::Snapshotting].into_iter().for_each(|stage| aws.hold(stage));
    let silence = aws.inject(Action::CreateBackup, Fault::hold_reply().times(1));
    let content = fixture.snapshot_of("first", "data", "nightly").await;
    until("a backup", async || silence.hits() == 1).await;
    let replica = restart(&fixture, replica).await;
    fixture.event("first", "SnapshotWaiting", "FSx is starting").await;
    let status = fixture.get(CONTENT, &content).await.unwrap()["status"].take();
    assert!(status["snapshotHandle"].is_null() && status["creationTime"].is_null(), "{status}");

    aws.release(Stage::BackupStarting);
    fixture.event("first", "SnapshotTaken", "not ready yet").await;
    let replica = restart(&fixture, replica).await;
    aws.release(Stage::Snapshotting);
    let status = fixture.snapshot_ready("first").await["status"].take();
    let [backup] = &aws.backups()[..] else { panic!("{:?}", aws.backups()) };
    assert_eq!(
        json!([status["snapshotHandle"], status["restoreSize"]]),
        json!([backup.id, 2400_u64 << 30])
    );
    let name = content.replace("snapcontent", "snapshot");
    assert_eq!(
        json!(backup.tags),
        json!({"CSIVolumeSnapshotName": name, "plan": "nightly", "team": "blue"})
    );

    // The restore must grow too.
    aws.hold(Stage::Modifying);
    let silence = aws.inject(RESTORE, Fault::hold_reply().times(1));
    let volume = restore(&fixture, "larger", "first", "3Ti", json!({})).await;
    until("a restore", async || silence.hits() == 1).await;
    let silence = aws.inject(Action::UpdateFileSystem, Fault::hold_reply().times(1));
    let replica = restart(&fixture, replica).await;
    until("an increase", async || silence.hits() == 1).await;
    let _replica = restart(&fixture, replica).await;
    assert_eq!(fixture.get(Kind::VOLUME, &volume).await, None);
    aws.release(Stage::Modifying);
    assert_eq!(fixture.bound("larger").await["spec"]["capacity"]["storage"], "4800Gi");
    assert_eq!([fixture.handle("larger").await], *fixture.ever_tagged(&volume));
    let calls = [Action::CreateBackup, RESTORE, Action::UpdateFileSystem];
    assert_eq!(calls.map(|action| fixture.calls(action)), [1; 3]);

    let lost = aws.inject(Action::DeleteBackup, Fault::lose_reply().times(1));
    fixture.remove(Kind::SNAPSHOT, "first").await;
    fixture.gone(CONTENT, &content).await;
    assert!(lost.hits() == 1 && !backups_of(&fixture, &id)[0].exists());
}

#[tokio::test]
async fn backups_and_restores_keep_fsxs_rules() {
    let (fixture, _controller) = cluster(quick()).await;
    let _replica = lead(&fixture).await;
    tokio::join!(
        a_restore_goes_by_its_backup(&fixture),
        intelligent_tiering_is_restored_without_the_stock_tag(&fixture),
        what_has_no_backups_is_refused_without_a_call(&fixture),
    );
    backups_of_one_file_system_queue_and_a_failure_is_told(&fixture).await;
    a_backup_outlives_its_file_system_and_shows_among_the_orphans(&fixture).await;
}

async fn a_restore_goes_by_its_backup(fixture: &Fixture) {
    claim(fixture, "data", persistent(), sized("1.2Ti")).await;
    let source = fixture.aws.file_system(&fixture.handle("data").await).unwrap();
    fixture.snapshot_of("data", "data", "nightly").await;
    let backup = fixture.snapshot_ready("data").await["status"]["snapshotHandle"].take();

    let link = "[{fileSystemPath: /a, dataRepositoryPath: 's3://b'}]";
    for (name, size, parameters, words) in [
        ("small", "1200Gi", json!({}), "ask for 2400Gi"),
        (
            "slow",
            "1.2Ti",
            json!({"perUnitStorageThroughput": "125"}),
            "perUnitStorageThroughput is 125",
        ),
        ("scratch", "1.2Ti", json!({"deploymentType": "SCRATCH_2"}), "deploymentType is SCRATCH_2"),
        (
            "old",
            "1.2Ti",
            json!({"fileSystemTypeVersion": "2.10"}),
            "fileSystemTypeVersion 2.10 is older",
        ),
        (
            "relinked",
            "1.2Ti",
            json!({"dataRepositoryAssociations": link}),
            "does not work with a restore",
        ),
    ] {
        restore(fixture, name, "data", size, parameters).await;
        fixture.event(name, "ProvisioningFailed", words).await;
    }
    let limit = json!({"spec": {"resources": {"limits": {"storage": "2Ti"}}}});
    claim(fixture, "limited", json!({}), merged(merged(sized("1.2Ti"), restore_of("data")), limit))
        .await;
    fixture.event("limited", "ProvisioningFailed", "storage limit").await;

    restore(fixture, "same", "data", "1.2Ti", persistent()).await;
    restore(fixture, "bare", "data", "2400Gi", json!({})).await;
    for name in ["same", "bare"] {
        assert_eq!(fixture.bound(name).await["spec"]["capacity"]["storage"], "2400Gi");
        let fs = fixture.aws.file_system(&fixture.handle(name).await).unwrap();
        assert_eq!(
            (json!(fs.restored_from), &fs.kms_key_arn),
            (backup.clone(), &source.kms_key_arn)
        );
    }
    let restores = fixture.aws.requests(RESTORE);
    assert_eq!(restores.iter().filter(|call| call.params.mentions(text(&backup))).count(), 2);
}

async fn intelligent_tiering_is_restored_without_the_stock_tag(fixture: &Fixture) {
    claim(fixture, "tiered", tiered(), sized("5Gi")).await;
    fixture.bound("tiered").await;
    fixture.snapshot_of("tiered", "tiered", "nightly").await;
    assert_eq!(
        fixture.snapshot_ready("tiered").await["status"]["restoreSize"].as_u64().unwrap_or(0),
        0
    );
    let volume = restore(fixture, "elastic", "tiered", "1Gi", json!({})).await;
    let fs = fixture.aws.file_system(&fixture.handle("elastic").await).unwrap();
    assert_eq!(json!(fs.tags), json!({"provisioner-lib/volume-name": volume}));
    assert_eq!(fs.storage_type.as_deref(), Some("INTELLIGENT_TIERING"));
}

async fn what_has_no_backups_is_refused_without_a_call(fixture: &Fixture) {
    let import = json!({"deploymentType": "PERSISTENT_1", "perUnitStorageThroughput": "50", "s3ImportPath": "s3://b"});
    let cases = [
        ("unsafe", json!({}), "deploymentType SCRATCH_1"),
        ("imported", import, "has an s3ImportPath"),
        (
            "linked",
            linked("[{fileSystemPath: /, dataRepositoryPath: 's3://b'}]"),
            "has dataRepositoryAssociations",
        ),
    ];
    let refused = cases.map(async |(name, parameters, words)| {
        claim(fixture, name, parameters, sized("1200Gi")).await;
        let id = fixture.handle(name).await;
        fails(fixture, &fixture.snapshot_of(name, name, "nightly").await, words).await;
        let calls = fixture.aws.requests(Action::CreateBackup);
        assert!(!calls.iter().any(|call| call.params.mentions(&id)));
    });
    futures::future::join_all(refused).await;
}

async fn backups_of_one_file_system_queue_and_a_failure_is_told(fixture: &Fixture) {
    let (aws, id) = (&fixture.aws, fixture.handle("same").await);
    aws.hold(Stage::Snapshotting);
    aws.fail_next_backups(1, "out of luck");
    let doomed = fixture.snapshot_of("doomed", "same", "nightly").await;
    fixture.event("doomed", "SnapshotTaken", "not ready yet").await;
    let queued = fixture.snapshot_of("queued", "same", "nightly").await;
    fixture.event("queued", "SnapshotWaiting", "BackupInProgress").await;
    assert_eq!(fixture.get(CONTENT, &queued).await.unwrap()["status"]["error"], Value::Null);
    aws.release(Stage::Snapshotting);
    fails(fixture, &doomed, "out of luck").await;
    fixture.snapshot_ready("queued").await;
    let states = Vec::from_iter(backups_of(fixture, &id).iter().map(|it| it.lifecycle));
    assert_eq!(states, [BackupLifecycle::Failed, BackupLifecycle::Available]);
}

async fn a_backup_outlives_its_file_system_and_shows_among_the_orphans(fixture: &Fixture) {
    let id = fixture.handle("same").await;
    let content = fixture.snapshot_ready("queued").await;
    let name = text(&content["metadata"]["name"]);
    fixture.patch(CONTENT, name, json!({"spec": {"deletionPolicy": "Retain"}})).await;
    fixture.remove(Kind::SNAPSHOT, "queued").await;
    fixture.remove(CONTENT, name).await;
    fixture.aws.remove_file_system(&id);

    let mut command = fixture.stock_command(&[]);
    command.args(["orphans", "--output=json"]).env("KUBECONFIG", fixture.plane().kubeconfig());
    let list: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let [row] = &list["snapshots"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(row["snapshotId"], content["status"]["snapshotHandle"]);

    let import = fixture.content_for("import", DRIVER, text(&row["snapshotId"]), json!({})).await;
    fixture.snapshot_from_content("import", &import).await;
    restore(fixture, "revived", "import", "2Ti", json!({})).await;
    fixture.bound("revived").await;
}
