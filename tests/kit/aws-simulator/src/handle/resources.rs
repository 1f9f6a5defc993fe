//! Listing, seeding and changing an account's resources.
//!
//! Seeds are not validated, and are visible at once. A change runs under the simulator's lock,
//! so it must not call the simulator.

use super::Account;
use crate::{
    FileSystem, Instance, InstanceState, Lifecycle, Snapshot, Volume, VolumeState, store::Store,
    timeline::Change, world::AccountState,
};

impl Account {
    /// The volumes that exist, oldest first. Those that are `deleting` still do.
    pub fn volumes(&self) -> Vec<Volume> {
        self.state().ec2.volumes.iter().filter(|volume| volume.exists()).cloned().collect()
    }

    /// Every volume that ever existed, oldest first.
    pub fn volumes_ever(&self) -> Vec<Volume> {
        self.state().ec2.volumes.iter().cloned().collect()
    }

    /// A volume, if it exists.
    pub fn volume(&self, id: &str) -> Option<Volume> {
        self.state().ec2.volumes.get(id).filter(|volume| volume.exists()).cloned()
    }

    /// Seeds a volume, and returns its id.
    pub fn add_volume(&self, mut volume: Volume) -> String {
        let mut account = self.state();
        let id = assign_id(&mut account, &mut volume.id, "vol");
        volume.created_at = account.now;
        volume.available_at = matches!(volume.state, VolumeState::Available | VolumeState::InUse)
            .then_some(account.now);
        account.ec2.volumes.insert(&id, volume);
        id
    }

    /// Changes a volume behind the client's back. Panics if there never was one of that id.
    pub fn change_volume(&self, id: &str, change: impl FnOnce(&mut Volume)) {
        let account = &mut *self.state();
        let volume = known(&mut account.ec2.volumes, id);
        change(volume);
        if volume.state == VolumeState::Available {
            volume.available_at.get_or_insert(account.now);
        }
        volume.gone_at = (!volume.exists()).then(|| volume.gone_at.unwrap_or(account.now));
    }

    /// Deletes a volume at once, behind the client's back. Panics if there never was one of that id.
    pub fn remove_volume(&self, id: &str) {
        self.change_volume(id, |volume| {
            volume.state = VolumeState::Deleted;
            volume.attachments.clear();
        });
    }

    /// The file systems that exist, oldest first. Those that are DELETING or FAILED still do.
    pub fn file_systems(&self) -> Vec<FileSystem> {
        self.state().fsx.file_systems.iter().filter(|fs| fs.exists()).cloned().collect()
    }

    /// Every file system that ever existed, oldest first.
    pub fn file_systems_ever(&self) -> Vec<FileSystem> {
        self.state().fsx.file_systems.iter().cloned().collect()
    }

    /// A file system, if it exists.
    pub fn file_system(&self, id: &str) -> Option<FileSystem> {
        self.state().fsx.file_systems.get(id).filter(|fs| fs.exists()).cloned()
    }

    /// Seeds a file system, and returns its id.
    pub fn add_file_system(&self, mut fs: FileSystem) -> String {
        let mut account = self.state();
        let id = assign_id(&mut account, &mut fs.id, "fs");
        fs.created_at = account.now;
        fs.available_at = (fs.lifecycle == Lifecycle::Available).then_some(account.now);
        account.fsx.file_systems.insert(&id, fs);
        id
    }

    /// Seeds other people's file systems, and returns their ids. Every fifth is not Lustre and
    /// lacks all optional fields.
    pub fn add_file_systems(&self, count: usize) -> Vec<String> {
        let seed = |n: usize| match n % 5 {
            4 => FileSystem::bare(["WINDOWS", "ONTAP", "OPENZFS"][n % 3]),
            _ => FileSystem {
                tags: [("Name".to_owned(), format!("other-{n}"))].into(),
                ..FileSystem::default()
            },
        };
        (0..count).map(|n| self.add_file_system(seed(n))).collect()
    }

    /// Changes a file system behind the client's back. Panics if there never was one of that id.
    pub fn change_file_system(&self, id: &str, change: impl FnOnce(&mut FileSystem)) {
        let account = &mut *self.state();
        let fs = known(&mut account.fsx.file_systems, id);
        change(fs);
        if fs.lifecycle == Lifecycle::Available {
            fs.available_at.get_or_insert(account.now);
        }
        fs.gone_at = (!fs.exists()).then(|| fs.gone_at.unwrap_or(account.now));
    }

    /// Deletes a file system at once, behind the client's back. Panics if there never was one of
    /// that id.
    pub fn remove_file_system(&self, id: &str) {
        self.change_file_system(id, |fs| fs.lifecycle = Lifecycle::Deleted);
    }

    /// Marks a volume or file system as holding data, if it is this account's. One that has gone is
    /// marked too, since its user was promised it all the same.
    pub fn write_to(&self, id: &str) {
        let mut account = self.state();
        if let Some(volume) = account.ec2.volumes.get_mut(id) {
            volume.holds_data = true;
        } else if let Some(fs) = account.fsx.file_systems.get_mut(id) {
            fs.holds_data = true;
        }
    }

    /// Every snapshot that ever existed, oldest first.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.state().ec2.snapshots.iter().cloned().collect()
    }

    /// Seeds a snapshot, and returns its id.
    pub fn add_snapshot(&self, mut snapshot: Snapshot) -> String {
        let mut account = self.state();
        let id = assign_id(&mut account, &mut snapshot.id, "snap");
        account.ec2.snapshots.insert(&id, snapshot);
        id
    }

    /// Changes or deletes a snapshot. Panics if there never was one of that id.
    pub fn change_snapshot(&self, id: &str, change: impl FnOnce(&mut Snapshot)) {
        change(known(&mut self.state().ec2.snapshots, id));
    }

    /// Every instance, oldest first.
    pub fn instances(&self) -> Vec<Instance> {
        self.state().ec2.instances.iter().cloned().collect()
    }

    /// Seeds an instance, and returns its id.
    pub fn add_instance(&self, mut instance: Instance) -> String {
        let mut account = self.state();
        let id = assign_id(&mut account, &mut instance.id, "i");
        account.ec2.instances.insert(&id, instance);
        id
    }

    /// Changes an instance, but not its attachments. Panics if there never was one of that id.
    pub fn change_instance(&self, id: &str, change: impl FnOnce(&mut Instance)) {
        change(known(&mut self.state().ec2.instances, id));
    }

    /// Terminates an instance, which frees its volumes at once. Panics if there never was one of
    /// that id.
    pub fn terminate_instance(&self, id: &str) {
        let account = &mut *self.state();
        let instance = known(&mut account.ec2.instances, id);
        instance.state = InstanceState::Terminated;
        instance.stale_devices.clear();
        account.timeline.take(|(_, change)| {
            matches!(change, Change::Attached { instance_id } | Change::Detached { instance_id } if instance_id == id)
        });
        let volumes = account.ec2.volumes.iter();
        let attached = volumes.filter(|it| it.attachments.iter().any(|it| it.instance_id == id));
        for volume_id in attached.map(|volume| volume.id.clone()).collect::<Vec<_>>() {
            account
                .apply((volume_id, Change::Detached { instance_id: id.to_owned() }), account.now);
        }
    }
}

fn assign_id(account: &mut AccountState, id: &mut String, prefix: &str) -> String {
    if id.is_empty() {
        *id = account.new_id(prefix);
    }
    id.clone()
}

fn known<'a, T>(store: &'a mut Store<T>, id: &str) -> &'a mut T {
    store.get_mut(id).unwrap_or_else(|| panic!("the account never had {id}"))
}
