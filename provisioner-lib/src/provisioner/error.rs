use std::{fmt, time::Duration};

use super::ResizeProgress;

/// Why a backend call failed. The message goes into an event, so keep secrets out of it.
///
/// **In doubt, use `?`.** It turns any other error into [`ErrorKind::Unknown`], which is always safe.
/// For that to be possible this type does not itself implement [`std::error::Error`].
///
/// | This call | Say |
/// |---|---|
/// | May have made something, as after a timeout | `?` or [`unknown`](Self::unknown) |
/// | Has started something that is not ready yet | [`in_progress`](Self::in_progress) |
/// | Certainly made nothing | [`nothing_made`](Self::nothing_made), [`not_started`](Self::not_started), [`invalid`](Self::invalid) or [`reschedule`](Self::reschedule) |
///
/// After an error of the last row the framework forgets the request, so storage that it did make
/// leaks if the claim is deleted.
///
/// ```
/// use provisioner_lib::{Error, ErrorKind};
///
/// fn replicas(text: &str) -> Result<u8, Error> {
///     text.parse().map_err(|_| Error::invalid(format!("replicas: {text:?} is not a number")))
/// }
/// assert_eq!(replicas("many").unwrap_err().kind(), ErrorKind::Invalid);
/// assert_eq!(Error::from(std::io::Error::other("disk on fire")).kind(), ErrorKind::Unknown);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) progress: Option<ResizeProgress>,
    /// Calls do not reach, or may not reach, the place where the storage was made.
    pub(crate) is_elsewhere: bool,
}

/// What the framework must know about a failed call.
///
/// All but [`Unknown`](Self::Unknown) and [`InProgress`](Self::InProgress) promise that *this* call
/// left nothing behind. The framework remembers whether an earlier one may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request cannot work as it stands. It is retried slowly, or when the class changes.
    Invalid,
    /// A passing fault, and nothing was made. It is retried with backoff.
    Retry,
    /// Not a fault: something else must happen before anything can be made. It is retried with
    /// backoff, with a Normal event, and is not counted as a failure.
    Wait,
    /// Another node may do better, so the scheduler is asked to choose again. Without a selected
    /// node it is retried with the next of the allowed topologies first.
    Reschedule,
    /// Something may exist. The same request is replayed until it succeeds or is abandoned.
    Unknown,
    /// Another instance is responsible. Nothing is reported.
    NotMine,
    /// Not a fault: the work has started, and is to be looked at again. It is reported as
    /// [`Wait`](Self::Wait) is, and remembered as [`Unknown`](Self::Unknown) is.
    InProgress,
}

/// An error type that knows its [`ErrorKind`]. Convert it with [`Error::classified`], since a plain
/// `?` makes anything [`Unknown`](ErrorKind::Unknown).
///
/// ```
/// use provisioner_lib::{Classify, Error, ErrorKind};
///
/// #[derive(Debug, thiserror::Error)]
/// enum FilerError {
///     #[error("the pool is full")]
///     Full,
///     #[error("no answer")]
///     Timeout,
/// }
///
/// impl Classify for FilerError {
///     fn kind(&self) -> ErrorKind {
///         match self {
///             Self::Full => ErrorKind::Reschedule,
///             Self::Timeout => ErrorKind::Unknown,
///         }
///     }
/// }
///
/// let made: Result<(), _> = Err(FilerError::Full);
/// assert_eq!(made.map_err(Error::classified), Err(Error::reschedule("the pool is full")));
/// ```
pub trait Classify: std::error::Error {
    /// What this error means for retries and clean-up.
    fn kind(&self) -> ErrorKind;
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, message, retry_after: None, progress: None, is_elsewhere: false }
    }

    /// See [`ErrorKind::Invalid`].
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of the kind that it chooses, with its causes in the message.
    pub fn classified(error: impl Classify) -> Self {
        Self::new(error.kind(), crate::text::with_causes(&error))
    }

    /// A passing fault that certainly left nothing behind. See [`ErrorKind::Retry`].
    pub fn nothing_made(message: impl fmt::Display) -> Self {
        Self::retry(message)
    }

    /// The work cannot start yet. See [`ErrorKind::Wait`].
    pub fn not_started(message: impl fmt::Display) -> Self {
        Self::wait(message)
    }

    /// The work has started, so look again. See [`ErrorKind::InProgress`].
    pub fn in_progress(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InProgress, message)
    }

    /// The same as [`nothing_made`](Self::nothing_made), and so wrong after a timeout.
    pub fn retry(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Retry, message)
    }

    /// The same as [`not_started`](Self::not_started), and so wrong once a create has been sent.
    pub fn wait(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Wait, message)
    }

    /// See [`ErrorKind::Reschedule`].
    pub fn reschedule(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Reschedule, message)
    }

    /// See [`ErrorKind::Unknown`].
    pub fn unknown(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unknown, message)
    }

    /// See [`ErrorKind::NotMine`].
    pub fn not_mine(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotMine, message)
    }

    pub(crate) fn elsewhere(message: impl fmt::Display) -> Self {
        Self { is_elsewhere: true, ..Self::retry(message) }
    }

    /// Sets the delay before the next attempt, for a backend that knows better than the backoff. A
    /// change of cause still cuts it short.
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    /// For [`resize`](crate::Provisioner::resize): says how far the change has got. Without this, a
    /// call of unknown outcome stays in doubt until another succeeds or is [invalid](Self::invalid).
    #[must_use]
    pub fn progress(mut self, progress: ResizeProgress) -> Self {
        self.progress = Some(progress);
        self
    }

    /// What the error means for retries and clean-up.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::unknown(crate::text::with_causes(&*error.into()))
    }
}
