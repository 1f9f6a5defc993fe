//! A content of either kind, and what its state calls for.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::SecretReference, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{
    kind::Kind,
    wire::{ContentObject, Spec, Status},
};
use crate::{
    Place,
    cluster::{Subject, annotation, has_finalizer},
    keys,
    provisioner::SnapshotNames,
};

/// The snapshot-controller puts it on the content that it makes for each member of a group.
const GROUP_HANDLE: &str = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Take,
    /// Until it is ready.
    Follow,
    /// It was deleted alone, and must say what it waits for.
    Linger,
    Remove,
}

#[derive(Clone, Debug)]
pub(crate) struct Content {
    pub kind: Kind,
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

impl Content {
    pub(crate) fn new<K>(kind: Kind, object: ContentObject<K>) -> Self {
        Self { kind, metadata: object.metadata, spec: object.spec, status: object.status }
    }

    pub(crate) fn step(&self) -> Option<Step> {
        let is_held =
            self.is_terminating() && has_finalizer(&self.metadata, &self.kind.finalizer());
        if self.is_released() {
            is_held.then_some(Step::Remove)
        } else {
            self.step_to_ready().or(is_held.then_some(Step::Linger))
        }
    }

    fn step_to_ready(&self) -> Option<Step> {
        if self.is_imported() {
            (!self.status.ready_to_use).then_some(Step::Follow)
        } else if self.is_member() {
            None
        } else if self.recorded().is_empty() {
            (!self.status.ready_to_use).then_some(Step::Take)
        } else {
            (!self.status.ready_to_use || self.is_being_created()).then_some(Step::Follow)
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn volume_ids(&self) -> Vec<&str> {
        let source = &self.spec.source;
        given(source.volume_handle.iter().chain(&source.volume_handles))
    }

    /// The snapshots that its status names.
    pub(crate) fn recorded(&self) -> Vec<&str> {
        let members = self.status.volume_snapshot_info_list.iter();
        given(self.status.snapshot_handle.iter().chain(members.flat_map(|it| &it.snapshot_handle)))
    }

    /// The snapshots that it stands for. A backup tool may delete a content that it has imported
    /// before that has a status.
    pub(crate) fn snapshot_ids(&self) -> Vec<&str> {
        let source = &self.spec.source;
        let members = &source.group_snapshot_handles.volume_snapshot_handles;
        let imported = given(source.snapshot_handle.iter().chain(members));
        if imported.is_empty() { self.recorded() } else { imported }
    }

    /// Pre-provisioned, as Kubernetes says.
    pub(crate) fn is_imported(&self) -> bool {
        self.volume_ids().is_empty()
    }

    /// The handle of the group that it is, or is a member of. Backup tools copy annotations to
    /// contents that they import, where they mean nothing.
    pub(crate) fn group(&self) -> Option<&str> {
        let noted = annotation(&self.metadata, GROUP_HANDLE).filter(|_| !self.is_imported());
        let handles = &self.spec.source.group_snapshot_handles;
        let stated =
            [&self.status.volume_group_snapshot_handle, &handles.volume_group_snapshot_handle];
        given(stated.into_iter().flatten()).first().copied().or(noted)
    }

    /// A member's snapshot is taken and deleted with its group.
    pub(crate) fn is_member(&self) -> bool {
        !self.kind.is_group() && self.group().is_some()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the snapshot-controller has seen its snapshot being deleted.
    pub(crate) fn is_disowned(&self) -> bool {
        annotation(&self.metadata, &self.kind.being_deleted()).is_some()
    }

    /// A bound content that was deleted alone waits for its snapshot, so that deleting a copied
    /// manifest destroys nothing.
    pub(crate) fn is_released(&self) -> bool {
        let is_unbound =
            self.owner_uid().is_none() && (self.is_imported() || self.place().is_some());
        self.is_terminating() && (is_unbound || self.is_disowned())
    }

    /// Where its snapshots are, if we have taken or finished them.
    pub(crate) fn place(&self) -> Option<Place> {
        Place::stamped(&self.metadata, self.metadata.uid.as_deref())
    }

    pub(crate) fn deletes(&self) -> bool {
        self.spec.deletion_policy == "Delete"
    }

    pub(crate) fn is_being_created(&self) -> bool {
        annotation(&self.metadata, &self.kind.being_created()).is_some()
    }

    pub(crate) fn is_unsettled(&self) -> bool {
        annotation(&self.metadata, keys::UNSETTLED).is_some()
    }

    pub(crate) fn is_marked(&self) -> bool {
        self.is_being_created() || self.is_unsettled()
    }

    /// Whether a call may have made something for it. The stock sidecar leaves only an error to show
    /// that, whereas we take our marks off only if every call was refused.
    pub(crate) fn may_have_begun(&self) -> bool {
        self.is_marked() || self.status.error.is_some() && self.place().is_none()
    }

    /// Whether calls may have made more than what it has recorded.
    pub(crate) fn may_have_twins(&self) -> bool {
        self.is_unsettled()
            && !(self.is_imported() || self.is_member() || self.is_being_created())
            && !self.recorded().is_empty()
    }

    /// Whether it was cut so lately that look-ups may miss it.
    pub(crate) fn is_younger_than(&self, lag: Duration) -> bool {
        let age = self.status.cut().map(|cut| Timestamp::now().duration_since(cut));
        !self.is_imported() && age.is_some_and(|age| age.unsigned_abs() < lag)
    }

    /// The name by which the backend knows the request, as the stock sidecar forms it.
    pub(crate) fn request_name(&self) -> String {
        let uid = self.owner_uid().or(self.metadata.uid.as_deref()).unwrap_or_default();
        format!("{}snapshot-{uid}", self.kind.prefix())
    }

    pub(crate) fn names(&self) -> SnapshotNames<'_> {
        let owner = &self.spec.owner;
        let [namespace, name] =
            [&owner.namespace, &owner.name].map(|it| it.as_deref().unwrap_or_default());
        SnapshotNames { content: self.name(), namespace, name }
    }

    pub(crate) fn owner_uid(&self) -> Option<&str> {
        self.spec.owner.uid.as_deref().filter(|uid| !uid.is_empty())
    }

    pub(crate) fn secret(&self) -> Option<SecretReference> {
        let [name, namespace] = ["deletion-secret-name", "deletion-secret-namespace"]
            .map(|key| annotation(&self.metadata, &self.kind.key(key)).map(Into::into));
        name.is_some().then_some(SecretReference { name, namespace })
    }

    /// Tenants cannot see a content, so its events go to their snapshot too.
    pub(crate) fn subject(&self) -> Subject {
        let (version, names) = (self.kind.api_version(), self.names());
        let owner = self.owner_uid().map(|uid| {
            Subject::new(version, self.kind.owner(), Some(names.namespace), names.name, Some(uid))
        });
        Subject::new(version, self.kind.content(), None, self.name(), self.metadata.uid.as_deref())
            .and(owner)
    }
}

fn given<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    texts.map(String::as_str).filter(|text| !text.is_empty()).collect()
}
