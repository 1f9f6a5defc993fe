//! The subcommands against whole accounts: `check --aws`, and secrets that lead elsewhere.

use aws_simulator::{Action, Attachment, Instance, Volume};
use serde_json::{Value, json};
use testbed::Kind;

use crate::{commands::run, fixture::*};

fn ours() -> Volume {
    let tags = [
        ("CSIVolumeName", "pvc-old"),
        ("ebs.csi.aws.com/cluster", "true"),
        ("kubernetes.io/created-for/pvc/name", "data"),
        ("kubernetes.io/created-for/pvc/namespace", "shop"),
    ];
    Volume { tags: tags.map(|(key, value)| (key.into(), value.into())).into(), ..Volume::default() }
}

#[tokio::test]
async fn check_tries_each_action_and_changes_nothing() {
    let fixture = Fixture::new().await;
    let expect = |input: &str, status: i32, words: &str| {
        let files = if input.is_empty() { &[][..] } else { &["-"] };
        let outcome = run(&fixture, &[&["check", "--aws"], files].concat(), input);
        assert!(outcome.0 == status && outcome.1.contains(words), "{words}: {outcome:?}");
    };
    expect("", 0, &format!("calls go to us-east-1, as arn:aws:iam::{}", fixture.aws.id()));
    fixture.aws.deny(Action::DeleteVolume);
    expect("", 0, "warning: DeleteVolume is denied for a made-up volume");

    let instance_id = fixture.aws.add_instance(Instance::default());
    let attachments = vec![Attachment { instance_id, ..Attachment::default() }];
    fixture.aws.add_volume(Volume {
        attachments,
        state: aws_simulator::VolumeState::InUse,
        ..ours()
    });
    let before = fixture.aws.volumes_ever();
    expect("", 1, "error: DeleteVolume: UnauthorizedOperation");
    fixture.aws.allow(Action::DeleteVolume);
    expect("", 0, "warning: CreateSnapshots is denied; only group snapshots need it");

    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "secure"},
        "provisioner": DRIVER, "parameters": {"kmsKeyId": "alias/data"},
    });
    expect(&class.to_string(), 0, "warning: cannot look at the key alias/data");
    fixture.aws.allow(Action::DescribeKey);
    expect(&class.to_string(), 0, "the key alias/data is enabled");
    fixture.aws.break_kms_key("alias/data");
    expect(&class.to_string(), 1, "error: the key alias/data is in the state Disabled");

    let abroad = testbed::merged(class, confined_to(ZONE, "us-west-2a"));
    expect(&abroad.to_string(), 1, "error: CreateVolume: InvalidZone.NotFound");

    fixture.aws.deny(Action::CreateVolume);
    expect("", 1, "set --k8s-tag-cluster-id");
    assert_eq!((fixture.aws.volumes_ever(), fixture.aws.snapshots().len()), (before, 0));
}

#[tokio::test]
async fn in_the_pod_commands_have_the_controllers_flags_and_reach_the_secrets_accounts() {
    let fixture = Fixture::new().await;
    let other = fixture.aws.account("222222222222");
    let stray = other.add_volume(ours());
    fixture
        .create(Kind::SECRET, "team", json!({"stringData": {"roleArn": other.role_arn("ebs")}}))
        .await;
    fixture.aws.allow(Action::AssumeRole);
    for secret in ["team", "absent"] {
        let parameters = json!({
            "csi.storage.k8s.io/provisioner-secret-name": secret,
            "csi.storage.k8s.io/provisioner-secret-namespace": fixture.name(),
        });
        fixture.class_with(secret, json!({"parameters": parameters})).await;
    }
    let run = |arguments: &[&str]| {
        let flags = format!("--provisioner-name={}\n--extra-tags=team=a b\n", fixture.name());
        let mut command = fixture.stock_command(arguments);
        command.env("PROVISIONER_FLAGS", flags).env("KUBECONFIG", fixture.plane().kubeconfig());
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let list: Value = serde_json::from_str(&run(&["orphans", "-o", "json"])).unwrap();
    let [row] = &list["orphans"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(
        json!([row["storageId"], row["claim"], row["secret"]]),
        json!([stray, "shop/data", format!("{}/team", fixture.name())])
    );
    assert!(list["caveats"].to_string().contains("absent is left out"), "{list}");

    let output = run(&["check", "--cluster", "--aws", "--extra-tags=own=1"]);
    for words in [
        "tag team=a b",
        "tag own=1",
        "::222222222222:",
        "absent, not tried in its account: would not work",
    ] {
        assert!(output.contains(words), "{words}: {output}");
    }
}
