//! Data repository associations, which link directories of a file system to S3.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    BAD_REQUEST, Fsx, available,
    listing::{FILE_SYSTEM_FILTER, Listed},
    model::{FileSystem, tag_list, without_nulls},
    request, take_doom, token_mismatch,
};
use crate::{
    Params, Switch, Tags,
    store::Store,
    timeline::Change,
    wire::{ApiError, Result, ensure, refuse},
    world::Call,
};

const MAX_LINKS: usize = 8;

/// A data repository association.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Link {
    /// Its id.
    pub id: String,
    /// The file system that it belongs to.
    pub file_system_id: String,
    /// Its state.
    pub lifecycle: LinkLifecycle,
    /// Sent as `FailureDetails.Message`.
    pub failure: Option<String>,
    /// The directory, as it was given.
    pub file_system_path: String,
    /// The bucket and prefix, with a final slash.
    pub data_repository_path: String,
    /// Its `BatchImportMetaDataOnCreate`.
    pub imports_existing: bool,
    /// Its `ImportedFileChunkSize`.
    pub chunk_mib: u32,
    /// The events of its automatic import.
    pub import_events: Vec<String>,
    /// The events of its automatic export.
    pub export_events: Vec<String>,
    /// Its tags.
    pub tags: Tags,
    /// When describes begin to show it.
    pub visible_at: Duration,
    /// When its creation ends, unless that is held.
    pub due_at: Duration,
}

/// Where a link is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum LinkLifecycle {
    Creating,
    Available,
    Misconfigured,
    Failed,
    Deleting,
    /// No call finds it any more.
    Deleted,
}

impl Link {
    pub(super) fn apply(&mut self, change: Change) {
        match (change, self.lifecycle) {
            (Change::LinkEnds { failure }, LinkLifecycle::Creating) => {
                let has_failed = failure.is_some();
                self.lifecycle =
                    if has_failed { LinkLifecycle::Failed } else { LinkLifecycle::Available };
                self.failure = failure;
            }
            (Change::LinkDeleted, _) => self.lifecycle = LinkLifecycle::Deleted,
            _ => {}
        }
    }
}

impl Fsx {
    /// Links go with their file system.
    pub fn has_link(&self, link: &Link) -> bool {
        link.lifecycle != LinkLifecycle::Deleted
            && self.file_systems.get(&link.file_system_id).is_some_and(FileSystem::exists)
    }

    pub(super) fn links_of(&self, id: &str) -> Vec<&Link> {
        self.links.iter().filter(|link| link.file_system_id == id && self.has_link(link)).collect()
    }
}

impl Listed for Link {
    const MEMBERS: [&str; 2] = ["AssociationIds", "Associations"];
    const NOT_FOUND: &str = "DataRepositoryAssociationNotFound";
    const PAGE: usize = 25;
    const FILTERS: &[&str] = &[FILE_SYSTEM_FILTER];

    fn store<'a>(call: &'a Call) -> &'a Store<Self> {
        &call.account.fsx.links
    }

    fn is_shown(&self, call: &Call) -> bool {
        call.account.fsx.has_link(self) && self.visible_at <= call.now
    }

    fn value(&self, _: &str) -> &str {
        &self.file_system_id
    }

    fn describe(&self, _: &str) -> Value {
        without_nulls(json!({
            "AssociationId": self.id,
            "FileSystemId": self.file_system_id,
            "Lifecycle": self.lifecycle,
            "FailureDetails": self.failure.as_ref().map(|message| json!({ "Message": message })),
            "FileSystemPath": self.file_system_path,
            "DataRepositoryPath": self.data_repository_path,
            "BatchImportMetaDataOnCreate": self.imports_existing,
            "ImportedFileChunkSize": self.chunk_mib,
            "S3": {
                "AutoImportPolicy": { "Events": self.import_events },
                "AutoExportPolicy": { "Events": self.export_events },
            },
            "Tags": tag_list(&self.tags),
        }))
    }
}

pub(super) fn create(call: &mut Call) -> Result<Link> {
    let token = request::token(call.params)?;
    let fsx = &call.account.fsx;
    if let Some((id, fingerprint)) = token.and_then(|token| fsx.link_tokens.get(token)) {
        match fsx.links.get(id).filter(|link| fsx.has_link(link)) {
            Some(link) if *fingerprint == call.params.fingerprint(&[]) => return Ok(link.clone()),
            None if !call.is_on(Switch::FsxDeletedTokenSpent) => {}
            _ => return Err(token_mismatch()),
        }
    }
    let fs = available(call)?;
    check_file_system(fs)?;
    let mut link = read(call.params, fs.id.clone())?;
    let others = fsx.links_of(&fs.id);
    check_room(call, &link, &others)?;

    // FSx works on one link of a file system at a time.
    let queue = others.iter().filter(|other| other.lifecycle == LinkLifecycle::Creating);
    let begins = queue.map(|other| other.due_at).fold(call.now, Duration::max);
    link.due_at = begins + call.config.timing.link_creating;
    link.visible_at = call.now + super::lag(call);
    link.id = call.account.new_id("dra");
    let fsx = &mut call.account.fsx;
    let failure = take_doom(&mut fsx.doomed_links);
    let made = (link.id.clone(), call.params.fingerprint(&[]));
    fsx.link_tokens.extend(token.map(|token| (token.to_owned(), made)));
    fsx.links.insert(&link.id, link.clone());
    call.account.timeline.schedule(link.due_at, &link.id, Change::LinkEnds { failure });
    Ok(link)
}

pub(super) fn delete(call: &mut Call) -> Result<Value> {
    let id = call.params.get("AssociationId").unwrap_or_default();
    request::token(call.params)?;
    let fsx = &mut call.account.fsx;
    let exists = fsx.links.get(id).is_some_and(|link| fsx.has_link(link));
    let Some(link) = fsx.links.get_mut(id).filter(|_| exists) else {
        refuse!(Link::NOT_FOUND, "'{id}' does not exist.");
    };
    ensure!(
        !matches!(link.lifecycle, LinkLifecycle::Creating | LinkLifecycle::Deleting),
        BAD_REQUEST,
        "{id} is being created or deleted."
    );
    link.lifecycle = LinkLifecycle::Deleting;
    let due = call.now + call.config.timing.link_deleting;
    call.account.timeline.schedule(due, id, Change::LinkDeleted);
    Ok(json!({ "AssociationId": id, "Lifecycle": LinkLifecycle::Deleting }))
}

fn check_file_system(fs: &FileSystem) -> Result<()> {
    let lustre = fs.lustre.as_ref().unwrap_or(&Value::Null);
    ensure!(
        matches!(fs.version.as_deref(), Some("2.12" | "2.15"))
            && fs.deployment_type().is_some_and(|kind| kind != "SCRATCH_1")
            && fs.storage_type.as_deref() != Some("INTELLIGENT_TIERING"),
        "UnsupportedOperation",
        "This file system does not support data repository associations."
    );
    ensure!(
        lustre["DataRepositoryConfiguration"].is_null(),
        BAD_REQUEST,
        "The file system is linked by an ImportPath."
    );
    ensure!(
        lustre["AutomaticBackupRetentionDays"].as_u64().unwrap_or(0) == 0,
        BAD_REQUEST,
        "A file system with automatic backups cannot be linked to S3."
    );
    Ok(())
}

fn read(params: &Params, file_system_id: String) -> Result<Link> {
    let directory = params.get("FileSystemPath").unwrap_or_default();
    ensure!(
        directory.starts_with('/') && directory.chars().count() <= 4096,
        BAD_REQUEST,
        "FileSystemPath must begin with / and have at most 4096 characters."
    );
    let repository = params.get("DataRepositoryPath").unwrap_or_default();
    ensure!(
        super::lustre::bucket(repository).is_some() && repository.chars().count() <= 4357,
        BAD_REQUEST,
        "DataRepositoryPath '{repository}' is not a path in an S3 bucket."
    );
    let chunk_mib = params.number("ImportedFileChunkSize", BAD_REQUEST)?.unwrap_or(1024);
    ensure!(
        (1..=512_000).contains(&chunk_mib),
        BAD_REQUEST,
        "ImportedFileChunkSize must be from 1 to 512000."
    );
    let events = |policy: &str| {
        let events = params.list(&format!("S3.{policy}.Events"));
        ensure!(
            events.len() <= 3 && events.iter().all(|it| ["NEW", "CHANGED", "DELETED"].contains(it)),
            BAD_REQUEST,
            "The Events of {policy} are not valid."
        );
        Ok(events.into_iter().map(String::from).collect())
    };
    Ok(Link {
        id: String::new(),
        file_system_id,
        lifecycle: LinkLifecycle::Creating,
        failure: None,
        file_system_path: directory.to_owned(),
        data_repository_path: closed(repository),
        imports_existing: params.flag("BatchImportMetaDataOnCreate"),
        chunk_mib,
        import_events: events("AutoImportPolicy")?,
        export_events: events("AutoExportPolicy")?,
        tags: request::tags(params)?,
        visible_at: Duration::ZERO,
        due_at: Duration::ZERO,
    })
}

fn check_room(call: &Call, new: &Link, others: &[&Link]) -> Result<()> {
    if others.len() >= MAX_LINKS {
        let message = format!("A file system may have at most {MAX_LINKS} associations.");
        return Err(ApiError::new("ServiceLimitExceeded", message));
    }
    let overlap =
        |a: &str, b: &str| closed(a).starts_with(&closed(b)) || closed(b).starts_with(&closed(a));
    for other in others {
        ensure!(
            !overlap(&other.file_system_path, &new.file_system_path)
                && !overlap(&other.data_repository_path, &new.data_repository_path),
            BAD_REQUEST,
            "The paths overlap with those of {}.",
            other.id
        );
        ensure!(
            other.lifecycle != LinkLifecycle::Creating
                || !call.is_on(Switch::FsxRefusesParallelLinks),
            BAD_REQUEST,
            "{} is still being created.",
            other.id
        );
    }
    Ok(())
}

fn closed(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}
