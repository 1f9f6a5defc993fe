//! A call that EC2 is asked to judge and not to make.

use provisioner_lib::aws::{self, Class};

pub enum Trial {
    Allowed,
    Denied(aws::Error),
    /// For another reason than a lack of rights.
    Failed(aws::Error),
    /// The endpoint took no notice of `DryRun`.
    Made,
}

impl<T> From<Result<T, aws::Error>> for Trial {
    fn from(outcome: Result<T, aws::Error>) -> Self {
        match outcome {
            Ok(_) => Self::Made,
            Err(error) if error.code() == Some("DryRunOperation") => Self::Allowed,
            Err(error) if error.class() == Class::Denied => Self::Denied(error),
            Err(error) => Self::Failed(error),
        }
    }
}
