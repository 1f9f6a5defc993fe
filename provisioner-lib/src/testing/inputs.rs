//! What the builders have in common.

use std::collections::BTreeMap;

use crate::Error;

/// The provisioner of every class that a test leaves to us.
pub(super) const PROVISIONER: &str = "example.com/test";

pub(super) fn strings(
    pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

pub(super) fn require(is_able: bool, capability: &str) -> Result<(), Error> {
    let lack = || format!("the controller would not ask this without Capabilities::{capability}");
    if is_able { Ok(()) } else { Err(Error::invalid(lack())) }
}
