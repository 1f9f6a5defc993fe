//! Making a change of size, of class or of both. A claim that changes both makes one backend call.

use std::{mem, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaimStatus};
use serde_json::json;
use tokio::time::Instant;

use super::{
    doubt::{Doubt, Doubts},
    standing::Standing,
    status,
    summary::is_routed_to_us,
    target::{self, PendingChange},
};
use crate::{
    AttributesClass, Resize, ResizeProgress, Resized,
    cluster::{Severity, Subject, annotation},
    keys,
    provisioner::SecretUse,
    quantity,
    queue::Next,
    runtime::{Failure, Job, LeanClaim, Operation, Reason, Runtime},
};

pub(crate) const RESIZE: &Operation =
    &Operation::new("resize", "VolumeResizeFailed", "VolumeResizeWaiting");
pub(crate) const MODIFY: &Operation =
    &Operation::new("modify", "VolumeModifyFailed", "VolumeModifyWaiting");

/// Keeps the last looks before a doubt ends from crowding together.
const SHORTEST_LOOK: Duration = Duration::from_secs(1);

/// How a call to the backend went. A refusal belongs in the claim's status.
enum Answer {
    Done,
    Refused(Failure),
}

pub(crate) struct Resizing<'a> {
    pub runtime: &'a Runtime,
    pub job: &'a Job,
    pub pv: PersistentVolume,
    /// As last read or written.
    pub claim: LeanClaim,
    /// Where the two halves stood before the call at hand. The status forgets that during it.
    size: Standing,
    class: Standing,
}

impl<'a> Resizing<'a> {
    /// A PV of ours and the claim that it points at. The claim's own pointer is the tenant's.
    pub(crate) async fn read(
        runtime: &'a Runtime,
        job: &'a Job,
        volume: &str,
    ) -> Result<Option<Box<Self>>, Failure> {
        let Some(pv) = runtime.cluster.get::<PersistentVolume>(None, volume).await? else {
            return Ok(None);
        };
        let reference =
            pv.spec.as_ref().and_then(|spec| spec.claim_ref.clone()).unwrap_or_default();
        let (Some(namespace), Some(name), Some(uid)) =
            (reference.namespace, reference.name, reference.uid)
        else {
            return Ok(None);
        };
        let claim = runtime.cluster.get::<LeanClaim>(Some(&namespace), &name).await?;
        let is_driven =
            pv.spec.as_ref().and_then(|spec| runtime.identity.drives_volume(&pv.metadata, spec));
        let Some(claim) = claim.filter(|claim| {
            claim.metadata.uid.as_ref() == Some(&uid)
                && is_driven.unwrap_or_else(|| is_routed_to_us(&runtime.identity, &claim.metadata))
        }) else {
            return Ok(None);
        };
        job.turn_to(Subject::claim(&namespace, &name, &uid), RESIZE);
        let (size, class) = Default::default();
        Ok(Some(Box::new(Self { runtime, job, pv, claim, size, class })))
    }

    pub(crate) async fn run(&mut self, doubts: &mut Doubts) -> Result<Next, Failure> {
        self.warn_of_modifier_annotations();
        let status = self.status();
        if annotation(&self.pv.metadata, keys::PRE_RESIZE_CAPACITY).is_some()
            && target::capacity(&status) >= self.volume_bytes()
        {
            self.patch_volume(
                json!({"metadata": {"annotations": {keys::PRE_RESIZE_CAPACITY: null}}}),
            )
            .await?;
        }
        let pending = PendingChange::of(&self.runtime.capabilities, &self.claim.spec, &status);
        let Some(pending) =
            pending.filter(|pending| Some(&pending.volume) == self.pv.metadata.name.as_ref())
        else {
            return Ok(Next::Done);
        };

        if !pending.is_in_size() {
            self.job.turn_to(self.job.subject(), MODIFY);
        }
        let mut next = Next::Done;
        let mut resize =
            Resize { bytes: pending.size(&status, self.volume_bytes()), ..Resize::default() };
        match pending.class(&status) {
            Some(name) => match self.attributes_class(&name).await {
                Ok(class) => resize.attributes_class = Some(class),
                Err(failure) if failure.reason == Reason::Kubernetes => return Err(failure),
                Err(failure) => {
                    let held_up = |status: &mut _| match failure.reason {
                        Reason::Invalid => {
                            status::modification_failed(status, &failure, Standing::Unsent)
                        }
                        _ => status::modification_pending(status),
                    };
                    self.write_status(held_up, json!({})).await?;
                    next = self.job.report_as(MODIFY, &failure);
                }
            },
            None if self.runtime.capabilities.modification
                && status::has_condition(&status, status::MODIFYING) =>
            {
                self.write_status(status::modification_cancelled, json!({})).await?;
                self.announce(
                    "VolumeModifyCanceled",
                    "The claim no longer names a VolumeAttributesClass",
                );
            }
            None => {}
        }

        if status::allocated(&status).is_none_or(|bytes| resize.bytes == Some(bytes)) {
            self.size = status::expansion_standing(&status);
        }
        if class_of(&resize) == status::target_class(&status) {
            self.class = status::modification_standing(&status);
        }
        Ok(next.or_sooner(self.make(&pending, resize, doubts).await?))
    }

    /// Asks the backend for a change, whole if it can and else half by half.
    async fn make(
        &mut self,
        pending: &PendingChange,
        resize: Resize,
        doubts: &mut Doubts,
    ) -> Result<Next, Failure> {
        let is_joint = |it: &Resize| it.bytes.is_some() && it.attributes_class.is_some();
        let halves = |whole: Resize| {
            vec![
                Resize { bytes: None, ..whole.clone() },
                Resize { attributes_class: None, ..whole },
            ]
        };
        // The backend's answer is for the whole of a call, so a new half joins none that may be
        // running. That one is last in the list, and so goes first.
        let mut parts = match [self.size, self.class].map(|it| it == Standing::MaybeSent) {
            [true, false] if is_joint(&resize) => halves(resize),
            [false, true] if is_joint(&resize) => halves(resize).into_iter().rev().collect(),
            _ => vec![resize],
        };
        let mut next = Next::Done;
        while let Some(mut part) = parts.pop().filter(|part| *part != Resize::default()) {
            part.may_resend = self.pause_left(&part) == Some(Duration::ZERO);
            // They are out during the call, so that one which is cut off leaves nothing known.
            let size_doubt = part.bytes.map(|_| mem::take(&mut doubts.size));
            let class_doubt = class_of(&part).map(|_| mem::take(&mut doubts.class));
            let called = Instant::now();
            let Answer::Refused(failure) = self.apply(&part).await? else {
                // A return to the current class changes no summary, so it wakes nothing.
                if self.is_outdated(pending, &Resize { bytes: None, ..part }) {
                    next = Next::After(Duration::ZERO);
                }
                continue;
            };
            let after = |doubt: Doubt| doubt.after(&failure, part.may_resend, called);
            doubts.size = size_doubt.map_or(doubts.size, after);
            doubts.class = class_doubt.map_or(doubts.class, after);
            let is_cool_down = failure.reason == Reason::Waiting && failure.retry_after.is_some();
            let is_half_done = (failure.reason == Reason::Backend || is_cool_down)
                && failure.progress == Some(ResizeProgress::Begun);
            // Only one half may be at fault, and it must not hold up the other.
            if is_joint(&part) && (failure.reason == Reason::Invalid || is_half_done) {
                if is_half_done {
                    self.size = Standing::MaybeSent;
                }
                parts = halves(part);
                continue;
            }
            let retry = self.fail(&part, &failure, *doubts, called).await?;
            next = if self.is_outdated(pending, &part) {
                Next::After(Duration::ZERO)
            } else {
                next.or_sooner(retry)
            };
        }
        Ok(next)
    }

    /// Whether the claim asks for something else, which had to wait until this was settled.
    fn is_outdated(&self, pending: &PendingChange, resize: &Resize) -> bool {
        let status = &self.claim.status;
        resize.bytes.is_some_and(|bytes| pending.size(status, self.volume_bytes()) != Some(bytes))
            || class_of(resize).is_some_and(|class| pending.class(status).as_deref() != Some(class))
    }

    /// How long until the change may be sent again, if all of it has failed.
    fn pause_left(&self, resize: &Resize) -> Option<Duration> {
        let halves = [resize.bytes.map(|_| self.size), class_of(resize).map(|_| self.class)];
        let now = Timestamp::now();
        let mut pauses = halves.into_iter().flatten().map(|half| half.pause_left(now));
        pauses.try_fold(Duration::ZERO, |longest, pause| Some(longest.max(pause?)))
    }

    async fn attributes_class(&self, name: &str) -> Result<AttributesClass, Failure> {
        if self.pv.spec.as_ref().is_none_or(|spec| spec.csi.is_none()) {
            return Err(
                Reason::Invalid.because("only a CSI volume can have a VolumeAttributesClass")
            );
        }
        self.runtime.attributes_class(name).await
    }

    /// An error is from a write of ours.
    async fn apply(&mut self, resize: &Resize) -> Result<Answer, Failure> {
        let (runtime, name) = (self.runtime, self.pv.metadata.name.clone().unwrap_or_default());
        let class = class_of(resize);
        let new_size =
            resize.bytes.filter(|bytes| !status::is_growing_to(&self.claim.status, *bytes));
        let new_class = class.filter(|class| !status::is_changing_to(&self.claim.status, class));
        let begun = |status: &mut _| {
            resize.bytes.inspect(|bytes| status::expansion_begun(status, *bytes));
            class.inspect(|class| status::modification_begun(status, class));
        };
        let annotations = if resize.bytes.is_some() {
            json!({keys::NODE_EXPANSION_NOT_REQUIRED: null})
        } else {
            json!({})
        };
        self.write_status(begun, annotations).await?;
        if let Some(size) = new_size.map(quantity::from_bytes) {
            self.announce("Resizing", &format!("Growing volume {name} to {}", size.0));
        }
        if let Some(class) = new_class {
            self.announce("VolumeModify", &format!("Changing volume {name} to class {class}"));
        }

        let uses = [class.map(|_| SecretUse::ControllerModify), Some(SecretUse::ControllerExpand)];
        let uses: Vec<_> = uses.into_iter().flatten().collect();
        let volume =
            match Box::pin(runtime.load_volume(self.pv.clone(), &uses, self.job.callbacks())).await
            {
                Ok(volume) => Box::new(volume),
                Err(failure) => return Ok(Answer::Refused(failure)),
            };
        let resized = match runtime.backend.resize(&volume, resize).await {
            Ok(resized) => resized,
            Err(failure) => return Ok(Answer::Refused(failure)),
        };
        tracing::info!(
            storage = volume.storage_id(),
            bytes = resized.bytes,
            class,
            "changed the volume"
        );
        if let Some(bytes) = resize.bytes {
            if resized.bytes < bytes {
                return Ok(Answer::Refused(Reason::Unknown.because(format!(
                    "the backend left the volume at {} bytes, short of {bytes}",
                    resized.bytes
                ))));
            }
            self.finish_expansion(&resized).await?;
        }
        if let Some(class) = class {
            self.patch_volume(json!({"spec": {"volumeAttributesClassName": class}})).await?;
            self.write_status(|status| status::modification_done(status, class), json!({})).await?;
            self.announce(
                "VolumeModifySuccessful",
                &format!("Volume {name} now has class {class}"),
            );
        }
        Ok(Answer::Done)
    }

    async fn finish_expansion(&mut self, resized: &Resized) -> Result<(), Failure> {
        let size = quantity::from_bytes(resized.bytes);
        self.charge_quota(resized.bytes).await?;
        let mut patch = json!({"spec": {"capacity": {"storage": size}}});
        if resized.needs_node && annotation(&self.pv.metadata, keys::PRE_RESIZE_CAPACITY).is_none()
        {
            let before = quantity::from_bytes(target::capacity(&self.status()));
            patch["metadata"] = json!({"annotations": {keys::PRE_RESIZE_CAPACITY: before}});
        }
        self.patch_volume(patch).await?;
        if resized.needs_node {
            self.write_status(status::expansion_handed_to_node, json!({})).await?;
            self.announce(
                "FileSystemResizeRequired",
                &format!("The volume has {}, and a node must now grow its file system", size.0),
            );
        } else {
            let done = |status: &mut _| status::expansion_done(status, resized.bytes);
            self.write_status(done, json!({keys::NODE_EXPANSION_NOT_REQUIRED: "true"})).await?;
            self.announce("VolumeResizeSuccessful", &format!("The volume now has {}", size.0));
        }
        Ok(())
    }

    async fn fail(
        &mut self,
        resize: &Resize,
        failure: &Failure,
        doubts: Doubts,
        called: Instant,
    ) -> Result<Next, Failure> {
        for operation in [resize.bytes.and(Some(RESIZE)), class_of(resize).and(Some(MODIFY))]
            .into_iter()
            .flatten()
        {
            self.job.report_as(operation, failure);
        }
        let now = Timestamp::now();
        let lag = self.runtime.capabilities.visibility_lag;
        let mut next = failure.next();
        let mut after = |standing: Standing, doubt: Doubt, activity| {
            let begun = status::since(&self.claim.status, activity);
            let settled = standing.after(failure, resize.may_resend, begun, now);
            match doubt.left(failure, called, lag) {
                Some(left) if standing == Standing::MaybeSent && settled != standing => {
                    next = Next::BackoffUpTo(left.max(SHORTEST_LOOK));
                    standing
                }
                _ => settled,
            }
        };
        let size = resize.bytes.map(|_| after(self.size, doubts.size, status::RESIZING));
        let class = class_of(resize).map(|_| after(self.class, doubts.class, status::MODIFYING));
        (self.size, self.class) = (size.unwrap_or(self.size), class.unwrap_or(self.class));
        let failed = |status: &mut _| {
            size.inspect(|size| status::expansion_failed(status, failure, *size));
            class.inspect(|class| status::modification_failed(status, failure, *class));
        };
        self.write_status(failed, json!({})).await?;
        // An occasional look during the pause keeps the event fresh, and notices a repair by hand.
        let pause = self.pause_left(resize).filter(|pause| !pause.is_zero());
        let longest = self.runtime.options.retry_interval_max;
        Ok(pause.map_or(next, |pause| Next::After(pause.min(longest))))
    }

    fn warn_of_modifier_annotations(&self) {
        // The sidecar copies an annotation to the PV once it has applied it.
        let is_unmet = |key: &&String| {
            annotation(&self.claim.metadata, key)
                .is_some_and(|value| Some(value) != annotation(&self.pv.metadata, key))
        };
        for key in self.runtime.capabilities.modifier_annotations.iter().filter(is_unmet) {
            let message = format!(
                "The annotation {key} has no effect; set spec.volumeAttributesClassName to a VolumeAttributesClass instead"
            );
            self.job.announce(Severity::Warning, "VolumeModifyFailed", &message);
        }
    }

    fn status(&self) -> PersistentVolumeClaimStatus {
        self.claim.status.clone()
    }

    fn volume_bytes(&self) -> u64 {
        quantity::storage(self.pv.spec.as_ref().and_then(|spec| spec.capacity.as_ref()))
            .unwrap_or(0)
    }

    fn announce(&self, reason: &str, message: &str) {
        self.job.announce(Severity::Normal, reason, message);
    }
}

fn class_of(resize: &Resize) -> Option<&str> {
    resize.attributes_class.as_ref().map(|class| class.name.as_str())
}
