//! `check` and `orphans`.

use std::{io::Write, process::Stdio};

use aws_simulator::{Action, Stage, Volume};
use serde_json::{Value, json};
use testbed::Kind;

use crate::fixture::*;

/// The exit status, and all that was printed.
pub fn run(fixture: &Fixture, arguments: &[&str], input: &str) -> (i32, String) {
    let mut command = fixture.stock_command(&[]);
    command.args(arguments).env("KUBECONFIG", fixture.plane().kubeconfig());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn class(provisioner: &str, parameters: &str) -> String {
    format!(
        "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: fast}}\nprovisioner: {provisioner}\nparameters: {{{parameters}}}\n"
    )
}

fn attributes(parameters: &str) -> String {
    class(DRIVER, parameters)
        .replace("StorageClass", "VolumeAttributesClass")
        .replace("provisioner:", "driverName:")
}

#[tokio::test]
async fn check_says_what_a_class_would_create_or_what_is_wrong_without_calling_aws() {
    let fixture = Fixture::new().await;
    let good =
        class(DRIVER, "type: io2, iopsPerGB: '50', tagSpecification_1: 'team={{ .PVCNamespace }}'");
    let (status, output) = run(
        &fixture,
        &["check", "--size=20Gi", "--extra-tags=env=prod"],
        &format!("{good}---\n{}", class("other", "a: 1")),
    );
    assert_eq!(status, 0, "{output}");
    for fact in [
        "io2 volume of 20 GiB",
        "1000 IOPS",
        "tag team=default",
        "tag env=prod",
        "skipped, as it is for other",
    ] {
        assert!(output.contains(fact), "{output}");
    }
    assert_eq!(
        run(&fixture, &["check", "-"], &class("kubernetes.io/aws-ebs", "type: gp2, fsType: ext4"))
            .0,
        0
    );

    for (input, status, words) in [
        (class(DRIVER, "encrypted: true"), 1, "parameters.encrypted is an unquoted boolean"),
        (class(DRIVER, "encrpyted: 'true'"), 1, "did you mean \"encrypted\""),
        (class(DRIVER, "type: io1"), 1, "without the parameter iops"),
        (class(DRIVER, "type: gp4"), 1, "known types"),
        (class("ebs.csi.aws.con", ""), 1, "did you mean \"ebs.csi.aws.com\""),
        (class("efs.csi.aws.com", ""), 1, "skipped"),
        (class(DRIVER, "type: gp2, iops: '100'"), 0, "warning: The parameter iops has no effect"),
        (class(DRIVER, r#"tagSpecification_1: "a=\e[2J\nb""#), 0, "tag a= [2J b"),
        (attributes("iops: '4000', tagDeletion_1: old"), 0, "4000 IOPS\n  no tag old"),
        (attributes("iops: 4000"), 1, "unquoted number"),
        (attributes("encrypted: 'true'"), 1, "\"encrypted\" is unknown"),
        (attributes("type: gp4"), 1, "known types"),
        (attributes(""), 1, "at least one parameter"),
        (String::new(), 1, "no StorageClass is for"),
        ("a: [".into(), 2, "not valid YAML"),
    ] {
        let outcome = run(&fixture, &["check"], &input);
        assert!(outcome.0 == status && outcome.1.contains(words), "{input}: {outcome:?}");
    }
    assert_eq!(run(&fixture, &["check", "absent.yaml"], "").0, 2);
    assert_eq!(fixture.aws.total().calls, 0);
}

#[tokio::test]
async fn check_reads_the_clusters_storage_and_snapshot_classes() {
    let fixture = Fixture::on(testbed::Sandbox::alone().await, config());
    fixture.class("fast", DRIVER, json!({"parameters": {"throughput": "250"}})).await;
    let (status, output) = run(&fixture, &["check", "--cluster"], "");
    assert!(status == 0 && output.contains("250 MiB/s") && !output.contains("warning"), "{output}");

    fixture.define(Kind::SNAPSHOT_CLASS).await;
    fixture.snapshot_class("nightly", DRIVER, json!({})).await;
    assert!(
        run(&fixture, &["check", "--cluster"], "").1.contains("VolumeSnapshotClass nightly: ok")
    );
}

#[tokio::test]
async fn orphans_lists_what_no_pv_names_and_dismisses_only_what_is_unresolved() {
    let fixture = Fixture::new().await;
    let orphans = |more: &[&str]| {
        run(&fixture, &[&["orphans", "--provisioner-name", fixture.name()], more].concat(), "")
    };
    let listed = |more: &[&str]| {
        serde_json::from_str::<Value>(&orphans(&[&["-o", "json"], more].concat()).1).unwrap()
    };
    let replica = fixture.start(&["--k8s-tag-cluster-id=blue"]).await;
    fixture.ask_plainly("bound").await;
    fixture.bound("bound").await;
    let seed = |tags: &[&str]| {
        fixture.aws.add_volume(Volume {
            tags: tags.iter().map(|key| (key.to_string(), "pvc-old".into())).collect(),
            ..Volume::default()
        })
    };
    let stray = seed(&["CSIVolumeName", "kubernetes.io/cluster/blue"]);
    for tags in
        [&["CSIVolumeName", "kubernetes.io/cluster/green"][..], &["CSIVolumeName"], &["Name"]]
    {
        seed(tags);
    }

    fixture.aws.hold(Stage::Creating);
    let retained = fixture.class_with("retained", json!({"reclaimPolicy": "Retain"})).await;
    let lost = fixture.created_for(&fixture.claim("lost", &retained, json!({})).await).await;
    fixture.created_for(&fixture.ask_plainly("waiting").await).await;
    fixture.crash(replica).await;
    fixture.remove(Kind::CLAIM, "lost").await;
    let replica = fixture.start(&[]).await;
    fixture.event("lost", "VolumeUnresolved", "").await;

    let ours = testbed::eventually("both volumes to show", async || {
        Some(listed(&["--k8s-tag-cluster-id=blue"]))
            .filter(|list| list["orphans"].to_string().contains(&lost.id))
    })
    .await;
    let rows = ours["orphans"].as_array().unwrap();
    let row = |id: &str| rows.iter().find(|row| row["storageId"] == id).unwrap();
    assert_eq!(
        (rows.len(), &row(&stray)["entry"], &row(&lost.id)["bytes"]),
        (2, &Value::Null, &json!(1 << 30))
    );
    assert!(
        row(&lost.id)["ageSeconds"].is_u64()
            && ours["caveats"][0].as_str().unwrap().starts_with("1 volume")
    );
    let (status, table) = orphans(&[]);
    assert!(
        status == 0
            && table.contains("4 found")
            && table.contains("cannot be told apart")
            && table.contains("1Gi"),
        "{table}"
    );

    let segment = fixture.list(Kind::CONFIG_MAP).await.remove(0);
    let unresolved = row(&lost.id)["entry"].as_str().unwrap();
    let open = segment["data"].as_object().unwrap().keys().find(|key| *key != unresolved).unwrap();
    for (key, status, words) in
        [(&**open, 2, "still open"), ("absent", 2, "no entry"), (unresolved, 0, "dismissed")]
    {
        let outcome = orphans(&["--dismiss", key]);
        assert!(outcome.0 == status && outcome.1.contains(words), "{outcome:?}");
    }
    replica.metric_is("provisioner_journal_unresolved_entries", 0).await;
    assert_eq!(fixture.aws.count(Action::DeleteVolume).calls, 0);

    fixture.aws.deny(Action::DescribeVolumes);
    let (status, output) = orphans(&[]);
    assert!(status == 2 && output.contains("UnauthorizedOperation"), "{output}");
}
