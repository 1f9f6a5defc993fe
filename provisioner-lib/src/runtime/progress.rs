//! What is known of an unfinished job, and when its silence must be broken.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::reporter::Operation;
use crate::{
    Role,
    cluster::{Severity, Subject},
    metrics::status::JobStatus,
    queue::Standing,
    text,
    trail::{Delay, Holdup, Trail},
};

/// How long a job may go without an event. It doubles with each reminder.
const FIRST_SILENCE: Duration = Duration::from_secs(30);
/// The API server forgets an event after an hour.
const LONGEST_SILENCE: Duration = Duration::from_secs(30 * 60);
/// For each text in the status.
const MAX_TEXT_BYTES: usize = 512;

/// Something whose change is worth an early retry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Dependency {
    Class(String),
    Node(String),
    AnyNode,
    /// The labels and annotations of the job's own object.
    Metadata,
}

/// What a run left its job waiting for.
#[derive(Clone)]
pub(crate) struct Pause {
    pub operation: &'static Operation,
    pub text: String,
    pub since: Instant,
    /// The object is not ours to speak about.
    pub is_silent: bool,
}

pub(crate) struct Progress {
    pub began: Instant,
    pub about: Option<(Subject, &'static Operation)>,
    pub attempts: u32,
    pub last_error: Option<String>,
    pub pauses: Vec<Pause>,
    /// During a run, those of the last one.
    pub earlier_pauses: Vec<Pause>,
    pub dependencies: Vec<Dependency>,
    /// Of the run that is under way.
    pub trail: Option<Arc<Trail>>,
    /// Something other than the sweep has woken it.
    pub is_woken: bool,
    pub silent_since: Instant,
    reminders: u32,
    /// Set once the job has said that it is in line, which it says once.
    has_told_of_line: bool,
    was_paced: bool,
    was_in_trouble: bool,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            began: Instant::now(),
            about: None,
            attempts: 0,
            last_error: None,
            pauses: Vec::new(),
            earlier_pauses: Vec::new(),
            dependencies: Vec::new(),
            trail: None,
            is_woken: false,
            silent_since: Instant::now(),
            reminders: 0,
            has_told_of_line: false,
            was_paced: false,
            was_in_trouble: false,
        }
    }
}

impl Progress {
    pub(crate) fn is_overdue(&self) -> bool {
        let allowed = FIRST_SILENCE.saturating_mul(2_u32.saturating_pow(self.reminders));
        let silence = self.silent_since.elapsed();
        silence >= allowed.min(LONGEST_SILENCE)
            || silence >= FIRST_SILENCE && self.has_new_trouble()
    }

    /// The silence that an ordinary wait has earned does not cover trouble that follows it.
    fn has_new_trouble(&self) -> bool {
        let holdup =
            self.trail.as_ref().filter(|_| !self.was_in_trouble).and_then(|it| it.holdup());
        holdup.is_some_and(|it| it.delay == Delay::Trouble && it.since.elapsed() >= FIRST_SILENCE)
    }

    /// The event that an overdue job is owed, if any. Its latest attempt was `queued` then.
    pub(crate) fn remind(
        &mut self,
        standing: &Standing,
        queued: Instant,
    ) -> Option<(Severity, String)> {
        let pause = self.pauses.iter().chain(&self.earlier_pauses).find(|pause| !pause.is_silent);
        let holdup = match (pause, standing) {
            (Some(pause), Standing::Parked(_)) => pause.holdup(),
            (Some(pause), _) if queued.elapsed() < FIRST_SILENCE => pause.holdup(),
            // Each failed attempt has an event of its own.
            (None, Standing::Parked(_)) => return self.stay_silent(Instant::now()),
            (None, _) if queued.elapsed() < FIRST_SILENCE => return self.stay_silent(queued),
            _ => self.holdup(standing, queued),
        };
        // What follows a long line, such as a poll, gets a silence of its own.
        let is_paced = holdup.delay == Delay::Paced;
        let is_of_line = std::mem::replace(&mut self.was_paced, is_paced) || is_paced;
        self.silent_since = Instant::now();
        if is_of_line && self.has_told_of_line && holdup.delay != Delay::Trouble {
            return None;
        }
        self.has_told_of_line |= is_paced;
        self.was_in_trouble = holdup.delay == Delay::Trouble;
        self.reminders += u32::from(!is_paced);
        let age = SignedDuration::from_secs(holdup.since.elapsed().as_secs().cast_signed());
        let message =
            format!("Waiting since {:.0} ({age:#}): {}", Timestamp::now() - age, holdup.text);
        Some((if self.was_in_trouble { Severity::Warning } else { Severity::Normal }, message))
    }

    pub(crate) fn status(
        &self,
        role: Role,
        standing: &Standing,
        queued: Instant,
    ) -> Option<JobStatus> {
        let (subject, operation) = self.about.as_ref()?;
        let clipped = |text: &str| text::truncate(text, MAX_TEXT_BYTES).to_owned();
        Some(JobStatus {
            kind: subject.kind.into(),
            namespace: subject.namespace.clone(),
            name: subject.name.clone(),
            role: role.to_string(),
            operation: operation.name.into(),
            step: clipped(&self.holdup(standing, queued).text),
            age_seconds: self.began.elapsed().as_secs(),
            attempts: self.attempts,
            last_error: self.last_error.as_deref().map(clipped),
            next_try_seconds: match standing {
                Standing::Parked(due) => Some(due.duration_since(Instant::now()).as_secs()),
                _ => None,
            },
        })
    }

    fn holdup(&self, standing: &Standing, since: Instant) -> Holdup {
        let ordinary = |text: &str| Holdup { since, delay: Delay::Ordinary, text: text.into() };
        match standing {
            Standing::InLine(position) => Holdup {
                since,
                delay: if position.moved.elapsed() < FIRST_SILENCE {
                    Delay::Paced
                } else {
                    Delay::Ordinary
                },
                text: format!(
                    "number {} in line for a place; others of its class are in all that --worker-threads allows",
                    position.number
                ),
            },
            Standing::Blocked(by) => {
                ordinary(&format!("the volume is busy with another operation: {by}"))
            }
            Standing::Running => self
                .trail
                .as_ref()
                .and_then(|trail| trail.holdup())
                .unwrap_or_else(|| ordinary("running")),
            Standing::Parked(_) => self
                .pauses
                .last()
                .map_or_else(|| ordinary("pausing before the next try"), Pause::holdup),
        }
    }

    fn stay_silent<T>(&mut self, since: Instant) -> Option<T> {
        self.silent_since = since;
        None
    }
}

impl Pause {
    fn holdup(&self) -> Holdup {
        Holdup { since: self.since, delay: Delay::Ordinary, text: self.text.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trail::waiting;

    /// The second and severity of each event of a job that waits for these in turn.
    async fn events(waits: &[(Delay, u64)]) -> Vec<(u64, Severity)> {
        let trail = Arc::<Trail>::default();
        let mut progress = Progress { trail: Some(trail.clone()), ..Progress::default() };
        let (start, mut events) = (Instant::now(), Vec::new());
        let job = async {
            let _call = waiting(|| (Delay::Ordinary, "the call".into()));
            for &(delay, seconds) in waits {
                let _wait = waiting(move || (delay, "inside".into()));
                for _ in 0..seconds {
                    tokio::time::advance(Duration::from_secs(1)).await;
                    let event =
                        progress.is_overdue().then(|| progress.remind(&Standing::Running, start));
                    events
                        .extend(event.flatten().map(|(kind, _)| (start.elapsed().as_secs(), kind)));
                }
            }
        };
        trail.follow(job).await;
        events
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_is_told_at_growing_intervals_that_events_outlast() {
        let seconds = [30, 90, 210, 450, 930, 1890, 3690, 5490];
        assert_eq!(
            events(&[(Delay::Trouble, 6000)]).await,
            seconds.map(|at| (at, Severity::Warning))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn trouble_after_a_long_ordinary_wait_is_told_as_soon_as_any() {
        let told = events(&[(Delay::Ordinary, 2000), (Delay::Trouble, 1000)]).await;
        assert_eq!(told[5..], [(1890, Severity::Normal), (2030, Severity::Warning)]);
    }

    #[tokio::test(start_paused = true)]
    async fn pacing_is_told_once_wherever_it_ends_but_a_throttle_after_it_is_told_too() {
        for paced in 25..200 {
            let told = events(&[(Delay::Paced, paced), (Delay::Ordinary, 5)]).await;
            assert_eq!(told, [(30, Severity::Normal)], "{paced}");
        }
        let told = events(&[(Delay::Paced, 100), (Delay::Trouble, 30)]).await;
        assert_eq!(told, [(30, Severity::Normal), (120, Severity::Warning)]);
    }
}
