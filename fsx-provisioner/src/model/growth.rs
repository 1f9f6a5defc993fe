//! FSx's record of the latest increase of a file system's capacity.

use std::time::{Duration, SystemTime};

use aws_sdk_fsx::types::{AdministrativeAction, AdministrativeActionType, Status};

#[derive(Clone, Debug)]
pub struct Growth {
    pub progress: Progress,
    pub target_gib: u64,
    /// Actions have no id, so this tells one from the next.
    pub requested: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Or any status that is new to us, so that it is waited out.
    UnderWay,
    /// The room can be used, but the file system takes no other increase yet.
    Rebalancing,
    Completed,
    Failed(String),
}

impl Growth {
    pub fn latest(actions: &[AdministrativeAction]) -> Option<Self> {
        actions.iter().filter_map(Self::of).max_by_key(|growth| growth.requested)
    }

    fn of(action: &AdministrativeAction) -> Option<Self> {
        let kind = action.administrative_action_type()?;
        let target = action.target_file_system_values()?.storage_capacity()?;
        let reason = action.failure_details().and_then(|details| details.message());
        (*kind == AdministrativeActionType::FileSystemUpdate).then_some(Self {
            progress: match action.status() {
                Some(Status::UpdatedOptimizing | Status::Optimizing) => Progress::Rebalancing,
                Some(Status::Completed) => Progress::Completed,
                Some(Status::Failed | Status::Cancelled) => {
                    Progress::Failed(reason.unwrap_or("AWS gives no reason").into())
                }
                _ => Progress::UnderWay,
            },
            target_gib: target.try_into().ok()?,
            requested: action.request_time.and_then(|time| time.try_into().ok()),
        })
    }

    pub fn age(&self) -> Duration {
        self.requested.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
    }
}
