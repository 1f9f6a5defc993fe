//! Where the journal and its entries are stored.

use crate::text;

pub(crate) const FORMAT: u32 = 1;
pub(crate) const FORMAT_LABEL: &str = "provisioner-lib/journal-format";
pub(crate) const SCOPE_LABEL: &str = "provisioner-lib/journal";

#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub namespace: String,
    pub scope: String,
}

impl Location {
    /// The scope as a label value. One that had to be altered gets a hash, to stay distinct.
    pub(super) fn label(&self) -> String {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let safe = self.scope.replace(|c| !allowed(c), "-");
        let safe = text::truncate(&safe, 54).trim_matches(['-', '_', '.']);
        match safe {
            _ if safe == self.scope => safe.into(),
            "" => format!("{:08x}", text::fnv1(&self.scope)),
            _ => format!("{safe}-{:08x}", text::fnv1(&self.scope)),
        }
    }

    pub(super) fn selector(&self) -> String {
        format!("{SCOPE_LABEL}={}", self.label())
    }
}

/// Where an entry is: a ConfigMap's name, and a key in its data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub segment: String,
    pub key: String,
}

pub(crate) fn new_segment_name() -> String {
    format!("provisioner-journal-{}", text::random_suffix(12))
}

pub(crate) fn new_key(volume: &str) -> String {
    key_prefix(volume) + &text::random_suffix(6)
}

pub(crate) fn key_prefix(volume: &str) -> String {
    // A key has at most 253 bytes, and no two dots in a row.
    format!("{}.", text::truncate(volume, 200).trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_become_distinct_label_values() {
        let label =
            |scope: &str| Location { namespace: String::new(), scope: scope.into() }.label();
        assert_eq!(label("ebs.csi.aws.com"), "ebs.csi.aws.com");
        assert_eq!(label("example.com/hostpath"), "example.com-hostpath-98962db8");
        assert_ne!(label("example.com/hostpath"), label("example.com-hostpath"));
        assert_eq!(label(&"long".repeat(50)).len(), 63);
        assert_eq!(label("/").len(), 8);
    }
}
