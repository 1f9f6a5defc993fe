//! FSx for Lustre as the framework sees it.

use std::collections::BTreeMap;

use aws_tagging::TagFlags;
use provisioner_lib::{
    Abandoned, Capabilities, Error, Place, ProvisionRequest, ProvisionedVolume, Provisioner,
    Resize, Resized, Secret, Snapshot, SnapshotRequest, StoredSnapshot, Volume,
    aws::{self, Accounts},
    prometheus::Registry,
};

use crate::{
    flags::Flags,
    fsx::Fsx,
    ops::{self, Provision, Removal, backup, remove},
    plan::{DRIVER, pv, tags::RULES},
};

pub struct Lustre {
    accounts: Accounts<Fsx>,
    tags: TagFlags,
}

impl Lustre {
    pub async fn new(flags: &Flags, registry: &Registry) -> Result<Self, Error> {
        flags.tags.check(&RULES)?;
        let metrics = aws::Metrics::register(registry)?;
        let (timing, helpers) = (flags.timing, metrics.cloud().clone());
        let connect = move |account| Fsx::new(account, timing, &helpers);
        Ok(Self {
            accounts: Accounts::load(&flags.aws, aws::fsx::ACTIONS, &metrics, connect).await?,
            tags: flags.tags.clone(),
        })
    }
}

impl Provisioner for Lustre {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let fsx = self.accounts.choose(request.secret()).await?;
        Provision::new(&fsx, request).run(&self.tags).await
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        let id = pv::file_system_id(volume)?;
        let fsx = self.accounts.choose(volume.secret()).await?;
        let announce = || volume.inform("DeletingFileSystem", &format!("Deleting {id}"));
        if remove(&fsx, &volume.clearance()?, announce).await? == Removal::NotFound {
            pv::region(volume).map_or(Ok(()), |region| fsx.api.account.check_region(region))?;
            volume.confirm_absence()?;
        }
        Ok(())
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        let fsx = self.accounts.choose(request.secret()).await?;
        Provision::new(&fsx, request).abandon().await
    }

    async fn resize(&self, volume: &ProvisionedVolume, resize: &Resize) -> Result<Resized, Error> {
        ops::resize(&*self.accounts.choose(volume.secret()).await?, volume, resize).await
    }

    async fn refresh(&self, volume: &ProvisionedVolume) -> Result<BTreeMap<String, String>, Error> {
        ops::refresh(&*self.accounts.choose(volume.secret()).await?, volume, &self.tags).await
    }

    async fn take_snapshot(&self, request: &SnapshotRequest) -> Result<Snapshot, Error> {
        backup::take(&*self.accounts.choose(request.secret()).await?, request, &self.tags).await
    }

    async fn find_snapshots(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        backup::find(&*self.accounts.choose(request.secret()).await?, request).await
    }

    async fn describe_snapshot(&self, stored: &StoredSnapshot) -> Result<Option<Snapshot>, Error> {
        backup::look_up(&*self.accounts.choose(stored.secret()).await?, stored.id()).await
    }

    async fn delete_snapshot(&self, stored: &StoredSnapshot) -> Result<(), Error> {
        backup::delete(&*self.accounts.choose(stored.secret()).await?, &stored.clearance()?).await
    }

    async fn place(&self, secret: Option<&Secret>) -> Result<Place, Error> {
        Ok(self.accounts.choose(secret).await?.api.account.place().await)
    }

    async fn check_ready(&self) -> Result<(), Error> {
        Ok(self.accounts.default_account().api.peek().await?)
    }

    fn capabilities(&self) -> Capabilities {
        let lag = self.accounts.default_account().timing.visibility_lag;
        (self.tags.capabilities())
            .csi_driver(DRIVER)
            .node_labels()
            .snapshotting()
            .checks_restore_size()
            .expansion()
            .modification()
            .interruptible_resize()
            .gated_cleanup()
            .host_attribute("dnsname")
            .visibility_lag(lag)
    }

    async fn while_leading(&self) {
        match self.accounts.run_each(Fsx::keep_inventory).await {}
    }
}
