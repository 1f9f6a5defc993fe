//! Why an attempt did not succeed, and what follows from that.

use std::{fmt, time::Duration};

use crate::{
    Error, ErrorKind, ResizeProgress,
    cluster::{ApiError, Severity},
    journal::NotAdded,
    queue::Next,
};

/// Nothing announces the end of these waits, so they are polled, at least this often.
const WAIT_POLL: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The backend or the framework refuses the request as it stands.
    Invalid,
    /// The claim needs something that the backend has not opted in to.
    Unsupported,
    Backend,
    Unknown,
    Timeout,
    Panic,
    Kubernetes,
    Journal,
    Secret,
    /// Calls go to another account or region than the storage's.
    Elsewhere,
    /// An object that the claim needs is missing or unfit, which is no fault of ours.
    Blocked,
    /// The ordinary course of things, such as a snapshot that is still being taken.
    Waiting,
    /// The same, for what takes a moment. It gets an event only if it lasts.
    Pending,
    Reschedule,
    NotMine,
}

pub(crate) struct Handling {
    /// The `reason` label, for real failures only.
    pub counted_as: Option<&'static str>,
    pub event: Option<Severity>,
    next: Next,
}

impl Reason {
    pub(crate) fn because(self, message: impl fmt::Display) -> Failure {
        Failure { reason: self, message: message.to_string(), retry_after: None, progress: None }
    }

    pub(crate) fn handling(self) -> Handling {
        let failure = |label, next| Handling {
            counted_as: Some(label),
            event: Some(Severity::Warning),
            next,
        };
        let pause = |event, next| Handling { counted_as: None, event, next };
        match self {
            Self::Invalid => failure("invalid", Next::Slow),
            Self::Unsupported => failure("unsupported", Next::Slow),
            Self::Backend => failure("backend", Next::Backoff),
            Self::Unknown => failure("unknown", Next::Backoff),
            Self::Timeout => failure("timeout", Next::Backoff),
            Self::Panic => failure("panic", Next::Backoff),
            Self::Kubernetes => failure("kubernetes", Next::Backoff),
            Self::Journal => failure("journal", Next::Backoff),
            Self::Secret => failure("secret", Next::Backoff),
            Self::Elsewhere => failure("elsewhere", Next::Backoff),
            Self::Blocked | Self::Reschedule => pause(Some(Severity::Warning), Next::Backoff),
            Self::Waiting => pause(Some(Severity::Normal), Next::BackoffUpTo(WAIT_POLL)),
            Self::Pending => pause(None, Next::BackoffUpTo(WAIT_POLL)),
            Self::NotMine => pause(None, Next::Slow),
        }
    }

    pub(crate) fn may_have_made_something(self) -> bool {
        matches!(self, Self::Unknown | Self::Timeout | Self::Panic)
    }

    /// The gRPC code and name that a CSI driver would have answered with, which statuses record.
    pub(crate) fn grpc_code(self) -> (i32, &'static str) {
        match self {
            Self::Invalid | Self::Unsupported => (3, "InvalidArgument"),
            Self::Timeout => (4, "DeadlineExceeded"),
            // The kubelet takes this as a sign that its node's attachment limit is wrong.
            Self::Reschedule => (8, "ResourceExhausted"),
            Self::Blocked | Self::Waiting | Self::Pending | Self::NotMine | Self::Elsewhere => {
                (9, "FailedPrecondition")
            }
            Self::Backend | Self::Kubernetes | Self::Journal | Self::Secret => (13, "Internal"),
            Self::Unknown | Self::Panic => (14, "Unavailable"),
        }
    }

    /// Whether replaying the same request is pointless.
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Invalid | Self::Reschedule | Self::NotMine)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub reason: Reason,
    pub message: String,
    pub retry_after: Option<Duration>,
    pub progress: Option<ResizeProgress>,
}

impl Failure {
    #[must_use]
    pub(crate) fn retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    pub(crate) fn may_have_left_something(&self) -> bool {
        self.reason.may_have_made_something() || self.progress == Some(ResizeProgress::Begun)
    }

    /// Whether it is a real failure, which the metrics count.
    pub(crate) fn is_counted(&self) -> bool {
        self.reason.handling().counted_as.is_some()
    }

    pub(crate) fn next(&self) -> Next {
        self.retry_after.map_or(self.reason.handling().next, Next::After)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let reason = match error.kind() {
            _ if error.is_elsewhere => Reason::Elsewhere,
            ErrorKind::Invalid => Reason::Invalid,
            ErrorKind::Retry => Reason::Backend,
            ErrorKind::Wait | ErrorKind::InProgress => Reason::Waiting,
            ErrorKind::Reschedule => Reason::Reschedule,
            ErrorKind::Unknown => Reason::Unknown,
            ErrorKind::NotMine => Reason::NotMine,
        };
        let begun = (error.kind() == ErrorKind::InProgress).then_some(ResizeProgress::Begun);
        Failure {
            retry_after: error.retry_after,
            progress: error.progress.or(begun),
            ..reason.because(error)
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Reason::Kubernetes.because(error)
    }
}

impl From<NotAdded> for Failure {
    fn from(error: NotAdded) -> Self {
        match error {
            NotAdded::TooLarge(_) => Reason::Invalid.because(error),
            NotAdded::Unwritten(_) => Reason::Journal.because(error),
        }
    }
}
