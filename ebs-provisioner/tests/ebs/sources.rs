//! Restores and clones.

use aws_simulator::{Action, Fault, Snapshot};
use serde_json::json;
use testbed::merged;

use crate::fixture::*;

#[tokio::test]
async fn a_snapshot_is_restored_and_a_missing_one_is_named() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let id = fixture.aws.add_snapshot(Snapshot::default());
    for (name, handle) in [("kept", &*id), ("lost", "snap-0123456789abcdef0")] {
        fixture.snapshot(name, DRIVER, handle, "1Gi").await;
        let source = json!({"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": name}});
        fixture
            .ask(name, json!({"volumeInitializationRate": "200"}), merged(source, sized("3Gi")))
            .await;
    }
    let volume = fixture.volume_of("kept").await;
    assert_eq!(
        (&volume.snapshot_id, volume.size_gib, volume.initialization_rate),
        (&Some(id), 3, Some(200))
    );
    fixture.event("lost", FAILED, "InvalidSnapshot.NotFound").await;
    assert_eq!(fixture.aws.volumes_ever(), [volume]);
}

#[tokio::test]
async fn a_clone_is_made_once_in_its_sources_zone_and_encrypted_as_its_class_asks() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        fixture.ask_plainly("source").await;
        let source = fixture.volume_of("source").await;
        let clone = json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "source"}});
        fixture.aws.inject(Action::CopyVolumes, Fault::lose_reply().times(1));
        fixture
            .ask("copy", json!({"encrypted": "true"}), merged(clone.clone(), sized("2Gi")))
            .await;
        let elsewhere = fixture.class_with("b", confined_to(ZONE, "us-east-1b")).await;
        fixture.claim("far", &elsewhere, json!({"spec": clone})).await;

        let copy = fixture.volume_of("copy").await;
        assert_eq!((copy.source_volume_id.as_ref(), copy.size_gib), (Some(&source.id), 2));
        assert!(copy.kms_key_arn.is_some());
        fixture.event("far", FAILED, "its source's zone, us-east-1a").await;
        assert_eq!(fixture.aws.volumes_ever(), [source, copy]);
    })
    .await;
}
