//! Attaching a volume to an instance.

use std::collections::BTreeMap;

use provisioner_lib::{Error, ProvisionedVolume, aws::Class};
use tokio::time::Instant;

use super::pair::{Pair, instance_id};
use crate::{
    ec2::{Answer, Ec2},
    model::{Instance, Phase, Volume},
    plan::{DEVICE_PATH, node_local, pv},
};

/// Poll intervals between looks at a volume that is initializing, which takes minutes to hours.
const INITIALIZATION_PAUSE: u32 = 30;

/// Returns the publish context for the node plugin.
pub async fn attach(
    ec2: &Ec2,
    pv: &ProvisionedVolume,
    node_id: &str,
) -> Result<BTreeMap<String, String>, Error> {
    let instance_id = instance_id(node_id)?;
    if let Some(device) = node_local::device(pv) {
        return node_local::find(&existing_instance(ec2, instance_id, None).await?, &device);
    }
    let volume_id = pv::volume_id(pv.pv())?;
    if pv::shares_a_file_system(pv.pv()) {
        return Err(Error::invalid(
            "the PV is ReadWriteMany, which needs volumeMode: Block, since nodes cannot share a file system on EBS",
        ));
    }
    let device = Pair { ec2, pv, volume_id, instance_id }.attach().await?;
    if pv::blocks_until_initialized(pv.pv()) {
        let is_done = ec2.lookups.initialized.get(volume_id.into()).await.map_err(Error::retry)?;
        if is_done.as_deref() != Some(&true) {
            // Waiting here would keep the volume from being detached meanwhile.
            let reason =
                format!("{volume_id} is initializing, and has blockAttachUntilInitialized");
            let pause = ec2.poll_interval.saturating_mul(INITIALIZATION_PAUSE);
            return Err(Error::wait(reason).retry_after(pause));
        }
    }
    Ok([(DEVICE_PATH.into(), device)].into())
}

async fn existing_instance(ec2: &Ec2, id: &str, zone: Option<&str>) -> Result<Instance, Error> {
    let instance = ec2.lookups.instance(id, zone).await.map_err(Error::retry)?;
    let missing = || Error::retry(format!("the instance {id} is terminated or does not exist"));
    instance.as_deref().cloned().ok_or_else(missing)
}

impl Pair<'_> {
    /// Takes up an attach that is under way, whoever began it. Returns the device's name.
    async fn attach(&self) -> Result<String, Error> {
        let Self { ec2, volume_id, instance_id, .. } = *self;
        let volume = async {
            let volume = ec2.by_id.get(volume_id.into()).await.map_err(Error::retry)?;
            volume.ok_or_else(|| Error::retry(format!("the volume {volume_id} does not exist")))
        };
        let (volume, instance) = match pv::zones(self.pv.pv()).next() {
            zone @ Some(_) => tokio::try_join!(volume, existing_instance(ec2, instance_id, zone))?,
            None => {
                let volume = volume.await?;
                let instance = existing_instance(ec2, instance_id, Some(&volume.zone)).await?;
                (volume, instance)
            }
        };
        let shown = self.attachment(Some(&volume));
        let mut views = shown.into_iter().chain(instance.attachment_of(volume_id));
        if shown.is_some() && views.any(|it| it.phase == Phase::Detaching) {
            return Err(Error::wait(format!("{volume_id} is still detaching from {instance_id}")));
        }
        let device = match shown {
            Some(it) if it.phase == Phase::Attached => return Ok(it.device.clone()),
            Some(it) => it.device.clone(),
            None => self.begin(&volume, &instance).await?,
        };
        self.follow(&device).await.map(|()| device)
    }

    async fn begin(&self, volume: &Volume, instance: &Instance) -> Result<String, Error> {
        let Self { ec2, pv, volume_id, instance_id } = *self;
        if let Some(other) = volume.attachments.first().filter(|_| !volume.multi_attach) {
            let holder = &other.instance_id;
            return Err(match other.phase {
                Phase::Detaching => {
                    Error::wait(format!("{volume_id} is still detaching from {holder}"))
                }
                _ => Error::retry(format!("{volume_id} is attached to another instance, {holder}")),
            });
        }
        let cards = ec2.lookups.cards(&instance.instance_type).await;
        while let Some(slot) = ec2.devices.reserve(instance, volume_id, cards) {
            let sent = ec2.api.attach(volume_id, instance_id, &slot.device, slot.card, pv);
            let Answer::Failed(error) = sent.await? else { return Ok(slot.device) };
            if error.class() == Class::Invalid && error.message().contains("already in use") {
                ec2.devices.avoid(instance_id, slot.device);
                continue;
            }
            if !error.may_have_taken_effect() {
                ec2.devices.release(instance_id, volume_id);
            }
            return Err(match error.code() {
                Some("AttachmentLimitExceeded") => Error::reschedule(error),
                Some("VolumeInUse") if instance.attachment_of(volume_id).is_some() => Error::wait(
                    format!("{volume_id} does not yet show its attachment to {instance_id}"),
                ),
                _ => error.into_backend_error(),
            });
        }
        Err(Error::reschedule(format!("{instance_id} has no device name left")))
    }

    /// Waits until the volume shows as attached under this name.
    async fn follow(&self, device: &str) -> Result<(), Error> {
        let Self { ec2, volume_id, instance_id, .. } = *self;
        let (began, mut was_shown) = (Instant::now(), false);
        // Time is judged on a fresh describe, so that throttling cannot make an attach look stuck.
        let outcome = |volume: Option<&Volume>| {
            let phase = self.attachment(volume).filter(|it| it.device == device).map(|it| it.phase);
            let is_pending = phase.map_or(!was_shown, |phase| phase == Phase::Attaching);
            was_shown |= phase.is_some();
            (!is_pending || began.elapsed() >= ec2.attachment_timeout).then_some(phase)
        };
        match ec2.by_id.watch(volume_id.into()).after(ec2.first_look).until(outcome).await? {
            Some(Phase::Attached) => Ok(()),
            Some(Phase::Attaching) => {
                let stuck = format!("{volume_id} was stuck attaching to {instance_id} as {device}");
                self.detach().await.map_err(|error| Error::unknown(format!("{stuck}; {error}")))?;
                // The usual cause is a name that the instance's operating system has not let go.
                ec2.devices.avoid(instance_id, device.into());
                Err(Error::retry(format!("{stuck}; it is detached, and will be tried again")))
            }
            Some(Phase::Detaching) | None => Err(Error::unknown(format!(
                "EC2 began to attach {volume_id} to {instance_id} and did not finish; check that \
                 the instance is running and, if the volume is encrypted, that its KMS key can be used"
            ))),
        }
    }
}
