//! Expansion and modification of bound volumes. A claim that changes both makes one backend call.

mod status;
mod target;

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaimStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use serde_json::{Value, json};

use super::{
    claims::LeanClaim,
    failure::{Failure, Reason},
    leader::Leader,
    queue::{Next, Ticket},
    report::{Attempt, RoleHost},
};
use crate::{
    AttributesClass, Resize, Resized, Role,
    cluster::annotation,
    events::{Severity, Subject},
    keys,
    provisioner::SecretUse,
    quantity,
};
pub use target::Gap;

/// The kubelet and the PV controller write to the same status.
const CONFLICT_RETRIES: usize = 5;

#[derive(Default)]
struct Memory {
    /// The last call for the class is known to have changed nothing.
    class_was_refused: bool,
    /// What the backend last said that it waits for. That is reported once, not at every retry.
    wait: Option<String>,
}

pub async fn reconcile(leader: &Arc<Leader>, ticket: &Ticket) -> Next {
    let mut resizing = match Box::pin(Resizing::read(leader, ticket.name())).await {
        Ok(Some(resizing)) => resizing,
        Ok(None) => return Next::Done,
        Err(failure) => {
            return report(leader, &Subject::volume(ticket.name(), None), "resize", &failure);
        }
    };
    resizing.memory = ticket.recall();
    let next = resizing
        .run()
        .await
        .unwrap_or_else(|failure| report(leader, &resizing.subject, "resize", &failure));
    ticket.remember(resizing.memory);
    next
}

fn report(leader: &Leader, subject: &Subject, operation: &'static str, failure: &Failure) -> Next {
    let event_reasons = match operation {
        "modify" => ["VolumeModifyFailed", "VolumeModifyWaiting"],
        _ => ["VolumeResizeFailed", "VolumeResizeWaiting"],
    };
    leader.report(&Attempt { operation, subject, event_reasons, standard: None }, failure)
}

struct Resizing<'a> {
    leader: &'a Arc<Leader>,
    pv: PersistentVolume,
    /// As last read or written.
    claim: LeanClaim,
    subject: Subject,
    memory: Memory,
}

impl<'a> Resizing<'a> {
    /// A PV of ours and the claim that it points at. The claim's own pointer is the tenant's.
    async fn read(leader: &'a Arc<Leader>, volume: &str) -> Result<Option<Box<Self>>, Failure> {
        let Some(pv) = leader.cluster.get::<PersistentVolume>(None, volume).await? else {
            return Ok(None);
        };
        let reference =
            pv.spec.as_ref().and_then(|spec| spec.claim_ref.clone()).unwrap_or_default();
        let (Some(namespace), Some(name), Some(uid)) =
            (reference.namespace, reference.name, reference.uid)
        else {
            return Ok(None);
        };
        let claim = leader.cluster.get::<LeanClaim>(Some(&namespace), &name).await?;
        let claim = claim.filter(|claim| {
            claim.metadata.uid.as_ref() == Some(&uid) && is_ours(leader, &pv, &claim.metadata)
        });
        let subject = Subject::claim(&namespace, &name, &uid);
        Ok(claim
            .map(|claim| Box::new(Self { leader, pv, claim, subject, memory: Memory::default() })))
    }

    async fn run(&mut self) -> Result<Next, Failure> {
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
        let gap = Gap::of(&self.leader.capabilities, &self.claim.spec, &status);
        let Some(gap) = gap.filter(|gap| Some(&gap.volume) == self.pv.metadata.name.as_ref())
        else {
            return Ok(Next::Done);
        };

        // While it is the node's turn, an occasional look notices if the node gives up.
        let mut next = if gap.is_in_size() { Next::Slow } else { Next::Done };
        let mut resize =
            Resize { bytes: gap.size(&status, self.volume_bytes()), attributes_class: None };
        match gap.class(&status, self.memory.class_was_refused) {
            Some(name) => match self.attributes_class(&name).await {
                Ok(class) => resize.attributes_class = Some(class),
                Err(failure) if failure.reason == Reason::Kubernetes => return Err(failure),
                Err(failure) => {
                    let held_up = |status: &mut _| match failure.reason {
                        Reason::Invalid => status::modification_failed(status, &failure),
                        _ => status::modification_pending(status),
                    };
                    self.write_status(held_up, json!({})).await?;
                    next = report(self.leader, &self.subject, "modify", &failure);
                }
            },
            None if self.leader.capabilities.modification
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

        let mut parts = vec![resize];
        while let Some(part) = parts.pop().filter(|part| *part != Resize::default()) {
            match self.apply(&part).await? {
                Ok(()) => {}
                // Only one half may be at fault, and it must not hold up the other.
                Err(failure)
                    if failure.reason == Reason::Invalid
                        && part.bytes.is_some()
                        && part.attributes_class.is_some() =>
                {
                    parts = vec![
                        Resize { bytes: None, ..part.clone() },
                        Resize { attributes_class: None, ..part },
                    ];
                }
                Err(failure) => next = next.or_sooner(self.fail(&part, &failure).await?),
            }
        }
        Ok(next)
    }

    async fn attributes_class(&self, name: &str) -> Result<AttributesClass, Failure> {
        if self.pv.spec.as_ref().is_none_or(|spec| spec.csi.is_none()) {
            return Err(
                Reason::Invalid.because("only a CSI volume can have a VolumeAttributesClass")
            );
        }
        self.leader.attributes_class(name).await
    }

    /// The outer error is from a write of ours; the inner one belongs in the claim's status.
    async fn apply(&mut self, resize: &Resize) -> Result<Result<(), Failure>, Failure> {
        let (leader, name) = (self.leader, self.pv.metadata.name.clone().unwrap_or_default());
        let class = resize.attributes_class.as_ref().map(|class| class.name.as_str());
        let begun = |status: &mut _| {
            resize.bytes.inspect(|bytes| status::expansion_begun(status, *bytes));
            class.inspect(|class| status::modification_begun(status, class));
        };
        let annotations = if resize.bytes.is_some() {
            json!({keys::NODE_EXPANSION_NOT_REQUIRED: null})
        } else {
            json!({})
        };
        if self.write_status(begun, annotations).await? {
            resize.bytes.inspect(|bytes| {
                self.announce(
                    "Resizing",
                    &format!("Growing volume {name} to {}", quantity::from_bytes(*bytes).0),
                )
            });
            class.inspect(|class| {
                self.announce("VolumeModify", &format!("Changing volume {name} to class {class}"))
            });
        }

        let uses = [class.map(|_| SecretUse::ControllerModify), Some(SecretUse::ControllerExpand)];
        let host =
            RoleHost { leader: leader.clone(), role: Role::Resize, subject: self.subject.clone() };
        let uses: Vec<_> = uses.into_iter().flatten().collect();
        let volume = match Box::pin(leader.hand_over(self.pv.clone(), &uses, host)).await {
            Ok(volume) => Box::new(volume),
            Err(failure) => return Ok(Err(failure)),
        };
        self.memory.class_was_refused &= class.is_none();
        let resized = match leader.backend.resize(&volume, resize).await {
            Ok(resized) => resized,
            Err(failure) => return Ok(Err(failure)),
        };
        if let Some(bytes) = resize.bytes {
            if resized.bytes < bytes {
                return Ok(Err(Reason::Unknown.because(format!(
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
        self.memory.wait = None;
        Ok(Ok(()))
    }

    async fn finish_expansion(&mut self, resized: &Resized) -> Result<(), Failure> {
        let size = quantity::from_bytes(resized.bytes);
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

    async fn fail(&mut self, resize: &Resize, failure: &Failure) -> Result<Next, Failure> {
        let (has_size, has_class) = (resize.bytes.is_some(), resize.attributes_class.is_some());
        self.memory.class_was_refused |= has_class && !failure.reason.may_have_made_something();
        let wait = (failure.reason == Reason::Waiting).then(|| failure.message.clone());
        if wait.is_none() || wait != self.memory.wait {
            for operation in
                [has_size.then_some("resize"), has_class.then_some("modify")].into_iter().flatten()
            {
                report(self.leader, &self.subject, operation, failure);
            }
        }
        self.memory.wait = wait;
        let failed = |status: &mut _| {
            resize.bytes.inspect(|_| status::expansion_failed(status, failure));
            resize
                .attributes_class
                .as_ref()
                .inspect(|_| status::modification_failed(status, failure));
        };
        self.write_status(failed, json!({})).await?;
        Ok(failure.next())
    }

    /// Applies a change to the claim's current status, and says whether it made any difference.
    async fn write_status(
        &mut self,
        change: impl Fn(&mut PersistentVolumeClaimStatus),
        annotations: Value,
    ) -> Result<bool, Failure> {
        let cluster = &self.leader.cluster;
        let mut retries = 0..CONFLICT_RETRIES;
        loop {
            let (before, mut after) = (self.status(), self.status());
            change(&mut after);
            if after == before {
                return Ok(false);
            }
            let metadata = &self.claim.metadata;
            let patch = json!({
                "metadata": {"resourceVersion": metadata.resource_version, "annotations": annotations},
                "status": merge_patch(json!(before), json!(after)),
            });
            let conflict = match cluster.merge_status(metadata, patch).await {
                Ok(claim) => {
                    self.claim = claim;
                    return Ok(true);
                }
                Err(error) if error.is_conflict() && retries.next().is_some() => error,
                Err(error) => return Err(error.into()),
            };
            let claim = cluster
                .get::<LeanClaim>(
                    metadata.namespace.as_deref(),
                    metadata.name.as_deref().unwrap_or_default(),
                )
                .await?;
            self.claim =
                claim.filter(|claim| claim.metadata.uid == metadata.uid).ok_or(conflict)?;
        }
    }

    async fn patch_volume(&mut self, mut patch: Value) -> Result<(), Failure> {
        patch["metadata"]["uid"] = json!(self.pv.metadata.uid);
        self.pv = self.leader.cluster.merge(&self.pv.metadata, patch).await?;
        Ok(())
    }

    fn warn_of_modifier_annotations(&self) {
        // The sidecar copies an annotation to the PV once it has applied it.
        let is_unmet = |key: &&String| {
            annotation(&self.claim.metadata, key)
                .is_some_and(|value| Some(value) != annotation(&self.pv.metadata, key))
        };
        for key in self.leader.capabilities.modifier_annotations.iter().filter(is_unmet) {
            let message = format!(
                "The annotation {key} has no effect; set spec.volumeAttributesClassName to a VolumeAttributesClass instead"
            );
            self.leader.announce(&self.subject, Severity::Warning, "VolumeModifyFailed", &message);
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
        self.leader.announce(&self.subject, Severity::Normal, reason, message);
    }
}

fn is_ours(leader: &Leader, pv: &PersistentVolume, claim: &ObjectMeta) -> bool {
    let identity = &leader.identity;
    let provisioner = annotation(&pv.metadata, keys::PROVISIONED_BY);
    match (pv.spec.as_ref().and_then(|spec| spec.csi.as_ref()), provisioner) {
        (Some(csi), _) if identity.csi_driver.is_some() || provisioner.is_none() => {
            identity.drives(&csi.driver)
        }
        (_, Some(provisioner)) => {
            identity.answers_to(provisioner)
                || annotation(&pv.metadata, keys::MIGRATED_TO) == Some(identity.driver())
        }
        // Nothing but its claim routes a static in-tree PV to its CSI driver.
        (_, None) => {
            identity.csi_driver.is_some()
                && annotation(claim, keys::STORAGE_RESIZER) == Some(identity.driver())
        }
    }
}

/// The JSON merge patch that turns one value into another.
fn merge_patch(before: Value, after: Value) -> Value {
    let (Value::Object(mut before), Value::Object(after)) = (before, after.clone()) else {
        return after;
    };
    let changed = after.into_iter().filter_map(|(key, new)| {
        let old = before.remove(&key).unwrap_or_default();
        (old != new).then(|| (key, merge_patch(old, new)))
    });
    let mut patch: serde_json::Map<_, _> = changed.collect();
    patch.extend(before.into_iter().map(|(key, _)| (key, Value::Null)));
    patch.into()
}
