//! Making certain that a volume has left an instance.

use provisioner_lib::{
    Error, ProvisionedVolume,
    aws::{self, Class, is_id},
};
use tokio::time::Instant;

use super::{
    pair::{Pair, instance_id},
    region,
};
use crate::{
    ec2::{Answer, Ec2},
    model::{Phase, Volume},
    plan::pv,
};

pub async fn detach(ec2: &Ec2, pv: &ProvisionedVolume, node_id: &str) -> Result<(), Error> {
    // Nobody has attached a node's own volume, or one that has no id.
    let Ok(volume_id) = pv::volume_id(pv.pv()) else { return Ok(()) };
    // Another controller may have served a node that is no instance, but none a malformed id.
    if node_id.starts_with("i-") && !is_id("i", node_id) {
        return Ok(());
    }
    Pair { ec2, pv, volume_id, instance_id: instance_id(node_id)? }.detach().await
}

impl Pair<'_> {
    /// Succeeds once the volume has shown the attachment and ceased to, or once EC2 has refused
    /// the call as needless and no description contradicts it.
    pub(super) async fn detach(&self) -> Result<(), Error> {
        let Self { ec2, pv, volume_id, instance_id } = *self;
        let volume = ec2.by_id.get(volume_id.into()).await.map_err(Error::retry)?;
        let mut was_shown = self.attachment(volume.as_deref()).is_some();
        let refusal = match ec2.api.detach(volume_id, instance_id, pv).await? {
            Answer::Done(()) => None,
            Answer::Failed(error) => Some(error),
        };
        if let Some(error) = &refusal {
            self.excuse(error, volume.as_deref()).await?;
            if volume.is_none() {
                region::confirm_absence(ec2, pv)?;
            }
        }

        let began = Instant::now();
        let has_left = |volume: Option<&Volume>| {
            let is_shown = self.attachment(volume).is_some();
            was_shown |= is_shown;
            (!is_shown || began.elapsed() >= ec2.attachment_timeout).then_some(!is_shown)
        };
        if !ec2.by_id.watch(volume_id.into()).after(ec2.first_look).until(has_left).await? {
            let detail = refusal.map(|error| format!(" ({error})")).unwrap_or_default();
            return Err(Error::retry(format!(
                "{volume_id} has not left {instance_id}{detail}. A detach is never forced; check \
                 that the node has unmounted the volume, or stop the instance"
            )));
        }
        if !was_shown && refusal.is_none() {
            return Err(self.unconfirmed());
        }
        ec2.devices.release(instance_id, volume_id);
        Ok(())
    }

    /// Passes a refusal that means that there is nothing to detach.
    async fn excuse(&self, error: &aws::Error, volume: Option<&Volume>) -> Result<(), Error> {
        if error.class() == Class::Transient {
            return Err(error.clone().into_backend_error());
        }
        let instance =
            self.ec2.lookups.instance(self.instance_id, volume.map(|it| &*it.zone)).await?;
        let is_needless =
            error.class() == Class::NotFound || error.code() == Some("IncorrectState");
        // A policy that goes by tags denies any call about what no longer exists.
        if !is_needless && volume.is_some() && instance.is_some() {
            return Err(error.clone().into_backend_error());
        }
        // An instance can go on listing a volume as attached long after it has left.
        match instance.as_ref().and_then(|instance| instance.attachment_of(self.volume_id)) {
            Some(attachment) if attachment.phase != Phase::Attached => Err(self.unconfirmed()),
            _ => Ok(()),
        }
    }

    fn unconfirmed(&self) -> Error {
        let Self { volume_id, instance_id, .. } = self;
        Error::wait(format!("EC2 has yet to confirm that {volume_id} has left {instance_id}"))
    }
}
