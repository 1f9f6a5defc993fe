//! What `check` and `orphans` need to know of EBS.

use std::{collections::BTreeSet, sync::Arc};

use aws_tagging::Ownership;
use provisioner_lib::{
    AttributesClass, Error, ProvisionRequest, Secret, SnapshotRequest,
    aws::{self, Accounts, Tags},
    commands::{Finding, Inspector, Listing, Storage},
    k8s_openapi::jiff::Timestamp,
    prometheus::Registry,
};

use crate::{
    ec2::{self, Api},
    flags::Flags,
    model::{GIB, LockEnd, Order, VolumeType, place::ZONE_KEYS, tags},
    ops::probe,
    plan::{DRIVER, Goal, Spec, in_tree, snapshot_order},
};

/// Volumes that the in-tree plugin made have only the second.
const NAME_TAGS: [&str; 2] = [tags::VOLUME_NAME, "kubernetes.io/created-for/pv/name"];

impl Inspector for Flags {
    fn default_name(&self) -> &str {
        DRIVER
    }

    fn additional_names(&self) -> &[&str] {
        &[in_tree::PLUGIN]
    }

    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error> {
        self.volumes.tags.check(&tags::RULES)?;
        let spec = Spec::new(request, &self.volumes)?;
        spec.report(request);
        refusal(&spec.order).map_or(Ok(()), Err)?;
        let wanted = &spec.order;
        let encryption = match (&wanted.kms_key, wanted.is_encrypted()) {
            (Some(key), _) => format!("encrypted with {key}"),
            (None, true) => "encrypted with the account's default key".into(),
            (None, false) => "not encrypted, unless the account encrypts by default".into(),
        };
        let facts = [
            Some(format!("a {} volume of {} GiB", wanted.volume_type, wanted.gib)),
            wanted.iops.map(|iops| format!("{iops} IOPS")),
            wanted.throughput.map(|throughput| format!("{throughput} MiB/s")),
            Some(encryption),
            spec.fs_type.as_ref().map(|fs_type| format!("file system {fs_type}")),
        ];
        let attributes =
            spec.volume_attributes.iter().map(|(key, value)| format!("attribute {key}={value}"));
        let tags = wanted.tags.iter().map(|(key, value)| format!("tag {key}={value}"));
        Ok(facts
            .into_iter()
            .flatten()
            .chain(attributes)
            .chain(tags)
            .chain(self.volumes.tags.listed().describe())
            .collect())
    }

    fn preview_snapshot(&self, request: &SnapshotRequest) -> Option<Result<Vec<String>, Error>> {
        Some(snapshot_order(request, &self.volumes).map_err(Into::into).map(|(order, dropped)| {
            dropped.iter().for_each(|problem| request.warn("InvalidTag", problem));
            let lock = order.lock.map(|lock| {
                let end = match lock.end {
                    LockEnd::AfterDays(days) => format!("for {days} day(s)"),
                    LockEnd::At(time) => {
                        format!("until {}", Timestamp::try_from(time).unwrap_or_default())
                    }
                };
                let cool_off =
                    lock.cool_off_hours.map(|hours| format!(", final after {hours} hour(s)"));
                format!("a {} lock {end}{}", lock.mode, cool_off.unwrap_or_default())
            });
            let outpost = order.outpost_arn.map(|arn| format!("storage on {arn}"));
            let zones = order
                .fast_restore_zones
                .iter()
                .map(|zone| format!("fast restore in {zone}, billed by the hour"));
            let tags = order.tags.iter().map(|(key, value)| format!("tag {key}={value}"));
            lock.into_iter().chain(outpost).chain(zones).chain(tags).collect()
        }))
    }

    fn preview_attributes(&self, class: &AttributesClass) -> Option<Result<Vec<String>, Error>> {
        let kind = class
            .parameters
            .iter()
            .find(|(key, _)| ["type", "volumetype"].contains(&&*key.to_lowercase()));
        let refusal = kind.and_then(|(_, kind)| unknown_type(&kind.trim().to_lowercase()));
        let preview = Goal::preview(class, &self.volumes).map_err(Error::from);
        Some(preview.and_then(|facts| refusal.map_or(Ok(facts), |refusal| Err(refusal.into()))))
    }

    async fn probe_account(&self, secret: Option<&Secret>) -> Result<Vec<Finding>, Error> {
        probe::account(&*self.api(secret).await?, &self.volumes).await
    }

    async fn probe_class(&self, request: &ProvisionRequest) -> Result<Vec<Finding>, Error> {
        let Spec { order, places, .. } = Spec::new(request, &self.volumes)?;
        let terms = request.class().allowed_topologies.iter();
        let zones = (terms.flat_map(|term| term.match_label_expressions.iter().flatten()))
            .filter(|rule| ZONE_KEYS.contains(&rule.key.as_str()))
            .flat_map(|rule| rule.values.clone());
        let zones = BTreeSet::from_iter(zones.chain(places.into_iter().filter_map(|it| it.zone)));
        Ok(probe::class(&*self.api(request.secret()).await?, &order, Vec::from_iter(zones)).await)
    }

    async fn list(&self) -> Result<Listing, Error> {
        self.listing(None).await
    }

    async fn list_with(&self, secret: &Secret) -> Result<Listing, Error> {
        self.listing(Some(secret)).await
    }
}

impl Flags {
    async fn api(&self, secret: Option<&Secret>) -> Result<Arc<Api>, Error> {
        let (metrics, endpoint) =
            (aws::Metrics::register(&Registry::new())?, self.ec2.ec2_endpoint.clone());
        let connect = move |account| Api::new(account, endpoint.as_deref());
        let accounts = Accounts::load(&self.aws, ec2::ACTIONS, &metrics, connect).await?;
        accounts.choose(secret).await
    }

    async fn listing(&self, secret: Option<&Secret>) -> Result<Listing, Error> {
        let api = self.api(secret).await?;

        let mut listing = Listing::default();
        let mut ownership = Ownership::new(self.volumes.tags.cluster_id());
        let mut own = |tags: &Tags, name_tags: &[&str], gib: i32| {
            if !ownership.admits(tags) {
                return None;
            }
            let mut storage = Storage::default();
            storage.volume_name = name_tags.iter().find_map(|key| tags.get(key)).map(Into::into);
            let [namespace, claim] = ["namespace", "name"]
                .map(|it| tags.get(&format!("kubernetes.io/created-for/pvc/{it}")));
            storage.claim =
                namespace.zip(claim).map(|(namespace, claim)| format!("{namespace}/{claim}"));
            storage.bytes = u64::try_from(gib).ok().map(|gib| gib * GIB);
            Some(storage)
        };
        for volume in api.volumes_tagged(&NAME_TAGS).await? {
            let Some(mut storage) = own(&volume.tags, &NAME_TAGS, volume.gib) else { continue };
            (storage.id, storage.created, storage.is_attached) =
                (volume.id, volume.created, volume.is_attached);
            listing.storage.push(storage);
        }
        // A policy from before snapshots were taken must still list volumes.
        let snapshots = api.named_snapshots().await.unwrap_or_else(|error| {
            listing.caveats.push(format!("snapshots are left out: {error}"));
            Vec::new()
        });
        for snapshot in snapshots {
            let Some(mut storage) = own(&snapshot.tags, &[tags::SNAPSHOT_NAME], snapshot.gib)
            else {
                continue;
            };
            (storage.id, storage.created) = (snapshot.id, Some(snapshot.started));
            listing.snapshots.push(storage);
        }
        listing.caveats.extend(ownership.caveat("volume(s) or snapshot(s)"));
        Ok(listing)
    }
}

/// The controller lets EC2 judge these. With no EC2 to ask, `check` knows its plainest rules.
fn refusal(order: &Order) -> Option<String> {
    let kind = &order.volume_type;
    let lacks_iops =
        VolumeType::named(kind).is_some_and(|it| it.needs_iops) && order.iops.is_none();
    unknown_type(kind).or_else(|| {
        lacks_iops
            .then(|| format!("EC2 refuses type {kind} without the parameter iops or iopsPerGB"))
    })
}

fn unknown_type(kind: &str) -> Option<String> {
    let known = ec2::VOLUME_TYPES;
    (!kind.is_empty() && !known.contains(&kind)).then(|| {
        format!("parameter type is {kind:?}, and the known types are {}", known.join(", "))
    })
}
