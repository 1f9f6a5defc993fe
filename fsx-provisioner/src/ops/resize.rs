//! Growing a file system.
//!
//! Each attempt starts from what FSx reports, which also picks up an increase that an earlier
//! process or the stock controller began.

use std::time::Duration;

use provisioner_lib::{
    Error, ProvisionedVolume, Resize, ResizeProgress, Resized,
    aws::{self, Class},
    cloud::CallError,
    parameters::Mistake,
};

use crate::{
    fsx::{Answer, Fsx},
    model::{FileSystem, GIB, Growth, Progress, State, tier::SCRATCH_1},
};

/// Describes that one wait may take. After that the claim is told what it waits for.
const LOOKS: u32 = 40;
/// AWS's least time between two increases.
const COOL_DOWN: Duration = Duration::from_hours(6);
/// Between attempts in a cool-down.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub struct Expansion<'a> {
    pub fsx: &'a Fsx,
    pub volume: &'a ProvisionedVolume,
    pub id: &'a str,
}

impl Expansion<'_> {
    pub async fn run(&self, resize: &Resize) -> Result<Resized, Error> {
        let bytes = resize.bytes.unwrap_or_default();
        let holds_enough =
            |fs: &FileSystem| fs.gib.map(|gib| gib * GIB).filter(|has| *has >= bytes);
        let fs = self.at_rest(|_| true).await.map_err(Error::retry)?;
        let fs = fs.ok_or_else(|| Error::retry(format!("{} does not exist", self.id)))?;
        if let Some(growth) = under_way(&fs) {
            let is_enough = growth.target_gib >= bytes.div_ceil(GIB);
            let progress = if is_enough { ResizeProgress::Begun } else { ResizeProgress::NotBegun };
            return Err(self.still_growing().progress(progress));
        }
        if let Some(has) = holds_enough(&fs) {
            return Ok(Resized::new(has));
        }
        let gib = self.next_size(&fs, bytes)?;
        self.check_turn(&fs, gib, resize.may_resend)?;

        let sent = self.fsx.api.grow(self.id, gib, || self.volume.confirm()).await?;
        if let Answer::Failed(error) = sent {
            return Err(self.refusal(error, &fs));
        }
        if u64::from(gib.unsigned_abs()) > bytes.div_ceil(GIB) {
            let message = format!(
                "Growing {} to {gib} GiB, the next size that FSx offers; all of it is billed",
                self.id
            );
            self.volume.inform("CapacityRoundedUp", &message);
        }

        let requested = |fs: &FileSystem| fs.growth.as_ref().map(|growth| growth.requested);
        // For a while describes go on showing the increase before ours, or none.
        let is_ours = |now: &FileSystem| requested(now) != requested(&fs);
        let grown =
            self.at_rest(is_ours).await?.filter(|now| is_ours(now) && under_way(now).is_none());
        grown.iter().flat_map(|fs| &fs.growth).try_for_each(|growth| self.check_failure(growth))?;
        let size = grown.as_ref().and_then(holds_enough);
        size.map(Resized::new).ok_or_else(|| self.still_growing().progress(ResizeProgress::Begun))
    }

    /// The first description that `counts` and has no increase under way, or else the last. A long
    /// wait is left to the next attempt.
    async fn at_rest(
        &self,
        counts: impl Fn(&FileSystem) -> bool,
    ) -> Result<Option<FileSystem>, CallError<aws::Error>> {
        let mut looks = 0;
        let look = |fs: Option<&FileSystem>| {
            looks += 1;
            let will_do = fs.is_none_or(|fs| counts(fs) && under_way(fs).is_none());
            (will_do || looks >= LOOKS).then(|| fs.cloned())
        };
        self.fsx.watch(self.id).until(look).await
    }

    fn next_size(&self, fs: &FileSystem, bytes: u64) -> Result<i32, Mistake> {
        let id = self.id;
        match fs.tier.as_ref().filter(|_| fs.gib.is_some()) {
            None => {
                Err(format!("{id} is not a Lustre file system with a capacity that can be set").into())
            }
            Some(tier) if tier.deployment == SCRATCH_1 => Err(format!(
                "{id} is of deploymentType SCRATCH_1, which FSx cannot grow; copy its data to a larger claim"
            ).into()),
            Some(tier) => tier.round_up(bytes, None),
        }
    }

    fn check_turn(&self, fs: &FileSystem, gib: i32, may_resend: bool) -> Result<(), Error> {
        if let Some(growth) = &fs.growth {
            let gib = u64::from(gib.unsigned_abs());
            if growth.progress == Progress::Rebalancing {
                return Err(if growth.target_gib >= gib {
                    self.still_growing().progress(ResizeProgress::Begun)
                } else {
                    self.cooling_down(growth)
                });
            }
            // Each try takes the file system offline.
            if growth.target_gib == gib && !may_resend {
                self.check_failure(growth)?;
            }
        }
        let obstacle = match fs.state {
            State::Available => return Ok(()),
            State::Creating | State::Updating => {
                Error::wait(format!("{} will grow once it is AVAILABLE", self.id))
            }
            _ => Error::retry(format!("{} is not AVAILABLE: {}", self.id, fs.failure())),
        };
        Err(obstacle.progress(ResizeProgress::NotBegun))
    }

    fn check_failure(&self, growth: &Growth) -> Result<(), Error> {
        let Progress::Failed(reason) = &growth.progress else { return Ok(()) };
        let error = Error::retry(format!("FSx failed to grow {}: {reason}", self.id));
        Err(error.progress(ResizeProgress::Failed))
    }

    /// FSx gives "not now" the code of any bad request, so its words and the state tell them apart.
    fn refusal(&self, error: aws::Error, fs: &FileSystem) -> Error {
        let is_recent = |it: &&Growth| it.progress == Progress::Completed && it.age() < COOL_DOWN;
        match (error.class(), fs.growth.as_ref().filter(is_recent)) {
            (Class::Transient, _) => error.into_backend_error(),
            (Class::Invalid, Some(growth)) => self.cooling_down(growth),
            // No describe shows this update yet, so it may be ours.
            (Class::Invalid, None) if error.message().contains("already in progress") => {
                self.still_growing()
            }
            _ => error.into_backend_error().progress(ResizeProgress::NotBegun),
        }
    }

    fn still_growing(&self) -> Error {
        Error::wait(format!("FSx is still updating {}", self.id))
    }

    /// A wait is reported again when its words change, so these hold for the whole of it.
    fn cooling_down(&self, last: &Growth) -> Error {
        Error::wait(format!(
            "FSx will grow {} again once it has been rebalanced and 6 hours have passed since the last increase",
            self.id
        ))
        .retry_after((last.age() / 10).clamp(Duration::from_secs(1), LONGEST_PAUSE))
        .progress(ResizeProgress::NotBegun)
    }
}

fn under_way(fs: &FileSystem) -> Option<&Growth> {
    fs.growth.as_ref().filter(|growth| growth.progress == Progress::UnderWay)
}
