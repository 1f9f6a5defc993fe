//! What the protocols share: parameters in, XML and errors out.

mod error;
mod params;
mod xml;

pub(crate) use error::{ApiError, Result, ensure, refuse};
pub use params::Params;
pub(crate) use xml::Xml;

/// Every reply carries this one; no client may depend on their being distinct.
pub(crate) const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

/// Whether `id` is `prefix`, a dash and lower-case hex digits of an allowed number.
pub(crate) fn is_id(id: &str, prefix: &str, digits: impl Fn(usize) -> bool) -> bool {
    let hex = id.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-'));
    hex.is_some_and(|hex| {
        digits(hex.len()) && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}
