//! Provisioning: from a claim's hand-off until its PV exists, or nothing of it does.
//!
//! A run either [begins](Provisioning::begin) a request, or [resumes](Provisioning::resume) the
//! one in the journal. A request ends in one of three ways: with a PV ([`attempt`]), with its
//! storage removed, or unresolved (both in [`cleanup`]).

mod attempt;
mod cleanup;
mod host;
mod plan;
mod pv;
mod summary;
mod topology;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::{
    failure::{Failure, Reason},
    journal::{Address, Open, Record},
    leader::Leader,
    queue::{Cause, Lane, Next, Ticket},
    report::Attempt,
    sources::Source,
};
use crate::{
    Checkpoint, Class, ProvisionRequest, Secret,
    cluster::{Lean, annotation, unless_gone},
    events::Subject,
    keys,
    provisioner::{Intent, SecretUse},
};
use host::ClaimHost;
use summary::Demand;
pub use summary::{ClaimSummary, LeanClaim};
pub use topology::Labels;

/// Beyond this a claim is not given a fresh start: it would run up a bill without end.
const MAX_UNRESOLVED: usize = 3;

/// What this term knows of a claim beyond the journal.
#[derive(Default)]
struct Memory {
    /// Of the next request.
    generation: u32,
    /// Set once the open entry is known never to have had a PV: we wrote it, or have since seen
    /// its claim unbound.
    is_own: bool,
    /// When the last call ended that may have made something.
    last_send: Option<Instant>,
    has_failed: bool,
    /// The PV for storage that the backend has returned, until it is saved.
    unsaved: Option<Box<PersistentVolume>>,
    /// Whether a create of that PV may have reached the API server.
    may_be_saved: bool,
    /// Whether that PV's name was taken by one with other storage.
    is_duplicate: bool,
    cleanup_failures: u32,
}

struct Provisioning<'a> {
    leader: &'a Arc<Leader>,
    ticket: &'a Ticket,
    memory: Memory,
    started: Instant,
    subject: Subject,
    handed_off: Option<Timestamp>,
    /// The metrics' labels. They stay empty until the class is known to be ours, since a tenant
    /// can write any name.
    class: String,
    source_kind: &'static str,
    /// The selected node, if the scheduler would choose another.
    replaceable_node: Option<String>,
}

pub async fn reconcile(leader: &Arc<Leader>, ticket: &Ticket) -> Next {
    let entry = leader.journal.open_entry(ticket.name());
    let claim = leader.caches.claims.get(ticket.name()).filter(|claim| claim.demand.is_some());
    let subject = match (&entry, &claim) {
        (Some((_, entry)), _) => entry.request.claim.subject(),
        (None, Some(claim)) => claim.subject(),
        (None, None) => return Next::Done,
    };
    let mut run = Provisioning {
        leader,
        ticket,
        memory: ticket.recall(),
        started: Instant::now(),
        subject,
        handed_off: claim.map(|claim| claim.handed_off),
        class: String::new(),
        source_kind: "",
        replaceable_node: None,
    };
    let outcome = match entry {
        Some((address, entry)) => Box::pin(run.resume(&address, entry)).await,
        None => run.begin().await,
    };
    let next = match outcome {
        Ok(next) => next,
        Err(failure) => run.report(failure).await,
    };
    if leader.journal.open_entry(ticket.name()).is_some() {
        ticket.ignore(&Cause::ClaimMetadata(ticket.name().into()));
    }
    ticket.remember(run.memory);
    next
}

impl Provisioning<'_> {
    /// Plans a request, journals it and makes the first attempt.
    async fn begin(&mut self) -> Result<Next, Failure> {
        let Some(request) = Box::pin(self.new_request()).await? else { return Ok(Next::Done) };
        let secret = self.secret(&request).await?;
        let entry = Open {
            created: Timestamp::now(),
            era: self.leader.term.era().into(),
            abandoning: false,
            request,
            checkpoint: Checkpoint::default(),
        };
        let question = self.backend_request(self.host(None, &entry), &entry, secret.clone());
        if !self.leader.backend.should_provision(&question).await? {
            return Err(Reason::NotMine.because("the backend declines the claim"));
        }
        let (address, commit) = self
            .leader
            .journal
            .add(Record::Open(entry.clone()))
            .map_err(|error| Reason::Invalid.because(error))?;
        self.memory.is_own = true;
        commit
            .durable_reporting(|error| {
                _ = self.report_now(&Reason::Journal.because(format!("journal: {error}")))
            })
            .await;
        self.attempt(&address, entry, secret).await
    }

    async fn new_request(&mut self) -> Result<Option<Arc<Intent>>, Failure> {
        let (leader, volume) = (self.leader, self.ticket.name());
        let cached = leader
            .caches
            .claims
            .get(volume)
            .filter(|_| leader.caches.volumes.get(volume).is_none());
        let Some(cached) = cached else { return Ok(None) };
        self.ticket.depend_on(Cause::ClaimMetadata(volume.into()));
        let Some((claim, demand)) = self.live_claim(&cached.namespace, &cached.name).await? else {
            return Ok(None);
        };
        let mut request = self.plan(&claim, &demand).await?;
        let unresolved =
            leader.journal.entries(volume).into_iter().filter_map(|(_, record)| match record {
                Record::Unresolved(entry) => entry.request,
                Record::Open(_) => None,
            });
        let spent: Vec<u32> =
            unresolved.map(|request| request.generation.saturating_add(1)).collect();
        if spent.len() >= MAX_UNRESOLVED {
            let problem = format!(
                "{MAX_UNRESOLVED} attempts have each left storage that is unresolved; see the VolumeUnresolved events"
            );
            return Err(Reason::Blocked.because(problem));
        }
        request.generation = spent.into_iter().fold(self.memory.generation, u32::max);
        Ok(Some(Arc::new(request)))
    }

    /// Carries on with a request that is in the journal.
    async fn resume(&mut self, address: &Address, entry: Open) -> Result<Next, Failure> {
        let (leader, request) = (self.leader, entry.request.clone());
        self.describe(
            &request.class,
            request.node.as_ref().map(|node| &*node.name),
            Source::of(&request).as_ref(),
        );
        if !self.memory.is_own {
            // The former leader may have been calling until we took over.
            self.memory.last_send = Some(leader.term.began());
        }
        if let Some(pv) = leader.cluster.get(None, self.ticket.name()).await? {
            return self.meet_pv(address, entry, &pv).await;
        }
        if self.memory.may_be_saved && !entry.abandoning {
            return self.save(address, entry).await;
        }
        let demand = self
            .live_claim(&request.claim.namespace, &request.claim.name)
            .await?
            .map(|(_, demand)| demand);
        if demand.is_some() && !self.memory.is_own {
            if entry.era != leader.term.era() {
                leader
                    .journal
                    .amend(address, |entry| entry.era = leader.term.era().into())
                    .durable()
                    .await;
            }
            self.memory.is_own = true;
        }
        if entry.abandoning || !self.is_still_wanted(&request, demand).await? {
            return match self.clean_up(address, entry).await {
                Some(next) => Ok(next),
                None => Box::pin(self.begin()).await,
            };
        }
        if self.memory.unsaved.is_some() {
            return self.save(address, entry).await;
        }
        let secret = self.secret(&request).await.inspect_err(|_| self.memory.has_failed = true)?;
        self.attempt(address, entry, secret).await
    }

    async fn is_still_wanted(
        &self,
        request: &Intent,
        demand: Option<Demand>,
    ) -> Result<bool, Failure> {
        if !demand.is_some_and(|demand| demand.is_met_by(request)) {
            return Ok(false);
        }
        if let Some(node) = &request.node
            && self.node_labels(&node.name).await?.is_none()
        {
            return Ok(false);
        }
        // A request that works is finished as it began. One that fails gives way to a new class.
        self.ticket.depend_on(Cause::Class(request.class.name.clone()));
        let class = self.leader.caches.classes.get(&request.class.name);
        let is_replaced =
            class.is_some_and(|class| !class.is_some_and(|class| class.is_like(&request.class)));
        Ok(!(self.memory.has_failed && is_replaced))
    }

    /// The claim, if a live read shows that it wants a volume from us. A stale cache could have
    /// us adopt storage that has since been used and retained.
    async fn live_claim(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<(PersistentVolumeClaim, Demand)>, Failure> {
        let claim: Option<Lean<PersistentVolumeClaim, _>> =
            self.leader.cluster.get(Some(namespace), name).await?;
        Ok(claim.and_then(|Lean { metadata, spec, .. }| {
            let is_same = keys::volume_name(metadata.uid.as_ref()?) == self.ticket.name();
            let demand = Demand::of(&self.leader.identity, &metadata, &spec).filter(|_| is_same)?;
            Some((PersistentVolumeClaim { metadata, spec: Some(spec), status: None }, demand))
        }))
    }

    /// Ends the open entry in memory, once the journal has let go of it.
    fn closed(&mut self, request: &Intent, is_spent: bool) {
        let (leader, volume) = (self.leader, self.ticket.name());
        self.memory = Memory {
            generation: request.generation.saturating_add(is_spent.into()),
            ..Memory::default()
        };
        leader.wake(Lane::Volumes, volume);
        Source::of(request).inspect(|source| leader.wake(Lane::Sources, &source.to_string()));
        if leader.journal.open_entry(volume).is_some() {
            leader.wake(Lane::Claims, volume);
        }
    }

    fn describe(&mut self, class: &Class, node: Option<&str>, source: Option<&Source>) {
        self.class.clone_from(&class.name);
        self.source_kind = source.map_or("", |source| source.kind.as_str());
        self.replaceable_node = node.filter(|_| class.waits_for_consumer).map(Into::into);
    }

    async fn secret(&self, request: &Intent) -> Result<Option<Secret>, Failure> {
        self.leader.secret(request.csi.secrets.get(&SecretUse::Provisioner)).await
    }

    fn host(&self, address: Option<&Address>, entry: &Open) -> Arc<ClaimHost> {
        Arc::new(ClaimHost {
            leader: self.leader.clone(),
            request: entry.request.clone(),
            subject: self.subject.clone(),
            address: address.cloned(),
            woken: (!entry.abandoning).then(|| self.ticket.woken()),
            has_saved: false.into(),
        })
    }

    fn backend_request(
        &self,
        host: Arc<ClaimHost>,
        entry: &Open,
        secret: Option<Secret>,
    ) -> ProvisionRequest {
        ProvisionRequest {
            intent: entry.request.clone(),
            created: entry.created.into(),
            is_replay: self.memory.last_send.is_some(),
            secret,
            checkpoint: Mutex::new(entry.checkpoint.clone()),
            host,
        }
    }

    async fn report(&self, mut failure: Failure) -> Next {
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

    fn report_now(&self, failure: &Failure) -> Next {
        let attempt = Attempt {
            operation: "provision",
            subject: &self.subject,
            event_reasons: ["ProvisioningFailed", "ProvisioningWaiting"],
            standard: Some((&self.leader.metrics.provision, &[&self.class, self.source_kind])),
        };
        self.leader.report(&attempt, failure)
    }

    /// Removes the selected node, unless the claim has moved on by itself.
    async fn deselect(&self, node: &str) -> Result<(), Failure> {
        let Some(cached) = self.leader.caches.claims.get(self.ticket.name()) else { return Ok(()) };
        let claim = self
            .live_claim(&cached.namespace, &cached.name)
            .await?
            .map(|(claim, _)| claim.metadata);
        let is_on_node = |claim: &ObjectMeta| annotation(claim, keys::SELECTED_NODE) == Some(node);
        let Some(claim) = claim.filter(is_on_node) else { return Ok(()) };
        let patch = json!({"metadata": {"resourceVersion": claim.resource_version, "annotations": {keys::SELECTED_NODE: null}}});
        unless_gone(
            self.leader.cluster.patch::<PersistentVolumeClaim>(&claim, Patch::Merge(patch)).await,
        )?;
        Ok(())
    }
}
