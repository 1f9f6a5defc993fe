//! Growing a file system and changing its class, one call after another.
//!
//! Each attempt starts from what FSx reports, which also picks up an update that an earlier process
//! or the stock controller began.

use std::time::Duration;

use provisioner_lib::{
    Error, ProvisionedVolume, Resize, ResizeProgress, Resized,
    aws::{self, Class},
    cloud::CallError,
    k8s_openapi::jiff::Timestamp,
};

use crate::{
    fsx::{Answer, Fsx},
    model::{Change, FileSystem, GIB, Kind, Progress, State, Update},
    plan::{Goal, pv},
};

/// Describes that one wait may take. After that the claim is told what it waits for.
const LOOKS: u32 = 40;
/// AWS's least time between two changes of one kind.
const COOL_DOWN: Duration = Duration::from_hours(6);
/// Between attempts in a cool-down.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub async fn resize(
    fsx: &Fsx,
    volume: &ProvisionedVolume,
    resize: &Resize,
) -> Result<Resized, Error> {
    let (id, goal) = (pv::file_system_id(volume)?, Goal::new(resize)?);
    Resizing { fsx, volume, id, resize, goal }.run().await
}

struct Resizing<'a> {
    fsx: &'a Fsx,
    volume: &'a ProvisionedVolume,
    id: &'a str,
    resize: &'a Resize,
    goal: Goal,
}

impl Resizing<'_> {
    async fn run(&self) -> Result<Resized, Error> {
        let Self { goal, resize, id, .. } = self;
        let fs = self.watch(|fs| goal.awaited(fs).is_none()).await.map_err(Error::retry)?;
        let mut fs = fs.ok_or_else(|| Error::retry(format!("{id} does not exist")))?;
        loop {
            if let Some(update) = goal.awaited(&fs) {
                let is_ours = goal.is_served_by(&update.change, &fs);
                let progress =
                    if is_ours { ResizeProgress::Begun } else { ResizeProgress::NotBegun };
                return Err(self.still_updating().progress(progress));
            }
            let Some(step) = goal.steps(&fs)?.into_iter().next() else {
                // Intelligent-Tiering holds whatever is asked of it.
                return Ok(Resized::new(fs.gib.map(|gib| gib * GIB).or(resize.bytes).unwrap_or(0)));
            };
            if resize.bytes.is_some() && !goal.lacks(Kind::Capacity, &fs) {
                // The framework then asks for the two apart, so the size need not wait for hours.
                let wait = Error::wait(format!("{id} has its size, and its class will follow"));
                return Err(wait.retry_after(Duration::ZERO).progress(ResizeProgress::Begun));
            }
            self.check_links(&step).await?;
            self.check_turn(&step, &fs)?;
            self.send(&step, &fs).await?;
            fs = self.follow(step.kind(), &fs).await?;
        }
    }

    /// If links cannot be described, FSx judges.
    async fn check_links(&self, step: &Change) -> Result<(), Error> {
        if step.settings.backup_retention_days > Some(0)
            && self.fsx.links.of(self.id).await.is_ok_and(|links| !links.is_empty())
        {
            return Err(Error::invalid(format!(
                "automaticBackupRetentionDays: {} has dataRepositoryAssociations, and FSx backs up no linked file system",
                self.id
            )));
        }
        Ok(())
    }

    fn check_turn(&self, step: &Change, fs: &FileSystem) -> Result<(), Error> {
        let (id, kind) = (self.id, step.kind());
        if let Some(last) = fs.updates.iter().find(|it| it.progress == Progress::Optimizing) {
            // A description can show the action's progress before its effect.
            return Err(
                if last.change.kind() == kind && self.goal.is_served_by(&last.change, fs) {
                    self.still_updating().progress(ResizeProgress::Begun)
                } else {
                    self.cooling_down(kind, last, last.change.kind() == kind)
                },
            );
        }
        // Each try can take the file system offline.
        let is_the_same = |last: &&Update| {
            last.change.gib == step.gib && self.goal.is_served_by(&last.change, fs)
        };
        if let Some(last) = fs.latest(kind).filter(is_the_same).filter(|_| !self.resize.may_resend)
        {
            self.check_failure(last)?;
        }
        let obstacle = match fs.state {
            State::Available => return Ok(()),
            State::Creating | State::Updating => {
                Error::wait(format!("the {kind} of {id} will change once it is AVAILABLE"))
            }
            _ => Error::retry(format!("{id} is not AVAILABLE: {}", fs.failure())),
        };
        Err(obstacle.progress(ResizeProgress::NotBegun))
    }

    async fn send(&self, step: &Change, fs: &FileSystem) -> Result<(), Error> {
        let (id, kind) = (self.id, step.kind());
        if let Answer::Failed(error) =
            self.fsx.api.update(id, step, || self.volume.confirm()).await?
        {
            return Err(self.refusal(error, kind, fs));
        }
        let asked = self.resize.bytes.unwrap_or(0).div_ceil(GIB);
        match step.gib {
            Some(gib) if u64::from(gib.unsigned_abs()) > asked => {
                let message = format!(
                    "Growing {id} to {gib} GiB, the next size that FSx offers; all of it is billed"
                );
                self.volume.inform("CapacityRoundedUp", &message);
            }
            None if kind != Kind::Upkeep => {
                let message =
                    format!("Changing the {kind} of {id}, which can pause it for minutes");
                self.volume.inform("UpdatingFileSystem", &message);
            }
            _ => {}
        }
        Ok(())
    }

    /// Waits for the effect of a call. Not every call need leave an action behind.
    async fn follow(&self, kind: Kind, before: &FileSystem) -> Result<FileSystem, Error> {
        let earlier = before.latest(kind).map(|update| update.requested);
        let outcome = |fs: &FileSystem| {
            // For a while describes go on showing the update before ours, or none.
            match fs.latest(kind).filter(|update| Some(update.requested) != earlier) {
                Some(ours) if ours.progress == Progress::UnderWay => None,
                Some(ours) if matches!(ours.progress, Progress::Failed(_)) => {
                    Some(self.check_failure(ours))
                }
                _ => (!self.goal.lacks(kind, fs)).then_some(Ok(())),
            }
        };
        let fs = self.watch(|fs| outcome(fs).is_some()).await?;
        let ended = fs.and_then(|fs| Some(outcome(&fs)?.map(|()| fs)));
        ended.unwrap_or_else(|| Err(self.still_updating().progress(ResizeProgress::Begun)))
    }

    /// The first description that `will_do`, or else the last. A long wait is left to the next
    /// attempt.
    async fn watch(
        &self,
        will_do: impl Fn(&FileSystem) -> bool,
    ) -> Result<Option<FileSystem>, CallError<aws::Error>> {
        let mut looks = 0;
        let look = |fs: Option<&FileSystem>| {
            looks += 1;
            (fs.is_none_or(&will_do) || looks >= LOOKS).then(|| fs.cloned())
        };
        self.fsx.watch(self.id).until(look).await
    }

    fn check_failure(&self, update: &Update) -> Result<(), Error> {
        let Progress::Failed(reason) = &update.progress else { return Ok(()) };
        let (id, kind) = (self.id, update.change.kind());
        let error = Error::retry(format!("FSx failed to change the {kind} of {id}: {reason}"));
        Err(error.progress(ResizeProgress::Failed))
    }

    /// FSx gives "not now" the code of any bad request, so its words and the state tell them apart.
    /// Whether one kind's cool-down holds up another is unknown, so FSx is left to say.
    fn refusal(&self, error: aws::Error, kind: Kind, fs: &FileSystem) -> Error {
        let recent = fs.updates.iter().filter(|last| {
            let last_kind = last.change.kind();
            let counts = last_kind == kind || error.message().contains("hours");
            counts
                && last_kind != Kind::Upkeep
                && last.progress == Progress::Completed
                && last.age() < COOL_DOWN
        });
        match (error.class(), recent.max_by_key(|last| last.requested)) {
            (Class::Transient, _) => error.into_backend_error(),
            (Class::Invalid, Some(last)) => self.cooling_down(kind, last, true),
            // No describe shows this update yet, so it may be ours.
            (Class::Invalid, None) if error.message().contains("already in progress") => {
                self.still_updating()
            }
            _ => error.into_backend_error().progress(ResizeProgress::NotBegun),
        }
    }

    fn still_updating(&self) -> Error {
        Error::wait(format!("FSx is still updating {}", self.id))
    }

    /// A wait is reported again when its words change, so these hold for the whole of it.
    fn cooling_down(&self, kind: Kind, last: &Update, takes_hours: bool) -> Error {
        let mut message = format!(
            "FSx will change the {kind} of {} once it has finished the last change of its {}",
            self.id,
            last.change.kind()
        );
        let end = last.requested.and_then(|time| Timestamp::try_from(time + COOL_DOWN).ok());
        if let Some(end) = end.filter(|_| takes_hours) {
            message += &format!(", and no sooner than {end:.0}, 6 hours after that began");
        }
        Error::wait(message)
            .retry_after((last.age() / 10).clamp(Duration::from_secs(1), LONGEST_PAUSE))
            .progress(ResizeProgress::NotBegun)
    }
}
