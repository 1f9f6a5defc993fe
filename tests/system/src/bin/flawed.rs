//! A provisioner with every role, for the conformance kit to find fault with. It is sound unless it
//! is given a flaw, and it logs nothing.
//!
//! A volume is a folder named after its claim, and all that is known of it is in files there.

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, UNIX_EPOCH},
};

use clap::{Parser, ValueEnum};
use provisioner_lib::{
    Abandoned, Attachment, Capabilities, Controller, Error, Options, ProvisionRequest,
    ProvisionedVolume, Provisioner, Resize, Resized, RunError, Snapshot, SnapshotRequest,
    StoredSnapshot, Verdict, Volume, k8s_openapi::api::core::v1::CSIPersistentVolumeSource,
    quantity, shutdown_signal,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Flaw {
    RetryAfterMaking,
    SharesOnePath,
    Unreachable,
    ReplayWipes,
    AbandonsHeld,
    AbandonsFound,
    IgnoresNamespace,
    JoinsNamesWithADash,
    ReservesNothing,
    AttachPanics,
    AttachesTwice,
    DetachFailsTwice,
    ResizePanics,
    GrowsTwice,
    SnapshotPanics,
    FindsNoSnapshot,
    FindsSnapshotsByVolume,
    DeletesAllSnapshots,
    SnapshotDeleteFailsTwice,
    /// No flaw, but the kit cannot test these roles, and so must not pass them.
    RefusesChanges,
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    backend: Folders,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Folders {
    #[arg(long)]
    root: PathBuf,
    #[arg(long)]
    driver: String,
    #[arg(long)]
    flaw: Option<Flaw>,
    #[arg(skip)]
    has_refused: AtomicBool,
    #[arg(skip)]
    has_refused_attach: AtomicBool,
}

impl Folders {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn may_change(&self) -> Result<(), Error> {
        if self.has(Flaw::RefusesChanges) { Err(Error::invalid("not this volume")) } else { Ok(()) }
    }

    /// Another test's PV on the same control plane must not hold it.
    fn id(&self, request: &ProvisionRequest) -> String {
        let claim = request.claim();
        match self.flaw {
            Some(Flaw::IgnoresNamespace) => format!("{}_{}", self.driver, claim.name),
            Some(Flaw::JoinsNamesWithADash) => format!("{}-{}", claim.namespace, claim.name),
            _ => format!("{}_{}", claim.namespace, claim.name),
        }
    }

    fn file(&self, volume: &ProvisionedVolume, name: &str) -> PathBuf {
        self.root.join(volume.storage_id().unwrap_or("none")).join(name)
    }

    /// What is gone is a success, but with this flaw.
    fn removed(&self, outcome: io::Result<()>, flaw: Option<Flaw>) -> Result<(), Error> {
        match outcome {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && !flaw.is_some_and(|it| self.has(it)) =>
            {
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }

    /// The kit takes them all of one volume.
    fn snapshots(&self) -> io::Result<impl Iterator<Item = String>> {
        let ids = fs::read_dir(&self.root)?.flatten().flat_map(|it| it.file_name().into_string());
        Ok(ids.filter(|id| id.starts_with("snapshot-")))
    }

    fn snapshot(&self, id: &str) -> Option<Snapshot> {
        Some(Snapshot::new(
            id,
            fs::read_to_string(self.root.join(id)).ok()?,
            UNIX_EPOCH + Duration::from_hours(1),
        ))
    }
}

impl Provisioner for Folders {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        if !self.has_refused.swap(true, Relaxed) {
            return Err(Error::nothing_made("the storage is busy"));
        }
        let id = &self.id(request);
        let folder = self.root.join(id);
        if !self.has(Flaw::ReservesNothing) && !self.has(Flaw::JoinsNamesWithADash) {
            request.reserve(id).await?;
        }
        if !folder.exists() {
            if ![Flaw::AbandonsHeld, Flaw::AbandonsFound, Flaw::RetryAfterMaking]
                .iter()
                .any(|it| self.has(*it))
            {
                request.will_make(id).await?;
            }
            fs::create_dir(&folder)?;
            let error =
                if self.has(Flaw::RetryAfterMaking) { Error::retry } else { Error::in_progress };
            // With that flaw a replay would make again, by luck, what `abandon` has just removed.
            if !self.has(Flaw::ReservesNothing) {
                return Err(error("the folder is settling"));
            }
        }
        if self.has(Flaw::ReplayWipes) {
            fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder))?;
        }
        let volume_handle = if self.has(Flaw::SharesOnePath) { "shared" } else { id }.into();
        let driver = self.driver.clone();
        let volume =
            Volume::new(CSIPersistentVolumeSource { driver, volume_handle, ..Default::default() });
        Ok(if self.has(Flaw::Unreachable) {
            volume.reachable_from([("zone", "none")])
        } else {
            volume
        })
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        self.removed(fs::remove_dir_all(self.file(volume, "")), None)
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        let id = &self.id(request);
        match self.flaw {
            Some(Flaw::AbandonsHeld) => {}
            Some(Flaw::AbandonsFound) if !request.is_held(id).await? => {}
            _ if request.made().is_none() => return Ok(Abandoned::Absent),
            _ => {
                if let Verdict::Keep(reason) = request.may_remove(id).await? {
                    return Ok(Abandoned::CannotTell(reason));
                }
            }
        }
        self.removed(fs::remove_dir_all(self.root.join(id)), None).map(|()| Abandoned::Removed)
    }

    async fn attach(
        &self,
        volume: &ProvisionedVolume,
        _: &Attachment,
    ) -> Result<BTreeMap<String, String>, Error> {
        assert!(!self.has(Flaw::AttachPanics));
        self.may_change()?;
        if !self.has_refused_attach.swap(true, Relaxed) {
            return Err(Error::nothing_made("the machine is busy"));
        }
        let is_second = self.has(Flaw::AttachesTwice) && self.file(volume, "attached").exists();
        fs::write(self.file(volume, "attached"), "")?;
        Ok([("device".into(), if is_second { "b" } else { "a" }.into())].into())
    }

    async fn detach(&self, volume: &ProvisionedVolume, _: &Attachment) -> Result<(), Error> {
        self.removed(fs::remove_file(self.file(volume, "attached")), Some(Flaw::DetachFailsTwice))
    }

    async fn resize(&self, volume: &ProvisionedVolume, resize: &Resize) -> Result<Resized, Error> {
        assert!(!self.has(Flaw::ResizePanics));
        self.may_change()?;
        let capacity =
            volume.pv().spec.as_ref().and_then(|spec| spec.capacity.as_ref()?.get("storage"));
        let recorded = quantity::to_bytes(capacity.ok_or("the PV has no size")?)?;
        let real =
            fs::read_to_string(self.file(volume, "size")).map_or(Ok(recorded), |it| it.parse())?;
        let wanted = resize.bytes.unwrap_or(recorded);
        let bytes =
            if self.has(Flaw::GrowsTwice) { real + wanted - recorded } else { real.max(wanted) };
        fs::write(self.file(volume, "size"), bytes.to_string())?;
        Ok(Resized::new(bytes))
    }

    async fn take_snapshot(&self, request: &SnapshotRequest) -> Result<Snapshot, Error> {
        assert!(!self.has(Flaw::SnapshotPanics));
        let id = format!("{}-{}", request.name(), fs::read_dir(&self.root)?.count());
        fs::write(self.root.join(&id), request.volume_id())?;
        Ok(self.snapshot(&id).ok_or("the snapshot has gone")?)
    }

    async fn find_snapshots(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        let is_own = |id: &String| match self.flaw {
            Some(Flaw::FindsNoSnapshot) => false,
            Some(Flaw::FindsSnapshotsByVolume) => true,
            _ => id.starts_with(request.name()),
        };
        Ok(self.snapshots()?.filter(is_own).filter_map(|id| self.snapshot(&id)).collect())
    }

    async fn describe_snapshot(&self, stored: &StoredSnapshot) -> Result<Option<Snapshot>, Error> {
        Ok(self.snapshot(stored.id()))
    }

    async fn delete_snapshot(&self, stored: &StoredSnapshot) -> Result<(), Error> {
        if self.has(Flaw::DeletesAllSnapshots) {
            self.snapshots()?.try_for_each(|id| fs::remove_file(self.root.join(id)))?;
        }
        self.removed(
            fs::remove_file(self.root.join(stored.id())),
            Some(Flaw::SnapshotDeleteFailsTwice),
        )
    }

    fn capabilities(&self) -> Capabilities {
        let able = Capabilities::default().attachment().expansion().modification().snapshotting();
        // As with most backends, `abandon` then looks more than once.
        able.visibility_lag(Duration::from_secs(if self.has(Flaw::ReservesNothing) {
            15
        } else {
            0
        }))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), RunError> {
    let Flags { backend, options } = Flags::parse();
    Controller::builder(backend.driver.clone(), backend)
        .options(options)
        .run(shutdown_signal())
        .await
}
