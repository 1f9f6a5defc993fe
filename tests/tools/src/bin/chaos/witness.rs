//! Watches the PVs, since most have gone by the time of the audit.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_simulator::Simulator;
use parking_lot::Mutex;
use testbed::{Kind, Sandbox};
use tokio_util::task::AbortOnDropHandle;

use crate::{accounts::Place, records::handle};

/// Stands in for the users too: it writes to the storage of every PV that is Bound.
pub struct Witness {
    published: Arc<Mutex<HashMap<String, Duration>>>,
    _task: AbortOnDropHandle<()>,
}

impl Witness {
    pub fn start(cluster: Sandbox, aws: Arc<Simulator>) -> Self {
        let published = Arc::<Mutex<HashMap<_, _>>>::default();
        let notes = published.clone();
        let task = tokio::spawn(async move {
            let note = |pv: &serde_json::Value| {
                notes.lock().insert(handle(pv).to_owned(), aws.now());
                if pv["status"]["phase"] == "Bound" {
                    Place::BOTH.iter().for_each(|place| place.account(&aws).write_to(handle(pv)));
                }
            };
            cluster.watch(Kind::VOLUME, note).await;
        });
        Self { published, _task: AbortOnDropHandle::new(task) }
    }

    /// When a PV that names this storage was last seen.
    pub fn last_published(&self, id: &str) -> Option<Duration> {
        self.published.lock().get(id).copied()
    }
}
