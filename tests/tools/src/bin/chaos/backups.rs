//! Snapshots and groups of a few volumes and file systems that outlast the run, and the rules for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use aws_simulator::{
    Account, Attachment, Backup, FileSystem, Instance, Snapshot, Volume, VolumeState,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, SnapshotController, text};
use tokio_util::task::AbortOnDropHandle;

use crate::world::{EBS, FSX, World};

/// Begins the names of the volumes' PVs, and is a tag of theirs. The other rules leave them out.
pub const SOURCE: &str = "source";
const INSTANCES: usize = 6;
const FILE_SYSTEMS: usize = 4;
const DEVICES: [&str; 3] = ["/dev/xvdaa", "/dev/xvdab", "/dev/xvdac"];
const LIVE_SNAPSHOTS: usize = 10;
/// In simulated time: how long a thawed leader may take to send a call that was on its way out.
const LATE_CALL: Duration = Duration::from_secs(300);
const CONTENTS: [Kind; 2] = [Kind::SNAPSHOT_CONTENT, Kind::GROUP_SNAPSHOT_CONTENT];

struct Request {
    kind: Kind,
    name: String,
    is_retained: bool,
    is_deleted: bool,
}

pub struct Backups {
    cluster: Sandbox,
    /// By the name that their snapshots are tagged with.
    requests: BTreeMap<String, Request>,
    /// Every snapshot that a content has shown as ready.
    were_ready: Arc<Mutex<BTreeSet<String>>>,
    _tasks: (SnapshotController, AbortOnDropHandle<()>),
}

impl Backups {
    pub async fn start(cluster: &Sandbox, aws: &Account) -> Self {
        let cluster = Sandbox::on(cluster.plane().clone()).await;
        cluster.define_group_snapshots("v1").await;
        for policy in ["Delete", "Retain"] {
            let (name, patch) = (policy.to_lowercase(), json!({"deletionPolicy": policy}));
            cluster.snapshot_class(&name, EBS, patch.clone()).await;
            cluster.snapshot_class(&format!("fsx-{name}"), FSX, patch.clone()).await;
            cluster.group_snapshot_class(&name, EBS, patch).await;
        }
        for host in 0..INSTANCES {
            let instance_id = aws.add_instance(Instance::default());
            for (slot, device) in DEVICES.into_iter().enumerate() {
                let attachment = Attachment {
                    instance_id: instance_id.clone(),
                    device: device.into(),
                    ..Attachment::default()
                };
                let (state, tags) = (VolumeState::InUse, [(SOURCE.into(), String::new())].into());
                let id = aws.add_volume(Volume {
                    state,
                    attachments: vec![attachment],
                    tags,
                    ..Volume::default()
                });
                let name = format!("{SOURCE}-{host}-{slot}");
                let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": EBS, "volumeHandle": id}});
                cluster.create(Kind::VOLUME, &name, json!({"spec": spec})).await;
                // The first stays out of its instance's group.
                let labels = json!({"group": (slot > 0).then(|| host.to_string())});
                cluster
                    .claim(
                        &name,
                        "",
                        json!({"metadata": {"labels": labels}, "spec": {"volumeName": name}}),
                    )
                    .await;
            }
        }
        for number in 0..FILE_SYSTEMS {
            let lustre = Some(json!({"DeploymentType": "PERSISTENT_2"}));
            let tags = [(SOURCE.into(), String::new())].into();
            let id = aws.add_file_system(FileSystem { lustre, tags, ..FileSystem::default() });
            let name = format!("{SOURCE}-fs-{number}");
            let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": FSX, "volumeHandle": id}});
            cluster.create(Kind::VOLUME, &name, json!({"spec": spec})).await;
            cluster.claim(&name, "", json!({"spec": {"volumeName": name}})).await;
        }
        cluster.all_bound(INSTANCES * DEVICES.len() + FILE_SYSTEMS).await;

        let were_ready = Arc::<Mutex<BTreeSet<_>>>::default();
        let (watcher, notes) = (cluster.clone(), were_ready.clone());
        let witness = tokio::spawn(async move {
            let note = |it: &Value| {
                notes.lock().extend(named(it).filter(|_| is_ready(it)).map(String::from))
            };
            futures::future::join_all(CONTENTS.map(|kind| watcher.watch(kind, note))).await;
        });
        let _tasks = (cluster.snapshot_controller(), AbortOnDropHandle::new(witness));
        Self { cluster, requests: BTreeMap::new(), were_ready, _tasks }
    }

    async fn contents(&self) -> Vec<Value> {
        [self.cluster.list(CONTENTS[0]).await, self.cluster.list(CONTENTS[1]).await].concat()
    }

    /// What has yet to be ready, gone or rid of twins. It deletes again what a restore brought back.
    pub async fn unfinished(&self) -> Vec<String> {
        let mut left = Vec::new();
        for kind in [Kind::SNAPSHOT, Kind::GROUP_SNAPSHOT] {
            for object in self.cluster.list(kind).await {
                let name = text(&object["metadata"]["name"]);
                if self.requests.values().any(|it| it.name == name && it.is_deleted) {
                    self.cluster.delete(kind, name).await;
                    left.push(format!("stuck: {name} has not gone"));
                } else if !is_ready(&object) {
                    left.push(format!("stuck: {name} is not ready: {}", object["status"]));
                }
            }
        }
        for content in self.contents().await {
            let metadata = &content["metadata"];
            if metadata["annotations"]["provisioner-lib/unsettled"].is_string()
                || metadata["deletionTimestamp"].is_string()
            {
                left.push(format!("stuck: the content {} is not settled", metadata["name"]));
            }
        }
        left
    }
}

impl World {
    /// One new snapshot or group, and perhaps a deletion.
    pub async fn churn_snapshots(&mut self) {
        let Some(mut backups) = self.backups.take() else { return };
        let (host, is_retained) = (self.random.usize(..INSTANCES), self.random.u8(..6) == 0);
        let class = if is_retained { "retain" } else { "delete" };
        let (kind, name, content);
        if self.random.u8(..3) == 0 {
            (kind, name) =
                (Kind::GROUP_SNAPSHOT, format!("group-{}", self.count("groups asked for")));
            content = backups
                .cluster
                .group_snapshot_of(&name, json!({"group": host.to_string()}), class)
                .await;
        } else if self.random.u8(..3) == 0 {
            (kind, name) = (Kind::SNAPSHOT, format!("backup-{}", self.count("backups asked for")));
            let claim = format!("{SOURCE}-fs-{}", self.random.usize(..FILE_SYSTEMS));
            content = backups.cluster.snapshot_of(&name, &claim, &format!("fsx-{class}")).await;
        } else {
            (kind, name) =
                (Kind::SNAPSHOT, format!("single-{}", self.count("snapshots asked for")));
            let claim = format!("{SOURCE}-{host}-{}", self.random.usize(..DEVICES.len()));
            content = backups.cluster.snapshot_of(&name, &claim, class).await;
        }
        let request = Request { kind, name, is_retained, is_deleted: false };
        backups.requests.insert(content.replace("snapcontent", "snapshot"), request);

        let mut live = Vec::from_iter(backups.requests.values_mut().filter(|it| !it.is_deleted));
        if live.len() > LIVE_SNAPSHOTS || self.random.u8(..4) == 0 {
            let any = live.swap_remove(self.random.usize(..live.len()));
            any.is_deleted = true;
            backups.cluster.delete(any.kind, &any.name).await;
            self.count("snapshots and groups deleted");
        }
        self.backups = Some(backups);
    }

    /// `listed` is what `orphans` shows.
    pub async fn judge_snapshots(&mut self, listed: &[String]) -> Vec<String> {
        let Some(backups) = self.backups.take() else { return Vec::new() };
        let (mut violations, contents) = (backups.unfinished().await, backups.contents().await);
        let mut snapshots = Vec::from_iter(self.accounts().iter().flat_map(Account::snapshots));
        snapshots.extend(self.accounts().iter().flat_map(Account::backups).map(as_snapshot));
        for snapshot in &snapshots {
            let Snapshot { id, created_at, .. } = snapshot;
            let request =
                snapshot.tag("CSIVolumeSnapshotName").and_then(|name| backups.requests.get(name));
            let was_ready = backups.were_ready.lock().contains(id);
            let is_named = contents.iter().any(|content| named(content).any(|it| it == id));
            self.count("snapshots cut");
            if snapshot.deleted_at.is_some() {
                let was_asked = request.is_some_and(|it| it.is_deleted && !it.is_retained);
                if is_named || was_ready && !was_asked {
                    violations.push(format!("lost: the snapshot {id}"));
                }
                self.add("second snapshots deleted", usize::from(!was_ready && !was_asked));
            } else if !is_named {
                let is_late =
                    self.thaws.iter().any(|at| (*at..*at + LATE_CALL).contains(created_at));
                if !(listed.contains(id) && (is_late || self.ledger.is_undone(*created_at))) {
                    violations.push(format!("leaked: the snapshot {id}, cut at {created_at:.0?}"));
                }
                self.count("snapshots that restores or thawed leaders left to `orphans`");
            }
        }
        for content in &contents {
            let members = snapshots.iter().filter(|it| named(content).any(|id| id == it.id));
            if BTreeSet::from_iter(members.map(|it| it.created_at)).len() > 1 {
                violations
                    .push(format!("torn: {} is of several moments", content["metadata"]["name"]));
            }
        }
        violations
    }
}

/// As much of a backup as the rules read.
fn as_snapshot(backup: Backup) -> Snapshot {
    let deleted_at = (!backup.exists()).then_some(backup.created_at);
    let Backup { id, tags, created_at, .. } = backup;
    Snapshot { id, tags, created_at, deleted_at, ..Snapshot::default() }
}

fn is_ready(object: &Value) -> bool {
    object["status"]["readyToUse"] == true
}

fn named(content: &Value) -> impl Iterator<Item = &str> {
    let members = content["status"]["volumeSnapshotInfoList"].as_array().into_iter().flatten();
    members.chain([&content["status"]]).filter_map(|it| it["snapshotHandle"].as_str())
}
