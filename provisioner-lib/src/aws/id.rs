//! The form of a resource's id.

/// Whether `text` is `prefix`, a dash, and 8 to 17 lower-case hexadecimal digits.
///
/// Check an id that comes from a PV or a Node: a malformed one can fail every call that it shares.
///
/// ```
/// use provisioner_lib::aws::is_id;
///
/// assert!(is_id("vol", "vol-0123456789abcdef0") && !is_id("vol", "vol-*"));
/// ```
pub fn is_id(prefix: &str, text: &str) -> bool {
    let digits = text.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-'));
    digits.is_some_and(|digits| {
        (8..=17).contains(&digits.len())
            && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    })
}
