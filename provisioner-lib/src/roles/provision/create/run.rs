//! What one run knows of its claim, and how it reports on it.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::api::Patch;
use serde_json::json;
use tokio::time::Instant;

use super::{
    callbacks::{ClaimCallbacks, Errand, backend_request},
    life::{Life, Rules},
};
use crate::{
    Class, ReclaimPolicy, Secret,
    cluster::{Lean, annotation, unless_gone},
    journal::Open,
    keys,
    provisioner::{Intent, Places, SecretUse},
    queue::Next,
    roles::provision::{claim::Demand, data_source::Source, handles::Handles},
    runtime::{Dependency, Failure, Job, Operation, Reason, Runtime},
};

pub(crate) const PROVISION: &Operation = &Operation {
    can_reschedule: true,
    ..Operation::new("provision", "ProvisioningFailed", "ProvisioningWaiting")
};
/// Beyond this a claim is not given a fresh start: it would run up a bill without end.
const MAX_UNRESOLVED: usize = 3;

pub(crate) struct Provisioning<'a> {
    pub handles: &'a Arc<Handles>,
    pub runtime: &'a Runtime,
    pub job: &'a Job,
    pub volume: &'a Arc<str>,
    /// Of the next request.
    pub generation: &'a mut u32,
    /// The same.
    pub skipped: &'a mut u32,
    pub started: Instant,
    pub handed_off: Option<Timestamp>,
    /// The metrics' labels. They stay empty until the class is known to be ours, since a tenant
    /// can write any name.
    pub class: String,
    pub source_kind: &'static str,
    /// The selected node, if the scheduler would choose another.
    pub replaceable_node: Option<String>,
}

impl Provisioning<'_> {
    pub(crate) fn rules(&self, request: &Intent) -> Rules {
        let able = &self.runtime.capabilities;
        Rules {
            class_deletes: request.class.reclaim_policy == ReclaimPolicy::Delete,
            is_gated: able.gated_cleanup,
            visibility_lag: able.visibility_lag,
        }
    }

    /// Asks the backend's veto.
    pub(crate) async fn is_served(
        &self,
        entry: &Open,
        life: Life,
        secret: Option<Secret>,
    ) -> Result<bool, Failure> {
        let node = entry.request.node.as_ref();
        if node.is_some_and(|node| self.runtime.identity.is_other_node(&node.name)) {
            return Ok(false);
        }
        let callbacks = ClaimCallbacks {
            handles: self.handles.clone(),
            request: entry.request.clone(),
            address: None,
            life,
            secret,
            places: Places::default(),
            notes: Arc::default(),
            errand: Errand::Ask,
        };
        self.runtime.backend.should_provision(&backend_request(Arc::new(callbacks), entry)).await
    }

    pub(crate) async fn new_request(&mut self) -> Result<Option<Arc<Intent>>, Failure> {
        let (handles, volume) = (self.handles, &**self.volume);
        let cached = handles.summaries.claims.get(volume);
        let cached = cached.filter(|claim| {
            claim.demand.is_some() && self.runtime.stores.volumes.get(volume).is_none()
        });
        let Some(cached) = cached else { return Ok(None) };
        if let Some(node) = cached.demand.as_ref().and_then(|demand| demand.node.as_ref()) {
            self.leave_to_own_instance(node)?;
        }
        self.job.depend_on(Dependency::Metadata);
        let Some((claim, demand)) = self.live_claim(&cached.namespace, &cached.name).await? else {
            return Ok(None);
        };
        let mut request = self.plan(&claim, &demand).await?;
        let unresolved = handles.journal.unresolved_entries(volume).into_iter();
        let unresolved = unresolved.filter_map(|(_, entry)| entry.request);
        let spent: Vec<u32> =
            unresolved.map(|request| request.generation.saturating_add(1)).collect();
        if spent.len() >= MAX_UNRESOLVED {
            let problem = format!(
                "{MAX_UNRESOLVED} attempts have each left storage that is unresolved; see the VolumeUnresolved events"
            );
            return Err(Reason::Blocked.because(problem));
        }
        request.generation = spent.into_iter().fold(*self.generation, u32::max);
        Ok(Some(Arc::new(request)))
    }

    /// Spares a read of each claim by every node. One whose node has gone is anybody's to reschedule.
    fn leave_to_own_instance(&self, node: &str) -> Result<(), Failure> {
        if self.runtime.identity.is_other_node(node) {
            self.job.depend_on(Dependency::Node(node.into()));
            if self.runtime.stores.nodes.get(node).is_some() {
                return Err(Reason::NotMine.because(format!("it is for the instance on {node}")));
            }
        }
        Ok(())
    }

    /// The claim, if a live read shows that it wants a volume from us. A stale cache could have
    /// us adopt storage that has since been used and retained.
    pub(crate) async fn live_claim(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<(PersistentVolumeClaim, Demand)>, Failure> {
        let claim = self.handles.live_claims.get(namespace, name).await?;
        Ok(claim.and_then(|Lean { metadata, spec, .. }| {
            let is_same = keys::volume_name(metadata.uid.as_ref()?) == **self.volume;
            let demand =
                Demand::of(&self.runtime.identity, &metadata, &spec).filter(|_| is_same)?;
            Some((PersistentVolumeClaim { metadata, spec: Some(spec), status: None }, demand))
        }))
    }

    pub(crate) fn describe(&mut self, class: &Class, node: Option<&str>, source: Option<&Source>) {
        self.class.clone_from(&class.name);
        self.source_kind = source.map_or("", |source| source.kind.as_str());
        self.replaceable_node = node.filter(|_| class.waits_for_consumer).map(Into::into);
    }

    pub(crate) async fn secret(&self, request: &Intent) -> Result<Option<Secret>, Failure> {
        self.runtime.secret(request.csi.secrets.get(&SecretUse::Provisioner)).await
    }

    pub(crate) async fn report(&self, mut failure: Failure) -> Next {
        if let (Reason::Reschedule, Some(node)) = (failure.reason, &self.replaceable_node) {
            match Box::pin(self.deselect(node)).await {
                Ok(()) => failure.message += "; the scheduler will choose a node again",
                Err(trouble) => {
                    failure =
                        trouble.reason.because(format!("{}; {}", failure.message, trouble.message))
                }
            }
        }
        self.report_now(&failure)
    }

    pub(crate) fn report_now(&self, failure: &Failure) -> Next {
        if failure.is_counted() {
            let failed = &self.runtime.reporter.metrics.provision.failed;
            failed.with_label_values(&[&self.class, self.source_kind]).inc();
        }
        self.job.report_as(PROVISION, failure)
    }

    /// Removes the selected node, unless the claim has moved on by itself.
    async fn deselect(&self, node: &str) -> Result<(), Failure> {
        let Some(cached) = self.handles.summaries.claims.get(self.volume) else { return Ok(()) };
        let claim = self
            .live_claim(&cached.namespace, &cached.name)
            .await?
            .map(|(claim, _)| claim.metadata);
        let is_on_node = |claim: &ObjectMeta| annotation(claim, keys::SELECTED_NODE) == Some(node);
        let Some(claim) = claim.filter(is_on_node) else { return Ok(()) };
        let patch = json!({"metadata": {"resourceVersion": claim.resource_version, "annotations": {keys::SELECTED_NODE: null}}});
        unless_gone(
            self.runtime.cluster.patch::<PersistentVolumeClaim>(&claim, Patch::Merge(patch)).await,
        )?;
        Ok(())
    }
}
