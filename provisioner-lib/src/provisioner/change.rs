//! What a backend is told, and answers, when a volume in use is attached or resized.

use super::AttributesClass;

/// The node that a volume is to be attached to, or detached from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attachment {
    /// The Node's name.
    pub node_name: String,
    /// The id that the CSI driver's node plugin registered, such as a machine's id.
    pub node_id: String,
}

/// What a claim now asks of its volume. At least one part is set, and both are when the claim
/// changed both, so that a backend can make them in one call.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Resize {
    /// The least size, if the backend has [`expansion`](crate::Capabilities::expansion).
    pub bytes: Option<u64>,
    /// The class to conform to, if the backend has
    /// [`modification`](crate::Capabilities::modification).
    pub attributes_class: Option<AttributesClass>,
    /// The backend has said that this change [failed](ResizeProgress::Failed), and the pause after
    /// that is over.
    pub may_resend: bool,
}

/// How far a [`Resize`] has got, through this call or an earlier one. See
/// [`Error::progress`](crate::Error::progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResizeProgress {
    /// The storage has not taken it on, so the claim's owner may still ask for something else.
    /// After a call that may have sent it, this is believed only once the
    /// [`visibility_lag`](crate::Capabilities::visibility_lag) has passed.
    NotBegun,
    /// The storage has taken it on. It is finished before any other, and its size counts against
    /// the claim's quota meanwhile.
    Begun,
    /// The storage took it on and then failed. Go on saying so until [`Resize::may_resend`] is set.
    /// That takes 15 minutes at first, and longer after each failure, up to a day.
    Failed,
}

/// A volume after [`resize`](crate::Provisioner::resize).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Resized {
    pub(crate) bytes: u64,
    pub(crate) needs_node: bool,
}

impl Resized {
    /// The volume's real size now.
    pub fn new(bytes: u64) -> Self {
        Self { bytes, needs_node: false }
    }

    /// Whether a node must still grow the file system. The claim is then handed to the kubelet.
    pub fn needs_node(mut self, needs_node: bool) -> Self {
        self.needs_node = needs_node;
        self
    }
}
