//! Attaching and detaching.

use aws_simulator::{AttachmentState, Instance, InstanceState, Stage, Volume};

use crate::support::*;

async fn attach(aws: &Aws, volume: &str, instance: &str, device: &str) -> String {
    code(
        aws.ec2.attach_volume().volume_id(volume).instance_id(instance).device(device).send().await,
    )
}

#[tokio::test]
async fn an_attachment_shows_on_the_instance_before_the_volume() {
    let aws = Aws::new();
    let (volume, instance) =
        (aws.add_volume(Volume::default()), aws.add_instance(Instance::default()));
    let attachment =
        async || aws.describe(&volume).await.unwrap().attachments()[0].state().unwrap().to_string();
    assert_eq!(attach(&aws, &volume, &instance, "/dev/xvdaa").await, "ok");
    assert_eq!(aws.state(&volume).await, "available");
    let reply = aws.ec2.describe_instances().instance_ids(&instance).send().await.unwrap();
    let mapping = &reply.reservations()[0].instances()[0].block_device_mappings()[0];
    assert_eq!(
        (mapping.device_name(), mapping.ebs().unwrap().volume_id()),
        (Some("/dev/xvdaa"), Some(&*volume))
    );

    aws.advance(SECOND);
    assert_eq!([aws.state(&volume).await, attachment().await], ["in-use", "attaching"]);
    aws.advance(SECOND);
    assert_eq!(attachment().await, "attached");
    assert_eq!(code(aws.ec2.delete_volume().volume_id(&volume).send().await), "VolumeInUse");

    let detach = aws.ec2.detach_volume().volume_id(&volume).instance_id(&instance);
    let elsewhere = detach.clone().instance_id(aws.add_instance(Instance::default()));
    assert_eq!(code(elsewhere.send().await), "InvalidAttachment.NotFound");
    detach.clone().send().await.unwrap();
    assert_eq!(attachment().await, "detaching");
    aws.advance(2 * SECOND);
    assert_eq!(aws.state(&volume).await, "available");
    assert_eq!(code(detach.send().await), "IncorrectState");
}

#[tokio::test]
async fn storage_holds_data_once_it_has_been_attached_or_written_to() {
    let aws = Aws::new();
    let [attached, written] = [(); 2].map(|()| aws.add_volume(Volume::default()));
    let (fs, instance) = (aws.add_file_systems(1).remove(0), aws.add_instance(Instance::default()));
    let marks = || {
        let [attached, written] = [&attached, &written].map(|id| aws.volume(id).unwrap());
        [attached.holds_data, written.holds_data, aws.file_system(&fs).unwrap().holds_data]
    };
    attach(&aws, &attached, &instance, "/dev/xvdaa").await;
    aws.account("222222222222").write_to(&written);
    assert_eq!(marks(), [false; 3]);

    aws.advance(2 * SECOND);
    aws.terminate_instance(&instance);
    aws.write_to(&written);
    aws.write_to(&fs);
    assert_eq!(marks(), [true; 3]);
}

#[tokio::test]
async fn conflicting_attachments_are_refused() {
    let aws = Aws::new();
    let small = aws.add_instance(Instance { attachment_limit: 2, ..Instance::default() });
    let other = aws.add_instance(Instance::default());
    let far = aws.add_instance(Instance { zone: "us-east-1b".into(), ..Instance::default() });
    let dead =
        aws.add_instance(Instance { state: InstanceState::Terminated, ..Instance::default() });
    let [first, second] = [(); 2].map(|()| aws.add_volume(Volume::default()));
    let shared = aws.add_volume(Volume { multi_attach: true, ..Volume::default() });
    for (volume, instance, device, expected) in [
        (&first, &*small, "/dev/xvdb", "ok"),
        (&first, &other, "/dev/xvdb", "VolumeInUse"),
        (&second, &small, "/dev/xvdb", "InvalidParameterValue"),
        (&second, &small, "/dev/nvme1n1", "InvalidParameterValue"),
        (&second, &far, "/dev/xvdb", "InvalidVolume.ZoneMismatch"),
        (&second, &dead, "/dev/xvdb", "IncorrectState"),
        (&second, "i-00000000", "/dev/xvdb", "InvalidInstanceID.NotFound"),
        (&shared, &small, "/dev/xvdc", "ok"),
        (&shared, &other, "/dev/xvdc", "ok"),
        (&shared, &other, "/dev/xvdd", "VolumeInUse"),
        (&second, &small, "/dev/xvdd", "AttachmentLimitExceeded"),
    ] {
        assert_eq!(
            attach(&aws, volume, instance, device).await,
            expected,
            "{volume} {instance} {device}"
        );
    }
}

#[tokio::test]
async fn a_stuck_attachment_can_be_detached_for_good() {
    let aws = Aws::new();
    let (volume, instance) =
        (aws.add_volume(Volume::default()), aws.add_instance(Instance::default()));
    let state = || aws.volume(&volume).unwrap().attachments[0].state;
    aws.hold(Stage::Attaching);
    attach(&aws, &volume, &instance, "/dev/sdf").await;
    aws.advance(MINUTE);
    assert_eq!(state(), AttachmentState::Attaching);
    aws.ec2.detach_volume().volume_id(&volume).send().await.unwrap();
    aws.release(Stage::Attaching);
    assert_eq!(state(), AttachmentState::Detaching);
}

/// The devices that DescribeInstances shows, each with its card.
async fn devices(aws: &Aws, instance: &str) -> Vec<String> {
    let reply = aws.ec2.describe_instances().instance_ids(instance).send().await.unwrap();
    let mappings = reply.reservations()[0].instances()[0].block_device_mappings().iter();
    mappings
        .map(|it| {
            format!("{} {}", it.device_name().unwrap(), it.ebs().unwrap().ebs_card_index.unwrap())
        })
        .collect()
}

#[tokio::test]
async fn instance_and_volume_can_disagree_either_way() {
    let aws = Aws::new();
    let [volume, other] = [(); 2].map(|()| aws.add_volume(Volume::default()));
    let instance = aws.add_instance(Instance {
        stale_devices: [("/dev/sdf".into(), volume.clone())].into(),
        blocked_devices: ["/dev/sdh".into()].into(),
        ..Instance::default()
    });
    assert_eq!(devices(&aws, &instance).await, ["/dev/sdf 0"]);
    assert_eq!(aws.state(&volume).await, "available");
    assert_eq!(attach(&aws, &volume, &instance, "/dev/sdg").await, "ok");
    assert_eq!(devices(&aws, &instance).await, ["/dev/sdg 0"]);

    aws.advance(MINUTE);
    aws.change_volume(&volume, |volume| volume.attachments[0].hidden_on_instance = true);
    assert_eq!(devices(&aws, &instance).await, [""; 0]);
    assert_eq!(aws.state(&volume).await, "in-use");
    for device in ["/dev/sdg", "/dev/sdh"] {
        let request = aws.ec2.attach_volume().volume_id(&other).instance_id(&instance);
        assert!(message(request.device(device).send().await).ends_with("is already in use"));
    }
}

#[tokio::test]
async fn terminating_an_instance_frees_its_volumes() {
    let aws = Aws::new();
    let volume = aws.add_volume(Volume::default());
    let [doomed, next] = [(); 2].map(|()| aws.add_instance(Instance::default()));
    attach(&aws, &volume, &doomed, "/dev/sdf").await;
    aws.advance(MINUTE);
    aws.terminate_instance(&doomed);
    assert_eq!(aws.state(&volume).await, "available");
    assert_eq!(attach(&aws, &volume, &doomed, "/dev/sdf").await, "IncorrectState");
    assert_eq!(attach(&aws, &volume, &next, "/dev/sdf").await, "ok");
}

#[tokio::test]
async fn an_instance_type_tells_the_cards_that_an_attachment_may_use() {
    let aws = Aws::new();
    aws.add_instance(Instance::default());
    let instance = aws.add_instance(Instance {
        instance_type: "r8gb.48xlarge".into(),
        cards: 2,
        attachment_limit: 127,
        ..Instance::default()
    });
    let describe =
        |name: &str| aws.ec2.describe_instance_types().instance_types(name.into()).send();
    let reply = describe("r8gb.48xlarge").await.unwrap();
    let [found] = reply.instance_types() else { panic!("expected one: {reply:?}") };
    let ebs = found.ebs_info().unwrap();
    assert_eq!((ebs.maximum_ebs_cards, ebs.maximum_ebs_attachments), (Some(2), Some(128)));
    assert_eq!(code(describe("z0.none").await), "InvalidInstanceType");

    let volume = aws.add_volume(Volume::default());
    let request = aws.ec2.attach_volume().volume_id(volume).instance_id(&instance).device("sdf");
    assert_eq!(code(request.clone().ebs_card_index(2).send().await), "InvalidParameterValue");
    request.ebs_card_index(1).send().await.unwrap();
    assert_eq!(devices(&aws, &instance).await, ["sdf 1"]);
}
