//! `orphans`: storage that no PV names, snapshots that no content names, and the journal's unresolved entries.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{
        PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeSpec,
    },
};
use serde::Serialize;

use super::{
    connect::connect,
    inspector::{Inspector, Listing, Storage, name, serves},
    report::{Format, Report, short_time},
    secrets::{self, SecretName},
    stray_snapshots,
};
use crate::{
    Error, Options,
    cluster::{Cluster, Lean},
    election,
    journal::{Location, Record},
    keys,
    provisioner::storage_id,
    quantity,
};

const COLUMNS: [&str; 7] = ["STORAGE", "PV", "CLAIM", "SIZE", "AGE", "ENTRY", "REASON"];

/// The arguments of `orphans`.
#[derive(clap::Args, Clone, Debug)]
pub struct Orphans {
    /// How to print the list
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Remove this unresolved entry from the journal, once you have dealt with its storage
    #[arg(long, value_name = "ENTRY", conflicts_with = "output")]
    dismiss: Vec<String>,
}

/// The JSON form is one that scripts rely on.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Orphan {
    storage_id: Option<String>,
    volume_name: Option<String>,
    claim: Option<String>,
    bytes: Option<u64>,
    created: Option<Timestamp>,
    age_seconds: Option<i64>,
    attached: bool,
    /// Which leads to its account, unless that is the provisioner's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    /// The key to dismiss.
    entry: Option<String>,
    reason: String,
}

impl Orphans {
    pub(super) async fn run(
        &self,
        options: &Options,
        inspector: &impl Inspector,
    ) -> Result<Report, Error> {
        let mut report = Report::default();
        let (cluster, home) = connect(options).await?;
        let journal = find_journal(&cluster, options, name(options, inspector), home).await?;
        if !self.dismiss.is_empty() {
            for key in &self.dismiss {
                match journal.dismiss(&cluster, key).await {
                    Ok(()) => report.line(format!("dismissed {key}; no storage was touched")),
                    Err(problem) => report.errors.push(problem.to_string()),
                }
            }
            return Ok(report);
        }

        // In the order of a volume's life, so that one in the making is not taken for an orphan.
        let mut listing = inspector.list().await.unwrap_or_else(|error| {
            report.errors.push(format!(
                "only journal entries are shown, as the storage cannot be listed: {error}"
            ));
            Listing::default()
        });
        let in_use = secrets::in_use(&cluster, &journal, |it| serves(options, inspector, it)).await;
        let in_use = in_use.unwrap_or_else(|error| {
            listing
                .caveats
                .push(format!("the accounts of the classes' secrets are left out: {error}"));
            Default::default()
        });
        let found_with = add_accounts(&mut listing, &cluster, in_use, inspector).await;
        let Listing { storage, snapshots, mut caveats } = listing;
        let entries = journal.read(&cluster).await?;
        let mut in_the_making = unbound_claims(&cluster).await?;
        in_the_making.extend(entries.iter().filter_map(|(_, record)| {
            Some(record.as_ref()?.as_open()?.request.volume_name.clone())
        }));
        let held = held_storage(&cluster).await?;

        let mut orphans: Vec<_> =
            entries.into_iter().filter_map(|(key, record)| Orphan::of_entry(key, record)).collect();
        for storage in storage.into_iter().filter(|storage| !held.contains(&storage.id)) {
            let is_same = |orphan: &&mut Orphan| match &orphan.storage_id {
                Some(id) => *id == storage.id,
                None => orphan.volume_name.is_some() && orphan.volume_name == storage.volume_name,
            };
            match orphans.iter_mut().find(is_same) {
                Some(orphan) => orphan.add(storage),
                None if storage
                    .volume_name
                    .as_ref()
                    .is_some_and(|name| in_the_making.contains(name)) => {}
                None => orphans
                    .push_mut(Orphan { reason: "no PV names it".into(), ..Orphan::default() })
                    .add(storage),
            }
        }
        for orphan in &mut orphans {
            orphan.secret = orphan.storage_id.as_ref().and_then(|id| found_with.get(id)).cloned();
            orphan.age_seconds = orphan
                .created
                .map(|created| Timestamp::now().duration_since(created).as_secs().max(0));
            if orphan.storage_id.as_ref().is_some_and(|id| held.contains(id)) {
                orphan.reason = format!(
                    "a PV names it now, so keep it and dismiss the entry; earlier, {}",
                    orphan.reason
                );
            }
        }
        orphans.sort_by(|a, b| (a.created, &a.storage_id).cmp(&(b.created, &b.storage_id)));

        let snapshots = stray_snapshots::find(&cluster, snapshots).await.unwrap_or_else(|error| {
            caveats.push(format!("snapshots are left out: {error}"));
            Vec::new()
        });
        caveats.extend((!snapshots.is_empty()).then(|| stray_snapshots::CAVEAT.into()));

        match self.output {
            Format::Json => report.line(serde_json::to_string_pretty(
                &serde_json::json!({"orphans": orphans, "snapshots": snapshots, "caveats": caveats}),
            )?),
            Format::Table => {
                report.table(COLUMNS, orphans.iter().map(Orphan::cells));
                let Location { namespace, scope } = journal;
                report.say(format!(
                    "{} found; the journal is {scope} in namespace {namespace}",
                    orphans.len()
                ));
                stray_snapshots::print(&snapshots, &mut report);
                caveats.iter().for_each(|caveat| report.say(format!("warning: {caveat}")));
            }
        }
        Ok(report)
    }
}

impl Orphan {
    fn of_entry(key: String, record: Option<Record>) -> Option<Self> {
        let entry = match record {
            None => {
                return Some(Self {
                    entry: Some(key),
                    reason: "the entry cannot be read".into(),
                    ..Self::default()
                });
            }
            Some(Record::Open(_)) => return None,
            Some(Record::Unresolved(entry)) => entry,
        };
        let claim = entry.request.as_ref().map(|request| &request.claim);
        Some(Self {
            claim: claim.map(|claim| format!("{}/{}", claim.namespace, claim.name)),
            bytes: claim.map(|claim| claim.bytes),
            storage_id: entry.checkpoint.storage_id,
            volume_name: Some(entry.volume),
            created: Some(entry.created),
            entry: Some(key),
            reason: entry.reason,
            ..Self::default()
        })
    }

    fn add(&mut self, storage: Storage) {
        self.storage_id = Some(storage.id);
        self.volume_name = self.volume_name.take().or(storage.volume_name);
        self.claim = self.claim.take().or(storage.claim);
        self.bytes = storage.bytes.or(self.bytes);
        self.created = storage.created.and_then(|time| time.try_into().ok()).or(self.created);
        self.attached = storage.is_attached;
    }

    fn cells(&self) -> [Option<String>; 7] {
        let attached = if self.attached { "; it is attached" } else { "" };
        let account = self.secret.as_ref().map(|it| format!("; in the account of the secret {it}"));
        [
            self.storage_id.clone(),
            self.volume_name.clone(),
            self.claim.clone(),
            self.bytes.map(|bytes| quantity::from_bytes(bytes).0),
            self.age_seconds.map(|seconds| short_time(seconds.unsigned_abs())),
            self.entry.clone(),
            Some(format!("{}{attached}{}", self.reason, account.unwrap_or_default())),
        ]
    }
}

/// Adds what only a secret's account shows, and returns the secret for each such id.
async fn add_accounts(
    listing: &mut Listing,
    cluster: &Cluster,
    secrets: impl IntoIterator<Item = SecretName>,
    inspector: &impl Inspector,
) -> HashMap<String, String> {
    let mut found_with = HashMap::new();
    let own = listing.storage.iter().chain(&listing.snapshots);
    let mut seen: HashSet<_> = own.map(|it| it.id.clone()).collect();
    for name in secrets {
        let more = async { inspector.list_with(&name.read(cluster).await?).await };
        let mut more = more.await.unwrap_or_else(|error| Listing {
            caveats: vec![format!("the account of the secret {name} is left out: {error}")],
            ..Listing::default()
        });
        more.storage.retain(|it| seen.insert(it.id.clone()));
        more.snapshots.retain(|it| seen.insert(it.id.clone()));
        more.caveats.retain(|it| !listing.caveats.contains(it));
        found_with.extend(more.storage.iter().map(|it| (it.id.clone(), name.to_string())));
        listing.storage.extend(more.storage);
        listing.snapshots.extend(more.snapshots);
        listing.caveats.extend(more.caveats);
    }
    found_with
}

/// The Lease knows where the journal is, so the operator need not repeat the controller's flags.
async fn find_journal(
    cluster: &Cluster,
    options: &Options,
    name: &str,
    home: String,
) -> Result<Location, Error> {
    let derived = [election::sidecar_lease_name(name), election::go_library_lease_name(name)];
    let leases =
        options.leader_election_lease_name.clone().map_or(derived.into(), |name| vec![name]);
    let mut recorded = None;
    for lease in leases {
        if recorded.is_none() && options.journal_namespace.is_none() {
            let namespace = options.leader_election_namespace.as_ref().unwrap_or(&home);
            match cluster.get::<Lease>(Some(namespace), &lease).await {
                Ok(lease) => recorded = lease.as_ref().and_then(election::recorded_journal),
                // A role may allow only the one name that is in use.
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    let (namespace, scope) = recorded.map(|journal| (journal.namespace, journal.scope)).unzip();
    Ok(Location {
        namespace: options.journal_namespace.clone().or(namespace).unwrap_or(home),
        scope: options.journal_scope.clone().or(scope).unwrap_or_else(|| name.into()),
    })
}

/// The names that the PVs of unbound claims would have.
async fn unbound_claims(cluster: &Cluster) -> Result<HashSet<String>, Error> {
    let mut names = HashSet::new();
    let visit = |claim: Lean<PersistentVolumeClaim, PersistentVolumeClaimSpec>| {
        let uid = claim
            .metadata
            .uid
            .filter(|_| claim.spec.volume_name.is_none_or(|name| name.is_empty()));
        names.extend(uid.as_deref().map(keys::volume_name));
    };
    cluster.list(None, None, visit).await?;
    Ok(names)
}

async fn held_storage(cluster: &Cluster) -> Result<HashSet<String>, Error> {
    let mut held = HashSet::new();
    let visit = |pv: Lean<PersistentVolume, Box<PersistentVolumeSpec>>| {
        // A PV may also mount storage by a host name that begins with its id.
        let attributes = pv.spec.csi.iter().flat_map(|csi| csi.volume_attributes.iter().flatten());
        let hosts = attributes.filter_map(|(_, value)| Some(value.split_once('.')?.0));
        held.extend(storage_id(&pv.spec).into_iter().chain(hosts).map(String::from))
    };
    cluster.list(None, None, visit).await?;
    Ok(held)
}
