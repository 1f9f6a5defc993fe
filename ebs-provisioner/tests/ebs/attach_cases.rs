//! Unusual volumes and instances, and an EC2 that stalls or disagrees with itself.

use std::time::Duration;

use aws_simulator::{
    Action, Attachment, Fault, Initialization, Instance, Request, Stage, Volume, VolumeState,
};
use serde_json::json;
use testbed::{Kind, until};

use crate::{attaching::*, fixture::*};

fn calls(rig: &Rig, action: Action, id: &str) -> Vec<Request> {
    rig.aws.requests(action).into_iter().filter(|call| call.params.mentions(id)).collect()
}

/// A new instance, a volume, and the name of a VolumeAttachment of the two.
async fn requested(rig: &Rig) -> (String, String, String) {
    let (node, volume) = (rig.machine(Instance::default()).await, rig.plain_disk().await);
    let name = rig.request(&volume, &node).await;
    (node, volume, name)
}

fn attached_to(node: &str, device: &str) -> Volume {
    let attachment =
        Attachment { instance_id: node.into(), device: device.into(), ..Attachment::default() };
    Volume { state: VolumeState::InUse, attachments: vec![attachment], ..Volume::default() }
}

#[tokio::test]
async fn unusual_volumes_and_instances_are_served() {
    let rig = Rig::alone().await;
    let _replica = rig.start_as_stock(&[]).await;
    tokio::join!(
        a_full_instance_says_so(&rig),
        hidden_and_stale_devices_are_got_around(&rig),
        cards_share_the_load(&rig),
        only_a_multi_attach_block_volume_is_shared(&rig),
        a_node_local_handle_finds_the_nodes_own_volume(&rig),
        an_initializing_volume_is_held_back_if_its_pv_asks(&rig),
        what_the_stock_attacher_left_is_taken_over(&rig),
        what_is_gone_counts_as_detached(&rig),
    );
}

async fn a_full_instance_says_so(rig: &Rig) {
    let node = rig.machine(Instance { attachment_limit: 1, ..Instance::default() }).await;
    let first = rig.request(&rig.plain_disk().await, &node).await;
    rig.attached(&first).await;
    let second = rig.request(&rig.plain_disk().await, &node).await;
    rig.fails(&second, "attachError", "AttachmentLimitExceeded").await;
    rig.remove(Kind::ATTACHMENT, &first).await;
    rig.attached(&second).await;
}

async fn hidden_and_stale_devices_are_got_around(rig: &Rig) {
    let (stale, fresh) = (rig.plain_disk().await, rig.plain_disk().await);
    let instance = Instance {
        blocked_devices: ["/dev/xvdaa".into()].into(),
        stale_devices: [("/dev/xvdab".into(), stale.clone())].into(),
        ..Instance::default()
    };
    let node = rig.machine(instance).await;
    for (volume, device) in [(&fresh, "/dev/xvdac"), (&stale, "/dev/xvdab")] {
        assert_eq!(rig.attached(&rig.request(volume, &node).await).await["devicePath"], device);
        rig.is_on(volume, &node).await;
    }
}

async fn cards_share_the_load(rig: &Rig) {
    let instance =
        Instance { instance_type: "r8gb.48xlarge".into(), cards: 2, ..Instance::default() };
    let (node, mut volumes, mut on_second) = (rig.machine(instance).await, Vec::new(), 0);
    for _ in 0..4 {
        let volume = rig.plain_disk().await;
        volumes.push((rig.request(&volume, &node).await, volume));
    }
    for (name, volume) in &volumes {
        rig.attached(name).await;
        on_second += rig.attachments(volume)[0].card;
    }
    assert_eq!(on_second, 2);
}

async fn only_a_multi_attach_block_volume_is_shared(rig: &Rig) {
    let (one, plain, name) = requested(rig).await;
    let other = rig.machine(Instance::default()).await;
    rig.attached(&name).await;
    let second = rig.request(&plain, &other).await;
    rig.fails(&second, "attachError", &format!("another instance, {one}")).await;
    rig.remove(Kind::ATTACHMENT, &second).await;
    rig.is_on(&plain, &one).await;

    let io2 = || Volume { volume_type: "io2".into(), multi_attach: true, ..Volume::default() };
    let shared =
        rig.disk(io2(), json!({"accessModes": ["ReadWriteMany"], "volumeMode": "Block"})).await;
    let names = [rig.request(&shared, &one).await, rig.request(&shared, &other).await];
    for name in &names {
        rig.attached(name).await;
    }
    rig.remove(Kind::ATTACHMENT, &names[0]).await;
    rig.is_on(&shared, &other).await;

    let formatted = rig.disk(io2(), json!({"accessModes": ["ReadWriteMany"]})).await;
    rig.fails(&rig.request(&formatted, &one).await, "attachError", "volumeMode: Block").await;
}

async fn a_node_local_handle_finds_the_nodes_own_volume(rig: &Rig) {
    let node = rig.machine(Instance::default()).await;
    let own = rig.aws.add_volume(attached_to(&node, "/dev/xvdf"));
    let spec = |device: &str| {
        let csi = json!({"driver": DRIVER, "volumeHandle": format!("local-ebs://dev/{device}")});
        json!({"accessModes": ["ReadWriteMany"], "csi": csi})
    };
    let name = rig.request(&rig.static_pv("cache", spec("xvdf")).await, &node).await;
    assert_eq!(rig.attached(&name).await, json!({"devicePath": "/dev/xvdf", "volumeID": own}));
    rig.remove(Kind::ATTACHMENT, &name).await;
    for (device, words) in [("xvda", "root device"), ("xvdg", "no volume at /dev/xvdg")] {
        let name = rig.request(&rig.static_pv(device, spec(device)).await, &node).await;
        rig.fails(&name, "attachError", words).await;
    }
    let source = json!({"inlineVolumeSpec": spec("xvdf")});
    let inline = json!({"spec": {"attacher": DRIVER, "nodeName": node, "source": source}});
    rig.create(Kind::ATTACHMENT, "inline", inline).await;
    rig.fails("inline", "attachError", "not an EBS volume's id").await;
    assert!(calls(rig, Action::DetachVolume, &node).is_empty());
}

async fn an_initializing_volume_is_held_back_if_its_pv_asks(rig: &Rig) {
    let node = rig.machine(Instance::default()).await;
    let restored =
        || Volume { initialization: Some(Initialization::default()), ..Volume::default() };
    let asks = json!({"csi": {"volumeAttributes": {"blockattachuntilinitialized": "true"}}});
    let held = rig.disk(restored(), asks).await;
    let name = rig.request(&held, &node).await;
    rig.attached(&rig.request(&rig.disk(restored(), json!({})).await, &node).await).await;
    rig.event(&name, "VolumeAttachWaiting", "initializing").await;
    assert!(!is_attached(&rig.get(Kind::ATTACHMENT, &name).await.unwrap()));
    rig.aws.change_volume(&held, |it| it.initialization.as_mut().unwrap().done = true);
    rig.is_on(&held, &node).await;
    assert_eq!(calls(rig, Action::AttachVolume, &held).len(), 1);
}

async fn what_the_stock_attacher_left_is_taken_over(rig: &Rig) {
    let node = rig.machine(Instance::default()).await;
    let volume = rig.disk(attached_to(&node, "/dev/xvdbz"), json!({})).await;
    rig.patch(Kind::VOLUME, &volume, json!({"metadata": {"finalizers": [ATTACHER]}})).await;
    let name = rig.request(&volume, &node).await;
    assert_eq!(rig.attached(&name).await["devicePath"], "/dev/xvdbz");
    rig.remove(Kind::ATTACHMENT, &name).await;
    rig.remove(Kind::VOLUME, &volume).await;
    assert!(rig.attachments(&volume).is_empty());
    assert!(calls(rig, Action::AttachVolume, &volume).is_empty());
}

async fn what_is_gone_counts_as_detached(rig: &Rig) {
    let (node, volume, name) = requested(rig).await;
    rig.attached(&name).await;
    rig.aws.terminate_instance(&node);
    rig.remove(Kind::ATTACHMENT, &name).await;
    rig.fails(&rig.request(&volume, &node).await, "attachError", "is terminated").await;

    let (node, volume, name) = requested(rig).await;
    rig.attached(&name).await;
    rig.aws.remove_volume(&volume);
    rig.remove(Kind::ATTACHMENT, &name).await;
    rig.fails(&rig.request(&volume, &node).await, "attachError", "does not exist").await;
}

#[tokio::test]
async fn a_volume_follows_its_node_to_another_instance_and_leaves_without_its_pv() {
    let rig = Rig::alone().await;
    let _replica = rig.start_as_stock(&["--attachment-timeout=2s"]).await;
    let (node, volume, name) = requested(&rig).await;
    let replace = async || {
        let instance = rig.aws.add_instance(Instance::default());
        rig.remove(Kind::CSI_NODE, &node).await;
        rig.csi_node(&node, DRIVER, &instance, &[ZONE]).await;
        instance
    };
    let reaches = async |instance: &str| {
        let is_there = |it: &Attachment| it.instance_id == instance;
        until("the move", async || rig.attachments(&volume).iter().any(is_there)).await;
        assert_eq!(rig.attached(&name).await["devicePath"], rig.attachments(&volume)[0].device);
    };
    rig.attached(&name).await;
    rig.aws.terminate_instance(&node);
    let second = replace().await;
    reaches(&second).await;

    // This instance runs on, and does not let go.
    rig.aws.hold(Stage::Detaching);
    let third = replace().await;
    rig.fails(&name, "attachError", &format!("has not left {second}")).await;
    assert!(!is_attached(&rig.get(Kind::ATTACHMENT, &name).await.unwrap()));
    assert!(calls(&rig, Action::AttachVolume, &third).is_empty());
    rig.aws.release(Stage::Detaching);
    reaches(&third).await;

    rig.delete(Kind::VOLUME, &volume).await;
    rig.patch(Kind::VOLUME, &volume, json!({"metadata": {"finalizers": null}})).await;
    rig.gone(Kind::VOLUME, &volume).await;
    rig.remove(Kind::ATTACHMENT, &name).await;
    assert!(rig.attachments(&volume).is_empty());
}

#[tokio::test]
async fn a_malformed_id_spoils_no_shared_describe() {
    let rig = Rig::alone().await;
    let _replica = rig.start_as_stock(&[]).await;
    let (node, too_long) = (rig.machine(Instance::default()).await, "0".repeat(300));
    let csi = json!({"driver": DRIVER, "volumeHandle": format!("vol-{too_long}")});
    let source = json!({"inlineVolumeSpec": {"accessModes": ["ReadWriteOnce"], "csi": csi}});
    let inline = json!({"spec": {"attacher": DRIVER, "nodeName": node, "source": source}});
    rig.create(Kind::ATTACHMENT, "inline", inline).await;
    rig.fails("inline", "attachError", "").await;
    let error = &rig.get(Kind::ATTACHMENT, "inline").await.unwrap()["status"]["attachError"];
    assert!(error["message"].to_string().contains("not an EBS volume's id"), "{error}");

    rig.csi_node("odd", DRIVER, &format!("i-{}", "*".repeat(150)), &[ZONE]).await;
    let odd = rig.request(&rig.plain_disk().await, "odd").await;
    rig.fails(&odd, "attachError", "not that of an EC2 instance").await;
    for name in ["inline", &odd] {
        rig.remove(Kind::ATTACHMENT, name).await;
    }
    assert_eq!(rig.ec2_calls(), []);
}

#[tokio::test]
async fn a_stall_a_throttle_or_a_lagging_describe_never_passes_for_done() {
    let rig = Rig::alone().await;
    let _replica = rig.start_as_stock(&["--attachment-timeout=2s"]).await;

    rig.aws.hold(Stage::Attaching);
    let (node, volume, name) = requested(&rig).await;
    rig.fails(&name, "attachError", "stuck attaching").await;
    rig.aws.release(Stage::Attaching);
    assert_ne!(rig.attached(&name).await["devicePath"], "/dev/xvdaa");
    rig.is_on(&volume, &node).await;

    rig.aws.hold(Stage::Detaching);
    let throttle = rig.aws.inject(Action::DetachVolume, Fault::throttle().times(2));
    rig.delete(Kind::ATTACHMENT, &name).await;
    rig.fails(&name, "detachError", "never forced").await;
    assert_eq!(throttle.hits(), 2);
    for fault in [Fault::throttle(), Fault::error("InternalError", "Try again")] {
        let fault = rig.aws.inject(Action::DescribeVolumes, fault.times(6));
        until("failed describes", async || fault.hits() == 6).await;
    }
    rig.more_calls(Action::DescribeVolumes, 2).await;
    assert!(rig.get(Kind::ATTACHMENT, &name).await.is_some());
    rig.aws.release(Stage::Detaching);
    rig.gone(Kind::ATTACHMENT, &name).await;

    // Neither description shows the attachment, and the volume reads "available".
    rig.attached(&rig.request(&volume, &node).await).await;
    rig.aws.change_volume(&volume, |it| {
        it.attachments[0].visible_at = Duration::MAX;
        it.attachments[0].hidden_on_instance = true;
    });
    rig.aws.hold(Stage::Detaching);
    rig.delete(Kind::ATTACHMENT, &name).await;
    rig.more_calls(Action::DetachVolume, 3).await;
    assert!(rig.get(Kind::ATTACHMENT, &name).await.is_some());
    rig.aws.release(Stage::Detaching);
    rig.gone(Kind::ATTACHMENT, &name).await;
    assert!(rig.attachments(&volume).is_empty());
    assert!(rig.aws.log().iter().all(|call| call.params.get("Force").is_none()));
}
