//! Choosing a device name and an EBS card.
//!
//! An instance's description lacks the attaches that are queueing or have only just been sent, so
//! those are remembered here. After a restart EC2 refuses a name that is taken, and the next is tried.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Instance;

/// Outlasts any queue in the limiter and any lag of a describe.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub device: String,
    /// `None` on an instance with one card.
    pub card: Option<i32>,
}

/// The names that we have handed out, by instance.
#[derive(Default)]
pub struct Devices(Mutex<HashMap<String, BTreeMap<String, Reservation>>>);

struct Reservation {
    /// `None` if EC2 says that something else has the name.
    volume_id: Option<String>,
    card: Option<i32>,
    since: Instant,
}

impl Reservation {
    fn is_current(&self) -> bool {
        self.since.elapsed() < MEMORY
    }
}

impl Devices {
    /// The slot that the volume already has, or else a free one. `None` if no name is left.
    pub fn reserve(&self, instance: &Instance, volume_id: &str, cards: i32) -> Option<Slot> {
        let mut instances = self.0.lock();
        if !instances.contains_key(&instance.id) {
            instances.retain(|_, reserved| reserved.values().any(Reservation::is_current));
        }
        let reserved = instances.entry(instance.id.clone()).or_default();
        reserved.retain(|_, it| it.is_current() && it.volume_id.as_deref() != Some(volume_id));

        let others = instance.attachments.iter().filter(|it| it.volume_id != volume_id);
        let mut taken: HashMap<_, _> =
            reserved.iter().map(|(name, it)| (&**name, it.card)).collect();
        taken.extend(others.map(|it| (&*it.device, Some(it.card))));
        let is_free = |name: &String| {
            !taken.contains_key(&**name) && instance.root_device.as_ref() != Some(name)
        };
        // Attaching under the same name again mends a mapping that the instance has failed to drop.
        let listed = instance.attachment_of(volume_id).map(|it| it.device.clone());
        // With every name spoken for, the one that has been avoided longest gets another chance.
        let is_listed = |name: &String| instance.attachments.iter().any(|it| it.device == *name);
        let avoided =
            reserved.iter().filter(|(name, it)| it.volume_id.is_none() && !is_listed(name));
        let last_resort = || avoided.min_by_key(|(_, it)| it.since).map(|(name, _)| name.clone());
        let device = listed.into_iter().chain(names()).find(is_free).or_else(last_resort)?;
        let load = |card: &i32| taken.values().filter(|used| **used == Some(*card)).count();
        let card = (0..cards).min_by_key(load).filter(|_| cards > 1);

        let volume_id = Some(volume_id.into());
        reserved.insert(device.clone(), Reservation { volume_id, card, since: Instant::now() });
        Some(Slot { device, card })
    }

    /// Avoids a name that is in use although no describe shows it, as by a disk of the machine image.
    pub fn avoid(&self, instance_id: &str, device: String) {
        let reservation = Reservation { volume_id: None, card: None, since: Instant::now() };
        self.0.lock().entry(instance_id.into()).or_default().insert(device, reservation);
    }

    pub fn release(&self, instance_id: &str, volume_id: &str) {
        if let Some(reserved) = self.0.lock().get_mut(instance_id) {
            reserved.retain(|_, it| it.volume_id.as_deref() != Some(volume_id));
        }
    }
}

/// The stock driver's names, in its order. The short ones come last, because older instance types
/// take `sdb` and `xvdb` for one device. Windows cannot use `xvda` or the `xvdc` series.
fn names() -> impl Iterator<Item = String> {
    let series =
        [("xvda", 'a'..='z'), ("xvdb", 'a'..='z'), ("xvdd", 'a'..='x'), ("xvd", 'b'..='z')];
    let series = series.into_iter().chain([("sd", 'b'..='z'), ("sda", '2'..='2')]);
    series.flat_map(|(stem, ends)| ends.map(move |end| format!("/dev/{stem}{end}")))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_name_is_handed_out_once_until_it_is_released() {
        let (devices, instance) = (Devices::default(), Instance::default());
        let reserve = |n: usize| Some(devices.reserve(&instance, &format!("vol-{n}"), 1)?.device);
        assert_eq!((0..200).filter_map(reserve).collect::<HashSet<_>>().len(), 127);
        assert_eq!(reserve(1).unwrap(), "/dev/xvdab");
        devices.release(&instance.id, "vol-26");
        assert_eq!(reserve(200).unwrap(), "/dev/xvdba");
        devices.avoid(&instance.id, "/dev/xvdac".into());
        assert_eq!([reserve(201), reserve(202)], [Some("/dev/xvdac".into()), None]);
    }
}
