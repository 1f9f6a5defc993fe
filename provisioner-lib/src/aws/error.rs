//! A failed call, reduced to what a backend decides on and what a user needs to read.

use std::{collections::HashSet, error::Error as StdError, fmt, io, iter};

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::{
    orchestrator::HttpResponse,
    result::{ConnectorError, SdkError},
};
use aws_smithy_types::error::metadata::{ErrorMetadata, ProvideErrorMetadata};

use super::{Action, Class, class::is_throttle};
use crate::{ErrorKind, cloud::BatchError};

/// A failed call. It displays as `Action: Code: message`, in AWS's own words.
#[derive(Clone, Debug)]
pub struct Error {
    action: &'static str,
    code: Option<String>,
    message: String,
    class: Class,
    may_have_taken_effect: bool,
}

impl Error {
    pub(super) fn new<E>(action: Action, error: &SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + StdError + 'static,
    {
        let code = error.code();
        let credentials = causes(error).find(|cause| cause.is::<CredentialsError>());
        let (class, message, unsent) = if let Some(response) = error.raw_response() {
            let status = response.status().as_u16();
            let message = match code {
                Some(_) => without_echo(error.message().unwrap_or("no message")).to_owned(),
                None => format!("unreadable reply with HTTP status {status}"),
            };
            (Class::of(code, status), message, false)
        } else if let Some(cause) = credentials {
            let (class, reason) = why_no_credentials(cause);
            (class, format!("no credentials: {reason}"), true)
        } else if let SdkError::ConstructionFailure(_) = error {
            (Class::Invalid, explain(error), true)
        } else {
            let failure = find::<io::Error>(error).map(io::Error::kind);
            let refused = failure == Some(io::ErrorKind::ConnectionRefused);
            (Class::Transient, explain(error), refused)
        };
        Self {
            action: action.name(),
            code: code.map(str::to_owned),
            message,
            class,
            may_have_taken_effect: class == Class::Transient && !unsent,
        }
    }

    /// The name of the action that failed.
    pub fn action(&self) -> &'static str {
        self.action
    }

    /// AWS's error code, if AWS answered.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// AWS's message, or what kept AWS from answering.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What can be done about it.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Whether AWS may have carried this call out all the same. It says nothing of earlier calls.
    pub fn may_have_taken_effect(&self) -> bool {
        self.may_have_taken_effect
    }

    /// What a backend returns for this failure, provided that it has made nothing before the call.
    ///
    /// It is [`Unknown`](ErrorKind::Unknown) if the call may have taken effect or its token was
    /// used before. Only a refusal of the request itself is [`Invalid`](ErrorKind::Invalid): a
    /// quota or a policy is mended without the class changing.
    pub fn into_backend_error(self) -> crate::Error {
        let kind = match self.class {
            _ if self.may_have_taken_effect => ErrorKind::Unknown,
            Class::TokenMismatch => ErrorKind::Unknown,
            Class::Capacity => ErrorKind::Reschedule,
            Class::Invalid => ErrorKind::Invalid,
            Class::Transient | Class::Busy | Class::Quota | Class::NotFound | Class::Denied => {
                ErrorKind::Retry
            }
        };
        crate::Error::new(kind, self)
    }

    /// Tells a batcher or waiter who is to blame for the failure of a call about `ids`.
    ///
    /// A missing or malformed id, or a resource with no room for tags, is the fault of one item, and
    /// those that the message names are the suspects. Anything else is the fault of the call, and
    /// splits no batch.
    pub fn blame<K: AsRef<str> + Clone>(self, ids: &[K]) -> BatchError<K, Self> {
        let is_an_items = |code: &str| {
            matches!(code, "InvalidID" | "TagLimitExceeded") || code.ends_with(".Malformed")
        };
        if self.class != Class::NotFound && !self.code().is_some_and(is_an_items) {
            return self.into();
        }
        let words: HashSet<_> =
            self.message.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
        let named: Vec<_> = ids.iter().filter(|id| words.contains(id.as_ref())).cloned().collect();
        BatchError::bad_items(named, self)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Some(code) => write!(f, "{}: {code}: {}", self.action, self.message),
            None => write!(f, "{}: {}", self.action, self.message),
        }
    }
}

impl StdError for Error {}

/// When a signature is wrong, AWS may quote the request's headers, the session token among them.
/// EC2's encoded refusals differ on each call and would fill an event; CloudTrail has them.
fn without_echo(message: &str) -> &str {
    let tails = ["The Canonical String", "Encoded authorization failure message"];
    let cut = tails.iter().filter_map(|tail| message.find(tail)).min();
    cut.map_or(message, |cut| message[..cut].trim_end())
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn find<'a, E: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// An outage of the source of credentials will pass; anything else needs mending.
fn why_no_credentials(error: &(dyn StdError + 'static)) -> (Class, String) {
    let reply = find::<ErrorMetadata>(error);
    let code = reply.and_then(ErrorMetadata::code);
    // The reply's status is out of reach here, so the code alone decides.
    let outage = match code {
        Some(_) => is_throttle(code, 400) || Class::of(code, 400) == Class::Transient,
        None => find::<ConnectorError>(error).is_some(),
    };
    let class = if outage { Class::Transient } else { Class::Denied };
    match (code, reply.and_then(ErrorMetadata::message)) {
        (Some(code), Some(message)) => (class, format!("{code}: {}", without_echo(message))),
        _ => (class, explain(error)),
    }
}

/// The chain of causes on one line, without the SDK's layers that say nothing.
fn explain(error: &(dyn StdError + 'static)) -> String {
    const EMPTY: &[&str] = &["dispatch failure", "other", "service error", "unhandled error"];
    let mut causes: Vec<_> = causes(error).map(ToString::to_string).collect();
    let innermost = causes.pop();
    causes.retain(|cause| !EMPTY.contains(&cause.as_str()));
    causes.extend(innermost);
    causes.dedup();
    causes.join(": ").replace(":\n  ", ": ").replace("\n  ", "; ")
}
