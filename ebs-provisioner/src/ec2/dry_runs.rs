//! Each call that we make, with `DryRun` set.

use aws_sdk_ec2::types::{InstanceSpecification, LockMode, ResourceType, Tag};
use provisioner_lib::aws::{Action, Tags, ec2::*};

use super::api::{Api, tag_specification};
use crate::model::{Order, Place, Trial};

/// What the calls are tried on.
pub struct Samples<'a> {
    pub zone: &'a str,
    pub volume: &'a str,
    pub instance: &'a str,
    pub snapshot: &'a str,
    /// For what would be made.
    pub tags: &'a Tags,
}

macro_rules! dry_runs {
    ($api:ident; $($action:ident: $request:expr;)*) => {
        vec![$(($action, $api.account.call($action, || $request.dry_run(true).send()).await.into())),*]
    };
}

impl Api {
    pub async fn try_describes(&self) -> Vec<(Action, Trial)> {
        let ec2 = &self.client;
        dry_runs! { self;
            DESCRIBE_AVAILABILITY_ZONES: ec2.describe_availability_zones();
            DESCRIBE_INSTANCES: ec2.describe_instances().max_results(5);
            DESCRIBE_INSTANCE_TYPES: ec2.describe_instance_types().max_results(5);
            DESCRIBE_SNAPSHOTS: ec2.describe_snapshots().owner_ids("self").max_results(5);
            DESCRIBE_VOLUMES: ec2.describe_volumes().max_results(5);
            DESCRIBE_VOLUMES_MODIFICATIONS: ec2.describe_volumes_modifications().max_results(5);
            DESCRIBE_VOLUME_STATUS: ec2.describe_volume_status().max_results(5);
        }
    }

    pub async fn try_create(&self, order: &Order, zone: &str) -> Trial {
        let place = Place { zone: Some(zone.into()), ..Place::default() };
        let send = || self.creation(order, &place).dry_run(true).send();
        self.account.call(CREATE_VOLUME, send).await.into()
    }

    /// Give it a volume that is attached or does not exist, so that no mistake can delete one.
    pub async fn try_on_volume(&self, on: &Samples<'_>) -> Vec<(Action, Trial)> {
        let ec2 = &self.client;
        let tagged = |kind| tag_specification(kind, on.tags);
        let tag = || Tag::builder().key("dry-run").value("true").build();
        let instance =
            || InstanceSpecification::builder().instance_id(on.instance).exclude_boot_volume(true);
        dry_runs! { self;
            ATTACH_VOLUME: ec2.attach_volume().volume_id(on.volume).instance_id(on.instance).device("/dev/xvdaa");
            COPY_VOLUMES: ec2.copy_volumes().source_volume_id(on.volume).tag_specifications(tagged(ResourceType::Volume));
            CREATE_SNAPSHOT: ec2.create_snapshot().volume_id(on.volume).tag_specifications(tagged(ResourceType::Snapshot));
            CREATE_SNAPSHOTS: ec2.create_snapshots().instance_specification(instance().build()).tag_specifications(tagged(ResourceType::Snapshot));
            CREATE_TAGS: ec2.create_tags().resources(on.volume).tags(tag());
            DELETE_TAGS: ec2.delete_tags().resources(on.volume).tags(tag());
            DELETE_VOLUME: ec2.delete_volume().volume_id(on.volume);
            DETACH_VOLUME: ec2.detach_volume().volume_id(on.volume).instance_id(on.instance);
            MODIFY_VOLUME: ec2.modify_volume().volume_id(on.volume);
        }
    }

    /// Give it a snapshot that does not exist: nothing keeps a real one from being deleted.
    pub async fn try_on_snapshot(&self, on: &Samples<'_>) -> Vec<(Action, Trial)> {
        let ec2 = &self.client;
        dry_runs! { self;
            DELETE_SNAPSHOT: ec2.delete_snapshot().snapshot_id(on.snapshot);
            ENABLE_FAST_SNAPSHOT_RESTORES: ec2.enable_fast_snapshot_restores().source_snapshot_ids(on.snapshot).availability_zones(on.zone);
            LOCK_SNAPSHOT: ec2.lock_snapshot().snapshot_id(on.snapshot).lock_mode(LockMode::Governance).lock_duration(1);
        }
    }
}
