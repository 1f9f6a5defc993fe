//! What `check` and `orphans` need to know of FSx.

use std::{fmt::Display, sync::Arc};

use aws_tagging::Ownership;
use provisioner_lib::{
    AttributesClass, Error, ProvisionRequest, Secret, SnapshotRequest,
    aws::{self, Accounts},
    cloud::Named,
    commands::{Finding, Inspector, Listing, Storage},
    prometheus::Registry,
};

use crate::{
    flags::Flags,
    fsx::Api,
    model::{Backup, FileSystem, GIB, LinkOrder, Order, State},
    ops::probe,
    plan::{self, DRIVER, tags::RULES},
};

impl Inspector for Flags {
    fn default_name(&self) -> &str {
        DRIVER
    }

    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error> {
        fn fact(name: &str, value: Option<impl Display>) -> Option<String> {
            value.map(|value| format!("{name} {value}"))
        }
        self.tags.check(&RULES)?;
        let (order, network) = plan::order(request, &self.tags, None)?;
        let Order { gib, security_groups, tags, settings: class, .. } = order;
        if !request.class().waits_for_consumer {
            network.subnet_for(None)?;
        }
        let tier = class.tier();
        let groups = Some(security_groups.join(", ")).filter(|groups| !groups.is_empty());
        let size = gib.map_or("no fixed size".into(), |gib| format!("{gib} GiB"));
        let subnets = network
            .subnets()
            .map(|(id, zone)| zone.map_or(id.into(), |zone| format!("{id} in {zone}")));
        let facts = [
            Some(format!("a {} file system of {size} on {}", tier.deployment, tier.storage)),
            fact("subnet", Some(Vec::from_iter(subnets).join(", "))),
            fact("security groups", groups),
            fact("MB/s per TiB", class.throughput),
            fact("MB/s", class.throughput_capacity),
            fact("read cache", class.read_cache_mode),
            fact("read cache GiB", class.read_cache_gib),
            fact("drive cache", class.drive_cache),
            fact("Lustre", class.version),
            fact("KMS key", class.kms_key),
            fact("import from", class.import_path),
            fact("export to", class.export_path),
            fact("auto-import", class.auto_import),
            fact("days of backups", class.backup_retention_days),
            fact("backups at", class.backup_time),
            fact("tags copied to backups", class.copies_tags_to_backups.then_some("on")),
            fact("compression", class.compression),
            fact("maintenance at", class.maintenance_time),
            fact("metadata", class.metadata_mode),
            fact("metadata IOPS", class.metadata_iops),
            fact("EFA", class.has_efa.then_some("on")),
        ];
        let tags = tags.iter().map(|(key, value)| format!("tag {key}={value}"));
        let links = plan::links(request)?.into_iter().map(describe_link);
        Ok(facts
            .into_iter()
            .flatten()
            .chain(links)
            .chain(tags)
            .chain(self.tags.listed().describe())
            .collect())
    }

    fn preview_snapshot(&self, request: &SnapshotRequest) -> Option<Result<Vec<String>, Error>> {
        (!request.is_group()).then(|| {
            let tags = plan::backup::own_tags(request, &self.tags)?;
            let tags = tags.iter().map(|(key, value)| format!("tag {key}={value}"));
            Ok(["a backup, with its file system's tags".into()].into_iter().chain(tags).collect())
        })
    }

    fn preview_attributes(&self, class: &AttributesClass) -> Option<Result<Vec<String>, Error>> {
        Some(plan::preview_attributes(class).map_err(Into::into))
    }

    async fn probe_account(&self, secret: Option<&Secret>) -> Result<Vec<Finding>, Error> {
        Ok(probe::account(&*self.api(secret).await?).await)
    }

    async fn probe_class(&self, request: &ProvisionRequest) -> Result<Vec<Finding>, Error> {
        let (order, network) = plan::order(request, &self.tags, None)?;
        Ok(probe::class(&*self.api(request.secret()).await?, &order, &network).await)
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
        let metrics = aws::Metrics::register(&Registry::new())?;
        let accounts = Accounts::load(&self.aws, aws::fsx::ACTIONS, &metrics, Api::new).await?;
        accounts.choose(secret).await
    }

    async fn listing(&self, secret: Option<&Secret>) -> Result<Listing, Error> {
        let api = self.api(secret).await?;
        let describe = |fs: FileSystem| {
            let mut storage = Storage::default();
            (storage.volume_name, storage.bytes) =
                (Some(fs.name().into()), fs.gib.map(|gib| gib * GIB));
            (storage.id, storage.created) = (fs.id, fs.created);
            storage
        };
        let mut listing = Listing::default();
        let mut ownership = Ownership::new(self.tags.cluster_id());
        let existing =
            api.clone().list().await?.into_iter().filter(|fs| fs.state != State::Deleting);
        listing.storage.extend(existing.filter(|fs| ownership.admits(&fs.tags)).map(describe));
        match api.list_backups().await {
            Ok(mut backups) => {
                backups.retain(|backup| ownership.admits(&backup.tags));
                listing.snapshots.extend(backups.into_iter().map(describe_backup));
            }
            // The stock driver's policy must still list file systems.
            Err(error) => listing.caveats.push(format!("backups are left out: {error}")),
        }
        listing.caveats.splice(..0, ownership.caveat("file system(s) or backup(s)"));
        Ok(listing)
    }
}

fn describe_link(link: LinkOrder) -> String {
    let list =
        |events: &[&str]| if events.is_empty() { "nothing".into() } else { events.join(", ") };
    let existing = if link.imports_existing { "imported" } else { "not imported" };
    let (imports, exports) = (list(&link.import_events), list(&link.export_events));
    format!("link {}: existing objects {existing}; imports {imports}; exports {exports}", link.ends)
}

fn describe_backup(backup: Backup) -> Storage {
    let mut storage = Storage::default();
    storage.volume_name = backup.request_name().map(Into::into);
    storage.bytes = backup.gib().map(|gib| gib * GIB);
    (storage.id, storage.created) = (backup.id, Some(backup.created));
    storage
}
