//! Noticing that etcd has been restored from a backup.
//!
//! A watch that resumes from a version which the restore undid gets no error and no events. But
//! versions never fall otherwise, so one that has fallen gives the restore away.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, runtime::watcher::Event};
use tokio::sync::Notify;

/// Tells whoever runs the controller that the cluster went back in time.
#[derive(Clone, Default)]
pub(crate) struct Rewinds(Arc<Notify>);

impl Rewinds {
    /// Takes a version that is current, and one of the same kind of object that was seen earlier.
    pub(crate) fn compare(&self, current: u64, earlier: u64) {
        if (1..earlier).contains(&current) {
            self.0.notify_one();
        }
    }

    pub(crate) async fn next(&self) {
        self.0.notified().await;
    }
}

/// An object's `resourceVersion`, or 0 if that is no number.
pub(crate) fn version(object: &ObjectMeta) -> u64 {
    parse_version(object.resource_version.as_deref())
}

pub(crate) fn shown_version<K: Resource>(event: &Event<K>) -> u64 {
    match event {
        Event::Apply(object) | Event::InitApply(object) | Event::Delete(object) => {
            version(object.meta())
        }
        Event::Init | Event::InitDone => 0,
    }
}

pub(crate) fn parse_version(version: Option<&str>) -> u64 {
    version.and_then(|version| version.parse().ok()).unwrap_or(0)
}
