//! Asking the gate about a Released PV: before `delete` is called, and again when it confirms.

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::sharing::keeper_of;
use crate::{
    Error,
    cluster::{Severity, Subject},
    provisioner::{Callbacks, storage_id},
    roles::provision::volume::VolumeSummary,
    runtime::{
        Runtime, Terms,
        gate::{Condition, Ground, Pass},
    },
};

#[derive(Clone)]
pub(crate) struct DeletionCallbacks {
    pub runtime: Arc<Runtime>,
    pub terms: Terms,
    pub subject: Subject,
    pub name: String,
    pub uid: Option<String>,
}

pub(crate) enum Ruling {
    Delete(Pass),
    /// By the PV of this name.
    KeptBy(String),
}

impl DeletionCallbacks {
    pub(crate) async fn ask_gate(&self) -> Result<Ruling, Error> {
        let Self { runtime, name, uid, .. } = self;
        let pv = runtime.cluster.get::<PersistentVolume>(None, name).await.map_err(Error::retry)?;
        let pv = pv.filter(|pv| pv.metadata.uid == *uid).map(Box::new);
        self.ask_gate_about(&*pv.ok_or_else(|| kept(Condition::Released))?).await
    }

    /// `pv` is as a live read just showed it.
    pub(crate) async fn ask_gate_about(&self, pv: &PersistentVolume) -> Result<Ruling, Error> {
        let (runtime, name) = (&self.runtime, pv.metadata.name.as_deref().unwrap_or_default());
        let keeper = Box::pin(keeper_of(runtime, pv)).await?;
        let storage = pv.spec.as_ref().and_then(storage_id);
        let is_attached = runtime.stores.is_attached(name)
            || storage.is_some_and(|id| runtime.stores.is_storage_attached(id));
        let evidence = VolumeSummary::of(&runtime.identity, pv)
            .evidence()
            .with(Condition::Unshared, keeper.is_none())
            .with(Condition::Unattached, !is_attached);
        self.terms.confirm()?;
        match (evidence.judge(Ground::Released), keeper) {
            (Ok(pass), _) => Ok(Ruling::Delete(pass)),
            (Err(Condition::Unshared), Some(keeper)) => Ok(Ruling::KeptBy(keeper)),
            (Err(doubt), _) => Err(kept(doubt)),
        }
    }
}

fn kept(doubt: Condition) -> Error {
    Error::wait(format!("{doubt}, so its storage is kept"))
}

impl Callbacks for DeletionCallbacks {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            match self.ask_gate().await? {
                Ruling::Delete(_) => Ok(()),
                Ruling::KeptBy(keeper) => {
                    Err(Error::wait(format!("the PV {keeper} has come to name the storage too")))
                }
            }
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.runtime.reporter.announce(&self.subject, severity, reason, message);
    }
}
