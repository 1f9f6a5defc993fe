//! FSx: the life cycle of file systems, their tokens, quotas and listing.

pub(crate) mod backup;
pub(crate) mod link;
mod listing;
mod lustre;
pub(crate) mod model;
mod request;
mod tags;
mod tuning;
pub(crate) mod update;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde_json::{Value, json};

use self::{
    backup::Backup,
    link::Link,
    listing::Listed,
    model::{FileSystem, Lifecycle, without_nulls},
};
use crate::{
    Action, Switch, Tags,
    store::Store,
    timeline::{Change, Sequel},
    wire::{ApiError, Result, ensure, is_id, refuse},
    world::Call,
};

const BAD_REQUEST: &str = "BadRequest";
/// Both the most ids in a describe and the most file systems in its reply.
const MAX_DESCRIBED: usize = 50;

#[derive(Default)]
pub(crate) struct Fsx {
    pub file_systems: Store<FileSystem>,
    /// The file system that each token made, and the fingerprint of that request.
    tokens: HashMap<String, (String, u64)>,
    /// The fingerprint of the update that each token asked for.
    update_tokens: HashMap<String, u64>,
    pub links: Store<Link>,
    link_tokens: HashMap<String, (String, u64)>,
    pub doomed_links: (usize, String),
    pub backups: Store<Backup>,
    backup_tokens: HashMap<String, (String, u64)>,
    pub doomed_backups: (usize, String),
    pub quota_backups: Option<usize>,
    pub quota_count: Option<usize>,
    pub quota_gib: Option<u64>,
    /// Subnets and security groups that don't exist. Every other well-formed id does.
    pub missing_networks: HashSet<String>,
    /// How many of the next file systems fail, and why.
    pub doomed: (usize, String),
    /// The same for updates.
    pub doomed_updates: (usize, String),
}

impl Fsx {
    pub fn has(&self, id: &str) -> bool {
        self.file_systems.get(id).is_some()
            || self.links.get(id).is_some()
            || self.backups.get(id).is_some()
    }

    /// Ends a passing state, unless the file system has left it some other way.
    pub fn apply(&mut self, id: &str, change: Change, at: Duration) -> Sequel {
        if let Some(backup) = self.backups.get_mut(id) {
            return backup.apply(change);
        }
        if let Some(link) = self.links.get_mut(id) {
            link.apply(change);
            return None;
        }
        let fs = self.file_systems.get_mut(id)?;
        match (change, fs.lifecycle) {
            (Change::FileSystemReady, Lifecycle::Creating) => {
                fs.lifecycle = Lifecycle::Available;
                fs.available_at = Some(at);
            }
            (Change::FileSystemFails { message }, Lifecycle::Creating) => {
                fs.lifecycle = Lifecycle::Failed;
                fs.failure = Some(message);
            }
            (Change::FileSystemDeleted, Lifecycle::Deleting) => {
                fs.lifecycle = Lifecycle::Deleted;
                fs.gone_at = Some(at);
            }
            (change, _) => return update::apply(fs, change),
        }
        None
    }
}

pub(crate) fn handle(action: Action, call: &mut Call) -> Result<String> {
    let reply = match action {
        Action::CreateFileSystem => {
            json!({ "FileSystem": create(call, request::file_system)?.describe(&call.account.id) })
        }
        Action::CreateFileSystemFromBackup => {
            json!({ "FileSystem": create(call, backup::restored)?.describe(&call.account.id) })
        }
        Action::CreateBackup => {
            json!({ "Backup": backup::create(call)?.describe(&call.account.id) })
        }
        Action::DeleteBackup => backup::delete(call)?,
        Action::DescribeBackups => listing::describe::<Backup>(call)?,
        Action::CreateDataRepositoryAssociation => {
            json!({ "Association": link::create(call)?.describe(&call.account.id) })
        }
        Action::DeleteDataRepositoryAssociation => link::delete(call)?,
        Action::DescribeDataRepositoryAssociations => listing::describe::<Link>(call)?,
        Action::DeleteFileSystem => delete(call)?,
        Action::UpdateFileSystem => {
            json!({ "FileSystem": update::update(call)?.describe(&call.account.id) })
        }
        Action::TagResource => tags::tag(call)?,
        Action::UntagResource => tags::untag(call)?,
        Action::DescribeFileSystems => describe(call)?,
        _ => refuse!("UnknownOperationException", "The operation is not simulated."),
    };
    Ok(reply.to_string())
}

fn create(call: &mut Call, configure: fn(&mut Call) -> Result<FileSystem>) -> Result<FileSystem> {
    let token = request::token(call.params)?;
    if let Some(earlier) = token.map(|token| replay(call, token)).transpose()?.flatten() {
        return Ok(earlier);
    }
    let mut fs = configure(call)?;
    check_quota(&call.account.fsx, &fs)?;

    let lag = lag(call);
    let Call { account, config, now, params } = call;
    fs.id = account.new_id("fs");
    fs.lifecycle = Lifecycle::Creating;
    fs.client_token = token.map(str::to_owned);
    fs.created_at = *now;
    fs.visible_at = *now + lag;
    let fate = take_doom(&mut account.fsx.doomed)
        .map_or(Change::FileSystemReady, |message| Change::FileSystemFails { message });
    account.timeline.schedule(*now + config.timing.file_system_creating, &fs.id, fate);
    if let Some(token) = token {
        account.fsx.tokens.insert(token.to_owned(), (fs.id.clone(), params.fingerprint(&[])));
    }
    account.fsx.file_systems.insert(&fs.id, fs.clone());
    Ok(fs)
}

fn replay(call: &Call, token: &str) -> Result<Option<FileSystem>> {
    let fsx = &call.account.fsx;
    let Some((id, fingerprint)) = fsx.tokens.get(token) else {
        return Ok(None);
    };
    let Some(fs) = fsx.file_systems.get(id) else { return Ok(None) };
    Ok(token_stands(call, *fingerprint, fs.created_at, fs.exists())?.then(|| fs.clone()))
}

/// Whether a token brings back what it made. If not, it is as good as new.
fn token_stands(call: &Call, fingerprint: u64, used_at: Duration, exists: bool) -> Result<bool> {
    let is_expired = call.now >= used_at + call.config.timing.file_system_token;
    if is_expired && call.is_on(Switch::FsxForgetsTokens)
        || !exists && !call.is_on(Switch::FsxDeletedTokenSpent)
    {
        return Ok(false);
    }
    let is_same = exists && fingerprint == call.params.fingerprint(&[]);
    is_same.then_some(true).ok_or_else(token_mismatch)
}

/// How long describes miss what this call makes.
fn lag(call: &Call) -> Duration {
    let lags = call.is_on(Switch::FsxDescribeLags);
    if lags { call.config.timing.file_system_lag } else { Duration::ZERO }
}

/// Why the next resource of a kind fails, if it is to.
fn take_doom((left, message): &mut (usize, String)) -> Option<String> {
    *left = left.checked_sub(1)?;
    Some(message.clone())
}

/// The file system that the call names, for work that needs it AVAILABLE.
fn available<'a>(call: &'a Call) -> Result<&'a FileSystem> {
    let id = call.params.get("FileSystemId").unwrap_or_default();
    check_id(id)?;
    let fs = call.account.fsx.file_systems.get(id).filter(|fs| fs.exists());
    let fs = fs.ok_or_else(|| not_found(call, id))?;
    ensure!(fs.lifecycle == Lifecycle::Available, BAD_REQUEST, "{id} is not AVAILABLE.");
    Ok(fs)
}

fn token_mismatch() -> ApiError {
    let message = "The client request token was already used with different parameters.";
    ApiError::new("IncompatibleParameterError", message).with("Parameter", "ClientRequestToken")
}

/// Scratch, PERSISTENT_1 and PERSISTENT_2 each have the quota to themselves. `new` takes the place
/// of the file system of its id, if there is one.
fn check_quota(fsx: &Fsx, new: &FileSystem) -> Result<()> {
    fn family(fs: &FileSystem) -> Option<&str> {
        fs.deployment_type().map(|name| if name.starts_with("SCRATCH") { "SCRATCH" } else { name })
    }
    let peers = || {
        let others = fsx.file_systems.iter().filter(|fs| fs.exists() && fs.id != new.id);
        others.filter(|fs| family(fs) == family(new)).chain([new])
    };
    let gib = || peers().filter_map(|fs| fs.capacity_gib).map(u64::from).sum::<u64>();
    let (limit, message) = if let Some(quota) =
        fsx.quota_count.filter(|&quota| peers().count() > quota)
    {
        ("FILE_SYSTEM_COUNT", format!("The account may have at most {quota} such file systems."))
    } else if let Some(quota) = fsx.quota_gib.filter(|&quota| gib() > quota) {
        ("TOTAL_STORAGE", format!("The account may have at most {quota} GiB of such storage."))
    } else {
        return Ok(());
    };
    Err(ApiError::new("ServiceLimitExceeded", message).with("Limit", limit))
}

fn delete(call: &mut Call) -> Result<Value> {
    let id = call.params.get("FileSystemId").unwrap_or_default();
    check_id(id)?;
    request::token(call.params)?;
    ensure!(
        !call.is_on(Switch::FsxLinksBlockDelete) || call.account.fsx.links_of(id).is_empty(),
        BAD_REQUEST,
        "File system {id} still has data repository associations."
    );
    if let Some(fs) = wants_final_backup(call).cloned() {
        backup::take(call, fs, Tags::new());
    }
    let not_found = not_found(call, id);
    let Call { account, config, now, .. } = call;
    let fs = account.fsx.file_systems.get_mut(id).filter(|fs| fs.exists()).ok_or(not_found)?;
    match fs.lifecycle {
        Lifecycle::Creating if config.is_on(Switch::FsxRefusesEarlyDelete) => {
            refuse!(BAD_REQUEST, "Cannot delete file system {id} while it is being created.")
        }
        Lifecycle::Deleting if config.is_on(Switch::FsxRefusesSecondDelete) => {
            refuse!(BAD_REQUEST, "File system {id} is already being deleted.")
        }
        Lifecycle::Deleting => {}
        _ => {
            fs.lifecycle = Lifecycle::Deleting;
            let due = *now + config.timing.file_system_deleting;
            account.timeline.schedule(due, id, Change::FileSystemDeleted);
        }
    }
    Ok(json!({ "FileSystemId": id, "Lifecycle": Lifecycle::Deleting }))
}

fn wants_final_backup<'a>(call: &'a Call) -> Option<&'a FileSystem> {
    available(call).ok().filter(|fs| match call.params.get("LustreConfiguration.SkipFinalBackup") {
        Some(skip) => skip == "false",
        None => {
            fs.storage_type.as_deref() == Some("INTELLIGENT_TIERING")
                && call.is_on(Switch::FsxTieringTakesFinalBackup)
        }
    })
}

fn describe(call: &mut Call) -> Result<Value> {
    let ids = call.params.list("FileSystemIds");
    ensure!(
        ids.len() <= MAX_DESCRIBED,
        BAD_REQUEST,
        "FileSystemIds must have at most {MAX_DESCRIBED} members."
    );
    ids.iter().try_for_each(|id| check_id(id))?;
    let limit = call.params.number("MaxResults", BAD_REQUEST)?.unwrap_or(MAX_DESCRIBED);
    ensure!(limit >= 1, BAD_REQUEST, "MaxResults must be at least 1.");
    let Some(cursor) = call.cursor() else { refuse!(BAD_REQUEST, "NextToken is not valid.") };

    let store = &call.account.fsx.file_systems;
    let visible = |(_, fs): &(usize, &FileSystem)| fs.exists() && fs.visible_at <= call.now;
    let rows: Vec<_> = if ids.is_empty() {
        store.iter().enumerate().filter(visible).collect()
    } else {
        ids.iter().filter_map(|id| store.row(id).filter(visible)).collect()
    };
    if let Some(missing) = ids.iter().find(|id| store.row(id).filter(visible).is_none())
        && (rows.is_empty() || !call.is_on(Switch::FsxSkipsUnknownIds))
    {
        return Err(not_found(call, missing));
    }
    let (page, token) = cursor.page(rows, call.page_size(limit.min(MAX_DESCRIBED)));
    let page: Vec<_> = page.iter().map(|fs| fs.describe(&call.account.id)).collect();
    let mut reply = without_nulls(json!({ "NextToken": token }));
    reply["FileSystems"] = Value::Array(page);
    Ok(reply)
}

fn check_id(id: &str) -> Result<()> {
    ensure!(
        is_id(id, "fs", |digits| (8..=18).contains(&digits)),
        BAD_REQUEST,
        "'{id}' is not a valid file system id."
    );
    Ok(())
}

fn not_found(call: &Call, id: &str) -> ApiError {
    let message = if call.is_on(Switch::NotFoundOmitsIds) {
        "File system does not exist.".to_owned()
    } else {
        format!("File system '{id}' does not exist.")
    };
    ApiError::new("FileSystemNotFound", message)
}
