//! The tags that the EBS and FSx provisioners give their storage. Nothing here calls AWS.
//!
//! Tags come from three parties. The provisioner sets its own, and an operator adds [`UserTag`]s
//! through flags and classes. A claim's owner fills in the keys that the operator has listed, and
//! loses to both. [`Retagging`] keeps the tags of existing storage true.

mod change;
mod chosen;
mod claim;
mod cluster;
mod flags;
mod record;
mod retag;
mod rules;
mod template;
mod user_tag;

pub use change::TagChange;
pub use chosen::Chosen;
pub use claim::Listed;
pub use cluster::Ownership;
pub use flags::TagFlags;
pub use record::Records;
pub use retag::Retagging;
pub use rules::Rules;
pub use template::{Fields, Names, SNAPSHOT_FIELDS, VOLUME_FIELDS};
pub use user_tag::UserTag;
