//! Intelligent-Tiering.

use std::time::Duration;

use aws_simulator::{Action, Fault};
use serde_json::{Value, json};
use testbed::{Kind, until};

use crate::fixture::*;

pub fn tiered() -> Value {
    json!({"deploymentType": "PERSISTENT_2", "storageType": "INTELLIGENT_TIERING", "throughputCapacity": "4000"})
}

#[tokio::test]
async fn it_has_no_size_and_is_found_again_without_the_tag_that_crashes_stock() {
    both_ways(async |fixture| {
        let aws = &fixture.aws;
        let class = json!({"parameters": tiered(), "allowVolumeExpansion": true});
        fixture.named_class(fixture.name(), class).await;
        let silence = aws.inject(Action::CreateFileSystem, Fault::hold_reply().times(1));
        let replica = fixture.start(&[]).await;
        let volume = fixture.claim("data", fixture.name(), sized("1Gi")).await;
        until("a create", async || silence.hits() == 1).await;
        fixture.event("data", "ExpansionUnsafe", "allowVolumeExpansion").await;
        fixture.crash(replica).await;
        aws.advance(Duration::from_hours(1));

        let _replica = fixture.start(&[]).await;
        assert_eq!(fixture.bound("data").await["spec"]["capacity"]["storage"], "1Gi");
        fixture.event("data", "CapacityUnlimited", "limits nothing").await;
        let [fs] = &aws.file_systems_ever()[..] else { panic!("{:?}", aws.file_systems_ever()) };
        assert_eq!(json!(fs.tags), json!({"provisioner-lib/volume-name": volume}));
        let lustre = fs.lustre.as_ref().unwrap();
        assert_eq!(
            json!([fs.capacity_gib, lustre["ThroughputCapacity"], lustre["MetadataConfiguration"]]),
            json!([null, 4000, {"Mode": "USER_PROVISIONED", "Iops": 6000}])
        );
        assert_eq!(lustre["DataReadCacheConfiguration"]["SizeGiB"], 20_000);

        fixture.remove_claims().await;
        fixture.gone(Kind::VOLUME, &volume).await;
        assert_eq!((aws.file_systems(), aws.backups()), (vec![], vec![]));
    })
    .await;
}
