//! Where a test begins.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolume;

use super::{
    recorder::{Event, Recorder},
    request::{self, RequestBuilder},
    snapshot::SnapshotBuilder,
    volume::VolumeBuilder,
};
use crate::{
    Capabilities, Checkpoint, Place, ProvisionRequest, Provisioner, Volume,
    roles::provision::build_pv,
};

/// Makes requests for one backend, and records what it does with them.
pub struct Harness {
    able: Capabilities,
    recorder: Arc<Recorder>,
}

impl Harness {
    /// Reads the backend's capabilities.
    pub fn new(backend: &impl Provisioner) -> Self {
        Self { able: backend.capabilities(), recorder: Arc::default() }
    }

    /// Begins a request for a new claim of this name: 1Gi and `ReadWriteOnce`, in the namespace
    /// `default`, of a class with the policy Delete. Each has a UID of its own.
    pub fn request(&self, claim: &str) -> RequestBuilder {
        RequestBuilder::new(self.able.clone(), self.recorder.clone(), claim)
    }

    /// The request as the next call gets it, with its checkpoint as last saved.
    pub fn replay(&self, request: &ProvisionRequest) -> ProvisionRequest {
        let callbacks = request.callbacks.clone();
        ProvisionRequest { callbacks, ..request::again(request, &self.recorder) }
    }

    /// The request as the next leader gets it, who knows nothing that was vouched for. To
    /// [`may_remove`](ProvisionRequest::may_remove), its claim has been deleted.
    pub fn after_crash(&self, request: &ProvisionRequest) -> ProvisionRequest {
        self.recorder.vouched.lock().remove(request.volume_name());
        request::again(request, &self.recorder)
    }

    /// Begins an existing volume, to delete, attach, resize or refresh.
    pub fn volume(&self, pv: PersistentVolume) -> VolumeBuilder {
        VolumeBuilder::new(self.able.clone(), self.recorder.clone(), pv)
    }

    /// The same for what `provision` has returned, with the PV that the controller would write, and
    /// the request's class and secret.
    pub fn volume_of(&self, request: &ProvisionRequest, mut volume: Volume) -> VolumeBuilder {
        request::own_node(&self.able, request.node()).inspect(|node| node.confine(&mut volume));
        let pv = build_pv(&request.intent, volume, Place::default(), &self.able, "test");
        let volume = self.volume(pv).class(request.class().clone());
        request.secret().iter().fold(volume, |volume, secret| volume.secret(secret.expose()))
    }

    /// Begins a request for a snapshot of the volume with this handle. Each has a name of its own.
    pub fn snapshot(&self, volume_id: &str) -> SnapshotBuilder {
        SnapshotBuilder::new(self.able.clone(), self.recorder.clone(), volume_id)
    }

    /// From now on, a PV holds this storage.
    pub fn hold(&self, storage_id: impl Into<String>) {
        self.recorder.held.lock().insert(storage_id.into());
    }

    /// From now on, `confirm` fails and [`withdrawn`](ProvisionRequest::withdrawn) completes.
    pub fn withdraw(&self) {
        self.recorder.withdrawal.cancel();
    }

    /// The events so far, oldest first.
    pub fn events(&self) -> Vec<Event> {
        self.recorder.events.lock().clone()
    }

    /// Each checkpoint that was saved, oldest first.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        self.recorder.checkpoints.lock().clone()
    }

    /// The storage that was [left unresolved](ProvisionRequest::leave_unresolved).
    pub fn unresolved(&self) -> Vec<String> {
        self.recorder.unresolved.lock().clone()
    }
}
