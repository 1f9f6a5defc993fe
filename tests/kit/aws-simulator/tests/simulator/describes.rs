//! EC2's describes: ids, filters and paging.

use std::collections::BTreeSet;

use aws_simulator::{Action, Snapshot, Switch, Volume};

use crate::support::*;

#[tokio::test]
async fn an_unknown_id_fails_the_call_but_not_a_filter() {
    for (omits, aws) in Aws::either_way(Switch::NotFoundOmitsIds) {
        let ids = [aws.add_volume(Volume::default()), UNKNOWN_VOLUME.to_owned()];
        let message =
            message(aws.ec2.describe_volumes().set_volume_ids(Some(ids.to_vec())).send().await);
        assert_eq!((message.contains(&ids[0]), message.contains(&ids[1])), (false, !omits));
        let filtered = aws.ec2.describe_volumes().filters(filter("volume-id", &ids)).send().await;
        assert_eq!(filtered.unwrap().volumes().len(), 1);
        assert_eq!(aws.state("vol-nonsense").await, "InvalidVolumeID.Malformed");
    }
}

#[tokio::test]
async fn filters_have_wildcards_and_escapes() {
    let aws = Aws::new();
    for name in ["data", "data1", "data12", "da*a", "da\\a", "Data"] {
        aws.add_volume(Volume { tags: [("name".into(), name.into())].into(), ..Volume::default() });
    }
    aws.add_volume(Volume::default());
    for (pattern, expected) in [
        ("data", &["data"][..]),
        ("data?", &["data", "data1"]),
        ("da*a", &["da*a", "da\\a", "data"]),
        ("da\\*a", &["da*a"]),
        ("da\\\\a", &["da\\a"]),
        ("*t*2", &["data12"]),
        ("ata*", &[]),
    ] {
        let reply =
            aws.ec2.describe_volumes().filters(filter("tag:name", [pattern])).send().await.unwrap();
        let names: BTreeSet<_> =
            reply.volumes().iter().map(|it| it.tags()[0].value().unwrap()).collect();
        assert_eq!(Vec::from_iter(names), expected, "{pattern}");
    }
    let tagged = aws.ec2.describe_volumes().filters(filter("tag-key", ["name", "other"]));
    assert_eq!(tagged.clone().send().await.unwrap().volumes().len(), 6);
    assert_eq!(tagged.filters(filter("status", ["in-use"])).send().await.unwrap().volumes(), []);
}

#[tokio::test]
async fn describes_have_limits() {
    let aws = Aws::new();
    let base = || aws.ec2.describe_volumes();
    let ids = |count| filter("volume-id", vec![UNKNOWN_VOLUME; count]);
    for (request, expected) in [
        (base().filters(ids(200)), "ok"),
        (base().filters(ids(200)).filters(ids(1)), "FilterLimitExceeded"),
        (base().set_filters(Some(vec![ids(1); 51])), "FilterLimitExceeded"),
        (base().filters(filter("tag:a", ["x".repeat(256)])), "FilterLimitExceeded"),
        (base().filters(filter("colour", ["red"])), "InvalidParameterValue"),
        (
            base().set_volume_ids(Some(vec![UNKNOWN_VOLUME.to_owned(); 1001])),
            "InvalidParameterValue",
        ),
        (base().volume_ids(UNKNOWN_VOLUME).max_results(5), "InvalidParameterCombination"),
        (base().max_results(4), "InvalidParameterValue"),
        (base().next_token("nonsense"), "InvalidPaginationToken"),
    ] {
        assert_eq!(code(request.send().await), expected);
    }
}

#[tokio::test]
async fn paging_lists_each_of_thousands_of_volumes_once() {
    for (short, aws) in Aws::either_way(Switch::ShortPages) {
        let mut seeded: Vec<_> = (0..2000).map(|_| aws.add_volume(Volume::default())).collect();
        let pages = aws.ec2.describe_volumes().max_results(1000).into_paginator().items().send();
        let volumes = pages.try_collect().await.unwrap();
        let mut listed: Vec<_> = volumes.into_iter().filter_map(|it| it.volume_id).collect();
        seeded.sort();
        listed.sort();
        assert_eq!(listed, seeded);
        assert_eq!(aws.count(Action::DescribeVolumes).calls, if short { 8 } else { 4 });
    }
}

#[tokio::test]
async fn zones_and_snapshots_are_described() {
    let aws = Aws::new();
    let zones = aws.ec2.describe_availability_zones();
    assert_eq!(zones.clone().send().await.unwrap().availability_zones().len(), 4);
    let one = zones.clone().filters(filter("zone-id", ["use1-az2"])).send().await.unwrap();
    assert_eq!(
        Vec::from_iter(one.availability_zones().iter().map(|it| it.zone_name())),
        [Some("us-east-1c")]
    );
    assert_eq!(code(zones.zone_names("us-east-1z").send().await), "InvalidParameterValue");

    let id = aws.add_snapshot(Snapshot { size_gib: 7, ..Snapshot::default() });
    let request = aws.ec2.describe_snapshots().snapshot_ids(id);
    let snapshot = request.clone().send().await.unwrap().snapshots()[0].clone();
    assert_eq!((snapshot.volume_size, snapshot.state), (Some(7), Some("completed".into())));
    assert_eq!(
        code(request.snapshot_ids("snap-00000000").send().await),
        "InvalidSnapshot.NotFound"
    );
}
