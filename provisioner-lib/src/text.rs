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

/// What to tell someone who typed an unknown name: a known one that is close, or else all of them.
pub(crate) fn hint(typed: &str, known: &[impl AsRef<str>]) -> String {
    let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
    let close = known.iter().filter_map(|name| Some((slips(typed, name)?, name)));
    match close.min_by_key(|(slips, _)| *slips) {
        Some((_, name)) => format!("did you mean {name:?}?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

/// How many letters are wrong, if `typed` can be `meant` misspelt, or with one part left out or
/// added. Letter case, punctuation and a domain in front say nothing of that.
fn slips(typed: &str, meant: &str) -> Option<usize> {
    let [typed, meant] = [typed, meant].map(|name| {
        let name = name.rsplit('/').next().unwrap_or(name);
        name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
    });
    let [typed_length, meant_length] = [&typed, &meant].map(|name| name.chars().count());
    let (short, long) = (typed_length.min(meant_length), typed_length.max(meant_length));
    let start = typed.chars().zip(meant.chars()).take_while(|(a, b)| a == b).count();
    let end = typed.chars().rev().zip(meant.chars().rev()).take_while(|(a, b)| a == b).count();
    let is_shortened = start + end >= short && short * 9 >= long * 4;
    let slips = strsim::osa_distance(&typed, &meant);
    (is_shortened || slips <= (short / 4).max(1)).then_some(slips)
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
    fn only_a_close_name_is_suggested() {
        let known = [
            "automaticBackupRetentionDays",
            "csi.storage.k8s.io/fstype",
            "dataCompressionType",
            "dataReadCacheSizingMode",
            "iops",
            "perUnitStorageThroughput",
            "storageType",
            "tagSpecification_1",
        ];
        for (typed, meant) in [
            ("ipos", Some("iops")),
            ("STORAGE_TYPE", Some("storageType")),
            ("tagSpec_1", Some("tagSpecification_1")),
            ("perUnitThroughput", Some("perUnitStorageThroughput")),
            ("readCacheSizingMode", Some("dataReadCacheSizingMode")),
            ("csi.storage.k8s.io/fs-typ", Some("csi.storage.k8s.io/fstype")),
            ("csi.storage.k8s.io/zone", None),
            ("throughputCapacity", None),
            ("dataRepositoryAssociations", None),
            ("storageCapacity", None),
            ("automaticImport", None),
            ("", None),
        ] {
            let hint = hint(typed, &known);
            let expected = meant.map_or("expected one of".into(), |it| format!("mean {it:?}?"));
            assert!(hint.contains(&expected), "{typed}: {hint}");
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
