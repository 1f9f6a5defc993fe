//! Where storage lives, so that "not found" somewhere else is not taken for "gone".

use std::{collections::BTreeMap, fmt, sync::Arc};

use k8s_openapi::{api::core::v1::PersistentVolume, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{Error, storage_id};
use crate::{cluster::annotation, keys};

/// What a backend's calls reach, such as an account and a region.
///
/// Journal entries and PVs record it. Work on storage that was made in another place waits, with a
/// Warning that names both.
///
/// ```
/// use provisioner_lib::Place;
///
/// let place = Place::default().with("region", Some("north")).with("account", None);
/// assert_eq!(place.to_string(), "account unknown, region north");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
// Shared, as a job in flight holds many copies.
pub struct Place(Arc<BTreeMap<String, Option<String>>>);

/// How the place that calls reach now compares with the one where storage was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Whereabouts {
    Here,
    /// Some part was not recorded.
    Unrecorded,
    /// Some part was recorded, and cannot be learned just now.
    Unverified,
    Elsewhere,
}

/// Both places, for one call to the backend.
#[derive(Clone, Debug, Default)]
pub(crate) struct Places {
    pub made: Place,
    pub current: Place,
}

/// The value of a PV's or a snapshot content's annotation, a stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    /// Backup tools copy annotations to the PVs of volumes that they restore elsewhere. A
    /// content has its own UID here.
    storage_id: Option<String>,
    place: Place,
}

impl Place {
    /// Adds a part. `None` says that its value cannot be learned just now. No secrets.
    pub fn with(mut self, part: impl Into<String>, value: Option<&str>) -> Self {
        Arc::make_mut(&mut self.0).insert(part.into(), value.map(Into::into));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn of(pv: &PersistentVolume) -> Self {
        Self::stamped(&pv.metadata, pv.spec.as_ref().and_then(storage_id)).unwrap_or_default()
    }

    /// What an object's annotation says, unless that was written for another `id`.
    pub(crate) fn stamped(object: &ObjectMeta, id: Option<&str>) -> Option<Self> {
        let stamp: Stamp = serde_json::from_str(annotation(object, keys::PLACE)?).ok()?;
        (stamp.storage_id.as_deref() == id).then_some(stamp.place)
    }

    pub(crate) fn stamp(self, storage_id: Option<&str>) -> String {
        serde_json::json!(Stamp { storage_id: storage_id.map(Into::into), place: self }).to_string()
    }

    fn get(&self, part: &str) -> Option<&str> {
        self.0.get(part)?.as_deref()
    }
}

impl Places {
    pub(crate) fn whereabouts(&self) -> Whereabouts {
        let compare = |part: &String| match (self.made.get(part), self.current.get(part)) {
            (Some(made), Some(current)) if made == current => Whereabouts::Here,
            (Some(_), Some(_)) => Whereabouts::Elsewhere,
            (Some(_), None) => Whereabouts::Unverified,
            (None, _) => Whereabouts::Unrecorded,
        };
        self.current.0.keys().map(compare).max().unwrap_or(Whereabouts::Here)
    }

    /// Fails if calls certainly reach another place.
    pub(crate) fn check_reach(&self) -> Result<(), Error> {
        if self.whereabouts() == Whereabouts::Elsewhere { self.check_absence() } else { Ok(()) }
    }

    /// Fails if storage that cannot be found may be alive where it was made.
    pub(crate) fn check_absence(&self) -> Result<(), Error> {
        if self.whereabouts() < Whereabouts::Unverified {
            return Ok(());
        }
        let Self { made, current } = self;
        Err(Error::elsewhere(format!(
            "the storage belongs to {made}, but calls now go to {current}; waiting until these \
             are known to agree"
        )))
    }

    /// Fails if calls may have gone to another place since `current` was read. Credentials can be
    /// refreshed in the middle of an operation.
    pub(crate) fn check_stayed(&self, now: Place) -> Result<(), Error> {
        if now == self.current {
            return Ok(());
        }
        Self { made: self.merged(), current: now }.check_absence()
    }

    /// Where storage is that an operation returned, if calls went to `now` by its end. A part that
    /// changed meanwhile could have either value, and so is unknown.
    pub(crate) fn found_in(&self, now: &Place) -> Place {
        let mut place = self.merged();
        for (part, value) in Arc::make_mut(&mut place.0) {
            if ![self.current.get(part), value.as_deref()].contains(&now.get(part)) {
                *value = None;
            }
        }
        place
    }

    pub(crate) fn merged(&self) -> Place {
        let known = self.made.0.iter().filter(|(_, value)| value.is_some());
        let parts = self.current.0.iter().chain(known).map(|(k, v)| (k.clone(), v.clone()));
        Place(Arc::new(parts.collect()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts =
            self.0.keys().map(|part| format!("{part} {}", self.get(part).unwrap_or("unknown")));
        formatter.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn place(account: Option<&str>, region: &str) -> Place {
        Place::default().with("account", account).with("region", Some(region))
    }

    #[test]
    fn only_parts_that_are_known_on_both_sides_can_disagree() {
        for (made, current, expected) in [
            (place(Some("1"), "a"), place(Some("1"), "a"), Whereabouts::Here),
            (place(Some("1"), "a"), place(Some("2"), "a"), Whereabouts::Elsewhere),
            (place(Some("1"), "a"), place(None, "b"), Whereabouts::Elsewhere),
            (place(Some("1"), "a"), place(None, "a"), Whereabouts::Unverified),
            (place(None, "a"), place(Some("2"), "a"), Whereabouts::Unrecorded),
            (Place::default(), place(Some("2"), "a"), Whereabouts::Unrecorded),
            (place(Some("1"), "a"), Place::default(), Whereabouts::Here),
        ] {
            let places = Places { made, current };
            assert_eq!(places.whereabouts(), expected, "{places:?}");
        }
    }

    #[test]
    fn a_part_that_changes_during_an_operation_is_not_believed() {
        let (one, two) = (Some("1"), Some("2"));
        for (made, before, after, has_stayed, found_in) in [
            (one, one, one, true, one),
            (one, one, two, false, None),
            (one, one, None, false, None),
            (one, None, None, true, one),
            (one, None, one, true, one),
            (one, None, two, false, None),
            (None, one, two, false, None),
            (None, None, two, true, None),
        ] {
            let places = Places { made: place(made, "a"), current: place(before, "a") };
            let now = place(after, "a");
            assert_eq!(places.found_in(&now), place(found_in, "a"), "{places:?} {now}");
            assert_eq!(places.check_stayed(now).is_ok(), has_stayed, "{places:?} {after:?}");
        }
    }

    #[test]
    fn the_annotation_keeps_its_stored_form_and_holds_for_its_own_storage_only() {
        let stored = r#"{"place":{"account":"1","region":"a"},"storageId":"vol-1"}"#;
        let written = place(Some("1"), "a").stamp(Some("vol-1"));
        assert_eq!(
            written.parse::<serde_json::Value>().unwrap(),
            stored.parse::<serde_json::Value>().unwrap()
        );
        for (handle, expected) in [("vol-1", place(Some("1"), "a")), ("vol-2", Place::default())] {
            let pv = json!({
                "metadata": {"annotations": {"provisioner-lib/place": stored}},
                "spec": {"csi": {"driver": "us", "volumeHandle": handle}},
            });
            assert_eq!(Place::of(&serde_json::from_value(pv).unwrap()), expected);
        }
    }
}
