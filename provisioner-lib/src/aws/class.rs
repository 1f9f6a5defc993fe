//! What the error codes of EC2 and FSx mean for a caller.

use aws_runtime::retries::classifiers::{THROTTLING_ERRORS, TRANSIENT_ERRORS};

/// What can be done about a failed call. There is no class for throttling, which never fails one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// AWS or the network failed. Try again.
    Transient,
    /// The resource is in the wrong state for now. Wait.
    Busy,
    /// A quota of the account, instance or resource is used up.
    Quota,
    /// This zone cannot serve the request; another may.
    Capacity,
    /// A resource does not exist, or is too new to be visible.
    NotFound,
    /// The client token was used before with other parameters, so an earlier call may have made
    /// something. FSx gives the same code to some bad combinations of parameters.
    TokenMismatch,
    /// Credentials are missing or refused, or lack a permission.
    Denied,
    /// AWS refuses the request as it stands. Unknown codes of client errors are here too.
    Invalid,
}

impl Class {
    pub(super) fn of(code: Option<&str>, status: u16) -> Self {
        // Without a code the reply may be a proxy's, and says nothing of what AWS did.
        let Some(code) = code else {
            return Self::Transient;
        };
        match code {
            "InternalError"
            | "InternalFailure"
            | "InternalServerError"
            | "ServerInternal"
            | "ServiceUnavailable"
            | "Unavailable" => Self::Transient,
            "BackupBeingCopied"
            | "BackupInProgress"
            | "BackupRestoring"
            | "ConcurrentSnapshotLimitExceeded"
            | "ConcurrentTagAccess"
            | "IncorrectInstanceState"
            | "IncorrectModificationState"
            | "IncorrectState"
            | "SnapshotCreationPerVolumeRateExceeded"
            | "VolumeInUse"
            | "VolumeModificationRateExceeded" => Self::Busy,
            "InsufficientVolumeCapacity" | "VolumeTypeNotAvailableInZone" => Self::Capacity,
            "IdempotentParameterMismatch" | "IncompatibleParameterError" => Self::TokenMismatch,
            "AccessDenied"
            | "AccessDeniedException"
            | "AuthFailure"
            | "Blocked"
            | "InvalidClientTokenId"
            | "InvalidSignatureException"
            | "OptInRequired"
            | "SignatureDoesNotMatch"
            | "UnauthorizedOperation"
            | "UnrecognizedClientException" => Self::Denied,
            // These are faults of the request, whatever their endings suggest.
            "FilterLimitExceeded" | "InvalidZone.NotFound" | "TagLimitExceeded" => Self::Invalid,
            _ if is_expiry(code) => Self::Denied,
            _ if TRANSIENT_ERRORS.contains(&code) => Self::Transient,
            _ if code.ends_with("NotFound") => Self::NotFound,
            _ if code.ends_with("LimitExceeded") => Self::Quota,
            _ if (400..500).contains(&status) => Self::Invalid,
            _ => Self::Transient,
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Transient => "transient",
            Self::Busy => "busy",
            Self::Quota => "quota",
            Self::Capacity => "capacity",
            Self::NotFound => "not_found",
            Self::TokenMismatch => "token_mismatch",
            Self::Denied => "denied",
            Self::Invalid => "invalid",
        }
    }
}

pub(super) fn is_throttle(code: Option<&str>, status: u16) -> bool {
    status == 429 || code.is_some_and(|code| THROTTLING_ERRORS.contains(&code))
}

/// Whether the credentials or the signature had run out, so that a fresh attempt may pass.
pub(super) fn is_expiry(code: &str) -> bool {
    matches!(code, "ExpiredToken" | "ExpiredTokenException" | "RequestExpired")
}
