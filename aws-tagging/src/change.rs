//! One call's worth of change to a resource's tags.

use provisioner_lib::aws::Tags;

/// Equal changes can share a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TagChange {
    /// Adds tags, or changes their values.
    Set(Tags),
    /// Names each tag with its value, so that EC2 spares one whose value is another.
    Remove(Tags),
}

impl TagChange {
    /// The calls that have anything to do. Removal comes first, as it makes room.
    pub fn steps(remove: Tags, set: Tags) -> Vec<Self> {
        let remove = (!remove.is_empty()).then_some(Self::Remove(remove));
        remove.into_iter().chain((!set.is_empty()).then_some(Self::Set(set))).collect()
    }
}
