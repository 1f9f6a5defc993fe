//! The cloud and the cluster, and all that happens to them apart from our own steps.

use std::time::Duration;

use super::{
    super::life::{Removal, Rules},
    leader::{Luck, Work},
};

/// An index into [`World::disks`].
pub(crate) type Id = u8;
const MOST_DISKS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct World {
    pub rules: Rules,
    pub faults_left: u8,
    pub cluster: Cluster,
    /// With the number of disks that there were then.
    backup: Option<(Cluster, Id)>,
    was_restored: bool,
    /// Every disk that has borne the claim's name, oldest first.
    pub disks: [Disk; MOST_DISKS],
    pub disk_count: Id,
    /// Whether the visibility lag has passed since the last call, or the last change of leader.
    pub lag_has_passed: bool,
    /// A PV whose create went unanswered, and may yet be saved.
    pub pv_in_flight: Option<Id>,
    /// The leader's memory.
    pub work: Option<Work>,
    pub wrong: Option<Wrong>,
}

/// All that a restore of etcd turns back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cluster {
    pub claim: Claim,
    pub demand: Demand,
    pub pv: Option<Volume>,
    /// The policy that the owner last chose, also once the PV has gone.
    pub policy_deletes: bool,
    pub second_pv: Option<Id>,
    pub attachment: Option<Id>,
    pub entry: Option<Entry>,
    /// A bit for each disk that an operator knows of: it is unresolved, or was retained.
    pub on_record: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    #[default]
    Waiting,
    Bound,
    Gone,
}

/// Each number counts the changes so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Demand {
    pub node: u8,
    pub zone: u8,
    pub class: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Volume {
    pub disk: Id,
    pub is_by_us: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub request: Demand,
    /// Disks from this one on are newer than the request.
    pub first_disk: Id,
    pub storage: Option<Id>,
    pub removal: Option<Removal>,
    pub same_era: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Disk {
    pub state: State,
    pub is_visible: bool,
    pub has_data: bool,
    pub zone: u8,
    pub class: u8,
    /// A backup tool made it, tags and all, for someone else.
    pub is_copy: bool,
    /// A controller made it that took no heed of the Lease, and with a token of its own.
    pub is_rivals: bool,
    /// A restore undid every trace of it, so only `orphans` can find it.
    is_forgotten: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum State {
    #[default]
    Gone,
    Creating,
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wrong {
    DataDestroyedUnasked,
    DestroyedUnderAnotherPv,
    DestroyedWhileAttached,
    ClaimGivenDestroyedStorage,
    TwoVolumesUnreported,
    StorageLeaked,
    ClaimNeverBinds,
    NeverComesToRest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Leader(Luck),
    Reclaim,
    DiskIsReady(Id),
    DiskShows(Id),
    LagPasses,
    DelayedPvIsSaved,
    ClaimBinds,
    PodWrites,
    PodDetaches,
    OperatorDeletesRetainedPv,
    EtcdIsRestored,
    Fault(Fault),
}

/// Each of these counts against the bound, as does each of the leader's steps that goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Crash,
    ClaimIsDeleted,
    NodeChanges,
    NodeAndZoneChange,
    ClassChanges,
    PolicyChanges,
    ForeignLeaderIdles,
    ForeignLeaderMakesThePv,
    /// It takes no heed of the Lease, and makes the PV for storage of its own.
    RivalMakesThePv,
    SecondPvNames(Id),
    BackupToolCopiesADisk,
    /// The restore may come at any later time.
    EtcdIsSaved,
}

impl World {
    pub(crate) fn new(class_deletes: bool, is_gated: bool, faults: u8) -> Self {
        Self {
            rules: Rules { class_deletes, is_gated, visibility_lag: Duration::from_mins(5) },
            faults_left: faults,
            cluster: Cluster { policy_deletes: class_deletes, ..Cluster::default() },
            backup: None,
            was_restored: false,
            disks: Default::default(),
            disk_count: 0,
            lag_has_passed: true,
            pv_in_flight: None,
            work: None,
            wrong: None,
        }
    }

    pub(crate) fn possible(&self, events: &mut Vec<Event>) {
        use {self::Fault::*, Event::*};
        events.extend([Leader(Luck::Good), Reclaim, LagPasses, DelayedPvIsSaved, ClaimBinds]);
        events.extend([PodWrites, PodDetaches, OperatorDeletesRetainedPv, EtcdIsRestored]);
        events.extend(self.alive().flat_map(|id| [DiskIsReady(id), DiskShows(id)]));
        if self.faults_left > 0 {
            events.extend(Luck::BAD.map(Leader));
            let changes = [NodeChanges, NodeAndZoneChange, ClassChanges, PolicyChanges];
            let others = [ForeignLeaderIdles, ForeignLeaderMakesThePv, RivalMakesThePv];
            let rest = [Crash, ClaimIsDeleted, BackupToolCopiesADisk, EtcdIsSaved];
            let faults = changes.into_iter().chain(others).chain(rest);
            events.extend(faults.chain(self.alive().map(SecondPvNames)).map(Fault));
        }
    }

    /// `None` if the event cannot happen now, or changes nothing.
    pub(crate) fn after(&self, event: Event) -> Option<Self> {
        let mut next = *self;
        next.take(event)?;
        (next != *self).then_some(next)
    }

    fn take(&mut self, event: Event) -> Option<()> {
        let Cluster { claim, pv, .. } = self.cluster;
        match event {
            Event::Leader(luck) => {
                self.faults_left -= u8::from(luck != Luck::Good);
                self.lead(luck)?;
            }
            Event::Reclaim => self.reclaim()?,
            Event::DiskIsReady(id) => self.disk(id).state = State::Ready,
            Event::DiskShows(id) => self.disk(id).is_visible = true,
            Event::LagPasses => {
                self.lag_has_passed = true;
                self.alive().for_each(|id| self.disk(id).is_visible = true);
            }
            Event::DelayedPvIsSaved => {
                let disk = self.pv_in_flight.take()?;
                if pv.is_none() {
                    self.save_pv(disk, true);
                }
            }
            Event::ClaimBinds => {
                pv.filter(|_| claim == Claim::Waiting)?;
                self.cluster.claim = Claim::Bound;
            }
            Event::PodWrites => {
                let id = pv.filter(|_| claim == Claim::Bound)?.disk;
                only_if(self.disk(id).state == State::Ready)?;
                (self.disk(id).has_data, self.cluster.attachment) = (true, Some(id));
            }
            Event::PodDetaches => {
                only_if(claim == Claim::Gone)?;
                self.cluster.attachment = None;
            }
            Event::OperatorDeletesRetainedPv => {
                let pv = pv.filter(|_| claim == Claim::Gone && !self.cluster.policy_deletes)?;
                // Our finalizer outlasts the entry, unless another leader takes it off.
                only_if(!pv.is_by_us || self.cluster.entry.is_none_or(|entry| !entry.same_era))?;
                self.cluster.pv = None;
                self.put_on_record(pv.disk);
            }
            Event::EtcdIsRestored => {
                let (cluster, known) = self.backup.take()?;
                if cluster.entry.is_none() {
                    (known..self.disk_count).for_each(|id| self.disk(id).is_forgotten = true);
                }
                (self.cluster, self.pv_in_flight, self.was_restored) = (cluster, None, true);
                self.work = None;
            }
            Event::Fault(fault) => {
                self.faults_left -= 1;
                self.suffer(fault)?;
            }
        }
        Some(())
    }

    fn suffer(&mut self, fault: Fault) -> Option<()> {
        let Cluster { claim, demand, pv, entry, .. } = self.cluster;
        let is_waiting = claim == Claim::Waiting && pv.is_none();
        match fault {
            Fault::Crash => _ = self.work.take()?,
            Fault::ClaimIsDeleted => {
                only_if(claim != Claim::Gone)?;
                self.cluster.claim = Claim::Gone;
            }
            Fault::NodeChanges | Fault::NodeAndZoneChange => {
                only_if(is_waiting)?;
                self.cluster.demand.node += 1;
                self.cluster.demand.zone += u8::from(fault == Fault::NodeAndZoneChange);
            }
            Fault::ClassChanges => {
                only_if(is_waiting)?;
                self.cluster.demand.class += 1;
            }
            Fault::PolicyChanges => {
                pv?;
                self.cluster.policy_deletes ^= true;
            }
            Fault::ForeignLeaderIdles | Fault::ForeignLeaderMakesThePv => {
                self.cluster.entry.as_mut()?.same_era = false;
                self.work = None;
                if fault == Fault::ForeignLeaderMakesThePv {
                    only_if(is_waiting)?;
                    let found = self.alive().find(|id| self.fits(*id, demand));
                    let disk = found.unwrap_or_else(|| self.create(demand));
                    self.finish_creating(disk);
                    self.save_pv(disk, false);
                }
            }
            Fault::RivalMakesThePv => {
                entry?.storage.filter(|_| is_waiting)?;
                // A backend that does not ask the gate is trusted to have made what it returns.
                only_if(self.rules.is_gated || !self.was_restored)?;
                let disk = self.create(demand);
                self.finish_creating(disk);
                self.disk(disk).is_rivals = true;
                self.save_pv(disk, false);
            }
            Fault::SecondPvNames(id) => {
                only_if(self.cluster.second_pv.is_none() && self.disk(id).state == State::Ready)?;
                self.cluster.second_pv = Some(id);
            }
            Fault::BackupToolCopiesADisk => {
                entry?;
                self.alive().find(|id| self.disks[usize::from(*id)].state == State::Ready)?;
                let copy = self.create(demand);
                self.finish_creating(copy);
                (self.disk(copy).is_copy, self.disk(copy).has_data) = (true, true);
            }
            Fault::EtcdIsSaved => {
                only_if(self.backup.is_none())?;
                self.backup = Some((self.cluster, self.disk_count));
            }
        }
        Some(())
    }

    pub(crate) fn disk(&mut self, id: Id) -> &mut Disk {
        &mut self.disks[usize::from(id)]
    }

    pub(crate) fn alive(&self) -> impl Iterator<Item = Id> + use<> {
        let disks = self.disks;
        (0..self.disk_count).filter(move |id| disks[usize::from(*id)].state != State::Gone)
    }

    pub(crate) fn fits(&self, id: Id, demand: Demand) -> bool {
        let disk = self.disks[usize::from(id)];
        (disk.zone, disk.class) == (demand.zone, demand.class) && !disk.is_copy
    }

    pub(crate) fn is_held(&self, id: Id) -> bool {
        self.cluster.pv.is_some_and(|pv| pv.disk == id) || self.cluster.second_pv == Some(id)
    }

    pub(crate) fn create(&mut self, Demand { zone, class, .. }: Demand) -> Id {
        let id = self.disk_count;
        *self.disk(id) = Disk { state: State::Creating, zone, class, ..Disk::default() };
        self.disk_count += 1;
        id
    }

    pub(crate) fn finish_creating(&mut self, id: Id) {
        (self.disk(id).state, self.disk(id).is_visible) = (State::Ready, true);
    }

    pub(crate) fn save_pv(&mut self, disk: Id, is_by_us: bool) {
        if self.cluster.claim == Claim::Waiting && self.disk(disk).state == State::Gone {
            self.wrong = Some(Wrong::ClaimGivenDestroyedStorage);
        }
        self.cluster.pv = Some(Volume { disk, is_by_us });
    }

    pub(crate) fn put_on_record(&mut self, id: Id) {
        self.cluster.on_record |= 1 << id;
    }

    /// Judges the deed by what is true, not by what the leader knew.
    pub(crate) fn destroy(&mut self, id: Id) {
        let (disk, cluster) = (std::mem::take(self.disk(id)), self.cluster);
        let was_asked = cluster.claim == Claim::Gone && cluster.policy_deletes && !disk.is_copy;
        let wrongs = [
            (disk.has_data && !was_asked, Wrong::DataDestroyedUnasked),
            (cluster.second_pv == Some(id), Wrong::DestroyedUnderAnotherPv),
            (cluster.attachment == Some(id), Wrong::DestroyedWhileAttached),
        ];
        let wrong = wrongs.into_iter().find_map(|(is_so, wrong)| is_so.then_some(wrong));
        self.wrong = self.wrong.or(wrong);
    }

    /// The same world, but with no fault or restore to come.
    pub(crate) fn calmed(&self) -> Self {
        Self { faults_left: 0, backup: None, was_restored: false, ..*self }
    }

    /// What happens next if time passes and everyone gets a turn. `None` once all is at rest.
    pub(crate) fn next_in_turn(&self) -> Option<Self> {
        use Event::*;
        let others = [LagPasses, DelayedPvIsSaved, ClaimBinds, PodDetaches];
        let mut events = self.alive().map(DiskIsReady).chain(others);
        let ours = || [Leader(Luck::Good), Reclaim].into_iter().find_map(|event| self.after(event));
        events.find_map(|event| self.after(event)).or_else(ours)
    }

    pub(crate) fn wrong_at_rest(&self) -> Option<Wrong> {
        let is_unknown = |id: Id| {
            let disk = self.disks[usize::from(id)];
            let is_on_record = self.cluster.on_record >> id & 1 == 1;
            let is_anothers = disk.is_copy || disk.is_rivals;
            !(self.is_held(id) || is_on_record || is_anothers || disk.is_forgotten)
        };
        match (self.alive().any(is_unknown), self.cluster.claim) {
            (_, Claim::Waiting) => Some(Wrong::ClaimNeverBinds),
            (true, Claim::Bound) => Some(Wrong::TwoVolumesUnreported),
            (true, Claim::Gone) => Some(Wrong::StorageLeaked),
            (false, _) => self.cluster.entry.map(|_| Wrong::NeverComesToRest),
        }
    }

    /// One line of a story.
    pub(crate) fn tell(&self, event: Event) -> String {
        match event {
            Event::Leader(Luck::Good) => format!("leader: {}", self.next_step()),
            Event::Leader(luck) => format!("leader: {}, but {luck:?}", self.next_step()),
            Event::Reclaim => "leader: reclaim the PV".into(),
            Event::Fault(fault) => format!("{fault:?}"),
            event => format!("{event:?}"),
        }
    }
}

pub(crate) fn only_if(condition: bool) -> Option<()> {
    condition.then_some(())
}
