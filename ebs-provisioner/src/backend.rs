//! The framework's contract, met with EC2.

use std::{collections::BTreeMap, time::Duration};

use provisioner_lib::{
    Abandoned, Attachment, Capabilities, Error, Place, ProvisionRequest, ProvisionedVolume,
    Provisioner, Resize, Resized, Secret, Snapshot, SnapshotRequest, StoredSnapshot, Volume,
    aws::{self, Accounts},
    prometheus::Registry,
};

use crate::{
    ec2::{self, Ec2},
    flags::Flags,
    model::tags::RULES,
    ops::{self, Provision, Removal, snapshot},
    plan::{DRIVER, Spec, VolumeFlags, advice, pv},
};

pub struct Ebs {
    accounts: Accounts<Ec2>,
    flags: VolumeFlags,
    visibility_lag: Duration,
}

impl Ebs {
    pub async fn new(flags: &Flags, registry: &Registry) -> Result<Self, Error> {
        let mut metrics = aws::Metrics::register(registry)?;
        if flags.controller.stock_metrics {
            metrics = metrics.with_stock_series(registry, "aws_ebs_csi")?;
        }
        flags.volumes.tags.check(&RULES)?;
        let (ec2_flags, helpers) = (flags.ec2.clone(), metrics.cloud().clone());
        let connect = move |account| Ec2::new(account, &ec2_flags, &helpers);
        Ok(Self {
            accounts: Accounts::load(&flags.aws, ec2::ACTIONS, &metrics, connect).await?,
            flags: flags.volumes.clone(),
            visibility_lag: flags.ec2.visibility_lag,
        })
    }
}

impl Provisioner for Ebs {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let spec = Spec::new(request, &self.flags)?;
        spec.report(request);

        let ec2 = self.accounts.choose(request.secret()).await?;
        let volume = Provision { ec2: &ec2, request, spec: &spec }.run().await?;
        let described = pv::describe(&volume, &spec);
        Ok(spec.tag_records.within(&volume.tags).write(described))
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        pv::volume_id(volume.pv())?;
        let ec2 = self.accounts.choose(volume.secret()).await?;
        match ops::delete(&ec2, &volume.clearance()?).await? {
            Removal::Removed => Ok(()),
            Removal::NotFound => ops::confirm_absence(&ec2, volume),
        }
    }

    async fn attach(
        &self,
        volume: &ProvisionedVolume,
        to: &Attachment,
    ) -> Result<BTreeMap<String, String>, Error> {
        ops::attach(&*self.accounts.choose(volume.secret()).await?, volume, &to.node_id).await
    }

    async fn detach(&self, volume: &ProvisionedVolume, from: &Attachment) -> Result<(), Error> {
        ops::detach(&*self.accounts.choose(volume.secret()).await?, volume, &from.node_id).await
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        ops::abandon(&*self.accounts.choose(request.secret()).await?, request).await
    }

    async fn resize(&self, volume: &ProvisionedVolume, to: &Resize) -> Result<Resized, Error> {
        ops::resize(&*self.accounts.choose(volume.secret()).await?, volume, to, &self.flags).await
    }

    async fn refresh(&self, volume: &ProvisionedVolume) -> Result<BTreeMap<String, String>, Error> {
        ops::refresh(&*self.accounts.choose(volume.secret()).await?, volume, &self.flags.tags).await
    }

    async fn take_snapshot(&self, request: &SnapshotRequest) -> Result<Snapshot, Error> {
        let made = self.take_group_snapshot(request).await?.pop();
        made.ok_or_else(|| Error::unknown("EC2's reply named no snapshot"))
    }

    async fn take_group_snapshot(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        snapshot::take(&*self.accounts.choose(request.secret()).await?, request, &self.flags).await
    }

    async fn find_snapshots(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        snapshot::find(&*self.accounts.choose(request.secret()).await?, request).await
    }

    async fn describe_snapshot(&self, stored: &StoredSnapshot) -> Result<Option<Snapshot>, Error> {
        snapshot::look_up(&*self.accounts.choose(stored.secret()).await?, stored.id()).await
    }

    async fn finish_snapshot(
        &self,
        request: &SnapshotRequest,
        stored: &StoredSnapshot,
    ) -> Result<(), Error> {
        snapshot::finish(
            &*self.accounts.choose(stored.secret()).await?,
            request,
            stored.id(),
            &self.flags,
        )
        .await
    }

    async fn delete_snapshot(&self, stored: &StoredSnapshot) -> Result<(), Error> {
        let ec2 = self.accounts.choose(stored.secret()).await?;
        snapshot::delete(&ec2, &stored.clearance()?, self.visibility_lag).await
    }

    async fn place(&self, secret: Option<&Secret>) -> Result<Place, Error> {
        Ok(self.accounts.choose(secret).await?.api.account.place().await)
    }

    async fn check_ready(&self) -> Result<(), Error> {
        ops::probe::readiness(&self.accounts.default_account().api).await
    }

    fn capabilities(&self) -> Capabilities {
        let able = self.flags.tags.capabilities();
        let able = match self.flags.allow_empty_zones {
            true => able.prefer_node_topologies(),
            false => able.require_node_topologies(advice::EMPTY_ZONE),
        };
        able.csi_driver(DRIVER)
            .csi_topology()
            .attachment()
            .parallel_attachments()
            .block_mode()
            .snapshots()
            .group_snapshots()
            .clones()
            .expansion()
            .interruptible_resize()
            .modification()
            .modifier_annotations(ops::MODIFIER_ANNOTATIONS)
            .gated_cleanup()
            .visibility_lag(self.visibility_lag)
    }
}
