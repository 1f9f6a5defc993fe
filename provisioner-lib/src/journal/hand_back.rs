//! What a leader that was frozen owes its successor.
//!
//! No check can stop a call that was on its way out when the process froze. It is sent on waking,
//! perhaps long after the successor has found nothing and cleared the entry. So the entries are
//! written once more, and the successor looks again.

use std::time::Duration;

use backon::Retryable;
use serde::de::IgnoredAny;

use super::{
    entries::Journal,
    entry::{Open, Record},
    location::{new_key, new_segment_name},
    segment::{Item, Segment, Tenure, Write},
};
use crate::{backoff::Backoff, cluster::ApiError};

/// No term has it. The storage may have been finished, used and retained meanwhile, so the gate
/// must not take it for unwanted.
const ERA: &str = "handed-back";

impl Journal {
    /// Writes ConfigMaps of its own, and touches none that the successor has.
    pub(crate) async fn hand_back(&self) {
        let mut segments = Vec::<Segment>::new();
        for item in self.segments.lock().values().flat_map(|segment| segment.items.values()) {
            let entry = item.record.as_ref().and_then(Record::as_open);
            let Some(entry) = entry.filter(|it| item.tenure == Tenure::Taken && !it.abandoning)
            else {
                continue;
            };
            let copy = Item::new(Record::Open(Open { era: ERA.into(), ..entry.clone() }));
            let segment = match segments.last_mut().filter(|last| last.has_room_for(&copy)) {
                Some(last) => last,
                None => segments.push_mut(Segment::default()),
            };
            drop(segment.set(&new_key(&entry.request.volume_name), Some(copy), Duration::ZERO));
        }
        for segment in segments {
            tracing::warn!(
                entries = segment.items.len(),
                "this process was frozen; handing its unfinished provisions to the leader"
            );
            if let (Write::Create(map), _) = segment.next_write(|| self.blank(&new_segment_name()))
            {
                let create = (|| self.cluster.create::<_, IgnoredAny>(&map))
                    .retry(Backoff::PLUMBING.delays());
                // A conflict is an earlier attempt whose reply was lost.
                let create = create.when(|error: &ApiError| !error.is_conflict());
                _ = create
                    .notify(|error, _| tracing::warn!(%error, "cannot write the journal"))
                    .await;
            }
        }
    }
}
