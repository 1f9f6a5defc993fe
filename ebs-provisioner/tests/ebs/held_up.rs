//! Waits on EC2 say why. The cases run side by side, since each takes 30 seconds.

use aws_simulator::{Action, Fault, Instance};
use serde_json::{Value, json};
use testbed::{Kind, Replica, merged, text};

use crate::fixture::*;

#[tokio::test]
async fn a_throttle_is_named_and_pacing_is_mentioned_once() {
    tokio::join!(throttled_changes(), throttled_describes(), paced_creates());
}

async fn names_throttle(fixture: &Fixture, object: &str, reason: &str, action: Action) {
    let event = fixture.held_up(object, reason).await;
    let message = text(&event["message"]);
    let is_named =
        message.contains(&format!("{action:?}")) && message.contains("is being throttled");
    assert!(is_named && event["type"] == "Warning", "{event}");
}

fn status_command(fixture: &Fixture, replica: &Replica, flags: &[&str]) -> String {
    let mut command =
        fixture.stock_command(&["status", &format!("--metrics-port={}", replica.port())]);
    let output = command.args(flags).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn throttled_changes() {
    let fixture = Fixture::alone().await;
    let class = merged(confined_to(ZONE, "us-east-1a"), json!({"allowVolumeExpansion": true}));
    fixture.class("gp3", DRIVER, class).await;
    let replica = fixture.start_as_stock(&[]).await;
    fixture.claim("grown", "gp3", json!({"spec": sized("200Gi")})).await;
    let deleted = fixture.claim("deleted", "gp3", json!({})).await;
    let node = fixture.machine(Instance::default()).await;
    let detaching = fixture.request(&fixture.plain_disk().await, &node).await;
    fixture.attached(&detaching).await;
    fixture.all_bound(2).await;
    replica.logged(&fixture.volume_of("grown").await.id).await;

    let unattached = fixture.plain_disk().await;
    let attaching = format!("{unattached}.{node}");
    let cases = [
        ("created", "ProvisioningWaiting", Action::CreateVolume),
        ("grown", "VolumeResizeWaiting", Action::ModifyVolume),
        (&deleted, "VolumeDeleteWaiting", Action::DeleteVolume),
        (&attaching, "VolumeAttachWaiting", Action::AttachVolume),
        (&detaching, "VolumeDetachWaiting", Action::DetachVolume),
    ];
    for (.., action) in cases {
        fixture.aws.inject(action, Fault::throttle());
    }
    fixture.claim("created", "gp3", json!({})).await;
    fixture.patch(Kind::CLAIM, "grown", json!({"spec": sized("300Gi")})).await;
    fixture.delete(Kind::CLAIM, "deleted").await;
    fixture.request(&unattached, &node).await;
    fixture.delete(Kind::ATTACHMENT, &detaching).await;
    for (object, reason, action) in cases {
        names_throttle(&fixture, object, reason, action).await;
    }

    let table = status_command(&fixture, &replica, &[]);
    let status: Value = status_command(&fixture, &replica, &["--output=json"]).parse().unwrap();
    assert_eq!(status["total"], cases.len(), "{status}");
    for (object, _, action) in cases {
        let action = format!("{action:?}");
        let is_it = |job: &Value| job["name"] == object && text(&job["step"]).contains(&action);
        assert!(status["jobs"].as_array().unwrap().iter().any(is_it), "{object}: {status}");
        assert!(table.lines().any(|row| row.contains(object) && row.contains(&action)), "{table}");
    }
}

/// The job waits on a poller, and it is the poller's call that is throttled.
async fn throttled_describes() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.aws.inject(Action::DescribeVolumes, Fault::throttle());
    fixture.ask_plainly("data").await;
    names_throttle(&fixture, "data", "ProvisioningWaiting", Action::DescribeVolumes).await;
    assert_eq!(fixture.aws.volumes_ever().len(), 1);
}

async fn paced_creates() {
    // At one a second, the last few wait for over 30 seconds.
    const CLAIMS: usize = 38;
    let fixture = Fixture::new().await;
    fixture.claims(CLAIMS, &fixture.class_with("gp3", json!({})).await, json!({})).await;
    let _replica = fixture.start(&["--aws-rate=CreateVolume=1:1:1"]).await;
    fixture.all_bound(CLAIMS).await;

    let mut told = 0;
    for index in 0..CLAIMS {
        let mut events = fixture.events(&format!("claim-{index}")).await;
        assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
        events.retain(|event| {
            text(&event["message"]).contains("in line") || event["reason"] == "ProvisioningWaiting"
        });
        let times: u64 = events.iter().map(|event| event["count"].as_u64().unwrap_or(1)).sum();
        assert!(times <= 1, "{events:?}");
        told += events.iter().filter(|event| text(&event["message"]).contains("in line")).count();
    }
    assert!((3..CLAIMS / 2).contains(&told), "{told} claims were told that they are in line");
}
