//! The `values` subcommand, and what the chart makes of its output.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{Kind, Sandbox, built_program, merged};

use crate::{
    release::helm,
    support::{attempt, items, path, read, run, write},
};

pub fn values_command(driver: &str) -> Command {
    let mut command = Command::new(built_program(&format!("{driver}-provisioner")).unwrap());
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").arg("values");
    command
}

/// A Deployment of ours that is shaped like a stock controller's.
pub fn stock_file(name: &str) -> String {
    read(&format!("tests/system/tests/deploy/stock/{name}.yaml"))
}

/// The output for a file, whose notes must be on standard error too.
fn translate(sandbox: &Sandbox, driver: &str, content: impl ToString) -> String {
    let output = values_command(driver).arg(write(sandbox, "stock", content)).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let [values, notes] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(values.starts_with(&notes.replace("note: ", "# ")) && !notes.is_empty(), "{notes}");
    values
}

/// Installs the output as it was printed, and returns the template of the pods.
async fn install(sandbox: &Sandbox, name: &str, printed: &str) -> Value {
    let mut command = helm(sandbox);
    command.args(["install", name, "--set=image.repository=none"]).arg(path("deploy/chart"));
    command.arg(format!("--set=leaderElection.namespace={}", sandbox.name()));
    run(command.arg("--values").arg(write(sandbox, "values.yaml", printed)));
    let deployment = sandbox.get(Kind::DEPLOYMENT, &format!("{name}-provisioner")).await;
    deployment.unwrap()["spec"]["template"].take()
}

#[tokio::test]
async fn each_setting_is_carried_over_or_named_and_no_secret_is_printed() {
    let sandbox = Sandbox::shared().await;
    let printed = translate(&sandbox, "ebs", stock_file("ebs"));
    for named in [
        "--enable-otel-tracing of ebs-plugin",
        "--volume-name-prefix of csi-provisioner",
        "csi-attacher holds no Lease",
        "ALL_PROXY, AWS_SECRET_ACCESS_KEY, PW",
        "GODEBUG",
        "hostNetwork",
        "prometheus.io/port",
        "volumemodifier",
    ] {
        let is_noted = printed.lines().any(|line| line.starts_with('#') && line.contains(named));
        assert!(is_noted, "{named}:\n{printed}");
    }
    assert!(!printed.contains("hunter2") && !printed.contains("csi-provisioner holds"));
    let values: Value = serde_saphyr::from_str(&printed).unwrap();
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/ebs"});
    assert_eq!(
        values["serviceAccount"],
        json!({"create": false, "name": "storage", "annotations": role})
    );
    assert_eq!(values["leaderElection"]["namespace"], "drivers");
    assert_eq!(values["replicaCount"], 3);

    let template = install(&sandbox, "carried", &printed).await;
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    let arguments = [
        "--stock-metrics=true",
        "--k8s-tag-cluster-id=$(CLUSTER)",
        "--extra-tags=claim={{ .PVCName }},cost=0123,empty=,on=no,who=Zoë's: #1",
        "--warn-on-invalid-tag=true",
        "--default-fstype=xfs",
        "--stock-version=v1.69",
    ];
    assert_eq!(items(&container["args"])[5..], arguments);
    let variable = |name: &str| items(&container["env"]).iter().find(|it| it["name"] == name);
    for (name, value) in [
        ("CLUSTER", "prod"),
        ("AWS_REGION", "us-gov-west-1"),
        ("AWS_USE_FIPS_ENDPOINT", "true"),
        ("AWS_CA_BUNDLE", "/trust/ca.pem"),
        ("HTTPS_PROXY", "http://proxy.example.com:3128"),
        ("NO_PROXY", ".internal,169.254.170.23,169.254.169.254,fd00:ec2::23,fd00:ec2::254"),
    ] {
        assert_eq!(variable(name).expect(name)["value"], value);
    }
    assert_eq!(
        variable("AWS_ACCESS_KEY_ID").unwrap()["valueFrom"]["secretKeyRef"]["key"],
        "key_id"
    );
    assert_eq!(container["envFrom"], json!([{"configMapRef": {"name": "settings"}}]));
    assert_eq!(container["volumeMounts"], json!([{"name": "trust", "mountPath": "/trust"}]));
    assert_eq!(items(&pod["volumes"]).len(), 1);
    assert_eq!(pod["securityContext"]["runAsUser"], 1000);
    assert_eq!(pod["nodeSelector"]["pool"], "system");
    assert_eq!(pod["tolerations"][0]["key"], "system");
    assert_eq!(template["metadata"]["annotations"], json!({"example.com/owner": "007"}));

    let labels = &template["metadata"]["labels"];
    assert_eq!((&labels["team"], &labels["app"]), (&json!("storage"), &Value::Null));
    let ours = json!({"matchLabels": {"app.kubernetes.io/name": labels["app.kubernetes.io/name"]}});
    let apart =
        &pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(apart[0]["labelSelector"], ours);
    assert_eq!(apart[1]["labelSelector"], json!({"matchLabels": {"app": "noisy"}}));
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], ours);
}

#[tokio::test]
async fn the_deployment_is_found_however_it_was_saved_and_a_wrong_file_is_refused() {
    let sandbox = Sandbox::shared().await;
    let yaml = stock_file("add-on");
    let deployment: Value = serde_saphyr::from_str(&yaml).unwrap();
    let bare = merged(deployment.clone(), json!({"kind": null, "apiVersion": null}));
    let expected = translate(&sandbox, "ebs", &yaml);
    assert!(expected.contains("# set region"), "{expected}");
    for saved in [
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        json!({"kind": "List", "items": [{"kind": "Pod"}, 7, deployment]}).to_string(),
        json!({"kind": "DeploymentList", "items": [bare]}).to_string(),
    ] {
        assert_eq!(translate(&sandbox, "ebs", saved), expected);
    }
    for (driver, content, cause) in [
        ("fsx", yaml.clone(), "fsx-plugin"),
        ("ebs", String::new(), "no Deployment"),
        ("ebs", format!("{yaml}---\n{yaml}"), "several"),
        ("ebs", yaml.replace("replicas: 2", "replicas: [2]"), "Deployment \"ebs-csi-controller\""),
        ("ebs", "a: [".into(), "not valid YAML"),
    ] {
        let complaint = attempt(values_command(driver).arg(write(&sandbox, "wrong", content)));
        assert!(complaint.as_ref().is_err_and(|it| it.contains(cause)), "{cause}: {complaint:?}");
    }

    let fsx = yaml.replace("ebs", "fsx").replace("--k8s-tag-cluster-id=prod", "--extra-tags=a=b");
    let template = install(&sandbox, "lustre", &translate(&sandbox, "fsx", fsx)).await;
    assert_eq!(items(&template["spec"]["containers"][0]["args"])[5..], ["--extra-tags=a=b"]);
}

#[tokio::test]
async fn what_cannot_be_seen_or_honoured_is_not_passed_over() {
    let sandbox = Sandbox::shared().await;
    let deployment = |plugin: Value, others: Vec<Value>| {
        let containers = [vec![merged(json!({"name": "ebs-plugin"}), plugin)], others].concat();
        json!({"kind": "Deployment", "spec": {"template": {"spec": {"containers": containers}}}})
    };
    let proxy = json!({"name": "HTTPS_PROXY", "value": "http://proxy.example.com:3128"});
    let reference = json!({"configMapKeyRef": {"name": "proxy", "key": "direct"}});
    for plugin in [
        json!({"env": [proxy, {"name": "no_proxy", "valueFrom": reference}]}),
        json!({"env": [proxy], "envFrom": [{"configMapRef": {"name": "proxy"}}]}),
    ] {
        let printed = translate(&sandbox, "ebs", deployment(plugin, vec![]));
        let values: Value = serde_saphyr::from_str(&printed).unwrap();
        assert_eq!((&values["proxy"], &values["extraEnv"][0]), (&Value::Null, &proxy));
    }

    let plugin = json!({
        "env": [proxy, {"name": "NO_PROXY", "value": "*.internal,.local"}],
        "args": ["--feature-gates=Topology=true,CrossNamespaceVolumeDataSource=true"],
    });
    let printed = translate(&sandbox, "ebs", deployment(plugin, vec![]));
    for note in [
        "matches nothing here: *.internal\n",
        "gate CrossNamespaceVolumeDataSource",
        "add --stock-version",
    ] {
        assert!(printed.contains(note), "{note}:\n{printed}");
    }

    let huge = write(&sandbox, "huge", deployment(json!({}), vec![json!({}); 100_000]));
    let complaint = attempt(values_command("ebs").arg(huge));
    assert!(complaint.as_ref().is_err_and(|it| it.contains("256 KiB")), "{complaint:?}");
}
