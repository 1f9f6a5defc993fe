//! VolumeGroupSnapshots. The chart's test has them in `v1`.

use aws_simulator::{Action, Attachment, Fault, Instance, VolumeState};

use super::*;

impl Snapshots {
    fn attached_volume(&self, instance: Option<&str>, device: &str) -> String {
        let attachment = |id: &str| Attachment {
            instance_id: id.into(),
            device: device.into(),
            ..Attachment::default()
        };
        let state = if instance.is_some() { VolumeState::InUse } else { VolumeState::Available };
        self.aws.add_volume(Volume {
            state,
            attachments: Vec::from_iter(instance.map(attachment)),
            ..Volume::default()
        })
    }

    /// Asks for a group of these volumes, and returns the name of its content.
    async fn group(&self, name: &str, volumes: &[&str]) -> String {
        for (index, id) in volumes.iter().enumerate() {
            let claim = format!("{name}-{index}");
            let pv = self.stock_pv(&claim, id, json!({})).await;
            self.claim(
                &claim,
                "",
                json!({"metadata": {"labels": {"group": name}}, "spec": {"volumeName": pv}}),
            )
            .await;
            self.bound(&claim).await;
        }
        self.group_snapshot_of(name, json!({"group": name}), "together").await
    }
}

#[tokio::test]
async fn a_group_is_one_call_on_one_instance_or_else_refused() {
    let cluster = Snapshots::with(quick()).await;
    cluster.define_group_snapshots("v1beta2").await;
    let [groups, contents] =
        [Kind::GROUP_SNAPSHOT, Kind::GROUP_SNAPSHOT_CONTENT].map(Kind::v1beta2);
    cluster.group_snapshot_class("together", DRIVER, json!({})).await;
    let (aws, _replica) = (&cluster.aws, cluster.lead(&[]).await);
    let [host, far] = [(); 2].map(|()| aws.add_instance(Instance::default()));
    let [boot, data, log, bystander, unseen] = ["", "b", "c", "d", "e"]
        .map(|slot| cluster.attached_volume(Some(&host), &format!("/dev/xvda{slot}")));
    aws.change_volume(&unseen, |it| it.attachments[0].hidden_on_instance = true);

    let apart =
        [cluster.attached_volume(Some(&far), "/dev/xvdab"), cluster.attached_volume(None, "")];
    let refused = cluster.group("apart", &[&bystander, &apart[0], &apart[1]]).await;
    let content = cluster
        .wait_for(contents, &refused, "an error", |it| it["status"]["error"].is_object())
        .await;
    let message = text(&content["status"]["error"]["message"]);
    for words in
        [format!("{} is attached to {far}", apart[0]), format!("{} is not attached", apart[1])]
    {
        assert!(message.contains(&words), "{message}");
    }
    cluster.remove(groups, "apart").await;

    let name = cluster.group("db", &[&data, &log]).await;
    cluster.event("db", FAILED, "Allow ec2:CreateSnapshots").await;
    aws.inject(Action::CreateSnapshots, Fault::lose_reply().times(1));
    aws.allow(Action::CreateSnapshots);
    let status = cluster.group_snapshot_ready("db").await["status"].take();
    assert_eq!(status["volumeGroupSnapshotHandle"], name.replace("snapcontent", "snapshot"));
    for member in cluster.group_members("db").await {
        cluster.snapshot_ready(text(&member["metadata"]["name"])).await;
    }
    cluster
        .wait_for(contents, &name, "settled", |it| {
            it["metadata"]["annotations"][UNSETTLED].is_null()
        })
        .await;
    let counts = [&boot, &data, &log, &bystander, &unseen]
        .map(|it| (cluster.cuts(it).len(), cluster.survivors(it).len()));
    assert_eq!(counts, [(0, 0), (1, 1), (1, 1), (0, 0), (1, 0)]);

    // An import of one member outlasts the group, and keeps that member's snapshot alone.
    let kept = cluster.survivors(&log);
    cluster.import_group_snapshot("again", DRIVER, "imported", &[&kept[0]], json!({})).await;
    assert_eq!(
        cluster.group_snapshot_ready("again").await["status"]["volumeSnapshotInfoList"][0]["volumeHandle"],
        log
    );
    cluster.remove(groups, "db").await;
    testbed::until("the members to go", async || cluster.list(CONTENT).await.is_empty()).await;
    assert_eq!([cluster.survivors(&data), cluster.survivors(&log)], [vec![], kept]);
    assert_eq!(aws.count(Action::CreateSnapshot).calls, 0);
}

#[tokio::test]
async fn snapshots_carry_the_listed_tags_of_their_own_volumes() {
    let cluster = Snapshots::with(quick()).await;
    cluster.define_group_snapshots("v1").await;
    cluster.group_snapshot_class("together", DRIVER, json!({})).await;
    let (aws, _replica) =
        (&cluster.aws, cluster.lead(&["--tags-from-labels=team,part=Part"]).await);
    [Action::CreateSnapshots, Action::CreateTags].into_iter().for_each(|action| aws.allow(action));
    let host = aws.add_instance(Instance::default());
    let [data, log, single] = ["b", "c", "d"].map(|slot| {
        let id = cluster.attached_volume(Some(&host), &format!("/dev/xvda{slot}"));
        let tags = [("team", "blue"), ("Part", slot), ("unlisted", "1")];
        aws.change_volume(&id, |it| it.tags.extend(tags.map(|(key, it)| (key.into(), it.into()))));
        id
    });
    cluster.request_for("single", &single, "plain", json!({})).await;
    cluster.group("db", &[&data, &log]).await;
    tokio::join!(cluster.ready("single"), cluster.group_snapshot_ready("db"));
    for (volume, part) in [(&data, "b"), (&log, "c"), (&single, "d")] {
        let [cut] = &cluster.cuts(volume)[..] else { panic!("{:?}", cluster.cuts(volume)) };
        let tags = ["team", "Part", "unlisted"].map(|key| cut.tag(key));
        assert_eq!(tags, [Some("blue"), Some(part), None]);
    }
    assert!(
        aws.requests(Action::CreateTags).iter().all(|call| call.params.tags().keys().eq(["Part"]))
    );
}
