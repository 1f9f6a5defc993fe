//! Noticing that etcd has been restored from a backup.
//!
//! A watch that resumes from a version which the restore undid gets no error and no events. But
//! versions never fall otherwise, so one that has fallen gives the restore away.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kube::{Resource, api::ListParams, runtime::watcher::Event};
use serde::Deserialize;
use tokio::sync::Notify;

use super::{ApiError, Cluster, Object, path};

/// Tells whoever runs the controller that the cluster went back in time.
#[derive(Clone, Default)]
pub struct Rewinds(Arc<Notify>);

impl Rewinds {
    /// Takes a version that is current, and one of the same kind of object that was seen earlier.
    pub fn compare(&self, current: u64, earlier: u64) {
        if (1..earlier).contains(&current) {
            self.0.notify_one();
        }
    }

    pub async fn next(&self) {
        self.0.notified().await;
    }
}

/// An object's `resourceVersion`, or 0 if that is no number.
pub fn version(object: &ObjectMeta) -> u64 {
    parse(object.resource_version.as_deref())
}

pub fn shown_version<K: Resource>(event: &Event<K>) -> u64 {
    match event {
        Event::Apply(object) | Event::InitApply(object) | Event::Delete(object) => {
            version(object.meta())
        }
        Event::Init | Event::InitDone => 0,
    }
}

fn parse(version: Option<&str>) -> u64 {
    version.and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl Cluster {
    /// The version that a kind is at now. Each kind may be in an etcd of its own.
    pub(super) async fn current_version<K: Object>(
        &self,
        namespace: Option<&str>,
    ) -> Result<u64, ApiError> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
        }
        let request = path::<K>(namespace).list_metadata(&ListParams::default().limit(1));
        let page: Page = self.send::<K, _>("list", "", request).await?;
        Ok(parse(page.metadata.resource_version.as_deref()))
    }
}
