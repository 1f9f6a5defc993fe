//! Small string rules that several modules share.

use std::{
    error::Error,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

/// An error and its chain of causes, each printed once even where a message repeats its cause.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// At most `limit` bytes of `text`, cut between characters.
pub(crate) fn truncate(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Names, tags and messages are other people's text, and must not steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || reorders(c), " ")
}

/// A message may quote a claim's annotation, which is as long as its owner likes.
pub(crate) fn for_log(message: &str) -> String {
    printable(truncate(message, 4096))
}

/// What to tell someone who typed an unknown name: the nearest known one, or else all of them.
pub(crate) fn hint(typed: &str, known: &[impl AsRef<str>]) -> String {
    /// Below this similarity a suggestion misleads more often than it helps.
    const NEAR: f64 = 0.8;
    let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if likeness(name) >= NEAR => format!("did you mean {name:?}?"),
        _ => format!("expected one of {}", known.join(", ")),
    }
}

pub(crate) fn random_suffix(length: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(length).collect()
}

/// FNV-1 (not 1a) in 32 bits, which the CSI sidecar spreads volumes by.
pub(crate) fn fnv1(text: &str) -> u32 {
    text.bytes()
        .fold(0x811c_9dc5, |hash: u32, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte))
}

/// For memory only: it may differ between releases.
pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

pub(crate) fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

/// A name with an optional domain in front, as in `example.com/disk`.
pub(crate) fn is_qualified_name(name: &str) -> bool {
    let (domain, name) =
        name.split_once('/').map_or((None, name), |(domain, name)| (Some(domain), name));
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    domain.is_none_or(is_dns_subdomain)
        && name.len() <= 63
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

pub(crate) fn is_dns_subdomain(name: &str) -> bool {
    let is_part = |part: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && part.chars().all(allowed)
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_printed_once() {
        #[derive(Debug, thiserror::Error)]
        enum Outer {
            #[error("saving")]
            Quiet(#[source] std::io::Error),
            #[error("saving: {0}")]
            Repeating(#[source] std::io::Error),
        }
        for wrap in [Outer::Quiet, Outer::Repeating] {
            assert_eq!(with_causes(&wrap(std::io::Error::other("full"))), "saving: full");
        }
    }

    #[test]
    fn truncation_never_splits_a_character() {
        assert_eq!(truncate("aé", 2), "a");
        assert_eq!(truncate("aé", 9), "aé");
    }

    #[test]
    fn a_name_cannot_be_a_path() {
        assert!(is_dns_subdomain("ip-10-0-0-1.ec2.internal"));
        for name in ["", "..", "a/b", "a?watch=1", "A", "-a", "a."] {
            assert!(!is_dns_subdomain(name), "{name}");
        }
    }
}
