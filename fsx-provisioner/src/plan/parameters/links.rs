//! The form of `dataRepositoryAssociations`, and the settings that links cannot have beside them.

use provisioner_lib::parameters::Mistake;
use serde::Deserialize;

use super::values::{one_of, s3_path};
use crate::model::{Ends, LinkOrder, Settings, tier::*};

pub const KEY: &str = "dataRepositoryAssociations";
const MAX_LINKS: usize = 8;
const MAX_CHUNK_MIB: i32 = 512_000;
const EVENTS: [&str; 3] = ["NEW", "CHANGED", "DELETED"];

/// A mistyped field is refused, since a link that silently exports nothing can lose data.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    file_system_path: String,
    data_repository_path: String,
    batch_import_meta_data_on_create: Option<bool>,
    imported_file_chunk_size: Option<i32>,
    s3: Option<Policies>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Policies {
    auto_import_policy: Option<Policy>,
    auto_export_policy: Option<Policy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    events: Option<Vec<String>>,
}

/// The paths are still templates.
pub fn parse(yaml: &str) -> Result<Vec<LinkOrder>, Mistake> {
    let entries: Vec<Entry> = serde_saphyr::from_str(yaml)
        .map_err(|error| format!("not a YAML list of links: {}", error.without_snippet()))?;
    if entries.len() > MAX_LINKS {
        return Err(format!("there are {}, and FSx allows {MAX_LINKS}", entries.len()).into());
    }
    let numbered = |(number, entry)| {
        order(entry).map_err(|mistake| format!("link {number}: {mistake}").into())
    };
    (1..).zip(entries).map(numbered).collect()
}

fn order(entry: Entry) -> Result<LinkOrder, Mistake> {
    let directory = entry.file_system_path;
    if !directory.starts_with('/') {
        return Err(format!("fileSystemPath {directory:?} does not begin with /").into());
    }
    let s3 = s3_path(&entry.data_repository_path)
        .map_err(|mistake| format!("dataRepositoryPath {mistake}"))?;
    let chunk_mib = entry.imported_file_chunk_size.filter(|mib| *mib != 0);
    if chunk_mib.is_some_and(|mib| !(1..=MAX_CHUNK_MIB).contains(&mib)) {
        return Err(format!("importedFileChunkSize must be from 1 to {MAX_CHUNK_MIB}").into());
    }
    let policies = entry.s3.unwrap_or_default();
    Ok(LinkOrder {
        ends: Ends::new(&directory, &s3),
        imports_existing: entry.batch_import_meta_data_on_create == Some(true),
        chunk_mib,
        import_events: events("autoImportPolicy", policies.auto_import_policy)?,
        export_events: events("autoExportPolicy", policies.auto_export_policy)?,
    })
}

fn events(field: &str, policy: Option<Policy>) -> Result<Vec<&'static str>, Mistake> {
    let typed = policy.and_then(|policy| policy.events).unwrap_or_default();
    let named = typed.iter().map(|event| one_of(&EVENTS)(event)).collect::<Result<Vec<_>, _>>();
    let named = named.map_err(|mistake| format!("s3.{field}.events: {mistake}"))?;
    Ok(EVENTS.into_iter().filter(|event| named.contains(event)).collect())
}

/// Every rule that these settings break on a file system with links.
pub fn broken(class: &Settings) -> Vec<String> {
    let tier = class.tier();
    let clashes = [
        ("deploymentType SCRATCH_1, the default", tier.deployment == SCRATCH_1),
        ("storageType INTELLIGENT_TIERING", tier.is_elastic()),
        ("s3ImportPath", class.import_path.is_some()),
        ("s3ExportPath", class.export_path.is_some()),
        ("autoImportPolicy", class.auto_import.is_some()),
        ("automaticBackupRetentionDays", class.backup_retention_days.is_some()),
        ("copyTagsToBackups", class.copies_tags_to_backups),
    ];
    let clashes = clashes.into_iter().filter(|(_, is_set)| *is_set);
    let is_too_old = matches!(tier.deployment.as_str(), SCRATCH_2 | PERSISTENT_1)
        && matches!(class.version.as_deref(), None | Some("2.10"));
    let version = is_too_old.then(|| format!("{KEY} needs fileSystemTypeVersion 2.12 or later"));
    clashes.map(|(what, _)| format!("{KEY} does not work with {what}")).chain(version).collect()
}
