//! Unusual volumes and instances, and an EC2 that stalls or disagrees with itself.

use std::time::Duration;

use aws_simulator::{
    Action, Attachment, Fault, Initialization, Instance, Request, Stage, Volume, VolumeState,
};
use serde_json::json;
use testbed::{Kind, until};

use crate::{attaching::*, fixture::*};

fn calls(fixture: &Fixture, action: Action, id: &str) -> Vec<Request> {
    fixture.aws.requests(action).into_iter().filter(|call| call.params.mentions(id)).collect()
}

/// A new instance, a volume, and the name of a VolumeAttachment of the two.
async fn requested(fixture: &Fixture) -> (String, String, String) {
    let (node, volume) = (fixture.machine(Instance::default()).await, fixture.plain_disk().await);
    let name = fixture.request(&volume, &node).await;
    (node, volume, name)
}

fn attached_to(node: &str, device: &str) -> Volume {
    let attachment =
        Attachment { instance_id: node.into(), device: device.into(), ..Attachment::default() };
    Volume { state: VolumeState::InUse, attachments: vec![attachment], ..Volume::default() }
}

#[tokio::test]
async fn unusual_volumes_and_instances_are_served() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&[]).await;
    tokio::join!(
        a_full_instance_says_so(&fixture),
        hidden_and_stale_devices_are_got_around(&fixture),
        cards_share_the_load(&fixture),
        only_a_multi_attach_block_volume_is_shared(&fixture),
        a_node_local_handle_finds_the_nodes_own_volume(&fixture),
        an_initializing_volume_is_held_back_if_its_pv_asks(&fixture),
        what_the_stock_attacher_left_is_taken_over(&fixture),
        what_is_gone_counts_as_detached(&fixture),
    );
}

async fn a_full_instance_says_so(fixture: &Fixture) {
    let node = fixture.machine(Instance { attachment_limit: 1, ..Instance::default() }).await;
    let first = fixture.request(&fixture.plain_disk().await, &node).await;
    fixture.attached(&first).await;
    let second = fixture.request(&fixture.plain_disk().await, &node).await;
    fixture.fails(&second, "attachError", "AttachmentLimitExceeded").await;
    fixture.remove(Kind::ATTACHMENT, &first).await;
    fixture.attached(&second).await;
}

async fn hidden_and_stale_devices_are_got_around(fixture: &Fixture) {
    let (stale, fresh) = (fixture.plain_disk().await, fixture.plain_disk().await);
    let instance = Instance {
        blocked_devices: ["/dev/xvdaa".into()].into(),
        stale_devices: [("/dev/xvdab".into(), stale.clone())].into(),
        ..Instance::default()
    };
    let node = fixture.machine(instance).await;
    for (volume, device) in [(&fresh, "/dev/xvdac"), (&stale, "/dev/xvdab")] {
        assert_eq!(
            fixture.attached(&fixture.request(volume, &node).await).await["devicePath"],
            device
        );
        fixture.is_on(volume, &node).await;
    }
}

async fn cards_share_the_load(fixture: &Fixture) {
    let instance =
        Instance { instance_type: "r8gb.48xlarge".into(), cards: 2, ..Instance::default() };
    let (node, mut volumes, mut on_second) = (fixture.machine(instance).await, Vec::new(), 0);
    for _ in 0..4 {
        let volume = fixture.plain_disk().await;
        volumes.push((fixture.request(&volume, &node).await, volume));
    }
    for (name, volume) in &volumes {
        fixture.attached(name).await;
        on_second += fixture.attachments(volume)[0].card;
    }
    assert_eq!(on_second, 2);
}

async fn only_a_multi_attach_block_volume_is_shared(fixture: &Fixture) {
    let (one, plain, name) = requested(fixture).await;
    let other = fixture.machine(Instance::default()).await;
    fixture.attached(&name).await;
    let second = fixture.request(&plain, &other).await;
    fixture.fails(&second, "attachError", &format!("another instance, {one}")).await;
    fixture.remove(Kind::ATTACHMENT, &second).await;
    fixture.is_on(&plain, &one).await;

    let io2 = || Volume { volume_type: "io2".into(), multi_attach: true, ..Volume::default() };
    let shared =
        fixture.disk(io2(), json!({"accessModes": ["ReadWriteMany"], "volumeMode": "Block"})).await;
    let names = [fixture.request(&shared, &one).await, fixture.request(&shared, &other).await];
    for name in &names {
        fixture.attached(name).await;
    }
    fixture.remove(Kind::ATTACHMENT, &names[0]).await;
    fixture.is_on(&shared, &other).await;

    let formatted = fixture.disk(io2(), json!({"accessModes": ["ReadWriteMany"]})).await;
    fixture
        .fails(&fixture.request(&formatted, &one).await, "attachError", "volumeMode: Block")
        .await;
}

async fn a_node_local_handle_finds_the_nodes_own_volume(fixture: &Fixture) {
    let node = fixture.machine(Instance::default()).await;
    let own = fixture.aws.add_volume(attached_to(&node, "/dev/xvdf"));
    let spec = |device: &str| {
        let csi = json!({"driver": DRIVER, "volumeHandle": format!("local-ebs://dev/{device}")});
        json!({"accessModes": ["ReadWriteMany"], "csi": csi})
    };
    let name = fixture.request(&fixture.static_pv("cache", spec("xvdf")).await, &node).await;
    assert_eq!(fixture.attached(&name).await, json!({"devicePath": "/dev/xvdf", "volumeID": own}));
    fixture.remove(Kind::ATTACHMENT, &name).await;
    for (device, words) in [("xvda", "root device"), ("xvdg", "no volume at /dev/xvdg")] {
        let name = fixture.request(&fixture.static_pv(device, spec(device)).await, &node).await;
        fixture.fails(&name, "attachError", words).await;
    }
    let source = json!({"inlineVolumeSpec": spec("xvdf")});
    let inline = json!({"spec": {"attacher": DRIVER, "nodeName": node, "source": source}});
    fixture.create(Kind::ATTACHMENT, "inline", inline).await;
    fixture.fails("inline", "attachError", "not an EBS volume's id").await;
    assert!(calls(fixture, Action::DetachVolume, &node).is_empty());
}

async fn an_initializing_volume_is_held_back_if_its_pv_asks(fixture: &Fixture) {
    let node = fixture.machine(Instance::default()).await;
    let restored =
        || Volume { initialization: Some(Initialization::default()), ..Volume::default() };
    let asks = json!({"csi": {"volumeAttributes": {"blockattachuntilinitialized": "true"}}});
    let held = fixture.disk(restored(), asks).await;
    let name = fixture.request(&held, &node).await;
    fixture
        .attached(&fixture.request(&fixture.disk(restored(), json!({})).await, &node).await)
        .await;
    fixture.event(&name, "VolumeAttachWaiting", "initializing").await;
    assert!(!is_attached(&fixture.get(Kind::ATTACHMENT, &name).await.unwrap()));
    fixture.aws.change_volume(&held, |it| it.initialization.as_mut().unwrap().done = true);
    fixture.is_on(&held, &node).await;
    assert_eq!(calls(fixture, Action::AttachVolume, &held).len(), 1);
}

async fn what_the_stock_attacher_left_is_taken_over(fixture: &Fixture) {
    let node = fixture.machine(Instance::default()).await;
    let volume = fixture.disk(attached_to(&node, "/dev/xvdbz"), json!({})).await;
    fixture.patch(Kind::VOLUME, &volume, json!({"metadata": {"finalizers": [ATTACHER]}})).await;
    let name = fixture.request(&volume, &node).await;
    assert_eq!(fixture.attached(&name).await["devicePath"], "/dev/xvdbz");
    fixture.remove(Kind::ATTACHMENT, &name).await;
    fixture.remove(Kind::VOLUME, &volume).await;
    assert!(fixture.attachments(&volume).is_empty());
    assert!(calls(fixture, Action::AttachVolume, &volume).is_empty());
}

async fn what_is_gone_counts_as_detached(fixture: &Fixture) {
    let (node, volume, name) = requested(fixture).await;
    fixture.attached(&name).await;
    fixture.aws.terminate_instance(&node);
    fixture.remove(Kind::ATTACHMENT, &name).await;
    fixture.fails(&fixture.request(&volume, &node).await, "attachError", "is terminated").await;

    let (node, volume, name) = requested(fixture).await;
    fixture.attached(&name).await;
    fixture.aws.remove_volume(&volume);
    fixture.remove(Kind::ATTACHMENT, &name).await;
    fixture.fails(&fixture.request(&volume, &node).await, "attachError", "does not exist").await;
}

#[tokio::test]
async fn a_volume_follows_its_node_to_another_instance_and_leaves_without_its_pv() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&["--attachment-timeout=2s"]).await;
    let (node, volume, name) = requested(&fixture).await;
    let replace = async || {
        let instance = fixture.aws.add_instance(Instance::default());
        fixture.remove(Kind::CSI_NODE, &node).await;
        fixture.csi_node(&node, DRIVER, &instance, &[ZONE]).await;
        instance
    };
    let reaches = async |instance: &str| {
        let is_there = |it: &Attachment| it.instance_id == instance;
        until("the move", async || fixture.attachments(&volume).iter().any(is_there)).await;
        assert_eq!(
            fixture.attached(&name).await["devicePath"],
            fixture.attachments(&volume)[0].device
        );
    };
    fixture.attached(&name).await;
    fixture.aws.terminate_instance(&node);
    let second = replace().await;
    reaches(&second).await;

    // This instance runs on, and does not let go.
    fixture.aws.hold(Stage::Detaching);
    let third = replace().await;
    fixture.fails(&name, "attachError", &format!("has not left {second}")).await;
    assert!(!is_attached(&fixture.get(Kind::ATTACHMENT, &name).await.unwrap()));
    assert!(calls(&fixture, Action::AttachVolume, &third).is_empty());
    fixture.aws.release(Stage::Detaching);
    reaches(&third).await;

    fixture.delete(Kind::VOLUME, &volume).await;
    fixture.patch(Kind::VOLUME, &volume, json!({"metadata": {"finalizers": null}})).await;
    fixture.gone(Kind::VOLUME, &volume).await;
    fixture.remove(Kind::ATTACHMENT, &name).await;
    assert!(fixture.attachments(&volume).is_empty());
}

#[tokio::test]
async fn a_malformed_id_spoils_no_shared_describe() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&[]).await;
    let (node, too_long) = (fixture.machine(Instance::default()).await, "0".repeat(300));
    let csi = json!({"driver": DRIVER, "volumeHandle": format!("vol-{too_long}")});
    let source = json!({"inlineVolumeSpec": {"accessModes": ["ReadWriteOnce"], "csi": csi}});
    let inline = json!({"spec": {"attacher": DRIVER, "nodeName": node, "source": source}});
    fixture.create(Kind::ATTACHMENT, "inline", inline).await;
    fixture.fails("inline", "attachError", "").await;
    let error = &fixture.get(Kind::ATTACHMENT, "inline").await.unwrap()["status"]["attachError"];
    assert!(error["message"].to_string().contains("not an EBS volume's id"), "{error}");

    fixture.csi_node("odd", DRIVER, &format!("i-{}", "*".repeat(150)), &[ZONE]).await;
    let odd = fixture.request(&fixture.plain_disk().await, "odd").await;
    fixture.fails(&odd, "attachError", "not that of an EC2 instance").await;
    for name in ["inline", &odd] {
        fixture.remove(Kind::ATTACHMENT, name).await;
    }
    assert_eq!(fixture.ec2_calls(), []);
}

#[tokio::test]
async fn a_stall_a_throttle_or_a_lagging_describe_never_passes_for_done() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&["--attachment-timeout=2s"]).await;

    fixture.aws.hold(Stage::Attaching);
    let (node, volume, name) = requested(&fixture).await;
    fixture.fails(&name, "attachError", "stuck attaching").await;
    fixture.aws.release(Stage::Attaching);
    assert_ne!(fixture.attached(&name).await["devicePath"], "/dev/xvdaa");
    fixture.is_on(&volume, &node).await;

    fixture.aws.hold(Stage::Detaching);
    let throttle = fixture.aws.inject(Action::DetachVolume, Fault::throttle().times(2));
    fixture.delete(Kind::ATTACHMENT, &name).await;
    fixture.fails(&name, "detachError", "never forced").await;
    assert_eq!(throttle.hits(), 2);
    for fault in [Fault::throttle(), Fault::error("InternalError", "Try again")] {
        let fault = fixture.aws.inject(Action::DescribeVolumes, fault.times(6));
        until("failed describes", async || fault.hits() == 6).await;
    }
    fixture.more_calls(Action::DescribeVolumes, 2).await;
    assert!(fixture.get(Kind::ATTACHMENT, &name).await.is_some());
    fixture.aws.release(Stage::Detaching);
    fixture.gone(Kind::ATTACHMENT, &name).await;

    // Neither description shows the attachment, and the volume reads "available".
    fixture.attached(&fixture.request(&volume, &node).await).await;
    fixture.aws.change_volume(&volume, |it| {
        it.attachments[0].visible_at = Duration::MAX;
        it.attachments[0].hidden_on_instance = true;
    });
    fixture.aws.hold(Stage::Detaching);
    fixture.delete(Kind::ATTACHMENT, &name).await;
    fixture.more_calls(Action::DetachVolume, 3).await;
    assert!(fixture.get(Kind::ATTACHMENT, &name).await.is_some());
    fixture.aws.release(Stage::Detaching);
    fixture.gone(Kind::ATTACHMENT, &name).await;
    assert!(fixture.attachments(&volume).is_empty());
    assert!(fixture.aws.log().iter().all(|call| call.params.get("Force").is_none()));
}
