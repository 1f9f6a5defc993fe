//! The life cycle against EC2s that nobody here wrote: moto, and AWS itself.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use aws_config::{BehaviorVersion, Region};
use aws_sdk_ec2::{
    Client,
    types::{Filter, Volume, VolumeState},
};
use aws_simulator::Account;
use serde_json::json;
use testbed::{Kind, Process, Sandbox, free_port, http_get, merged, until};

use crate::fixture::*;

/// Moto's `server` extra would bring what all its other services need.
const MOTO_PACKAGES: [&str; 3] = ["moto[ec2]==5.2.7", "flask==3.1.3", "flask-cors==6.0.5"];
const TEST_TAG: &str = "ebs-provisioner-test";

/// The program named in `MOTO_SERVER`, or else one that is installed on first use.
fn moto_server() -> PathBuf {
    if let Some(program) = env::var_os("MOTO_SERVER").filter(|program| !program.is_empty()) {
        return program.into();
    }
    let cache = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join("moto.lock")).unwrap();
    lock.lock().unwrap();
    let (venv, marker) = (cache.join("moto"), cache.join("moto/installed"));
    if fs::read_to_string(&marker).ok() != Some(MOTO_PACKAGES.join(" ")) {
        let run = |command: &mut Command| {
            let output = command.output();
            let succeeded = output.as_ref().is_ok_and(|output| output.status.success());
            assert!(
                succeeded,
                "cannot install moto; set MOTO_SERVER to a moto_server. {command:?}: {output:?}"
            );
        };
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv));
        run(Command::new(venv.join("bin/pip"))
            .args(["install", "--quiet", "--no-compile"])
            .args(MOTO_PACKAGES));
        fs::write(marker, MOTO_PACKAGES.join(" ")).unwrap();
    }
    venv.join("bin/moto_server")
}

/// The volumes that this sandbox's provisioner made, bar those that are going.
async fn volumes(ec2: &Client, sandbox: &Sandbox) -> Vec<Volume> {
    let filter = Filter::builder().name(format!("tag:{TEST_TAG}")).values(sandbox.name()).build();
    let mut volumes =
        ec2.describe_volumes().filters(filter).send().await.unwrap().volumes.unwrap_or_default();
    volumes.retain(|it| !matches!(it.state, Some(VolumeState::Deleting | VolumeState::Deleted)));
    volumes
}

/// Makes an encrypted 1 GiB gp3 volume and a 4 GiB io2 one, checks them, and deletes them.
async fn life_cycle(sandbox: Sandbox, ec2: Client, mut program: Command) {
    let zones = ec2.describe_availability_zones().send().await.unwrap();
    let regular = zones
        .availability_zones()
        .iter()
        .find(|zone| zone.zone_type() == Some("availability-zone"));
    let zone = regular.and_then(|zone| zone.zone_name()).unwrap();
    program.args([
        "--allow-empty-zones",
        "--provisioner-name",
        sandbox.name(),
        &format!("--extra-tags={TEST_TAG}={}", sandbox.name()),
    ]);
    let _replica = sandbox.launch(&mut program).await;
    let cases = [
        ("gp3", 1, 3000, json!({"encrypted": "true", "throughput": "125", "iops": "3000"})),
        ("io2", 4, 100, json!({"type": "io2", "iopsPerGB": "25"})),
    ];
    for (kind, gib, _, parameters) in &cases {
        let class = format!("{}-{kind}", sandbox.name());
        sandbox
            .class(
                &class,
                sandbox.name(),
                merged(confined_to(ZONE, zone), json!({"parameters": parameters})),
            )
            .await;
        sandbox.claim(kind, &class, json!({"spec": sized(&format!("{gib}Gi"))})).await;
    }
    let mut names = Vec::new();
    for (kind, gib, iops, _) in cases {
        let pv = sandbox.bound(kind).await;
        let described = ec2.describe_volumes().volume_ids(handle(&pv)).send().await.unwrap();
        let volume = &described.volumes()[0];
        assert_eq!(
            (volume.volume_type(), volume.size, volume.iops),
            (Some(&kind.into()), Some(gib), Some(iops))
        );
        assert!(kind != "gp3" || volume.encrypted == Some(true));
        assert_eq!(affinity(&pv), json!({ZONE: zone}));
        names.push(pv["metadata"]["name"].as_str().unwrap().to_owned());
    }
    assert_eq!((volumes(&ec2, &sandbox).await.len(), sandbox.warnings().await), (2, vec![]));
    sandbox.remove_claims().await;
    for name in names {
        sandbox.gone(Kind::VOLUME, &name).await;
    }
    until("the volumes to go", async || volumes(&ec2, &sandbox).await.is_empty()).await;
}

#[tokio::test]
async fn the_life_cycle_runs_against_moto() {
    let (fixture, port) = (Fixture::new().await, free_port());
    let endpoint = format!("http://127.0.0.1:{port}");
    let mut env = fixture.aws.env();
    env.push(("AWS_EC2_ENDPOINT", endpoint.clone()));
    let mut server = Command::new(moto_server());
    Account::isolate(&mut server, env.clone()).args(["-H", "127.0.0.1", "-p", &port.to_string()]);
    let mut server = Process::start(
        server.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false"),
        fixture.folder().join("moto.log"),
    )
    .unwrap();
    until("moto to answer", async || {
        assert_eq!(server.status(), None, "{}", server.log());
        http_get(port, "/moto-api/data.json").await.is_ok()
    })
    .await;
    let ec2 = fixture.client(&endpoint);
    life_cycle(fixture.clone(), ec2.clone(), fixture.command_with(env.clone())).await;

    let _replica = fixture
        .launch(fixture.command_with(env).args([
            "--provisioner-name",
            fixture.name(),
            "--leader-election=false",
        ]))
        .await;
    let source = ec2.create_volume().availability_zone("us-east-1a").size(1).send().await.unwrap();
    let snapshot = ec2.create_snapshot().set_volume_id(source.volume_id).send().await.unwrap();
    fixture.snapshot("backup", DRIVER, snapshot.snapshot_id().unwrap(), "1Gi").await;
    let source =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "backup"});
    fixture.ask("restored", json!({}), json!({"dataSource": source})).await;
    fixture.ask("refused", json!({"type": "io1"}), json!({})).await;
    fixture.event("refused", FAILED, "InvalidParameterDependency").await;
    let pv = fixture.bound("restored").await;
    let described = ec2.describe_volumes().volume_ids(handle(&pv)).send().await.unwrap();
    assert_eq!(described.volumes()[0].snapshot_id, snapshot.snapshot_id);

    // A volume that is already gone.
    ec2.delete_volume().volume_id(handle(&pv)).send().await.unwrap();
    fixture.remove_claims().await;
    fixture.gone(Kind::VOLUME, pv["metadata"]["name"].as_str().unwrap()).await;
    assert_eq!(fixture.ec2_calls(), []);
}

#[tokio::test]
#[ignore = "uses your AWS account: creates a 1 GiB gp3 and a 4 GiB io2 volume, and deletes them"]
async fn the_life_cycle_runs_against_real_aws() {
    let consent = env::var("EBS_TEST_REGION");
    let region = consent.expect("set EBS_TEST_REGION to the region in which to create two volumes");
    let config =
        aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.clone()));
    let (ec2, sandbox) = (Client::new(&config.load().await), Sandbox::shared().await);
    println!("Creating 5 GiB in two volumes in {region}, tagged {TEST_TAG}={}", sandbox.name());
    let mut program = Command::new(PROGRAM);
    program.args(["--aws-region", &region]);

    // In a task of its own, so that the clean-up follows a failure too.
    let run =
        async { tokio::task::spawn_local(life_cycle(sandbox.clone(), ec2.clone(), program)).await };
    let outcome = tokio::task::LocalSet::new().run_until(run).await;
    until("what the test left to be deleted", async || {
        let left = volumes(&ec2, &sandbox).await;
        for volume in &left {
            let deleted = ec2.delete_volume().set_volume_id(volume.volume_id.clone()).send().await;
            println!("Deleting {:?}: {:?}", volume.volume_id, deleted.map(drop));
        }
        left.is_empty()
    })
    .await;
    outcome.unwrap();
}
