//! Claims for which the stock controller has already called CreateVolume.

use std::time::{Duration, SystemTime};

use aws_sdk_ec2::types::{ResourceType, Tag, TagSpecification, VolumeType};
use aws_simulator::{Action, Volume};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::fixture::*;

/// Sends what the stock driver sends for a plain 1Gi claim, and returns the volume's id.
async fn stock_create(
    fixture: &Fixture,
    claim: &str,
    pv: &str,
    seed: &str,
    zone: &str,
    extra: &[(&str, &str)],
) -> String {
    let tags = [
        ("CSIVolumeName", pv),
        ("ebs.csi.aws.com/cluster", "true"),
        ("kubernetes.io/created-for/pv/name", pv),
        ("kubernetes.io/created-for/pvc/name", claim),
        ("kubernetes.io/created-for/pvc/namespace", fixture.name()),
    ];
    let tags =
        tags.iter().chain(extra).map(|&(key, value)| Tag::builder().key(key).value(value).build());
    let tags = TagSpecification::builder()
        .resource_type(ResourceType::Volume)
        .set_tags(Some(tags.collect()));
    let request = fixture
        .client(&fixture.aws.endpoint())
        .create_volume()
        .client_token(hex::encode(Sha256::digest(format!("{pv}{seed}"))))
        .availability_zone(zone)
        .size(1)
        .volume_type(VolumeType::Gp3)
        .encrypted(false)
        .multi_attach_enabled(false)
        .tag_specifications(tags.build());
    request.send().await.unwrap().volume_id.unwrap()
}

#[tokio::test]
async fn its_volume_is_adopted_whatever_its_token_and_tags() {
    both_ways(async |fixture| {
        let here = "us-east-1a";
        let same = fixture.ask_plainly("same").await;
        let same = stock_create(&fixture, "same", &same, "", here, &[]).await;
        let tagged = fixture.ask_plainly("tagged").await;
        let tagged = stock_create(&fixture, "tagged", &tagged, "", here, &[("old", "tag")]).await;
        let spent = fixture.ask_plainly("spent").await;
        fixture.aws.remove_volume(&stock_create(&fixture, "spent", &spent, "", here, &[]).await);
        let spent = stock_create(&fixture, "spent", &spent, "-2", here, &[]).await;

        let _replica = fixture.start(&[]).await;
        for (claim, id) in [("same", &same), ("tagged", &tagged), ("spent", &spent)] {
            assert_eq!(&fixture.volume_of(claim).await.id, id, "{claim}");
        }
        assert_eq!((fixture.aws.volumes_ever().len(), fixture.warnings().await), (4, vec![]));
        let replays = fixture.aws.requests(Action::CreateVolume);
        assert!(
            replays
                .iter()
                .filter(|call| call.params.mentions("same"))
                .all(|call| call.error.is_none())
        );
    })
    .await;
}

#[tokio::test]
async fn encryption_is_worded_as_the_given_version_words_it() {
    let (newer, older) = (["--stock-version=v1.69.0"], ["--stock-version=1.64"]);
    for (flags, unset, same) in [
        (&newer[..], None, Some("true")),
        (&older, Some("false"), None),
        (&[], Some("false"), None),
    ] {
        let fixture = Fixture::new().await;
        let _replica = fixture.start(flags).await;
        let clone = json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "secret"}});
        for (claim, class, spec, action, expected) in [
            ("unset", json!({}), json!({}), Action::CreateVolume, unset),
            ("plain", json!({"encrypted": "no"}), json!({}), Action::CreateVolume, Some("false")),
            ("blank", json!({"encrypted": ""}), json!({}), Action::CreateVolume, Some("false")),
            ("secret", json!({"encrypted": "true"}), json!({}), Action::CreateVolume, Some("true")),
            ("copy", json!({"encrypted": "true"}), clone, Action::CopyVolumes, same),
        ] {
            let pv = fixture.ask(claim, class, spec).await;
            fixture.volume_of(claim).await;
            let calls = fixture.aws.requests(action);
            let call = calls.iter().find(|call| call.params.mentions(&pv)).unwrap();
            assert_eq!(call.params.get("Encrypted"), expected, "{claim} with {flags:?}");
        }
    }
}

#[tokio::test]
async fn its_volume_is_replaced_if_it_is_in_another_zone_or_not_what_the_class_asks() {
    both_ways(async |fixture| {
        let pv = fixture.ask_plainly("moved").await;
        let elsewhere = stock_create(&fixture, "moved", &pv, "", "us-east-1b", &[]).await;
        // The stock driver reads this as false.
        let pv = fixture.ask("secret", json!({"encrypted": "True"}), json!({})).await;
        let plain = stock_create(&fixture, "secret", &pv, "", "us-east-1a", &[]).await;
        fixture.aws.advance(Duration::from_mins(1));

        let _replica = fixture.start(&[]).await;
        let (moved, secret) = (fixture.volume_of("moved").await, fixture.volume_of("secret").await);
        assert_eq!((&*moved.zone, secret.kms_key_arn.is_some()), ("us-east-1a", true));
        // Nothing shows that they were never used.
        fixture.event("moved", "StrayVolumeKept", "us-east-1b").await;
        for id in [&elsewhere, &plain] {
            fixture.unresolved_entry(id).await;
        }
        fixture.only(&[&elsewhere, &plain, &moved.id, &secret.id]).await;
    })
    .await;
}

#[tokio::test]
async fn a_namesake_that_may_hold_data_is_kept_and_reported() {
    let fixture = Fixture::new().await;
    let pv = fixture.ask_plainly("data").await;
    let namesake = || Volume {
        zone: "us-east-1b".into(),
        tags: [("CSIVolumeName".into(), pv.clone())].into(),
        ..Volume::default()
    };
    let yesterday = (SystemTime::now() - Duration::from_hours(24)).try_into().unwrap();
    let old = fixture.aws.add_volume(Volume { create_time: yesterday, ..namesake() });
    let restored =
        fixture.aws.add_volume(Volume { snapshot_id: Some("snap-00000001".into()), ..namesake() });
    let held = fixture.aws.add_volume(namesake());
    fixture.static_pv("held", json!({"csi": {"driver": DRIVER, "volumeHandle": held}})).await;

    let replica = fixture.start(&[]).await;
    fixture.only(&[&old, &restored, &held, &fixture.volume_of("data").await.id]).await;
    for reason in ["over an hour older", "another source", "a PV holds it"] {
        fixture.event("data", "StrayVolumeKept", reason).await;
    }
    assert_eq!(fixture.aws.count(Action::DeleteVolume).calls, 0);

    // The one that a PV holds is no leak.
    fixture.event(&pv, "VolumeUnresolved", &old).await;
    replica.metric_is("provisioner_journal_unresolved_entries", 2).await;
    let entries = fixture.journal().await;
    for id in [old, restored] {
        assert!(entries.iter().any(|entry| entry["checkpoint"]["storageId"] == id), "{entries:?}");
    }
}
