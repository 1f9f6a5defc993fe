//! A StorageClass's parameters, read once and without calling anything.

use std::collections::BTreeMap;

use aws_tagging::VOLUME_FIELDS;
use provisioner_lib::parameters::{Mistake, Reader};

use super::{
    attributes, links,
    network::Network,
    rules, tiering,
    values::{flag, one_of, s3_path},
};
use crate::{
    model::{LinkOrder, Settings, tier::*},
    plan::tags,
};

/// What a class asks for.
#[derive(Clone, Debug)]
pub struct Parameters {
    pub network: Network,
    pub settings: Settings,
    /// Their paths are templates.
    pub links: Vec<LinkOrder>,
}

/// The outcome of reading a class.
pub struct Reading {
    /// The parameters, or all that is wrong with them.
    pub parameters: Result<Parameters, Mistake>,
    /// What is ignored. A mistyped key is often the cause of the error beside it.
    pub warnings: Vec<String>,
}

impl Parameters {
    pub fn read(class: &BTreeMap<String, String>) -> Reading {
        let mut reader = Reader::new(class);
        let mut parameters = Self::read_values(&mut reader);
        let ignored = |(key, hint)| format!("the unknown parameter {key:?} is ignored; {hint}");
        let mut warnings: Vec<_> = reader.unknown().map(ignored).collect();
        let mut problems: Vec<_> = reader.mistakes().iter().map(Mistake::to_string).collect();
        // A value that could not be read would break rules that the class keeps.
        if problems.is_empty() {
            tiering::fill_in(&mut parameters.settings);
            warnings.extend(parameters.drop_idle_values());
            problems = rules::broken(&parameters.network, &parameters.settings);
            if !parameters.links.is_empty() {
                problems.extend(links::broken(&parameters.settings));
            }
        }
        let parameters =
            if problems.is_empty() { Ok(parameters) } else { Err(problems.join("; ").into()) };
        Reading { parameters, warnings }
    }

    fn read_values(reader: &mut Reader) -> Self {
        let network = Network::read(reader);
        let settings = Settings {
            deployment: reader.read(
                "deploymentType",
                one_of(&[PERSISTENT_1, PERSISTENT_2, SCRATCH_1, SCRATCH_2]),
            ),
            storage: reader.read("storageType", one_of(&[HDD, INTELLIGENT_TIERING, SSD])),
            drive_cache: reader.read("driveCacheType", one_of(&["NONE", "READ"])),
            kms_key: reader.text("kmsKeyId"),
            import_path: reader.read("s3ImportPath", s3_path),
            export_path: reader.read("s3ExportPath", s3_path),
            copies_tags_to_backups: reader.read("copyTagsToBackups", flag) == Some(true),
            version: reader.text("fileSystemTypeVersion"),
            has_efa: reader.read("efaEnabled", flag) == Some(true),
            ..attributes::read_values(reader)
        };
        let links = reader.read(links::KEY, links::parse).unwrap_or_default();
        // What they come to depends on the claim and the flags.
        tags::read(reader, VOLUME_FIELDS);
        Self { network, settings, links }
    }

    /// The stock driver drops these too, so a class that has them must go on working.
    fn drop_idle_values(&mut self) -> Option<String> {
        let settings = &mut self.settings;
        settings.backup_retention_days.take_if(|days| *days == 0);
        settings.backup_time.take_if(|_| settings.backup_retention_days.is_none());
        let iops = settings.metadata_iops.take_if(|_| settings.metadata_mode.is_none());
        iops.map(|_| "metadataIops is ignored without a metadataConfigurationMode".into())
    }
}
