//! Faults that a test injects into calls.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use crate::{Action, Params, wire::ApiError};

/// Something that goes wrong with a call. Unless narrowed, it hits every call until cleared.
///
/// Calls that are throttled, denied or badly signed never reach a fault, so they don't use it up.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    effect: Effect,
    skip: usize,
    times: usize,
    later_pages: bool,
    mentioning: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Error(ApiError),
    ErrorAfterActing(ApiError),
    Throttle,
    LoseRequest,
    LoseReply,
    HoldRequest,
    HoldReply,
    DelayReply(Duration),
}

impl Fault {
    /// The call has no effect and fails, with the HTTP status that AWS gives that code.
    pub fn error(code: &str, message: &str) -> Self {
        Self::new(Effect::Error(ApiError::new(code, message)))
    }

    /// The call takes effect, yet is answered with this error.
    pub fn error_after_effect(code: &str, message: &str) -> Self {
        Self::new(Effect::ErrorAfterActing(ApiError::new(code, message)))
    }

    /// The call is throttled, whatever its bucket holds.
    pub fn throttle() -> Self {
        Self::new(Effect::Throttle)
    }

    /// The call has no effect, and the connection closes without a reply.
    pub fn lose_request() -> Self {
        Self::new(Effect::LoseRequest)
    }

    /// The call takes effect, and the connection closes without a reply.
    pub fn lose_reply() -> Self {
        Self::new(Effect::LoseReply)
    }

    /// The call takes effect only when the fault is cleared, even if its caller has gone by then.
    pub fn hold_request() -> Self {
        Self::new(Effect::HoldRequest)
    }

    /// The call takes effect at once. Its reply, stale by then, is sent when the fault is cleared.
    pub fn hold_reply() -> Self {
        Self::new(Effect::HoldReply)
    }

    /// The call takes effect at once, and its reply is sent this much later.
    pub fn delay_reply(delay: Duration) -> Self {
        Self::new(Effect::DelayReply(delay))
    }

    /// Hits only this many calls.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// First lets this many calls pass that it would have hit.
    pub fn after(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    /// Hits only calls that ask for a page after the first.
    pub fn on_later_pages(self) -> Self {
        Self { later_pages: true, ..self }
    }

    /// Hits only calls in which some parameter has exactly this value: an id, a tag, a token.
    pub fn mentioning(self, value: impl Into<String>) -> Self {
        Self { mentioning: Some(value.into()), ..self }
    }

    fn new(effect: Effect) -> Self {
        Self { effect, skip: 0, times: usize::MAX, later_pages: false, mentioning: None }
    }

    fn applies_to(&self, params: &Params) -> bool {
        (!self.later_pages || params.get("NextToken").is_some())
            && self.mentioning.as_ref().is_none_or(|value| params.mentions(value))
    }
}

/// A fault in force. Dropping this leaves it in force.
#[derive(Clone, Debug, Default)]
pub struct Injection {
    hits: Arc<AtomicUsize>,
    cleared: CancellationToken,
}

impl Injection {
    /// How many calls it has hit. A call that takes effect has done so when it is counted here,
    /// unless it is the request that is held.
    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::SeqCst)
    }

    /// Ends the fault, and lets go of the calls that it holds.
    pub fn clear(&self) {
        self.cleared.cancel();
    }

    pub(crate) async fn cleared(&self) {
        self.cleared.cancelled().await;
    }
}

/// An account's faults. The oldest that applies to a call hits it.
#[derive(Default)]
pub(crate) struct Faults(Vec<(Action, Fault, Injection)>);

impl Faults {
    pub fn inject(&mut self, action: Action, fault: Fault) -> Injection {
        let injection = Injection::default();
        self.0.push((action, fault, injection.clone()));
        injection
    }

    pub fn clear(&mut self) {
        self.0.drain(..).for_each(|(.., injection)| injection.clear());
    }

    pub fn hit(&mut self, action: Action, params: &Params) -> Option<(Effect, Injection)> {
        self.0.retain(|(.., injection)| !injection.cleared.is_cancelled());
        for (target, fault, injection) in &mut self.0 {
            if *target != action || injection.hits() >= fault.times || !fault.applies_to(params) {
                continue;
            }
            if fault.skip == 0 {
                injection.hits.fetch_add(1, Ordering::SeqCst);
                return Some((fault.effect.clone(), injection.clone()));
            }
            fault.skip -= 1;
        }
        None
    }
}
