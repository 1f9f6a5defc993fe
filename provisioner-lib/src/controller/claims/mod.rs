//! Provisioning: from a claim's hand-off until its PV exists, or nothing of it does.
//!
//! A run carries on with the claim's open journal entry, if it has one, and otherwise plans a
//! request and journals it. From there [`life`] decides each step, and [`driver`] takes it.

mod attempt;
mod cleanup;
mod driver;
mod facts;
mod host;
mod life;
#[cfg(test)]
mod model;
mod plan;
mod pv;
mod summary;
mod topology;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::{
    failure::{Failure, Reason},
    journal::{Address, Open, Record},
    leader::Leader,
    queue::{Cause, Next, Ticket},
    report::Attempt,
    sources::Source,
};
use crate::{
    Checkpoint, Class, ProvisionRequest, ReclaimPolicy, Secret,
    cluster::{Lean, annotation, unless_gone},
    events::Subject,
    keys,
    provisioner::{Intent, Places, SecretUse},
};
use driver::{Driver, Ending, Work};
use host::{ClaimHost, Errand};
use life::{Life, Removal, Rules};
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
    work: Option<Box<Work>>,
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
    let entries = leader.journal.open_entries(ticket.name());
    let claim = leader.caches.claims.get(ticket.name()).filter(|claim| claim.demand.is_some());
    let subject = match (entries.first(), &claim) {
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
    let next = run.carry_on(entries).await;
    if run.memory.work.is_some() {
        ticket.ignore(&Cause::ClaimMetadata(ticket.name().into()));
    }
    ticket.remember(run.memory);
    next
}

impl Provisioning<'_> {
    async fn carry_on(&mut self, mut entries: Vec<(Address, Open)>) -> Next {
        let mut own = self.memory.work.take();
        entries
            .sort_by_key(|(address, _)| own.as_ref().is_none_or(|work| work.address != *address));
        let (mut settled, mut idle) = (None, Next::Done);
        for (address, entry) in entries {
            let work = own.take().filter(|work| work.address == address);
            let work = work.unwrap_or_else(|| self.inherit(address, &entry));
            match Box::pin(Driver::resume(self, work, entry).run()).await {
                Ending::Open(next) => return next,
                Ending::Closed(next) => settled = next.or(settled),
                Ending::Declined => idle = Next::Slow,
            }
        }
        let next = match settled {
            Some(next) => next,
            None => match self.begin().await {
                Ok(next) => next,
                Err(failure) => self.report(failure).await,
            },
        };
        if next == Next::Done { idle } else { next }
    }

    fn inherit(&self, address: Address, entry: &Open) -> Box<Work> {
        let same_era = entry.era == self.leader.term.era();
        let by = if entry.duplicate { Removal::Duplicate } else { Removal::Request };
        let removal = entry.abandoning.then_some(by);
        Work::new(address, Life::inherited(self.rules(&entry.request), same_era, removal))
    }

    /// Plans a request, journals it and makes the first attempt.
    async fn begin(&mut self) -> Result<Next, Failure> {
        let leader = self.leader;
        let Some(request) = Box::pin(self.new_request()).await? else { return Ok(Next::Done) };
        let secret = self.secret(&request).await?;
        let life = Life::written(self.rules(&request));
        let mut entry = Open {
            created: Timestamp::now(),
            era: leader.term.era().into(),
            abandoning: false,
            duplicate: false,
            place: Default::default(),
            request,
            checkpoint: Checkpoint::default(),
        };
        if !self.is_served(&entry, life, secret.clone()).await? {
            return Err(Reason::NotMine.because("the backend declines the claim"));
        }
        entry.place = leader.backend.place(secret.as_ref()).await?;
        let (address, commit) = leader
            .journal
            .add(Record::Open(entry.clone()))
            .map_err(|error| Reason::Invalid.because(error))?;
        commit
            .durable_reporting(|error| {
                _ = self.report_now(&Reason::Journal.because(format!("journal: {error}")))
            })
            .await;
        let driver = Driver::begin(self, Work::new(address, life), entry, secret);
        Ok(match Box::pin(driver.run()).await {
            Ending::Open(next) | Ending::Closed(Some(next)) => next,
            Ending::Closed(None) | Ending::Declined => Next::Backoff,
        })
    }

    fn rules(&self, request: &Intent) -> Rules {
        let able = &self.leader.capabilities;
        Rules {
            class_deletes: request.class.reclaim_policy == ReclaimPolicy::Delete,
            is_gated: able.gated_cleanup,
            visibility_lag: able.visibility_lag,
        }
    }

    /// Asks the backend's veto.
    async fn is_served(
        &self,
        entry: &Open,
        life: Life,
        secret: Option<Secret>,
    ) -> Result<bool, Failure> {
        let host = ClaimHost {
            leader: self.leader.clone(),
            request: entry.request.clone(),
            address: None,
            life,
            places: Places::default(),
            notes: Arc::default(),
            errand: Errand::Ask,
        };
        self.leader.backend.should_provision(&backend_request(Arc::new(host), entry, secret)).await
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
        let unresolved = leader.journal.unresolved_entries(volume).into_iter();
        let unresolved = unresolved.filter_map(|(_, entry)| entry.request);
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

    fn describe(&mut self, class: &Class, node: Option<&str>, source: Option<&Source>) {
        self.class.clone_from(&class.name);
        self.source_kind = source.map_or("", |source| source.kind.as_str());
        self.replaceable_node = node.filter(|_| class.waits_for_consumer).map(Into::into);
    }

    async fn secret(&self, request: &Intent) -> Result<Option<Secret>, Failure> {
        self.leader.secret(request.csi.secrets.get(&SecretUse::Provisioner)).await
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

fn backend_request(host: Arc<ClaimHost>, entry: &Open, secret: Option<Secret>) -> ProvisionRequest {
    ProvisionRequest {
        intent: entry.request.clone(),
        created: entry.created.into(),
        is_replay: host.life.last_send.is_some(),
        secret,
        checkpoint: Mutex::new(entry.checkpoint.clone()),
        callbacks: host,
    }
}
