//! What `check` and `orphans` need to know of FSx.

use std::fmt::Display;

use provisioner_lib::{
    Error, ProvisionRequest,
    aws::{self, Accounts},
    cloud::Named,
    commands::{Inspector, Listing, Storage},
    prometheus::Registry,
};

use crate::{
    DRIVER,
    capacity::GIB,
    file_system::{FileSystem, State},
    flags::Flags,
    fsx::Api,
    provision::order_anywhere,
};

impl Inspector for Flags {
    fn default_name(&self) -> &str {
        DRIVER
    }

    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error> {
        fn fact(name: &str, value: Option<impl Display>) -> Option<String> {
            value.map(|value| format!("{name} {value}"))
        }
        let (order, class) = order_anywhere(request, &self.extra_tags.clone().unwrap_or_default())?;
        if !request.class().waits_for_consumer {
            class.network.subnet_for(None)?;
        }
        let tier = class.tier();
        let gib = order.get_storage_capacity().unwrap_or_default();
        let groups =
            Some(class.network.security_groups.join(", ")).filter(|groups| !groups.is_empty());
        let facts = [
            Some(format!("a {} file system of {gib} GiB on {}", tier.deployment, tier.storage)),
            fact("subnet", Some(class.network.subnets().join(", "))),
            fact("security groups", groups),
            fact("MB/s per TiB", class.throughput),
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
        let tags = order
            .get_tags()
            .iter()
            .flatten()
            .filter_map(|tag| Some(format!("tag {}={}", tag.key()?, tag.value()?)));
        Ok(facts.into_iter().flatten().chain(tags).collect())
    }

    async fn list(&self) -> Result<Listing, Error> {
        let metrics = aws::Metrics::register(&Registry::new())?;
        let api = Accounts::load(&self.aws, aws::fsx::ACTIONS, &metrics, Api::new)
            .await?
            .default_account();
        let describe = |fs: FileSystem| {
            let mut storage = Storage::default();
            (storage.volume_name, storage.bytes) =
                (Some(fs.name().into()), fs.gib.map(|gib| gib * GIB));
            (storage.id, storage.created) = (fs.id, fs.created);
            storage
        };
        let mut listing = Listing::default();
        listing.storage.extend(
            api.list().await?.into_iter().filter(|fs| fs.state != State::Deleting).map(describe),
        );
        listing.caveats.push("a file system's tags name no cluster, so clusters cannot be told apart: one without an entry may be another cluster's, and in use".into());
        Ok(listing)
    }
}
