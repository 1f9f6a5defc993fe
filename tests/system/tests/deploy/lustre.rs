//! FSx's links and backups, with only the chart's rights and their IAM policies.

use aws_simulator::{Config, Simulator};
use serde_json::json;
use testbed::{Kind, Sandbox, merged, restore_of};

use crate::{
    life_cycle::{delete_all, sized},
    policy::Policy,
    release::{Release, values},
};

const FSX: &str = "fsx.csi.aws.com";

#[tokio::test]
async fn a_file_system_is_linked_and_another_is_backed_up_and_restored() {
    let sandbox = Sandbox::alone().await;
    let aws = Simulator::start(Config::scaled(500.0)).unwrap();
    let policy = Policy::of(&["fsx", "fsx-links", "fsx-backups"]);
    policy.enforce(&aws);
    sandbox.define_snapshots().await;
    let _controller = sandbox.snapshot_controller();
    let release = Release::install(&sandbox, "fsx", &values("fsx", json!({}))).await;
    let pod = release.start(&aws).await;

    let plain = json!({"subnetId": "subnet-0123456789abcdef0", "deploymentType": "PERSISTENT_2", "perUnitStorageThroughput": "125"});
    let links = json!({"dataRepositoryAssociations": "[{fileSystemPath: /, dataRepositoryPath: 's3://b'}]"});
    aws.fail_next_links(1, "so that one is deleted");
    for (name, parameters) in [("linked", merged(plain.clone(), links)), ("plain", plain)] {
        sandbox.class(name, FSX, json!({"parameters": parameters})).await;
        sandbox.claim(name, name, sized("1200Gi")).await;
    }
    sandbox.bound("plain").await;
    sandbox.snapshot_class("nightly", FSX, json!({})).await;
    let content = sandbox.snapshot_of("backup", "plain", "nightly").await;
    sandbox.claim("restored", "plain", merged(sized("2400Gi"), restore_of("backup"))).await;
    sandbox.all_bound(3).await;

    sandbox.remove(Kind::SNAPSHOT, "backup").await;
    sandbox.gone(Kind::SNAPSHOT_CONTENT, &content).await;
    delete_all(&sandbox, &release).await;
    pod.stop().await;
    policy.assert_fits(&aws);
}
