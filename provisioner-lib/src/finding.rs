//! What a trial of a backend's account comes to.

/// One line of `check --aws`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// This was shown to work.
    Sound(String),
    /// This could not be shown, or matters only to some.
    Doubt(String),
    /// This will fail.
    Fault(String),
}
