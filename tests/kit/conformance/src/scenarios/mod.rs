//! The scenarios. Each begins and ends with the program running, and with no claim or storage.

mod abandon;
mod attach;
mod names;
mod resize;
mod snapshot;
mod volume;

use crate::bench::{Bench, Outcome};

/// One story that the kit plays. Those of a role are for a program that has the role.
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
    /// Claims in two namespaces get separate storage, however alike their names are.
    Namespaces,
    /// A claim keeps its storage through the `delete` of an earlier claim of the same name.
    SuccessorAndDelete,
    /// A claim keeps its storage through the `abandon` of an earlier claim of the same name.
    SuccessorAndAbandon,
    /// A crash in a burst of claims, half of which are then deleted, leaks nothing.
    Burst,
    /// `attach` and `detach` work, and can be repeated.
    Attach,
    /// `resize` grows a volume, and can be repeated.
    Expand,
    /// `resize` changes a volume's attributes class, and can be repeated.
    Modify,
    /// Two snapshots of a volume are told apart. One is found again after a crash, and deleted twice.
    Snapshot,
}

/// Every scenario, in lists that take about as long as each other. The first has those that need the
/// driver's own name. `Errors` begins it, since a test's storage may be set to fail only its first call.
pub(crate) const PARTS: [&[Scenario]; 4] = {
    use Scenario::*;
    [
        &[Errors, Attach, Expand, Modify, Snapshot],
        &[LifeCycle, ProvisionAgain, DeleteAgain, Abandon],
        &[Namespaces, AbandonAgain, AbandonHeld, Burst],
        &[AbandonFound, SuccessorAndDelete, SuccessorAndAbandon],
    ]
};

impl Scenario {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        PARTS.into_iter().flatten().copied()
    }

    /// What the program must do for it, as `/status` has it.
    pub(crate) fn operation(self) -> &'static str {
        match self {
            Self::Attach => "attach",
            Self::Expand => "expand",
            Self::Modify => "modify",
            Self::Snapshot => "snapshot",
            _ => "provision",
        }
    }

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
            Self::Namespaces => names::namespaces(bench).await,
            Self::SuccessorAndDelete => names::successor_and_delete(bench).await,
            Self::SuccessorAndAbandon => names::successor_and_abandon(bench).await,
            Self::Attach => attach::run(bench).await,
            Self::Expand => resize::expand(bench).await,
            Self::Modify => resize::modify(bench).await,
            Self::Snapshot => snapshot::run(bench).await,
        }
    }
}
