//! One run of a job on a content: what all its steps need.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::{
    content::Content,
    gate::{Deletion, Ruling},
    stores::Stores,
};
use crate::{
    Error, Secret, Snapshot, SnapshotRequest, StoredSnapshot,
    cluster::{Severity, Subject},
    provisioner::{Callbacks, Places, SnapshotClass},
    runtime::{Dependency, Failure, Job, Reason, Runtime, Terms},
};

pub(crate) struct Visit<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub stores: &'a Arc<Stores>,
    pub job: &'a Job,
    /// As the last read or write showed it.
    pub content: Content,
}

/// How calls reach a content's snapshots.
pub(crate) struct Access {
    pub secret: Option<Secret>,
    pub places: Places,
}

impl Visit<'_> {
    /// See [`Content::update`].
    pub(crate) async fn update(
        &mut self,
        change: impl Fn(&Content) -> Option<Value>,
    ) -> Result<(), Failure> {
        let updated = self.content.update(&self.runtime.cluster, change).await?;
        self.content = updated.ok_or_else(|| Reason::Pending.because("the content has gone"))?;
        Ok(())
    }

    async fn find_class(&self) -> Result<Option<Arc<SnapshotClass>>, Failure> {
        let (kind, name) = (self.content.kind, &self.content.spec.class);
        self.job.depend_on(Dependency::Class(name.clone()));
        Ok(match self.stores.family(kind.is_group()).classes.get(name) {
            Some(class) => Some(class),
            None => kind.get_class(&self.runtime.cluster, name).await?.map(Arc::new),
        })
    }

    /// Where snapshots are made is open until a call `may_have_made` one.
    pub(crate) async fn access(&self, may_have_made: bool) -> Result<Access, Failure> {
        let (content, mut secret) = (&self.content, self.content.secret());
        // An imported snapshot is reached whatever has become of the class that it names.
        if content.is_imported()
            && (secret.is_none() || !content.is_released())
            && let Some(class) = self.find_class().await?
            && self.runtime.identity.drives(class.driver())
        {
            secret = class.lookup_secret(content.names())?.or(secret);
        }
        let secret = self.runtime.secret(secret.as_ref()).await?;
        let places = Places {
            made: content.place().filter(|_| may_have_made).unwrap_or_default(),
            current: self.runtime.backend.place(secret.as_ref()).await?,
        };
        places.check_reach()?;
        Ok(Access { secret, places })
    }

    /// Fails unless a snapshot that calls did not find is certainly not there.
    pub(crate) async fn confirm_absence(&self, access: &Access) -> Result<(), Failure> {
        self.runtime.backend.check_stayed(&access.places, access.secret.as_ref()).await?;
        Ok(access.places.check_absence()?)
    }

    /// The request, without its class's parameters.
    pub(crate) fn bare_request(&self, access: &Access) -> SnapshotRequest {
        let (content, names) = (&self.content, self.content.names());
        SnapshotRequest {
            name: content.request_name(),
            volume_ids: content.volume_ids().into_iter().map(Into::into).collect(),
            is_group: content.kind.is_group(),
            parameters: Default::default(),
            namespace: names.namespace.into(),
            object_name: names.name.into(),
            content_name: names.content.into(),
            secret: access.secret.clone(),
            callbacks: Arc::new(Wanted {
                runtime: self.runtime.clone(),
                stores: self.stores.clone(),
                terms: self.job.terms.clone(),
                subject: self.job.subject(),
                is_group: content.kind.is_group(),
                was_terminating: content.is_terminating(),
            }),
        }
    }

    pub(crate) async fn request(&self, access: &Access) -> Result<SnapshotRequest, Failure> {
        let (request, name) = (self.bare_request(access), &self.content.spec.class);
        if name.is_empty() {
            return Ok(request);
        }
        let fault = |reason: Reason, problem: String| {
            reason.because(format!("the {}Class {name} {problem}", self.content.kind.owner()))
        };
        let class = self.find_class().await?;
        let class = class.ok_or_else(|| fault(Reason::Blocked, "does not exist".into()))?;
        if !self.runtime.identity.drives(class.driver()) {
            return Err(fault(Reason::Invalid, format!("is for the driver {}", class.driver())));
        }
        class.check(self.content.names())?;
        Ok(SnapshotRequest { parameters: class.parameters().clone(), ..request })
    }

    pub(crate) fn stored(&self, id: &str, access: &Access) -> StoredSnapshot {
        let (secret, callbacks) = (access.secret.clone(), Arc::new(self.job.callbacks()));
        StoredSnapshot { id: id.into(), secret, is_cleared: false, callbacks }
    }

    /// All that calls for this content have made, as far as it shows yet.
    pub(crate) async fn find(&self, access: &Access) -> Result<Vec<Snapshot>, Failure> {
        let found = self.runtime.backend.find_snapshots(&self.bare_request(access)).await?;
        let wanted = self.content.volume_ids();
        let (own, mut others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|it| wanted.contains(&it.volume_id.as_str()));
        // A group's call can catch a volume that was not asked for, at the same moment as the rest.
        // Any other snapshot of another volume under our name is someone's copy.
        others.retain(|it| self.content.kind.is_group() && own.iter().any(|own| own.cut == it.cut));
        // They come first, so as to be deleted while the rest still vouch for them.
        Ok([others, own].concat())
    }

    /// Deletes a snapshot, or says in a Warning why the gate keeps it.
    pub(crate) async fn delete(
        &self,
        id: &str,
        access: &Access,
        what: &str,
    ) -> Result<(), Failure> {
        let deletion = Arc::new(Deletion {
            runtime: self.runtime.clone(),
            stores: self.stores.clone(),
            terms: self.job.terms.clone(),
            content: self.content.clone(),
            snapshot_id: id.into(),
        });
        match Box::pin(deletion.ask_gate()).await? {
            Ruling::Keep(doubt) => self.report_kept(id, &doubt),
            Ruling::Delete(pass) => {
                let snapshot = StoredSnapshot { callbacks: deletion, ..self.stored(id, access) };
                self.runtime.backend.delete_snapshot(snapshot, pass).await?;
                self.confirm_absence(access).await?;
                self.job.announce(
                    Severity::Normal,
                    "SnapshotDeleted",
                    &format!("Deleted {what} {id}"),
                );
            }
        }
        Ok(())
    }

    pub(crate) fn report_kept(&self, id: &str, doubt: &str) {
        self.job.announce(Severity::Warning, "SnapshotKept", &format!("{id} is kept: {doubt}"));
    }
}

/// The callbacks of a request.
struct Wanted {
    runtime: Arc<Runtime>,
    stores: Arc<Stores>,
    terms: Terms,
    subject: Subject,
    is_group: bool,
    was_terminating: bool,
}

impl Callbacks for Wanted {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            let summary = self.stores.family(self.is_group).contents.get(&self.subject.name);
            match summary.and_then(|it| it.unfinished) {
                Some(it) if it.is_terminating == self.was_terminating => self.terms.confirm(),
                _ => Err(Error::wait("the snapshot is no longer wanted")),
            }
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.runtime.reporter.announce(&self.subject, severity, reason, message);
    }
}
