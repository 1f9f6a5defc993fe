//! The record of an account's calls.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use crate::{Action, Params, wire::ApiError};

/// A call that arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// What was asked for.
    pub action: Action,
    /// Its parameters.
    pub params: Params,
    /// When it arrived.
    pub at: Duration,
    /// The access key that signed it.
    pub access_key: Option<String>,
    /// Its `User-Agent` header.
    pub user_agent: Option<String>,
    /// The code of the error that it drew.
    pub error: Option<String>,
    /// Whether an injected fault hit it.
    pub faulted: bool,
}

/// How many calls arrived, and how they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    /// All calls, the throttled and failed ones included.
    pub calls: usize,
    /// Those that were throttled.
    pub throttled: usize,
    /// Those that drew any other error.
    pub failed: usize,
}

impl std::iter::Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            calls: sum.calls + count.calls,
            throttled: sum.throttled + count.throttled,
            failed: sum.failed + count.failed,
        })
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub requests: Vec<Request>,
    pub counts: BTreeMap<Action, Count>,
}

impl Log {
    /// Records an arrival, and returns its position.
    pub fn arrived(&mut self, request: Request) -> usize {
        self.counts.entry(request.action).or_default().calls += 1;
        self.requests.push(request);
        self.requests.len() - 1
    }

    pub fn failed(&mut self, position: usize, error: &ApiError) {
        let request = &mut self.requests[position];
        request.error = Some(error.code.clone());
        let count = self.counts.entry(request.action).or_default();
        if error.is_throttle() {
            count.throttled += 1;
        } else {
            count.failed += 1;
        }
    }
}
