use super::Harness;
use crate::{
    Abandoned, Capabilities, DataSource, Error, ProvisionRequest, ProvisionedVolume, Provisioner,
    Topology, Verdict, Volume, k8s_openapi::api::core::v1::HostPathVolumeSource,
};

struct Able(Capabilities);

impl Provisioner for Able {
    async fn provision(&self, _: &ProvisionRequest) -> Result<Volume, Error> {
        Err("not called".into())
    }

    async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> {
        Err("not called".into())
    }

    async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> {
        Err("not called".into())
    }

    fn capabilities(&self) -> Capabilities {
        self.0.clone()
    }
}

fn harness(opt_in: impl FnOnce(Capabilities) -> Capabilities) -> Harness {
    Harness::new(&Able(opt_in(Capabilities::default())))
}

async fn may_remove(request: &ProvisionRequest, path: &str) -> bool {
    matches!(request.may_remove(path).await.unwrap(), Verdict::Remove(_))
}

#[test]
fn a_request_has_only_what_the_backend_asks_for() {
    let shown = |harness: Harness| {
        let request = harness.request("a").label("team", "x").node("n").node_label("zone", "z");
        let request = request.node_annotation("rack", "1").build().unwrap();
        let node = request.node().unwrap();
        let labels = &request.claim().untrusted_labels;
        (labels.len(), node.labels.len(), node.annotations.len(), request.topologies().to_vec())
    };
    assert_eq!(shown(harness(|able| able)), (0, 0, 0, vec![]));
    let curious =
        harness(|it| it.claim_metadata().node_labels().node_annotations().topology_keys(["zone"]));
    assert_eq!(shown(curious), (1, 2, 1, vec![Topology::from([("zone".into(), "z".into())])]));
}

#[test]
fn what_the_backend_has_not_opted_in_to_is_refused() {
    let (plain, able) =
        (harness(|it| it), harness(|it| it.snapshots().modification().snapshotting()));
    let restore = |harness: &Harness| {
        harness.request("a").restore_of("snap-1").attributes_class("gold", [("iops", "9")]).build()
    };
    assert!(restore(&plain).unwrap_err().to_string().contains("restoring a VolumeSnapshot"));
    let request = restore(&able).unwrap();
    assert!(
        matches!(request.source(), Some(DataSource::Snapshot { handle, .. }) if handle == "snap-1")
    );
    assert_eq!(request.attributes_class().unwrap().parameters["iops"], "9");

    assert!(able.request("a").clone_of("vol-1").build().is_err());
    assert!(able.volume(Default::default()).for_resize(Some(1)).is_err());
    assert!(
        able.volume(Default::default())
            .attributes_class("gold", [("a", "b")])
            .for_resize(None)
            .is_ok()
    );
    assert!(able.volume(Default::default()).for_attach("n", "id").is_err());
    assert!(plain.snapshot("vol-1").for_take().is_err());
    assert!(able.snapshot("vol-1").group_with(["vol-2"]).for_take().is_err());
    let snapshot = able.snapshot("vol-1").parameter("a", "b");
    let (take, find) = (snapshot.for_take().unwrap(), snapshot.for_find().unwrap());
    assert_eq!(
        (take.name(), take.parameters().len(), find.parameters().len()),
        (find.name(), 1, 0)
    );
}

#[tokio::test]
async fn only_what_a_request_made_may_be_removed_and_only_while_no_pv_holds_it() {
    let harness = harness(|it| it);
    let request = harness.request("a").build().unwrap();
    assert!(request.made().is_none() && !may_remove(&request, "/a").await);
    request.will_make("/a").await.unwrap();
    assert_eq!(harness.checkpoints(), [request.checkpoint()]);
    assert!(may_remove(&harness.replay(&request), "/a").await);

    let inherited = harness.after_crash(&request);
    assert_eq!((inherited.made().as_deref(), inherited.is_replay()), (Some("/a"), true));
    assert!(may_remove(&inherited, "/a").await && !may_remove(&inherited, "/b").await);
    harness.hold("/a/inside");
    assert!(inherited.is_held("/a").await.unwrap() && !may_remove(&inherited, "/a").await);
}

#[tokio::test]
async fn storage_that_a_pv_holds_cannot_be_reserved() {
    let harness = harness(|it| it);
    let request = harness.request("a").build().unwrap();
    harness.hold("/a");
    assert_eq!(request.reserve("/a/inside").await.unwrap_err().kind(), crate::ErrorKind::Wait);
    request.reserve("/b").await.unwrap();
    harness.after_crash(&request).reserve("/b").await.unwrap();
    assert_eq!(harness.checkpoints().len(), 1);
}

#[test]
fn a_volume_gets_the_pv_that_the_controller_would_write_and_its_events_are_recorded() {
    let harness = harness(|it| it.node_local("n"));
    assert!(harness.request("a").node("other").build().is_err());
    let request = harness.request("a").node("n").secret([("key", "value")]).build().unwrap();
    let made = Volume::new(HostPathVolumeSource { path: "/a".into(), type_: None });
    let volume = harness.volume_of(&request, made).for_delete();
    assert_eq!((volume.name(), volume.secret()), (request.volume_name(), request.secret()));
    assert!(volume.pv().spec.as_ref().unwrap().node_affinity.is_some());
    assert_eq!(volume.clearance().unwrap().storage_id(), "/a");

    request.inform("Made", "one");
    volume.warn("InvalidTag", "two");
    let events = Vec::from_iter(harness.events().into_iter().map(|it| (it.is_warning, it.reason)));
    assert_eq!(events, [(false, "Made".into()), (true, "InvalidTag".into())]);
}
