//! The parameters of a StorageClass and of a VolumeAttributesClass. Nothing here calls AWS.

mod format;
mod iops;
mod snapshot;
mod values;

use std::collections::BTreeMap;

use aws_tagging::{UserTag, VOLUME_FIELDS};
pub use format::Format;
pub use iops::Iops;
use provisioner_lib::parameters::{Mistake, Reader};
pub use snapshot::snapshot_order;
use values::{switch, tags, word};

use crate::model::{VolumeType, tags::RULES};

/// EC2's own default is gp2.
const DEFAULT_TYPE: &str = "gp3";
const STORAGE_CLASS: &str = "StorageClass";
const ATTRIBUTES_CLASS: &str = "VolumeAttributesClass";

/// Where a volume's type keeps a setting from working as it reads.
pub enum Remark {
    Ignored(String),
    UnknownType(String),
}

#[derive(Debug, Default, PartialEq)]
pub struct Parameters {
    pub volume_type: Option<String>,
    pub iops: Option<Iops>,
    pub raise_low_iops: bool,
    pub rescale_iops_on_resize: Option<bool>,
    pub throughput: Option<i32>,
    pub encrypted: Option<bool>,
    pub kms_key: Option<String>,
    pub initialization_rate: Option<i32>,
    pub block_attach_until_initialized: bool,
    pub format: Format,
    /// Of two with one key, the later wins.
    pub tags: Vec<UserTag>,
}

impl Parameters {
    pub fn of_class(parameters: &BTreeMap<String, String>) -> Result<Self, Mistake> {
        let reader = &mut Reader::any_case(parameters);
        let kms_key = reader.text("kmsKeyId");
        // The stock driver takes an empty value for false.
        let is_named = parameters.keys().any(|key| key.trim().eq_ignore_ascii_case("encrypted"));
        let encrypted = reader.read("encrypted", switch).or(is_named.then_some(false));
        let parameters = Self {
            volume_type: reader.read("type", word),
            iops: Iops::read(reader),
            raise_low_iops: reader.read("allowAutoIOPSPerGBIncrease", switch) == Some(true),
            rescale_iops_on_resize: reader.read("allowAutoIOPSIncreaseOnModify", switch),
            throughput: reader.number("throughput"),
            encrypted: if kms_key.is_some() { Some(true) } else { encrypted },
            kms_key,
            initialization_rate: reader.number("volumeInitializationRate"),
            block_attach_until_initialized: reader.read("blockAttachUntilInitialized", switch)
                == Some(true),
            format: Format::read(reader),
            tags: tags(reader, STORAGE_CLASS, VOLUME_FIELDS),
        };
        // The framework reads the first, and the second has no effect any more.
        finish(reader, STORAGE_CLASS, &["fsType", "blockExpress"]).map(|()| parameters)
    }

    /// Lets a VolumeAttributesClass override the StorageClass.
    pub fn with_attributes(mut self, class: &BTreeMap<String, String>) -> Result<Self, Mistake> {
        let reader = &mut Reader::any_case(class);
        let volume_type = reader.read("type", word).or(reader.read("volumeType", word));
        self.volume_type = volume_type.or(self.volume_type);
        self.iops = Iops::read(reader).or(self.iops);
        self.throughput = reader.number("throughput").or(self.throughput);
        self.rescale_iops_on_resize =
            reader.read("allowAutoIOPSIncreaseOnModify", switch).or(self.rescale_iops_on_resize);
        for (_, key) in reader.family("tagDeletion_1") {
            self.tags.retain(|tag| tag.key != key);
        }
        self.tags.extend(tags(reader, ATTRIBUTES_CLASS, VOLUME_FIELDS));
        finish(reader, ATTRIBUTES_CLASS, &[]).map(|()| self)
    }

    /// The keys of the tags that a VolumeAttributesClass takes off a volume.
    pub fn tag_deletions(class: &BTreeMap<String, String>) -> Result<Vec<String>, Mistake> {
        let deletions = Reader::any_case(class).family("tagDeletion_1").into_iter();
        let checked = |(parameter, key): (&str, &str)| match RULES.check(key, "") {
            Ok(()) => Ok(key.into()),
            Err(problem) => {
                Err(format!("{ATTRIBUTES_CLASS} parameter {parameter}: {problem}").into())
            }
        };
        deletions.filter(|(_, key)| !key.is_empty()).map(checked).collect()
    }

    pub fn iops_for(&self, gib: i32) -> Result<Option<i32>, Mistake> {
        let limited = |iops: Iops| iops.within_limits(self.volume_type(), gib, self.raise_low_iops);
        self.iops.filter(|_| self.takes_iops()).map(limited).transpose()
    }

    pub fn usable_throughput(&self) -> Option<i32> {
        self.throughput
            .filter(|_| VolumeType::named(self.volume_type()).is_none_or(|it| it.takes_throughput))
    }

    pub fn takes_iops(&self) -> bool {
        VolumeType::named(self.volume_type()).is_none_or(|it| it.iops.is_some())
    }

    pub fn remarks(&self) -> Vec<Remark> {
        let kind = self.volume_type();
        let ignored = |parameter| {
            Remark::Ignored(format!(
                "The parameter {parameter} has no effect on a {kind} volume, and is left out"
            ))
        };
        let iops = self.iops.map(|iops| match iops {
            Iops::Total(_) => "iops",
            Iops::PerGib(_) => "iopsPerGB",
        });
        let unknown = iops.filter(|_| VolumeType::named(kind).is_none()).map(|parameter| {
            let message = format!(
                "This release knows no limits for the type {kind}, so {parameter} is neither lowered nor raised, and EC2 judges it"
            );
            Remark::UnknownType(message)
        });
        let iops = iops.filter(|_| !self.takes_iops()).map(ignored);
        let throughput =
            (self.throughput != self.usable_throughput()).then(|| ignored("throughput"));
        [iops, throughput, unknown].into_iter().flatten().collect()
    }

    pub fn volume_type(&self) -> &str {
        self.volume_type.as_deref().unwrap_or(DEFAULT_TYPE)
    }
}

/// Fails with the first bad value, or else the first unknown key.
fn finish(reader: &Reader, kind: &str, ignored: &[&str]) -> Result<(), Mistake> {
    let is_ignored = |key: &str| ignored.iter().any(|it| it.eq_ignore_ascii_case(key));
    match (reader.mistakes().first(), reader.unknown().find(|(key, _)| !is_ignored(key))) {
        (Some(mistake), _) => Err(format!("{kind} parameter {mistake}").into()),
        (_, Some((key, hint))) => {
            Err(format!("{kind} parameter {key:?} is unknown; {hint}").into())
        }
        (None, None) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*, test_runner::RngSeed};

    use super::*;

    fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    fn class(pairs: &[(&str, &str)]) -> Result<Parameters, Mistake> {
        Parameters::of_class(&map(pairs))
    }

    #[test]
    fn values_mean_what_they_say() {
        let typed = [("TYPE", " GP3 "), ("Encrypted ", "True"), ("iops", " 4000\n")];
        assert_eq!(
            class(&typed),
            class(&[("type", "gp3"), ("encrypted", "true"), ("iops", "4000")])
        );
        assert_eq!(class(&typed).unwrap().encrypted, Some(true));
        let keyed = class(&[("encrypted", "false"), ("kmsKeyId", "alias/Key")]);
        assert_eq!(keyed.unwrap().encrypted, Some(true));
        let unset = [("iops", "0"), ("kmsKeyId", ""), ("blockExpress", "true"), ("fstype", "xfs")];
        assert_eq!(class(&unset), Ok(Parameters::default()));
    }

    #[test]
    fn a_mistake_names_the_parameter_and_the_remedy() {
        for (pairs, expected) in [
            (&[("encrpyted", "true")][..], r#""encrpyted" is unknown; did you mean "encrypted"?"#),
            (&[("tagSpec_1", "a=b")], r#"did you mean "tagSpecification_1"?"#),
            (&[("colour", "red")], "expected one of"),
            (
                &[("encrypted", "yes please")],
                r#"encrypted: "yes please" is neither true nor false"#,
            ),
            (&[("iops", "99999999999")], "not a whole number from 0 to 2147483647"),
            (&[("throughput", "-1")], "throughput: \"-1\""),
            (&[("iops", "1"), ("iopsPerGB", "1")], "keep one"),
            (&[("type", "gp2"), ("Type", "gp3")], "keep one"),
            (&[("blockSize", "4096 -F")], "letters and digits"),
            (&[("ext4ClusterSize", "16384")], "ext4BigAlloc"),
            (&[("tagSpecification_1", "team")], "tagSpecification_1"),
        ] {
            let message = class(pairs).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn an_attributes_class_overrides_the_storage_class() {
        let base = || class(&[("iopsPerGB", "50"), ("tagSpecification_1", "old=1")]).unwrap();
        let attributes =
            [("volumeType", "io1"), ("type", "io2"), ("iops", "500"), ("tagDeletion_1", "old")];
        let merged = base().with_attributes(&map(&attributes));
        assert_eq!(merged, class(&[("type", "io2"), ("iops", "500")]));
        let refusal =
            base().with_attributes(&map(&[("encrypted", "true")])).unwrap_err().to_string();
        assert!(refusal.contains("VolumeAttributesClass parameter \"encrypted\""), "{refusal}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_refusal_names_a_parameter(
            pairs in btree_map("iops|IOPSperGB|encrypted|blockSize|tagSpecification.?|.{0,20}", ".{0,12}|[0-9]{1,12}", 0..4)
        ) {
            if let Err(message) = Parameters::of_class(&pairs) {
                prop_assert!(message.to_string().starts_with("StorageClass parameter"), "{message}");
            }
        }

        #[test]
        fn so_does_that_of_an_attributes_class(
            pairs in btree_map("iops|IOPSperGB|type|throughput|tagSpecification.?|tagDeletion.?|.{0,20}", ".{0,12}|-?[0-9]{1,12}|aws:.=.", 0..4)
        ) {
            let refusals = [Parameters::default().with_attributes(&pairs).err(), Parameters::tag_deletions(&pairs).err()];
            for message in refusals.into_iter().flatten() {
                prop_assert!(message.to_string().starts_with("VolumeAttributesClass parameter"), "{message}");
            }
        }
    }
}
