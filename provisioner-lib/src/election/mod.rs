//! Leader election on a Lease, by client-go's rules so that the two can share one.
//!
//! Every write is conditional, and expiry is timed on the local monotonic clock from the last
//! change seen, so clocks need not agree.

mod record;
mod settings;
mod term;

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use prometheus::IntGauge;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    backoff::jitter,
    cluster::{ApiError, Cluster, version},
};
pub(crate) use record::{
    JournalMismatch, go_library_lease_name, recorded_journal, sidecar_lease_name,
};
pub(crate) use settings::{JournalRecord, Settings};
pub(crate) use term::Term;

/// Shutdown waits no longer than this to release the Lease, which then expires by itself.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Elector {
    cluster: Cluster,
    settings: Settings,
    foreign_holder: IntGauge,
    /// The Lease as last seen, and when its spec last changed.
    seen: Option<(Lease, Instant)>,
}

enum Setback {
    Api(ApiError),
    Mismatch(JournalMismatch),
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl Elector {
    pub(crate) fn new(cluster: Cluster, settings: Settings, foreign_holder: IntGauge) -> Self {
        Self { cluster, settings, foreign_holder, seen: None }
    }

    /// Waits until the Lease is ours.
    pub(crate) async fn campaign(&mut self) -> Result<Term, JournalMismatch> {
        loop {
            match self.try_to_take().await {
                Ok(Some(term)) => return Ok(term),
                Ok(None) => {}
                Err(Setback::Api(error)) if error.is_conflict() => {}
                Err(Setback::Api(error)) => tracing::warn!(%error, "cannot campaign for the Lease"),
                Err(Setback::Mismatch(mismatch)) => return Err(mismatch),
            }
            sleep(jitter(self.settings.retry_period)).await;
        }
    }

    /// Follows the Lease without competing for it, so that a later campaign already knows how long
    /// its holder has been silent.
    pub(crate) async fn observe(&mut self) {
        loop {
            if let Err(error) = self.read().await {
                tracing::debug!(%error, "cannot read the Lease");
            }
            sleep(jitter(self.settings.retry_period)).await;
        }
    }

    /// Renews the Lease for as long as it can. When this returns, the term has ended.
    pub(crate) async fn hold(&mut self, term: &Term) {
        let renewals = async {
            loop {
                sleep(self.settings.retry_period).await;
                let sent = Instant::now();
                match self.rewrite(record::renewed).await {
                    Ok(true) => term.extend(sent + self.settings.renew_deadline),
                    Ok(false) => return,
                    Err(error) => tracing::warn!(%error, "cannot renew the Lease"),
                }
            }
        };
        tokio::select! {
            () = renewals => term.end(),
            () = term.lapsed() => {}
        }
    }

    /// Frees the Lease if it is ours, so that a standby need not wait for it to expire.
    pub(crate) async fn release(&mut self) {
        match timeout(RELEASE_TIMEOUT, self.rewrite(record::released)).await {
            Ok(Ok(true)) => tracing::info!(lease = self.settings.name, "released the Lease"),
            Ok(Ok(false)) => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot release the Lease"),
            Err(_) => tracing::warn!("cannot release the Lease: no answer from the API server"),
        }
    }

    async fn try_to_take(&mut self) -> Result<Option<Term>, Setback> {
        let current = self.read().await?;
        if let Some(lease) = current.as_ref().filter(|_| self.settings.keeps_journal) {
            self.settings.journal.check(lease).map_err(Setback::Mismatch)?;
        }
        // A Lease that was deleted must expire too: its holder may not have noticed yet.
        if self.seen.as_ref().is_some_and(|(lease, since)| self.is_taken(lease, *since)) {
            return Ok(None);
        }
        let sent = Instant::now();
        let taken = match current {
            Some(lease) => self.cluster.replace(&record::taken(lease, &self.settings)).await?,
            None => self.cluster.create(&record::taken(self.blank(), &self.settings)).await?,
        };
        let term = Term::until(sent + self.settings.renew_deadline, record::era(&taken));
        self.see(taken);
        Ok(Some(term))
    }

    /// Changes the Lease if it is still ours, and says whether it was.
    async fn rewrite(&mut self, change: fn(Lease) -> Lease) -> Result<bool, ApiError> {
        let Some((mut lease, _)) = self.seen.clone() else { return Ok(false) };
        let era = record::era(&lease);
        while record::holder(&lease) == Some(&self.settings.identity) && record::era(&lease) == era
        {
            match self.cluster.replace(&change(lease)).await {
                Ok(written) => {
                    self.see(written);
                    return Ok(true);
                }
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error),
            }
            let Some(current) = self.read().await? else { break };
            lease = current;
        }
        Ok(false)
    }

    async fn read(&mut self) -> Result<Option<Lease>, ApiError> {
        let lease: Option<Lease> =
            self.cluster.get(Some(&self.settings.namespace), &self.settings.name).await?;
        lease.iter().for_each(|lease| self.see(lease.clone()));
        Ok(lease)
    }

    fn see(&mut self, lease: Lease) {
        let before = self.seen.take();
        let earlier = before.as_ref().map_or(0, |(lease, _)| version(&lease.metadata));
        self.cluster.rewinds.compare(version(&lease.metadata), earlier);
        if let Some(holder) = record::holder(&lease)
            && before.as_ref().and_then(|(lease, _)| record::holder(lease)) != Some(holder)
        {
            tracing::info!(lease = self.settings.name, holder, "the Lease has a new holder");
        }
        self.foreign_holder.set(record::has_foreign_holder(&lease).into());
        let unchanged = before.filter(|(before, _)| before.spec == lease.spec);
        self.seen = Some((lease, unchanged.map_or_else(Instant::now, |(_, since)| since)));
    }

    fn is_taken(&self, lease: &Lease, since: Instant) -> bool {
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        let seconds = seconds.and_then(|seconds| u64::try_from(seconds).ok());
        record::holder(lease).is_some_and(|holder| holder != self.settings.identity)
            && since.elapsed() < seconds.map_or(self.settings.lease_duration, Duration::from_secs)
    }

    fn blank(&self) -> Lease {
        Lease {
            metadata: ObjectMeta {
                namespace: Some(self.settings.namespace.clone()),
                name: Some(self.settings.name.clone()),
                ..Default::default()
            },
            spec: Some(LeaseSpec::default()),
        }
    }
}
