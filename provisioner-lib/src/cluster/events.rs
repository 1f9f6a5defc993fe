//! Kubernetes events, written in the background so that they never hold up a volume.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::api::Patch;
use parking_lot::Mutex;
use prometheus::IntCounter;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{ApiError, Cluster, unless_gone};
use crate::{backoff::Backoff, text};

/// An object's events all go through one writer, which keeps them in order.
const WRITERS: usize = 4;
/// Per writer. Together they hold the events of a burst of a few thousand claims.
const QUEUE_LENGTH: usize = 2048;
/// Room in each queue that Normal events leave for Warnings.
const WARNING_RESERVE: usize = 512;
/// Per writer: how many events are remembered, so that a repeat only raises a count.
const REMEMBERED: usize = 1024;
const ATTEMPTS: u32 = 4;
/// For how long an event lets the requests that make volumes go first.
const DEFERENCE: Duration = Duration::from_secs(5);
/// An event that is this late is not worth writing if the step that it announces is over.
const STALE: Duration = Duration::from_secs(1);
/// Beyond this, the steps of a burst are told by their outcomes, or by a reminder if they take long.
const ANNOUNCEMENTS_A_SECOND: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

impl Severity {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "Normal",
            Self::Warning => "Warning",
        }
    }
}

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    api_version: &'static str,
    pub kind: &'static str,
    pub namespace: Option<String>,
    pub name: String,
    uid: Option<String>,
    /// Another object that gets the same events.
    also: Option<Box<Self>>,
}

impl Subject {
    pub(crate) fn new(
        api_version: &'static str,
        kind: &'static str,
        namespace: Option<&str>,
        name: &str,
        uid: Option<&str>,
    ) -> Self {
        let (namespace, uid) = (namespace.map(Into::into), uid.map(Into::into));
        Self { api_version, kind, namespace, name: name.into(), uid, also: None }
    }

    pub(crate) fn claim(namespace: &str, name: &str, uid: &str) -> Self {
        Self::new("v1", "PersistentVolumeClaim", Some(namespace), name, Some(uid))
    }

    pub(crate) fn volume(name: &str, uid: Option<&str>) -> Self {
        Self::new("v1", "PersistentVolume", None, name, uid)
    }

    pub(crate) fn attachment(name: &str, uid: Option<&str>) -> Self {
        Self::new("storage.k8s.io/v1", "VolumeAttachment", None, name, uid)
    }

    pub(crate) fn snapshot(namespace: &str, name: &str) -> Self {
        Self::new("snapshot.storage.k8s.io/v1", "VolumeSnapshot", Some(namespace), name, None)
    }

    #[must_use]
    pub(crate) fn and(self, other: Option<Self>) -> Self {
        Self { also: other.map(Box::new), ..self }
    }

    pub(crate) fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.api_version.into()),
            kind: Some(self.kind.into()),
            namespace: self.namespace.clone(),
            name: Some(self.name.clone()),
            uid: self.uid.clone(),
            ..Default::default()
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(formatter, "{namespace}/"))?;
        formatter.write_str(&self.name)
    }
}

#[derive(Hash)]
struct Note {
    subject: Subject,
    severity: Severity,
    reason: String,
    message: String,
}

struct Queued {
    note: Note,
    time: Timestamp,
    step: Option<Weak<()>>,
}

impl Queued {
    fn age(&self) -> Duration {
        Timestamp::now().duration_since(self.time).unsigned_abs()
    }

    fn is_stale(&self) -> bool {
        self.age() > STALE && self.step.as_ref().is_some_and(|step| step.strong_count() == 0)
    }
}

/// Queues events. The writers end once every clone is dropped and the queues are empty.
#[derive(Clone)]
pub(crate) struct Events {
    queues: Vec<mpsc::Sender<Queued>>,
    dropped: IntCounter,
    /// When each of the last second's steps was announced.
    announced: Arc<Mutex<Vec<Instant>>>,
}

impl Events {
    pub(crate) fn start(
        cluster: &Cluster,
        source: EventSource,
        dropped: IntCounter,
    ) -> (Self, JoinSet<()>) {
        let mut writers = JoinSet::new();
        let queues = (0..WRITERS).map(|_| {
            let (queue, notes) = mpsc::channel(QUEUE_LENGTH);
            let writer = Writer {
                cluster: cluster.separate(1),
                foreground: cluster.clone(),
                source: source.clone(),
                hasher: RandomState::new(),
                written: HashMap::new(),
            };
            writers.spawn(writer.run(notes, dropped.clone()));
            queue
        });
        (Self { queues: queues.collect(), dropped, announced: Arc::default() }, writers)
    }

    pub(crate) fn emit(&self, subject: &Subject, severity: Severity, reason: &str, message: &str) {
        for subject in [subject].into_iter().chain(subject.also.as_deref()) {
            self.enqueue(subject, severity, reason, message, None);
        }
    }

    /// Announces a step whose outcome will have an event of its own. Drop the result at its end.
    #[must_use]
    pub(crate) fn begin(
        &self,
        subject: &Subject,
        reason: &str,
        message: &str,
    ) -> impl Send + use<> {
        let (step, mut announced) = (Arc::new(()), self.announced.lock());
        announced.retain(|time| time.elapsed() < Duration::from_secs(1));
        if announced.len() < ANNOUNCEMENTS_A_SECOND {
            announced.push(Instant::now());
            self.enqueue(subject, Severity::Normal, reason, message, Some(Arc::downgrade(&step)));
        }
        step
    }

    fn enqueue(
        &self,
        subject: &Subject,
        severity: Severity,
        reason: &str,
        message: &str,
        step: Option<Weak<()>>,
    ) {
        let queue = &self.queues[text::fnv1(&subject.name) as usize % WRITERS];
        let note = Note {
            subject: subject.clone(),
            severity,
            // The API server's limits.
            reason: text::truncate(reason, 128).into(),
            message: text::truncate(message, 1024).into(),
        };
        let has_room = severity == Severity::Warning || queue.capacity() > WARNING_RESERVE;
        if !has_room || queue.try_send(Queued { note, time: Timestamp::now(), step }).is_err() {
            self.dropped.inc();
        }
    }
}

struct Writer {
    cluster: Cluster,
    foreground: Cluster,
    source: EventSource,
    hasher: RandomState,
    written: HashMap<u64, Written>,
}

#[derive(Clone, Copy)]
struct Written {
    first: Timestamp,
    count: i32,
}

impl Writer {
    async fn run(mut self, mut notes: mpsc::Receiver<Queued>, dropped: IntCounter) {
        while let Some(queued) = notes.recv().await {
            let _ =
                timeout(DEFERENCE.saturating_sub(queued.age()), self.foreground.give_way()).await;
            if queued.is_stale() {
                continue;
            }
            let Queued { note, time, .. } = queued;
            for attempt in 1..=ATTEMPTS {
                let Err(error) = self.write(&note, time).await else { break };
                if error.is_refusal() || attempt == ATTEMPTS {
                    tracing::warn!(%error, reason = note.reason, "an event was dropped");
                    dropped.inc();
                    break;
                }
                tokio::time::sleep(Backoff::PLUMBING.delay(attempt)).await;
            }
        }
    }

    async fn write(&mut self, note: &Note, time: Timestamp) -> Result<(), ApiError> {
        let key = self.hasher.hash_one(note);
        if let Some(written) = self.written.get_mut(&key) {
            let count = written.count.saturating_add(1);
            let patch = Patch::Merge(json!({"count": count, "lastTimestamp": Time(time)}));
            let metadata = metadata(&note.subject, written.first);
            if unless_gone(self.cluster.patch::<Event>(&metadata, patch).await)?.is_some() {
                written.count = count;
                return Ok(());
            }
        }
        match self.cluster.create::<_, IgnoredAny>(&self.event(note, time)).await {
            // A conflict is an earlier attempt whose reply was lost.
            Err(error) if !error.is_conflict() => return Err(error),
            _ if self.written.len() >= REMEMBERED => self.written.retain(|_, _| fastrand::bool()),
            _ => {}
        }
        self.written.insert(key, Written { first: time, count: 1 });
        Ok(())
    }

    fn event(&self, note: &Note, time: Timestamp) -> Event {
        Event {
            metadata: metadata(&note.subject, time),
            involved_object: note.subject.reference(),
            type_: Some(note.severity.as_str().into()),
            reason: Some(note.reason.clone()),
            message: Some(note.message.clone()),
            source: Some(self.source.clone()),
            first_timestamp: Some(Time(time)),
            last_timestamp: Some(Time(time)),
            count: Some(1),
            ..Default::default()
        }
    }
}

fn metadata(subject: &Subject, first: Timestamp) -> ObjectMeta {
    // Leaves room for the suffix within a name's 253 bytes.
    let stem = text::truncate(&subject.name, 230).trim_end_matches(['.', '-']);
    ObjectMeta {
        name: Some(format!("{stem}.{:x}", first.as_nanosecond())),
        namespace: Some(subject.namespace.as_deref().unwrap_or("default").into()),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_announces_only_its_first_steps_but_tells_every_outcome() {
        let (queue, notes) = mpsc::channel(QUEUE_LENGTH);
        let dropped = IntCounter::new("dropped", "events").unwrap();
        let events = Events { queues: vec![queue; WRITERS], dropped, announced: Arc::default() };
        let subject = Subject::volume("pv", None);
        for _ in 0..100 {
            drop(events.begin(&subject, "Beginning", ""));
            events.emit(&subject, Severity::Normal, "Done", "");
        }
        assert_eq!(notes.len(), 32 + 100);
        tokio::time::advance(Duration::from_secs(1)).await;
        drop(events.begin(&subject, "Beginning", ""));
        assert_eq!((notes.len(), events.dropped.get()), (33 + 100, 0));
    }

    #[test]
    fn only_a_late_announcement_of_a_finished_step_is_stale() {
        let is_stale = |age: Duration, step| {
            let (subject, severity) = (Subject::volume("pv", None), Severity::Normal);
            let note = Note { subject, severity, reason: String::new(), message: String::new() };
            Queued { note, time: Timestamp::now() - age, step }.is_stale()
        };
        let (running, late) = (Arc::new(()), STALE * 2);
        assert!(is_stale(late, Some(Weak::new())));
        assert!(!is_stale(Duration::ZERO, Some(Weak::new())));
        assert!(!is_stale(late, Some(Arc::downgrade(&running))));
        assert!(!is_stale(late, None));
    }
}
