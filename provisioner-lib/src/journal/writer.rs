//! Keeps the journal's ConfigMaps and its memory in step.

use std::{collections::BTreeMap, time::Duration};

use backon::Retryable;
use futures::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, ResourceExt, api::Preconditions, core::PartialObjectMeta, runtime::watcher::Event,
};
use tokio::time::{Instant, sleep_until};

use super::{
    commit::Progress,
    entries::Journal,
    entry::Record,
    location::{FORMAT, FORMAT_LABEL, SCOPE_LABEL},
    segment::{Item, Segment, Write},
};
use crate::{
    backoff::Backoff,
    cluster::{ApiError, Lean},
};

impl Journal {
    /// Runs for the whole term. `found` hears of each volume with an open entry that someone else
    /// wrote or removed, such as a former leader whose last write was delayed.
    pub(crate) async fn run(&self, found: impl Fn(&str)) {
        let report = |error: &ApiError, _| {
            tracing::warn!(%error, "cannot load the journal");
            self.loading.send_modify(|progress| progress.trouble = Some(error.clone()));
        };
        _ = (|| self.load()).retry(Backoff::PLUMBING.delays()).notify(report).await;
        self.select_open(|entry| Some(entry.request.volume_name.clone()))
            .iter()
            .for_each(|volume| found(volume));
        tokio::join!(self.watch(), self.sync_all(&found));
    }

    async fn load(&self) -> Result<(), ApiError> {
        let mut segments = BTreeMap::new();
        let take_in = |map: ConfigMap| {
            let name = map.name_any();
            absorb(&name, segments.entry(name.clone()).or_default(), Some(map));
        };
        let (namespace, selector) = (&self.location.namespace, self.location.selector());
        self.cluster.list(Some(namespace), Some(&selector), take_in).await?;
        *self.segments.lock() = segments;
        self.loading.send_replace(Progress { durable: 1, trouble: None });
        Ok(())
    }

    /// Notices changes by others, above all an operator's dismissal of an entry.
    async fn watch(&self) {
        let api = Api::<PartialObjectMeta<ConfigMap>>::namespaced(
            self.cluster.client(),
            &self.location.namespace,
        );
        let handle = |event: Event<PartialObjectMeta<ConfigMap>>| {
            let mut segments = self.segments.lock();
            match event {
                Event::Apply(map) | Event::InitApply(map) => {
                    segments
                        .entry(map.name_any())
                        .or_default()
                        .watched(map.metadata.resource_version.as_deref());
                }
                Event::Delete(map) => segments
                    .get_mut(&map.name_any())
                    .into_iter()
                    .for_each(|segment| segment.watched(None)),
                // A listing doesn't show what was deleted before it.
                Event::InitDone => segments.values_mut().for_each(|segment| segment.watched(None)),
                Event::Init => {}
            }
            self.changed.notify_one();
        };
        self.cluster.watch(api, Some(&self.location.selector()), handle).await;
    }

    async fn sync_all(&self, found: &impl Fn(&str)) {
        let mut syncs = FuturesUnordered::new();
        loop {
            let mut next_due = None;
            for (name, segment) in
                self.segments.lock().iter_mut().filter(|(_, segment)| !segment.is_syncing)
            {
                if segment.due.take_if(|due| *due <= Instant::now()).is_some() {
                    segment.is_syncing = true;
                    syncs.push(self.sync(name.clone(), found));
                }
                next_due = next_due.into_iter().chain(segment.due).min();
            }
            tokio::select! {
                Some(()) = syncs.next() => {}
                () = self.changed.notified() => {}
                () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
            }
        }
    }

    async fn sync(&self, name: String, found: &impl Fn(&str)) {
        let outcome = self.read_and_write(&name, found).await;
        let mut segments = self.segments.lock();
        let segment = segments.entry(name.clone()).or_default();
        segment.is_syncing = false;
        match outcome {
            Ok(()) if segment.is_spent() => drop(segments.remove(&name)),
            Ok(()) => {
                segment.failures = 0;
                if segment.needs_reading() {
                    segment.schedule(Duration::ZERO);
                }
            }
            Err(error) => {
                segment.doubt();
                segment.due = Some(Instant::now() + Backoff::PLUMBING.delay(segment.failures));
                segment.failures = segment.failures.saturating_add(1);
                if !error.is_conflict() {
                    tracing::warn!(%error, "cannot write the journal");
                    segment.is_shunned = true;
                    segment.progress.send_modify(|progress| progress.trouble = Some(error));
                }
            }
        }
    }

    async fn read_and_write(&self, name: &str, found: &impl Fn(&str)) -> Result<(), ApiError> {
        type Reply = Lean<ConfigMap>;
        if self.with_segment(name, Segment::begin_reading) {
            let map = self.cluster.get(Some(&self.location.namespace), name).await?;
            self.with_segment(name, |segment| absorb(name, segment, map))
                .iter()
                .for_each(|volume| found(volume));
        }
        let (write, change) =
            self.with_segment(name, |segment| segment.next_write(|| self.blank(name)));
        let stored = match write {
            Write::Nothing => None,
            Write::Create(map) => Some(Some(self.cluster.create::<_, Reply>(&map).await?.metadata)),
            Write::Replace(map) => {
                Some(Some(self.cluster.replace::<_, Reply>(&map).await?.metadata))
            }
            Write::Delete(stored) => {
                let unchanged =
                    Preconditions { resource_version: stored.resource_version.clone(), uid: None };
                match self.cluster.delete::<ConfigMap>(&stored, unchanged).await {
                    Err(error) if error.is_refusal() && !error.is_conflict() => {
                        tracing::warn!(%error, "leaving an empty ConfigMap of the journal");
                        self.with_segment(name, |segment| {
                            segment.is_undeletable = true;
                            segment.schedule(Duration::ZERO);
                        });
                        return Ok(());
                    }
                    outcome => outcome?,
                }
                Some(None)
            }
        };
        self.with_segment(name, |segment| {
            stored.into_iter().for_each(|stored| segment.store(stored));
            segment.mark_durable(change);
        });
        Ok(())
    }

    fn with_segment<R>(&self, name: &str, act: impl FnOnce(&mut Segment) -> R) -> R {
        act(self.segments.lock().entry(name.into()).or_default())
    }

    pub(super) fn blank(&self, name: &str) -> ObjectMeta {
        let labels = [
            (SCOPE_LABEL.into(), self.location.label()),
            (FORMAT_LABEL.into(), FORMAT.to_string()),
        ];
        ObjectMeta {
            namespace: Some(self.location.namespace.clone()),
            name: Some(name.into()),
            labels: Some(labels.into()),
            ..Default::default()
        }
    }
}

/// Takes in a ConfigMap, logs what in it needs an operator, and returns the volumes that need us.
fn absorb(name: &str, segment: &mut Segment, map: Option<ConfigMap>) -> Vec<String> {
    let open = segment.items.iter().filter(|(_, item)| item.is_open());
    let mut before: Vec<_> = open
        .filter_map(|(key, item)| Some((key.clone(), item.record.as_ref()?.volume().to_owned())))
        .collect();
    let new_keys = segment.absorb(map);
    before.retain(|(key, _)| !segment.items.get(key).is_some_and(Item::is_open));
    let mut volumes: Vec<_> = before.into_iter().map(|(_, volume)| volume).collect();
    for key in new_keys {
        match segment.items.get(&key).and_then(|item| item.record.as_ref()) {
            Some(Record::Open(open)) => volumes.push(open.request.volume_name.clone()),
            Some(Record::Unresolved(entry)) => {
                tracing::warn!(
                    config_map = name,
                    key,
                    reason = entry.reason,
                    "a journal entry is unresolved"
                );
            }
            None => tracing::error!(
                config_map = name,
                key,
                "a journal entry cannot be read; it is kept"
            ),
        }
    }
    volumes
}
