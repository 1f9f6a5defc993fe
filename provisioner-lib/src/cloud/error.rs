//! How a callback reports failure, and how that reaches the callers who shared the call.

use std::{any::Any, collections::HashSet, fmt, hash::Hash, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;

/// Why a call made on a caller's behalf gave it no answer.
#[derive(Debug)]
#[non_exhaustive]
pub enum CallError<E> {
    /// The call failed, through no fault of this caller's item.
    Failed(Arc<E>),
    /// This caller's item was refused when sent alone.
    Rejected(Arc<E>),
    /// The callback panicked or its task was stopped, so its effect is unknown.
    Aborted(String),
}

impl<E> CallError<E> {
    /// The callback's own error, if it returned one.
    pub fn cause(&self) -> Option<&E> {
        match self {
            Self::Failed(error) | Self::Rejected(error) => Some(error),
            Self::Aborted(_) => None,
        }
    }

    pub(super) fn stopped() -> Self {
        Self::Aborted("its task was stopped".into())
    }

    fn panicked(payload: &(dyn Any + Send)) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = literal.or(formatted).unwrap_or("no message");
        Self::Aborted(format!("it panicked: {message}"))
    }
}

impl<E> Clone for CallError<E> {
    fn clone(&self) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(error.clone()),
            Self::Rejected(error) => Self::Rejected(error.clone()),
            Self::Aborted(reason) => Self::Aborted(reason.clone()),
        }
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) | Self::Rejected(error) => error.fmt(f),
            Self::Aborted(reason) => write!(f, "the call did not finish: {reason}"),
        }
    }
}

impl<E: std::error::Error> std::error::Error for CallError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause()?.source()
    }
}

/// The failure of a call about several items `K`, and who is to blame for it.
///
/// A plain `?` blames no item: the call as a whole failed, and it is not split.
#[derive(Debug)]
pub struct BatchError<K, E>(Blame<K, E>);

#[derive(Debug)]
enum Blame<K, E> {
    Call(E),
    Items(Vec<K>, E),
    Throttle,
}

impl<K, E> BatchError<K, E> {
    /// Some item spoiled the call for the others. `suspects` are those that the error names, if any.
    ///
    /// The suspects and the rest are sent again separately; with no useful suspects the batch is
    /// halved. Only an item that fails alone is [rejected](CallError::Rejected), so a wrong
    /// suspicion costs calls and harms no one.
    pub fn bad_items(suspects: impl IntoIterator<Item = K>, error: E) -> Self {
        Self(Blame::Items(suspects.into_iter().collect(), error))
    }

    /// The server asked us to slow down. The batch is sent again later, whole.
    pub fn throttled() -> Self {
        Self(Blame::Throttle)
    }
}

impl<K, E> From<E> for BatchError<K, E> {
    fn from(error: E) -> Self {
        Self(Blame::Call(error))
    }
}

/// What follows from one call about a batch.
pub(super) enum Verdict<K, T, E> {
    /// Every item of the batch gets this answer.
    Answer(Result<T, CallError<E>>),
    /// Two smaller batches take its place; the likelier to succeed comes last.
    Split([Vec<K>; 2]),
    Throttled,
}

impl<K: Clone + Eq + Hash, T, E> Verdict<K, T, E> {
    pub(super) async fn of<F>(batch: &[K], call: impl FnOnce(Vec<K>) -> F) -> Self
    where
        F: Future<Output = Result<T, BatchError<K, E>>>,
    {
        let blame = match contain(|| call(batch.to_vec())).await {
            Ok(Ok(reply)) => return Self::Answer(Ok(reply)),
            Ok(Err(BatchError(blame))) => blame,
            Err(panic) => return Self::Answer(Err(panic)),
        };
        match blame {
            Blame::Throttle => Self::Throttled,
            Blame::Call(error) => Self::Answer(Err(CallError::Failed(error.into()))),
            Blame::Items(suspects, _) if batch.len() > 1 => Self::Split(split(batch, &suspects)),
            Blame::Items(_, error) => Self::Answer(Err(CallError::Rejected(error.into()))),
        }
    }
}

impl<K, T, E> Verdict<K, T, E> {
    /// The value of the metrics' `outcome` label.
    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Answer(Ok(_)) => "ok",
            Self::Answer(Err(CallError::Rejected(_))) | Self::Split(_) => "bad_item",
            Self::Answer(Err(_)) => "failed",
            Self::Throttled => "throttled",
        }
    }
}

fn split<K: Clone + Eq + Hash>(batch: &[K], suspects: &[K]) -> [Vec<K>; 2] {
    let suspects: HashSet<_> = suspects.iter().collect();
    let (named, rest): (Vec<_>, Vec<_>) = batch.iter().cloned().partition(|k| suspects.contains(k));
    if named.is_empty() || rest.is_empty() {
        let (first, second) = batch.split_at(batch.len() / 2);
        [second.to_vec(), first.to_vec()]
    } else {
        [named, rest]
    }
}

/// Runs a callback so that its panic ends that call and not the loop that serves everyone.
pub(super) async fn contain<F: Future, E>(
    callback: impl FnOnce() -> F,
) -> Result<F::Output, CallError<E>> {
    let outcome = AssertUnwindSafe(async { callback().await }).catch_unwind();
    outcome.await.map_err(|panic| CallError::panicked(&*panic))
}
