//! What the chart makes of its values.

use serde_json::{Value, json};
use testbed::{Kind, Sandbox, until};

use crate::{
    release::{Release, chart, helm, values},
    support::{attempt, captures, items, path, read, run, text, write},
};

#[tokio::test]
async fn it_passes_lint_and_has_the_programs_version() {
    let sandbox = Sandbox::shared().await;
    let required = "--set=driver=ebs,image.repository=example.com/provisioners";
    run(helm(&sandbox).args(["lint", "--strict", required]).arg(path("deploy/chart")));
    let chart: Value = serde_saphyr::from_str(&read("deploy/chart/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn a_bad_value_is_refused_by_name() {
    let sandbox = Sandbox::shared().await;
    for (patch, named) in [
        (json!({"driver": null}), "/driver"),
        (json!({"driver": "efs"}), "/driver"),
        (json!({"image": null}), "/image/repository"),
        (json!({"replicas": 3}), "replicas"),
        (json!({"metrics": 8080}), "/metrics"),
        (json!({"region": "us-east-1a"}), "/region"),
        (json!({"provisionerName": "My EBS"}), "/provisionerName"),
        (json!({"metrics": {"port": 0}}), "/metrics/port"),
        (json!({"journal": {"namespace": "kube-system"}}), "journal.namespace"),
        (json!({"serviceAccount": {"create": false}}), "serviceAccount.name"),
        (json!({"driver": "fsx", "csiDriver": {"create": true}}), "csiDriver.create"),
        (json!({"extraTags": {"teams": "a,b"}}), "\"teams\""),
        (json!({"image": {"digest": "latest"}}), "/image/digest"),
        (json!({"podDisruptionBudget": {"minAvailable": 1, "maxUnavailable": 1}}), "not both"),
        (json!({"storageClasses": [{"name": "a", "parameters": {"iops": 3000}}]}), "/iops"),
    ] {
        let mut command = chart(&sandbox, &["template"], "bad", &values("ebs", patch));
        let complaint = attempt(&mut command).expect_err(named);
        assert!(complaint.contains(named), "{named}: {complaint}");
    }
}

#[tokio::test]
async fn its_pods_are_restricted_and_take_the_operators_settings() {
    let sandbox = Sandbox::shared().await;
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/ebs"});
    let placement = json!({
        "tolerations": [{"key": "storage", "operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "imagePullSecrets": [{"name": "pull"}],
        "affinity": {"nodeAffinity": {}},
    });
    let settings = json!({
        "serviceAccount": {"name": "mine", "annotations": role},
        "extraEnv": [{"name": "AWS_USE_FIPS_ENDPOINT", "value": "true"}],
        "podLabels": {"team": "storage"},
    });
    let settings = values("ebs", testbed::merged(settings, placement.clone()));
    let release = Release::install(&sandbox, "settings", &settings).await;

    let (spec, template) = (release.pod_spec(), &release.deployment["spec"]["template"]);
    for (field, value) in placement.as_object().unwrap() {
        assert_eq!(&spec[field], value);
    }
    assert_eq!(spec["containers"][0]["env"][1], settings["extraEnv"][0]);
    assert_eq!(spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(template["metadata"]["labels"]["team"], "storage");
    let account = sandbox.get(Kind::SERVICE_ACCOUNT, "mine").await.unwrap();
    let annotations = &account["metadata"]["annotations"];
    assert_eq!(&testbed::merged(annotations.clone(), role), annotations);
    let budget = sandbox.get(Kind::DISRUPTION_BUDGET, "settings-provisioner").await.unwrap();
    assert_eq!(budget["spec"]["selector"], release.deployment["spec"]["selector"]);
    assert_eq!(release.deployment["spec"]["replicas"], 2);

    let strict = json!({"labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    sandbox.patch(Kind::NAMESPACE, sandbox.name(), json!({"metadata": strict})).await;
    let careless = json!({"spec": {"containers": [{"name": "app", "image": "none"}]}});
    until("the standard to be enforced", async || {
        sandbox.remove(Kind::POD, "careless").await;
        sandbox.try_create(Kind::POD, "careless", careless.clone()).await.is_err()
    })
    .await;
    sandbox.create(Kind::POD, "replica", template.clone()).await;
}

#[tokio::test]
async fn it_may_do_no_more_than_its_work_needs() {
    let sandbox = Sandbox::shared().await;
    let own = sandbox.name();
    let release = Release::install(&sandbox, "least", &values("ebs", json!({}))).await;
    assert!(release.may("update", "leases/ebs-csi-aws-com", "kube-system"));
    for (verb, what, namespace) in [
        ("get", "secrets", own),
        ("create", "configmaps", own),
        ("update", "configmaps", "kube-system"),
        ("update", "leases/kube-scheduler", "kube-system"),
        ("delete", "persistentvolumeclaims", own),
    ] {
        assert!(!release.may(verb, what, namespace), "{verb} {what} in {namespace}");
    }

    let beside = json!({"provisionerName": "example.com/ebs", "rbac": {"secretNamespaces": [own]}});
    let release = Release::install(&sandbox, "least", &values("ebs", beside)).await;
    until("the secrets' role", async || release.may("get", "secrets", own)).await;
    until("the attacher's rights to go", async || {
        !release.may("patch", "volumeattachments", own)
            && !release.may("update", "leases/ebs-csi-aws-com", "kube-system")
    })
    .await;
    assert!(!release.may("get", "secrets", "kube-system"));

    let everywhere = values("ebs", json!({"rbac": {"secretNamespaces": ["*"]}}));
    let release = Release::install(&sandbox, "least", &everywhere).await;
    until("the secrets' cluster role", async || release.may("get", "secrets", "default")).await;
}

#[tokio::test]
async fn names_labels_contexts_and_classes_follow_their_values() {
    let sandbox = Sandbox::shared().await;
    let digest = format!("sha256:{}", "0".repeat(64));
    let settings = json!({
        "provisionerName": "example.com/dressed",
        "nameOverride": "disks",
        "commonLabels": {"team": "storage", "app.kubernetes.io/name": "ignored"},
        "image": {"digest": digest},
        "extraArgs": ["--extra-tags=a=b,\nc=d\n"],
        "podDisruptionBudget": {"minAvailable": "50%"},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "storageClasses": [{"name": "dressed", "parameters": {"iops": "4000"}, "reclaimPolicy": "Retain"}],
        "volumeAttributesClasses": [{"name": "dressed", "parameters": {"iops": "5000"}}],
    });
    let mut settings = values("ebs", settings);
    settings["podSecurityContext"] = json!({"runAsUser": null, "fsGroup": 1_000_670_000});
    let release = Release::install(&sandbox, "dressed", &settings).await;

    let (pod, selector) = (release.pod_spec(), &release.deployment["spec"]["selector"]);
    assert_eq!(selector["matchLabels"]["app.kubernetes.io/name"], "disks");
    assert_eq!(&pod["topologySpreadConstraints"][0]["labelSelector"], selector);
    assert_eq!(release.container()["image"], format!("example.com/provisioners@{digest}"));
    let context = ["runAsUser", "fsGroup", "runAsNonRoot"].map(|it| &pod["securityContext"][it]);
    assert_eq!(json!(context), json!([null, 1_000_670_000, true]));
    let arguments = items(&release.container()["args"]).iter();
    let lines: Vec<_> = arguments.map(|it| text(it).trim().replace('\n', " ")).collect();
    assert_eq!(release.variables().last(), Some(("PROVISIONER_FLAGS", &*lines.join("\n"))));
    for (kind, name, field, expected) in [
        (Kind::DISRUPTION_BUDGET, "dressed-disks", "/spec/minAvailable", "50%"),
        (Kind::CLASS, "dressed", "/provisioner", "example.com/dressed"),
        (Kind::CLASS, "dressed", "/reclaimPolicy", "Retain"),
        (Kind::ATTRIBUTES_CLASS, "dressed", "/parameters/iops", "5000"),
    ] {
        let object = sandbox.get(kind, name).await.expect(name);
        assert_eq!(object.pointer(field).unwrap(), expected);
        assert_eq!(object["metadata"]["labels"]["team"], "storage");
    }

    settings["volumeSnapshotClasses"] = json!([{"name": "nightly", "deletionPolicy": "Retain"}]);
    let older = run(&mut chart(&sandbox, &["template", "--kube-version=1.31"], "older", &settings));
    let kinds: Vec<_> = captures(r"apiVersion: (\S+)\n(?:d.*\n)+kind: Volume\w+Class", &older);
    assert_eq!(kinds, ["storage.k8s.io/v1beta1", "snapshot.storage.k8s.io/v1"]);
}

#[tokio::test]
async fn the_first_releases_values_can_be_reused() {
    let sandbox = Sandbox::shared().await;
    let defaults = read("tests/system/tests/deploy/first-release-values.yaml");
    write(&sandbox, "first/Chart.yaml", "{apiVersion: v2, name: first, version: 0.1.0}");
    write(&sandbox, "first/values.yaml", defaults);
    let required = "--set=driver=ebs,image.repository=example.com/provisioners";
    run(helm(&sandbox).args(["install", "reused", required]).arg(sandbox.folder().join("first")));
    let mut upgrade = helm(&sandbox);
    upgrade.args(["upgrade", "reused", "--reuse-values", "--set=securityContext.runAsUser=1000"]);
    run(upgrade.arg(path("deploy/chart")));

    let deployment = sandbox.get(Kind::DEPLOYMENT, "reused-provisioner").await.unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
    assert_eq!(pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    assert!(sandbox.get(Kind::DISRUPTION_BUDGET, "reused-provisioner").await.is_some());
}
