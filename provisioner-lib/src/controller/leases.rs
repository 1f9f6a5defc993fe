//! Who does each role's work, and when.
//!
//! Each role has the Lease of the CSI sidecar that it replaces. Only the holder of the first
//! role's Lease campaigns for the others, so one process does all the work and a volume has one
//! operation at a time.

use std::{future::pending, sync::Arc, time::Duration};

use futures::future::{join_all, try_join, try_join_all};
use tokio_util::sync::CancellationToken;

use super::error::RunError;
use crate::{
    Role,
    election::{Elector, Term},
    metrics::Raised,
    runtime::{Installed, Runtime, Tasks, Terms},
};

/// How often an optional role asks whether it has been given what it lacks.
const PERMISSION_POLL: Duration = Duration::from_secs(15);

pub(crate) struct RoleLease {
    role: Role,
    runtime: Arc<Runtime>,
    /// Its permissions are those that have yet to be checked.
    installed: Installed,
    /// `None` without an election.
    elector: Option<Elector>,
    has_told_of_permissions: bool,
}

/// Leads or stands by, term after term, until `stop` fires.
pub(crate) async fn serve(
    runtime: &Arc<Runtime>,
    leases: &mut [RoleLease],
    stop: &CancellationToken,
) -> Result<(), RunError> {
    let [first, others @ ..] = leases else { return Ok(()) };
    loop {
        let campaign = async {
            let observe = async {
                join_all(others.iter_mut().map(RoleLease::observe)).await;
                pending().await
            };
            tokio::select! {
                term = first.campaign() => term,
                never = observe => never,
            }
        };
        let Some(term) = stop.run_until_cancelled(campaign).await.transpose()? else {
            return Ok(());
        };
        // Tasks on other threads outlive a dropped future by a moment, and must do nothing in it.
        let guard = term.end_on_drop();
        let mut tasks = first.start(Terms { own: term.clone(), first: term.clone() }, stop);
        let leading = runtime.clone();
        tasks.chore(async move { leading.backend.while_leading().await });
        let work = try_join(
            async { Ok(tasks.finished().await?) },
            try_join_all(others.iter_mut().map(|lease| lease.serve_beside(&term, stop))),
        );
        tokio::select! {
            () = first.hold(&term) => {}
            outcome = work => return outcome.map(drop),
        }
        drop(guard);
        release(others).await;
    }
}

pub(crate) async fn release(leases: &mut [RoleLease]) {
    join_all(leases.iter_mut().filter_map(|lease| lease.elector.as_mut()).map(Elector::release))
        .await;
}

impl RoleLease {
    pub(crate) fn new(
        runtime: &Arc<Runtime>,
        role: Role,
        installed: Installed,
        elector: Option<Elector>,
    ) -> Self {
        let runtime = runtime.clone();
        let lease = Self { role, runtime, installed, elector, has_told_of_permissions: false };
        if !lease.installed.is_optional {
            lease.show_gauges();
        }
        lease
    }

    /// A role that is off has none, so that no alert misses its leader.
    fn show_gauges(&self) {
        let metrics = &self.runtime.reporter.metrics;
        for gauges in [&metrics.leader, &metrics.foreign_holder] {
            gauges.with_label_values(&[self.role.to_string()]);
        }
    }

    /// A replica that cannot do the work must not keep the Lease from one that can.
    async fn wait_until_able(&mut self) {
        for store in &self.installed.stores {
            store.wait().await;
        }
        while !self.installed.permissions.is_empty() {
            match self.runtime.cluster.missing(self.installed.permissions.clone()).await {
                Ok(missing) if missing.is_empty() => break,
                Ok(missing) if !std::mem::replace(&mut self.has_told_of_permissions, true) => {
                    let missing =
                        Vec::from_iter(missing.iter().map(ToString::to_string)).join(", ");
                    tracing::info!(role = %self.role, "the role is off for now, as it may not {missing}");
                }
                _ => {}
            }
            tokio::time::sleep(PERMISSION_POLL).await;
        }
        self.installed.permissions.clear();
        self.show_gauges();
    }

    async fn campaign(&mut self) -> Result<Term, RunError> {
        self.wait_until_able().await;
        match &mut self.elector {
            Some(elector) => elector
                .campaign()
                .await
                .map_err(|error| RunError::JournalMismatch(error.to_string())),
            None => Ok(Term::unelected()),
        }
    }

    async fn observe(&mut self) {
        if self.installed.is_optional {
            self.wait_until_able().await;
        }
        if let Some(elector) = &mut self.elector {
            elector.observe().await;
        }
    }

    /// Returns once the Lease is lost.
    async fn hold(&mut self, term: &Term) {
        tracing::info!(role = %self.role, "leading");
        let gauge =
            self.runtime.reporter.metrics.leader.with_label_values(&[self.role.to_string()]);
        let _leading = Raised::new(&gauge);
        match &mut self.elector {
            Some(elector) => elector.hold(term).await,
            None => pending().await,
        }
        tracing::warn!(role = %self.role, "lost the Lease; the role's work has stopped until it is ours again");
    }

    fn start(&self, terms: Terms, stop: &CancellationToken) -> Tasks {
        let mut tasks = Tasks::new(self.role, self.runtime.clone(), terms, stop.clone());
        (self.installed.start)(&mut tasks);
        tasks
    }

    /// Serves a further role, whenever its Lease can be had during the first role's term.
    async fn serve_beside(
        &mut self,
        first: &Term,
        stop: &CancellationToken,
    ) -> Result<(), RunError> {
        while let Some(own) = stop.run_until_cancelled(self.campaign()).await.transpose()? {
            let tasks = self.start(Terms { own: own.clone(), first: first.clone() }, stop);
            tokio::select! {
                () = self.hold(&own) => {}
                outcome = tasks.finished() => outcome?,
            }
        }
        Ok(())
    }
}
