//! Requests about contents and classes of any kind.

use kube::ResourceExt;
use serde_json::Value;

use super::{
    content::Content,
    kind::{Kind, with_type},
    wire::ContentObject,
};
use crate::{
    cluster::{ApiError, Cluster, kinds::ClassObject, retry_on_conflict, unless_gone},
    provisioner::SnapshotClass,
};

impl Kind {
    pub(crate) async fn get(
        self,
        cluster: &Cluster,
        name: &str,
    ) -> Result<Option<Content>, ApiError> {
        with_type!(content of self, K => {
            Ok(cluster.get::<ContentObject<K>>(None, name).await?.map(|it| Content::new(self, it)))
        })
    }

    pub(crate) async fn list(
        self,
        cluster: &Cluster,
        mut visit: impl FnMut(Content),
    ) -> Result<(), ApiError> {
        with_type!(content of self, K => {
            cluster.list(None, None, |it: ContentObject<K>| visit(Content::new(self, it))).await
        })
    }

    pub(crate) async fn get_class(
        self,
        cluster: &Cluster,
        name: &str,
    ) -> Result<Option<SnapshotClass>, ApiError> {
        with_type!(class of self, K => {
            Ok(cluster.get::<ClassObject<K>>(None, name).await?.map(|it| self.class(it)))
        })
    }

    pub(crate) async fn list_classes(
        self,
        cluster: &Cluster,
        mut visit: impl FnMut(String, SnapshotClass),
    ) -> Result<(), ApiError> {
        with_type!(class of self, K => {
            cluster.list(None, None, |it: ClassObject<K>| visit(it.name_any(), self.class(it))).await
        })
    }

    pub(crate) fn class<K>(self, object: ClassObject<K>) -> SnapshotClass {
        SnapshotClass::new(self.is_group(), object.driver, object.parameters)
    }
}

impl Content {
    /// `None` if it has gone, even if another has its name.
    pub(crate) async fn reread(&self, cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        let fresh = self.kind.get(cluster, self.name()).await?;
        Ok(fresh.filter(|fresh| fresh.metadata.uid == self.metadata.uid))
    }

    /// Writes the patch, if any, that `change` makes of the content as it is at that moment. A patch
    /// is for either the metadata or the status. `None` if the content has gone.
    pub(crate) async fn update(
        &self,
        cluster: &Cluster,
        change: impl Fn(&Self) -> Option<Value>,
    ) -> Result<Option<Self>, ApiError> {
        let change = &change;
        retry_on_conflict(|is_repeat| async move {
            let fresh = if is_repeat { self.reread(cluster).await? } else { Some(self.clone()) };
            let Some((fresh, mut patch)) = fresh.as_ref().zip(fresh.as_ref().and_then(change))
            else {
                return Ok(fresh);
            };
            patch["metadata"]["resourceVersion"] = fresh.metadata.resource_version.clone().into();
            with_type!(content of self.kind, K => {
                let written: Result<ContentObject<K>, _> = match patch.get("status") {
                    Some(_) => cluster.merge_status(&fresh.metadata, patch).await,
                    None => cluster.merge(&fresh.metadata, patch).await,
                };
                Ok(unless_gone(written)?.map(|it| Self::new(self.kind, it)))
            })
        })
        .await
    }
}
