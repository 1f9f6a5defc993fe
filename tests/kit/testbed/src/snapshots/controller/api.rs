//! The stand-in's requests. Unlike a test's, they may fail: chaos takes the API server away.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use http::{Method, Request};
use kube::api::WatchEvent;
use serde_json::{Value, json};

use super::Cache;
use crate::{Kind, Sandbox, merged, text};

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    items(&object["metadata"]["finalizers"]).iter().any(|it| it == finalizer)
}

pub(super) struct Api(pub(super) Sandbox);

impl Api {
    pub(super) fn namespace(&self) -> &str {
        self.0.name()
    }

    pub(super) async fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        if name.is_empty() {
            return Ok(None);
        }
        match self.0.send(Method::GET, self.path(kind, name), None).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub(super) async fn require(&self, kind: Kind, name: &str) -> Result<Value> {
        self.get(kind, name).await?.with_context(|| format!("there is no {} {name:?}", kind.name))
    }

    pub(super) async fn list(&self, kind: Kind) -> Result<Value> {
        Ok(self.0.send(Method::GET, kind.path(self.namespace()), None).await?)
    }

    pub(super) async fn get_or_create(&self, kind: Kind, name: &str, body: Value) -> Result<Value> {
        match self.get(kind, name).await? {
            Some(object) => Ok(object),
            None => Ok(self.0.try_create(kind, name, body).await?),
        }
    }

    /// Applies a merge patch if it changes anything, and if `object` is still current. A patch with a
    /// status goes to that subresource.
    pub(super) async fn update(&self, kind: Kind, object: &mut Value, patch: Value) -> Result<()> {
        if merged(object.clone(), patch.clone()) == *object {
            return Ok(());
        }
        let subresource = if patch.get("status").is_some() { "/status" } else { "" };
        let path = self.path(kind, name(object)) + subresource;
        let current =
            json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}});
        *object = self.0.send(Method::PATCH, path, Some(merged(patch, current))).await?;
        Ok(())
    }

    pub(super) async fn add_finalizer(
        &self,
        kind: Kind,
        object: &mut Value,
        finalizer: &str,
    ) -> Result<()> {
        if has_finalizer(object, finalizer) {
            return Ok(());
        }
        let all = [items(&object["metadata"]["finalizers"]), &[finalizer.into()]].concat();
        self.update(kind, object, json!({"metadata": {"finalizers": all}})).await
    }

    pub(super) async fn remove_finalizers(
        &self,
        kind: Kind,
        object: &mut Value,
        finalizers: &[&str],
    ) -> Result<()> {
        if !finalizers.iter().any(|finalizer| has_finalizer(object, finalizer)) {
            return Ok(());
        }
        let mut rest = items(&object["metadata"]["finalizers"]).to_vec();
        rest.retain(|it| !finalizers.contains(&text(it)));
        self.update(kind, object, json!({"metadata": {"finalizers": rest}})).await
    }

    pub(super) async fn delete(&self, kind: Kind, object: &Value) -> Result<()> {
        if !is_terminating(object) {
            let options = json!({"preconditions": {"uid": uid(object)}});
            self.0.send(Method::DELETE, self.path(kind, name(object)), Some(options)).await?;
        }
        Ok(())
    }

    /// Keeps `cache` current and reports each change, in whichever of `versions` is served.
    pub(super) async fn follow(&self, versions: &[Kind], cache: &Cache, changed: impl Fn(&Value)) {
        loop {
            for &kind in versions {
                // Whatever ended it, listing again is the cure.
                let _ = self.list_and_watch(kind, cache, &changed).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn list_and_watch(
        &self,
        kind: Kind,
        cache: &Cache,
        changed: &impl Fn(&Value),
    ) -> Result<()> {
        let list = self.list(kind).await?;
        let listed = items(&list["items"]);
        let fresh = listed.iter().map(|it| (name(it).to_owned(), it.clone())).collect();
        let former = std::mem::replace(&mut *cache.lock(), fresh);
        former.values().chain(listed).for_each(changed);

        let version = text(&list["metadata"]["resourceVersion"]);
        let path = format!("{}?watch=true&resourceVersion={version}", kind.path(self.namespace()));
        let client = self.0.client();
        let mut events =
            pin!(client.request_events::<Value>(Request::get(path).body(Vec::new())?).await?);
        loop {
            match events.next().await {
                Some(Ok(WatchEvent::Added(it) | WatchEvent::Modified(it))) => {
                    cache.lock().insert(name(&it).into(), it.clone());
                    changed(&it);
                }
                Some(Ok(WatchEvent::Deleted(it))) => {
                    cache.lock().remove(name(&it));
                    changed(&it);
                }
                _ => return Ok(()),
            }
        }
    }

    fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(self.namespace()))
    }
}
