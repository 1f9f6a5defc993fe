//! Token buckets.

use aws_simulator::{Action, Count, Rate, Switch, Volume};

use crate::support::*;

/// How many calls pass before one is throttled.
async fn admitted(call: impl AsyncFn() -> String) -> usize {
    for passed in 0..200 {
        match &*call().await {
            "ok" => {}
            "RequestLimitExceeded" => return passed,
            other => panic!("unexpected {other}"),
        }
    }
    panic!("never throttled");
}

#[tokio::test]
async fn create_volume_has_its_documented_bucket_in_each_account() {
    let aws = Aws::new();
    let create = async || code(aws.create_volume().send().await);
    assert_eq!(admitted(create).await, 100);
    aws.advance(2 * SECOND);
    assert_eq!(admitted(create).await, 10);
    assert_eq!(aws.count(Action::CreateVolume), Count { calls: 112, throttled: 2, failed: 0 });
    assert_eq!(aws.volumes().len(), 110);

    aws.ec2.delete_volume().volume_id(&aws.volumes()[0].id).send().await.unwrap();
    let other = aws.account("222222222222");
    let ec2 = aws_sdk_ec2::Client::new(&sdk_config(&other, keys(&other)));
    ec2.create_volume().availability_zone("us-east-1a").size(1).send().await.unwrap();
    assert_eq!((other.volumes().len(), other.total().calls), (1, 1));
}

#[tokio::test]
async fn unfiltered_describes_have_a_smaller_bucket() {
    for (ids_filter, aws) in Aws::either_way(Switch::IdsCountAsFilter) {
        let by_id = aws.ec2.describe_volumes().volume_ids(aws.add_volume(Volume::default()));
        assert_eq!(
            admitted(async || code(by_id.clone().send().await)).await,
            if ids_filter { 100 } else { 50 }
        );
        let paged = aws.ec2.describe_volumes().max_results(5).send().await;
        assert_eq!(paged.is_err(), ids_filter);
    }
}

#[tokio::test]
async fn a_rival_takes_its_share_of_the_refill() {
    let aws = Aws::new();
    let create = async || code(aws.create_volume().send().await);
    aws.set_rate(Action::CreateVolume, Rate::new(30, 4.0));
    assert_eq!(admitted(create).await, 30);
    aws.set_rival(Action::CreateVolume, 0.5);
    aws.advance(10 * SECOND);
    assert_eq!(admitted(create).await, 20);
    assert_eq!(aws.rival_count(Action::CreateVolume), Count { calls: 21, throttled: 1, failed: 0 });
    aws.set_rival(Action::CreateVolume, 0.0);
    aws.advance(SECOND);
    assert_eq!(admitted(create).await, 4);
}

#[tokio::test]
async fn fsx_throttles_under_either_code() {
    for (like_ec2, aws) in Aws::either_way(Switch::FsxSaysRequestLimitExceeded) {
        aws.set_rate(Action::DescribeFileSystems, Rate::new(1, 1.0));
        aws.fsx.describe_file_systems().send().await.unwrap();
        let expected = if like_ec2 { "RequestLimitExceeded" } else { "ThrottlingException" };
        assert_eq!(code(aws.fsx.describe_file_systems().send().await), expected);
        assert_eq!(aws.total().throttled, 1);
    }
}
