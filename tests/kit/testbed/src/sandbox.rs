//! One test's namespace, and requests in JSON.

use std::{path::Path, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{Client, api::WatchEvent};
use serde_json::{Value, json};

use crate::{ControlPlane, Kind, Scratch, merged, until};

/// A namespace with a unique name, and a folder. On a shared control plane, name cluster-wide
/// objects after it too.
#[derive(Clone)]
pub struct Sandbox {
    plane: Arc<ControlPlane>,
    client: Client,
    name: String,
    scratch: Arc<Scratch>,
}

impl Sandbox {
    /// On the control plane that this process's tests share.
    pub async fn shared() -> Self {
        Self::on(ControlPlane::shared().await.unwrap_or_else(|error| panic!("{error:#}"))).await
    }

    /// On a control plane of its own, for a test that uses fixed cluster-wide names.
    pub async fn alone() -> Self {
        Self::on(ControlPlane::start().await.unwrap_or_else(|error| panic!("{error:#}"))).await
    }

    /// On the given control plane.
    pub async fn on(plane: Arc<ControlPlane>) -> Self {
        let client =
            Client::try_from(plane.config().await.expect("a kubeconfig")).expect("a client");
        let name = format!("test-{:08x}", fastrand::u32(..));
        let sandbox = Self {
            plane,
            client,
            name,
            scratch: Arc::new(Scratch::new().expect("a temporary folder")),
        };
        sandbox.create(Kind::NAMESPACE, &sandbox.name, json!({})).await;
        sandbox
    }

    /// A view of another namespace, which must exist.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        Self { name: namespace.into(), ..self.clone() }
    }

    /// The namespace's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A folder for the test's files.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// The control plane.
    pub fn plane(&self) -> &Arc<ControlPlane> {
        &self.plane
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Creates an object; `body` needs neither kind nor name.
    pub async fn create(&self, kind: Kind, name: &str, body: Value) -> Value {
        self.try_create(kind, name, body)
            .await
            .unwrap_or_else(|error| panic!("creating {} {name}: {error}", kind.name))
    }

    /// Like [`create`](Self::create), for an object that may be refused.
    pub async fn try_create(&self, kind: Kind, name: &str, body: Value) -> kube::Result<Value> {
        let head =
            json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}});
        self.send(Method::POST, kind.path(&self.name), Some(merged(head, body))).await
    }

    /// Reads an object.
    pub async fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.on_object(Method::GET, kind, name, None).await
    }

    /// Lists objects.
    pub async fn list(&self, kind: Kind) -> Vec<Value> {
        self.select(kind, "").await
    }

    /// Lists objects, with a query such as `fieldSelector=type=Warning`.
    pub async fn select(&self, kind: Kind, query: &str) -> Vec<Value> {
        let list = self.send(Method::GET, format!("{}?{query}", kind.path(&self.name)), None).await;
        let mut list = list.unwrap_or_else(|error| panic!("listing {}: {error}", kind.plural));
        serde_json::from_value(list["items"].take()).unwrap_or_default()
    }

    /// Shows `visit` every object and every change of one, for ever. When the API server comes back
    /// from an outage, it begins again with the objects as they are.
    pub async fn watch(&self, kind: Kind, mut visit: impl FnMut(&Value)) {
        let path = format!("{}?watch=true", kind.path(&self.name));
        loop {
            let request = Request::get(&path).body(Vec::new()).expect("a valid path");
            if let Ok(events) = self.client.request_events(request).await {
                let mut events = pin!(events);
                while let Some(Ok(
                    WatchEvent::Added(it) | WatchEvent::Modified(it) | WatchEvent::Deleted(it),
                )) = events.next().await
                {
                    visit(&it);
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Applies a JSON merge patch. A name such as `node-1/status` reaches a subresource.
    pub async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Value {
        let patched = self.on_object(Method::PATCH, kind, name, Some(patch)).await;
        patched.unwrap_or_else(|| panic!("there is no {} {name} to patch", kind.name))
    }

    /// Asks for an object's deletion, which its finalizers may put off.
    pub async fn delete(&self, kind: Kind, name: &str) {
        // With no kubelet, nothing would end a pod's grace period.
        self.on_object(Method::DELETE, kind, name, Some(json!({"gracePeriodSeconds": 0}))).await;
    }

    /// Waits until an object is gone.
    pub async fn gone(&self, kind: Kind, name: &str) {
        until(&format!("{} {name} to go", kind.name), async || {
            self.get(kind, name).await.is_none()
        })
        .await;
    }

    /// Deletes an object and waits until it is gone.
    pub async fn remove(&self, kind: Kind, name: &str) {
        self.delete(kind, name).await;
        self.gone(kind, name).await;
    }

    /// Waits until an object exists and meets a condition.
    pub async fn wait_for(
        &self,
        kind: Kind,
        name: &str,
        what: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        let what = format!("{} {name}: {what}", kind.name);
        crate::eventually(&what, async || self.get(kind, name).await.filter(&condition)).await
    }

    async fn on_object(
        &self,
        method: Method,
        kind: Kind,
        name: &str,
        body: Option<Value>,
    ) -> Option<Value> {
        match self.send(method.clone(), format!("{}/{name}", kind.path(&self.name)), body).await {
            Ok(object) => Some(object),
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(error) => panic!("{method} {} {name}: {error}", kind.name),
        }
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: String,
        body: Option<Value>,
    ) -> kube::Result<Value> {
        let media = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, media).body(body);
        self.client.request(request.map_err(kube::Error::HttpError)?).await
    }
}
