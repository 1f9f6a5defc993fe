//! The scenarios. Each begins and ends with the program running, and with no claim or storage.

mod abandon;
mod attach;
mod resize;
mod snapshot;
mod volume;

use crate::bench::{Bench, Outcome};

/// One story that the kit plays. Those of a role pass at once if the program lacks the role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scenario {
    /// Whenever `provision` says of the first claim that it made nothing, there is no storage.
    Errors,
    /// Two claims get separate storage that their node can reach, and deleting one spares the other.
    LifeCycle,
    /// After a crash, `provision` returns the same storage, with its data.
    ProvisionAgain,
    /// After a crash, `delete` succeeds for storage that is gone.
    DeleteAgain,
    /// `abandon` removes the storage of claims that were deleted during a crash, and no other.
    Abandon,
    /// After another crash, `abandon` succeeds for storage that is gone.
    AbandonAgain,
    /// `abandon` keeps storage that another PV holds.
    AbandonHeld,
    /// `abandon` keeps what an earlier claim of the same name has retained.
    AbandonFound,
    /// A crash in a burst of claims, half of which are then deleted, leaks nothing.
    Burst,
    /// `attach` and `detach` work, and can be repeated.
    Attach,
    /// `resize` grows a volume, and can be repeated.
    Expand,
    /// `resize` changes a volume's attributes class, and can be repeated.
    Modify,
    /// A snapshot is taken, found again after a crash, and deleted twice.
    Snapshot,
}

impl Scenario {
    /// `Errors` is first, since a test's storage may be set to fail only its first call.
    pub(crate) const ALL: [Self; 13] = [
        Self::Errors,
        Self::LifeCycle,
        Self::ProvisionAgain,
        Self::DeleteAgain,
        Self::Abandon,
        Self::AbandonAgain,
        Self::AbandonHeld,
        Self::AbandonFound,
        Self::Burst,
        Self::Attach,
        Self::Expand,
        Self::Modify,
        Self::Snapshot,
    ];

    pub(crate) async fn run(self, bench: &mut Bench<'_>) -> Outcome {
        match self {
            Self::Errors => volume::errors(bench).await,
            Self::LifeCycle => volume::life_cycle(bench).await,
            Self::ProvisionAgain => volume::provision_again(bench).await,
            Self::DeleteAgain => volume::delete_again(bench).await,
            Self::Abandon => abandon::own(bench).await,
            Self::AbandonAgain => abandon::again(bench).await,
            Self::AbandonHeld => abandon::held(bench).await,
            Self::AbandonFound => abandon::found(bench).await,
            Self::Burst => abandon::in_a_burst(bench).await,
            Self::Attach if bench.does("attach") => attach::run(bench).await,
            Self::Expand if bench.does("expand") => resize::expand(bench).await,
            Self::Modify if bench.does("modify") => resize::modify(bench).await,
            Self::Snapshot if bench.does("snapshot") => snapshot::run(bench).await,
            Self::Attach | Self::Expand | Self::Modify | Self::Snapshot => Ok(()),
        }
    }
}
