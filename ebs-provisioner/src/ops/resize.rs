//! Growing a volume and changing its class.
//!
//! EC2 allows a volume four modifications a day, and counts one that changes nothing. So each
//! attempt starts from what EC2 reports, which also picks up a modification that an earlier process
//! or the stock controller began.

use std::{
    slice,
    time::{Duration, SystemTime},
};

use provisioner_lib::{
    Error, ProvisionedVolume, Resize, ResizeProgress, Resized,
    aws::{self, Class},
    cloud::{CallError, Waiter},
};
use tokio::time::timeout;

use crate::{
    ec2::{Answer, Ec2, time_in},
    model::{GIB, Modification, Progress, Settings, Volume},
    plan::{Goal, Remark, VolumeFlags, pv},
};

/// The claim annotations of the stock driver's modifier sidecar.
pub const MODIFIER_ANNOTATIONS: [&str; 4] = [
    "ebs.csi.aws.com/volumeType",
    "ebs.csi.aws.com/type",
    "ebs.csi.aws.com/iops",
    "ebs.csi.aws.com/throughput",
];

/// Describes that one wait may take. Most changes need a few, and the claim is told of the rest.
const LOOKS: u32 = 20;
/// Poll intervals for which the tags of a class may hold up a size that is reached.
const TAG_PATIENCE: u32 = 5;
/// Between attempts in a cool-down whose end is unknown.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub async fn resize(
    ec2: &Ec2,
    subject: &ProvisionedVolume,
    resize: &Resize,
    flags: &VolumeFlags,
) -> Result<Resized, Error> {
    let id = pv::volume_id(subject.pv())?.to_owned();
    let goal = Goal::new(resize, subject.into(), flags)?;
    for problem in &goal.dropped_tags {
        subject.warn("InvalidTag", &format!("Leaving out a tag: {problem}"));
    }
    let volume = Resizing { ec2, subject, id: &id }.reach(&goal, resize.may_resend).await?;
    // Tags come last, so that a class that EC2 refuses leaves no trace.
    let tag = async {
        for change in goal.tag_changes(&volume.tags) {
            subject.confirm().await?;
            ec2.api.change_tags(&change, slice::from_ref(&id)).await.map_err(Error::retry)?;
        }
        Ok(())
    };
    let tagged = match resize.bytes {
        // The framework then asks for the size alone, and the class's tags can take their time.
        Some(_) => timeout(ec2.poll_interval.saturating_mul(TAG_PATIENCE), tag)
            .await
            .unwrap_or_else(|_| {
                Err(Error::wait(format!("{id} has yet to get its tags"))
                    .retry_after(ec2.poll_interval))
            }),
        None => tag.await,
    };
    tagged.map_err(|error| error.progress(begun_if(resize.bytes.is_some())))?;
    let mode = subject.pv().spec.as_ref().and_then(|spec| spec.volume_mode.as_deref());
    Ok(Resized::new(u64::from(volume.gib.unsigned_abs()) * GIB).needs_node(mode != Some("Block")))
}

struct Resizing<'a> {
    ec2: &'a Ec2,
    subject: &'a ProvisionedVolume,
    id: &'a str,
}

impl Resizing<'_> {
    async fn reach(&self, goal: &Goal, may_resend: bool) -> Result<Volume, Error> {
        let id = self.id;
        // A volume can show its new size while it is still `modifying`, and not yet have it.
        let latest = self.watch(&self.ec2.modifications, |seen| !is_modifying(seen)).await;
        let latest = latest.map_err(Error::retry)?;
        let volume = self.watch(&self.ec2.by_id, |_| true).await.map_err(Error::retry)?;
        let volume = volume.ok_or_else(|| Error::retry(format!("{id} does not exist")))?;
        let now = Settings::of(&volume);
        let (wanted, remarks) = goal.settings(&now, &volume.tags)?;
        for remark in &remarks {
            match remark {
                Remark::Ignored(text) => self.subject.warn("ParameterIgnored", text),
                Remark::UnknownType(text) => self.subject.warn("UnknownVolumeType", text),
            }
        }
        if wanted.are_met_by(&now) && !is_modifying(latest.as_ref()) {
            return Ok(volume);
        }
        // The size binds the claim even if the class has yet to be sent.
        let mut progress = begun_if(goal.is_sized_within(now.gib));
        if let Some(latest) = &latest {
            let is_covered = wanted.are_met_by(&latest.target);
            let is_running = matches!(latest.progress, Progress::Modifying | Progress::Optimizing);
            if is_running && (is_covered || goal.is_sized_within(latest.target.gib)) {
                progress = ResizeProgress::Begun;
            }
            let is_the_same =
                is_covered && wanted.gib.is_none_or(|it| latest.target.gib == Some(it));
            match &latest.progress {
                Progress::Modifying => return Err(self.still_modifying().progress(progress)),
                Progress::Optimizing if is_covered => return self.showing(&wanted).await,
                Progress::Optimizing => {
                    let pause = (latest.age() / 10).clamp(Duration::from_secs(1), LONGEST_PAUSE);
                    return Err(self.still_optimizing().retry_after(pause).progress(progress));
                }
                Progress::Failed(reason) if is_the_same && !may_resend => {
                    return Err(self.failure(reason));
                }
                Progress::Failed(_) | Progress::Completed => {}
            }
        }

        let sent = self.ec2.api.modify(id, &wanted, self.subject).await?;
        if let Answer::Failed(error) = sent {
            return Err(self.refusal(error, progress));
        }
        if let Some(adjustment) = goal.iops_adjustment(&wanted, &volume) {
            self.subject.inform("IOPSAdjusted", &adjustment);
        }
        // For a while describes go on showing the modification before ours, or none.
        let before = latest.map(|latest| latest.started);
        let is_over = |seen: Option<&Modification>| {
            seen.is_some_and(|it| Some(it.started) != before) && !is_modifying(seen)
        };
        match self.follow(&self.ec2.modifications, is_over).await?.progress {
            Progress::Failed(reason) => Err(self.failure(&reason)),
            _ => self.showing(&wanted).await,
        }
    }

    async fn showing(&self, wanted: &Settings) -> Result<Volume, Error> {
        let shows =
            |seen: Option<&Volume>| seen.is_some_and(|it| wanted.are_met_by(&Settings::of(it)));
        self.follow(&self.ec2.by_id, shows).await
    }

    /// Waits on a modification that EC2 has taken on.
    async fn follow<V: Clone + Send + Sync + 'static>(
        &self,
        waiter: &Waiter<String, V, aws::Error>,
        is_done: impl Fn(Option<&V>) -> bool,
    ) -> Result<V, Error> {
        let done = self.watch(waiter, &is_done).await?.filter(|seen| is_done(Some(seen)));
        done.ok_or_else(|| self.still_modifying().progress(ResizeProgress::Begun))
    }

    /// The first description that `will_do`, or else the last. A long wait is left to the next
    /// attempt.
    async fn watch<V: Clone + Send + Sync + 'static>(
        &self,
        waiter: &Waiter<String, V, aws::Error>,
        will_do: impl Fn(Option<&V>) -> bool,
    ) -> Result<Option<V>, CallError<aws::Error>> {
        let mut looks = 0;
        let look = |seen: Option<&V>| {
            looks += 1;
            (will_do(seen) || looks >= LOOKS).then(|| seen.cloned())
        };
        waiter.watch(self.id.into()).until(look).await
    }

    fn failure(&self, reason: &str) -> Error {
        Error::retry(format!("EC2 failed to modify {}: {reason}", self.id))
            .progress(ResizeProgress::Failed)
    }

    fn still_modifying(&self) -> Error {
        Error::wait(format!("EC2 is still modifying {}", self.id))
    }

    fn still_optimizing(&self) -> Error {
        Error::wait(format!(
            "EC2 is still at work on the last modification of {}, which can take hours; this one will follow",
            self.id
        ))
    }

    /// A wait is reported again when its words change, so these leave out EC2's own.
    fn refusal(&self, error: aws::Error, progress: ResizeProgress) -> Error {
        match error.code() {
            // No describe shows this modification yet, so it may be ours.
            Some("IncorrectModificationState") => self.still_optimizing(),
            Some("VolumeModificationRateExceeded") => {
                let end = time_in(error.message());
                let left = end.and_then(|end| end.duration_since(SystemTime::now()).ok());
                Error::wait(format!(
                    "{} has had as many modifications as EC2 allows in 24 hours (VolumeModificationRateExceeded); this one will follow",
                    self.id
                ))
                .retry_after(left.map_or(LONGEST_PAUSE, |left| left + Duration::from_secs(1)))
                .progress(progress)
            }
            _ if error.class() == Class::Invalid => Error::invalid(format!(
                "{}. Change the claim's resources.requests.storage or volumeAttributesClassName",
                error.to_string().trim_end_matches('.')
            )),
            _ if error.class() == Class::Transient => error.into_backend_error(),
            _ => error.into_backend_error().progress(progress),
        }
    }
}

fn is_modifying(latest: Option<&Modification>) -> bool {
    latest.is_some_and(|it| it.progress == Progress::Modifying)
}

fn begun_if(is_begun: bool) -> ResizeProgress {
    if is_begun { ResizeProgress::Begun } else { ResizeProgress::NotBegun }
}
