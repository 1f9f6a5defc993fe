//! CreateTags and DeleteTags.

use aws_sdk_ec2::types::Tag;
use aws_simulator::{Instance, Switch, Volume};

use crate::support::*;

#[tokio::test]
async fn tags_are_deleted_by_key_by_value_or_all_at_once() {
    let aws = Aws::new();
    let id = aws.add_volume(Volume {
        tags: [("aws:theirs".into(), "x".into())].into(),
        ..Volume::default()
    });
    let keys = || Vec::from_iter(aws.volume(&id).unwrap().tags.into_keys());
    let tags = ["a", "b", "c"].map(|key| tag(key, "1")).to_vec();
    let instance = aws.add_instance(Instance::default());
    aws.ec2
        .create_tags()
        .resources(&id)
        .resources(instance)
        .set_tags(Some(tags))
        .send()
        .await
        .unwrap();
    assert_eq!(aws.instances()[0].tags.len(), 3);

    let delete = aws.ec2.delete_tags().resources(&id);
    let some = vec![Tag::builder().key("a").build(), tag("b", ""), tag("c", "1")];
    delete.clone().set_tags(Some(some)).send().await.unwrap();
    assert_eq!(keys(), ["aws:theirs", "b"]);
    delete.send().await.unwrap();
    assert_eq!(keys(), ["aws:theirs"]);
}

#[tokio::test]
async fn one_unknown_id_fails_the_call() {
    for (partial, aws) in Aws::either_way(Switch::PartialTagging) {
        let id = aws.add_volume(Volume::default());
        let request =
            aws.ec2.create_tags().resources(&id).resources(UNKNOWN_VOLUME).tags(tag("a", "1"));
        assert!(message(request.send().await).contains(UNKNOWN_VOLUME));
        assert_eq!(aws.volume(&id).unwrap().tag("a").is_some(), partial);
    }
}

#[tokio::test]
async fn a_young_volume_may_be_unknown_to_mutations() {
    for (lags, aws) in Aws::either_way(Switch::MutationsLag) {
        let id = aws.create_volume().send().await.unwrap().volume_id.unwrap();
        let request = aws.ec2.create_tags().resources(id).tags(tag("a", "1"));
        assert_eq!(
            code(request.clone().send().await),
            if lags { "InvalidVolume.NotFound" } else { "ok" }
        );
        aws.advance(SECOND);
        assert_eq!(code(request.send().await), "ok");
    }
}

#[tokio::test]
async fn tags_have_limits() {
    let aws = Aws::new();
    let base = aws.ec2.create_tags().resources(aws.add_volume(Volume::default()));
    let fifty = (0..50).map(|n| tag(&n.to_string(), "")).collect();
    for (request, expected) in [
        (base.clone().tags(tag(&"k".repeat(129), "")), "InvalidParameterValue"),
        (base.clone().tags(tag("k", &"v".repeat(257))), "InvalidParameterValue"),
        (base.clone().resources("nonsense").tags(tag("k", "")), "InvalidID"),
        (base.clone().set_tags(Some(fifty)), "ok"),
        (base.clone().tags(tag("49", "changed")), "ok"),
        (base.tags(tag("50", "")), "TagLimitExceeded"),
    ] {
        assert_eq!(code(request.send().await), expected);
    }
}
