//! Who does each role's work, and when.
//!
//! Each role has the Lease of the CSI sidecar that it replaces. Only the holder of the first
//! role's Lease campaigns for the others, so one process does all the work and a volume has one
//! operation at a time.

use std::{future::pending, sync::Arc};

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{Context, RunError, leader::Leader};
use crate::{
    Role,
    election::{Elector, Term},
    metrics::Raised,
};

pub struct Office {
    pub role: Role,
    /// `None` without an election.
    pub elector: Option<Elector>,
}

/// Leads or stands by, term after term, until `stop` fires.
pub async fn serve(
    context: &Arc<Context>,
    offices: &mut [Office],
    stop: &CancellationToken,
) -> Result<(), RunError> {
    let [first, others @ ..] = offices else { return Ok(()) };
    loop {
        let campaign = async {
            // A replica that cannot see the cluster must not keep the Lease from one that can.
            context.caches.loaded().await;
            tokio::select! {
                term = first.campaign() => term,
                never = forever(others.iter_mut().map(Office::observe).collect()) => never,
            }
        };
        let Some(term) = stop.run_until_cancelled(campaign).await.transpose()? else {
            return Ok(());
        };
        // Tasks on other threads outlive a dropped future by a moment, and must do nothing in it.
        let guard = term.end_on_drop();
        let role = first.role;
        let work = async {
            let Some(leader) = stop.run_until_cancelled(Leader::begin(context, &term)).await else {
                return Ok(());
            };
            leader.take_up(role, term.clone());
            tokio::select! {
                outcome = leader.work(stop) => outcome,
                never = forever(others.iter_mut().map(|office| office.serve_beside(&leader)).collect()) => never,
            }
        };
        tokio::select! {
            () = first.hold(context, &term) => {}
            outcome = work => outcome?,
        }
        drop(guard);
        release(others).await;
    }
}

pub async fn release(offices: &mut [Office]) {
    join_all(offices.iter_mut().filter_map(|office| office.elector.as_mut()).map(Elector::release))
        .await;
}

async fn forever<T>(tasks: Vec<impl Future>) -> T {
    join_all(tasks).await;
    pending().await
}

impl Office {
    async fn campaign(&mut self) -> Result<Term, RunError> {
        match &mut self.elector {
            Some(elector) => elector
                .campaign()
                .await
                .map_err(|error| RunError::JournalMismatch(error.to_string())),
            None => Ok(Term::unelected()),
        }
    }

    async fn observe(&mut self) {
        if let Some(elector) = &mut self.elector {
            elector.observe().await;
        }
    }

    /// Returns once the Lease is lost.
    async fn hold(&mut self, context: &Context, term: &Term) {
        tracing::info!(role = %self.role, "leading");
        let gauge = context.metrics.leader.with_label_values(&[self.role.to_string()]);
        let _leading = Raised::new(&gauge);
        match &mut self.elector {
            Some(elector) => elector.hold(term).await,
            None => pending().await,
        }
        tracing::warn!(role = %self.role, "lost the Lease; the role's work has stopped until it is ours again");
    }

    async fn serve_beside(&mut self, leader: &Leader) {
        // Only the provisioning role, which is always the first, can be refused its Lease.
        while let Ok(term) = self.campaign().await {
            leader.take_up(self.role, term.clone());
            self.hold(leader, &term).await;
        }
    }
}
