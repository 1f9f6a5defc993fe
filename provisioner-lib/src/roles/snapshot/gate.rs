//! Asking the gate about a snapshot: before `delete_snapshot` is called, and again when it confirms.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::json;

use super::{content::Content, kind::Kind, stores::Stores};
use crate::{
    Error,
    cluster::{ApiError, Lean, Severity, kinds, version},
    keys,
    provisioner::Callbacks,
    runtime::{
        Runtime, Terms,
        gate::{Condition, Evidence, Ground, Pass},
    },
    text,
};

pub(crate) struct Deletion {
    pub runtime: Arc<Runtime>,
    pub stores: Arc<Stores>,
    pub terms: Terms,
    pub content: Content,
    pub snapshot_id: String,
}

pub(crate) enum Ruling {
    Delete(Pass),
    /// For this reason.
    Keep(String),
}

impl Deletion {
    pub(crate) async fn ask_gate(&self) -> Result<Ruling, Error> {
        let content = self.content.reread(&self.runtime.cluster).await.map_err(Error::retry)?;
        let Some(content) = content else { return Ok(Ruling::Keep("its content has gone".into())) };
        let recorded = content.recorded();
        let is_twin = !content.is_imported()
            && !recorded.is_empty()
            && !recorded.contains(&self.snapshot_id.as_str());
        let keeper = self.keeper(&content, is_twin).await?;
        let evidence = Evidence::default()
            .with(Condition::Unshared, keeper.is_none())
            .with(Condition::ContentReleased, content.is_released() && !content.is_member())
            .with(Condition::PolicyDeletes, content.deletes())
            .with(Condition::Superseded, is_twin);
        self.terms.confirm()?;
        let ground = if is_twin { Ground::Twin } else { Ground::ContentReleased };
        Ok(match (evidence.judge(ground), keeper) {
            (Ok(pass), _) => Ruling::Delete(pass),
            (Err(Condition::Unshared), Some(keeper)) => Ruling::Keep(format!(
                "the {} {} names it too",
                keeper.kind.content(),
                keeper.name()
            )),
            (Err(doubt), _) => Ruling::Keep(doubt.to_string()),
        })
    }

    /// Another content that keeps the snapshot. Any that names a twin does.
    async fn keeper(&self, content: &Content, is_twin: bool) -> Result<Option<Content>, Error> {
        self.catch_up(content).await?;
        let mut others = self.others(content).await.map_err(Error::retry)?;
        // A group's own watch says nothing of how far that of single snapshots has come.
        if let Some(single) =
            others.iter().find(|it| content.kind.is_group() && !it.kind.is_group())
        {
            self.catch_up(single).await?;
            others = self.others(content).await.map_err(Error::retry)?;
        }
        for other in others {
            if is_twin || self.keeps(&other, content).await.map_err(Error::retry)? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    async fn others(&self, content: &Content) -> Result<Vec<Content>, ApiError> {
        let (hash, mut others) = (text::hash(self.snapshot_id.as_str()), Vec::new());
        for family in [&self.stores.singles, &self.stores.groups] {
            let suspects = family.contents.select(|name, it| {
                let is_own = (it.kind, name) == (content.kind, content.name());
                (it.snapshots.contains(&hash) && !is_own).then(|| (it.kind, name.to_owned()))
            });
            for (kind, name) in suspects {
                others.extend(kind.get(&self.runtime.cluster, &name).await?);
            }
        }
        others.retain(|other| other.snapshot_ids().contains(&self.snapshot_id.as_str()));
        Ok(others)
    }

    /// One that is on its way out keeps nothing, so two never leave a snapshot to each other.
    async fn keeps(&self, other: &Content, content: &Content) -> Result<bool, ApiError> {
        let is_own_member =
            content.kind.is_group() && other.is_member() && other.group() == content.group();
        if other.is_released() || is_own_member && other.deletes() {
            return Ok(false);
        }
        // Each restore by Velero imports the handle under Retain, and leaves that content behind
        // for good. If it kept the snapshot, no backup that was once restored would ever expire.
        // One that is not bound yet has only copied the annotation.
        let is_left_behind = other.is_disowned() && other.owner_uid().is_some();
        if other.kind == Kind::Single && other.is_imported() && is_left_behind {
            let names = other.names();
            let cluster = &self.runtime.cluster;
            let owner: Option<Lean<kinds::Snapshot>> =
                cluster.get(Some(names.namespace), names.name).await?;
            return Ok(owner.is_some_and(|it| it.metadata.uid.as_deref() == other.owner_uid()));
        }
        Ok(true)
    }

    /// Waits until the store shows all that came before the content's last change.
    async fn catch_up(&self, content: &Content) -> Result<(), Error> {
        let touch = async {
            let check = json!({"metadata": {"annotations": {keys::WATCH_CHECK: Timestamp::now()}}});
            let touched = content.update(&self.runtime.cluster, |_| Some(check.clone())).await?;
            Ok(version(&touched.as_ref().unwrap_or(content).metadata))
        };
        let store = &self.stores.family(content.kind.is_group()).contents;
        let is_current = store.catch_up(version(&content.metadata), touch).await;
        if is_current.map_err(Error::retry)? && self.stores.are_whole() {
            return Ok(());
        }
        let doubt = "the watch on contents is behind, so another may name the snapshot unseen";
        Err(Error::wait(doubt).retry_after(Duration::from_secs(1)))
    }
}

impl Callbacks for Deletion {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            match self.ask_gate().await? {
                Ruling::Delete(_) => Ok(()),
                Ruling::Keep(doubt) => {
                    Err(Error::wait(format!("{} is kept: {doubt}", self.snapshot_id)))
                }
            }
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.runtime.reporter.announce(&self.content.subject(), severity, reason, message);
    }
}
