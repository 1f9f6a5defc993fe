//! A role's right to work.

use crate::{Error, election::Term};

/// All work ends with the first role's term, even while another role's Lease has time left.
#[derive(Clone)]
pub(crate) struct Terms {
    pub own: Term,
    pub first: Term,
}

impl Terms {
    pub(crate) fn are_current(&self) -> bool {
        self.own.is_current() && self.first.is_current()
    }

    pub(crate) fn confirm(&self) -> Result<(), Error> {
        self.are_current().then_some(()).ok_or_else(|| Error::wait("this process no longer leads"))
    }

    /// Polls `work` only while both are current.
    pub(crate) fn confine<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (Self { own, first }, work) = (self.clone(), Box::pin(work));
        async move { first.confine(own.confine(work)).await }
    }
}
