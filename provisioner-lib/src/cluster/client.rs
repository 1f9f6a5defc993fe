//! Requests to the API server, each with a deadline, a bound on concurrency and an error that
//! says what was being done.

use std::{borrow::Cow, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kube::{
    Client, Resource,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::{Request, request},
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::rewind::{Rewinds, parse_version};
use crate::{
    text,
    trail::{self, Delay},
    turns::Turnstile,
};

/// Marks our writes in `managedFields`, which is how a later leader knows a PV for one of ours.
pub(crate) const FIELD_MANAGER: &str = "provisioner-lib";

/// A page of whole objects is most of the memory that a listing takes.
pub(super) const PAGE_SIZE: u32 = 250;
/// A busy writer changes an object several times a second.
const CONFLICT_RETRIES: usize = 20;

pub(crate) trait Object: Resource<DynamicType = ()> + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + DeserializeOwned> Object for K {}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub(crate) struct ApiError {
    action: String,
    cause: String,
    status: Option<u16>,
}

impl ApiError {
    pub(crate) fn new(action: String, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self { action, cause: status.message.clone(), status: Some(status.code) }
            }
            kube::Error::Service(cause) => {
                Self { action, cause: text::with_causes(&**cause), status: None }
            }
            _ => Self { action, cause: text::with_causes(error), status: None },
        }
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.status == Some(403)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// A stale precondition, or a name that is taken.
    pub(crate) fn is_conflict(&self) -> bool {
        self.status == Some(409)
    }

    /// The object, as it is now, does not allow the change.
    pub(crate) fn is_invalid(&self) -> bool {
        self.status == Some(422)
    }

    /// A throttle, or a token that is due to be renewed.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.status, Some(401 | 429))
    }

    /// Whether the request certainly had no effect.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.status, Some(400..=407 | 409..=499))
    }
}

/// Treats an object that has gone as one that needs nothing more.
pub(crate) fn unless_gone<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

/// Repeats a read and its conditional write while others get in between. `attempt` is told whether
/// it is a repeat.
pub(crate) async fn retry_on_conflict<T, F: Future<Output = Result<T, ApiError>>>(
    mut attempt: impl FnMut(bool) -> F,
) -> Result<T, ApiError> {
    for earlier in 0..CONFLICT_RETRIES {
        match attempt(earlier > 0).await {
            Err(error) if error.is_conflict() => {}
            outcome => return outcome,
        }
    }
    attempt(true).await
}

#[derive(Deserialize)]
struct Page<K> {
    metadata: ListMeta,
    items: Option<Vec<K>>,
}

#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    /// Each request in flight takes a connection, and kube sets no limit of its own.
    slots: Turnstile,
    pub(super) timeout: Duration,
    pub rewinds: Rewinds,
}

impl Cluster {
    pub(crate) fn new(client: Client, concurrency: usize, timeout: Duration) -> Self {
        Self {
            client,
            slots: Turnstile::per_class(concurrency),
            timeout,
            rewinds: Rewinds::default(),
        }
    }

    /// A handle whose requests neither wait behind this one's nor hold them up.
    pub(crate) fn separate(&self, concurrency: usize) -> Self {
        self.through(self.client.clone(), concurrency, self.timeout)
    }

    /// A handle to the same cluster through another client.
    pub(crate) fn through(&self, client: Client, concurrency: usize, timeout: Duration) -> Self {
        Self { rewinds: self.rewinds.clone(), ..Self::new(client, concurrency, timeout) }
    }

    /// Waits behind the requests that are queueing now.
    pub(crate) async fn give_way(&self) {
        self.slots.give_way().await;
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) async fn get<K: Object>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<K>, ApiError> {
        // Names come from claims too, and no object has one that could steer the URL.
        if !text::is_dns_subdomain(name) {
            return Ok(None);
        }
        let request = path::<K>(namespace).get(name, &GetParams::default());
        unless_gone(self.send::<K, K>("get", name, request).await)
    }

    /// Like [`get`](Self::get), for a cluster-wide kind that we are allowed only to list.
    pub(crate) async fn find<K: Object>(&self, name: &str) -> Result<Option<K>, ApiError> {
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let page: Page<K> = self.send::<K, _>("list", name, path::<K>(None).list(&params)).await?;
        Ok(page.items.into_iter().flatten().next())
    }

    /// Hands each object to `visit`, holding one page at a time.
    pub(crate) async fn list<K: Object>(
        &self,
        namespace: Option<&str>,
        labels: Option<&str>,
        mut visit: impl FnMut(K),
    ) -> Result<(), ApiError> {
        let visit_all = |page: Vec<K>| {
            page.into_iter().for_each(&mut visit);
            true
        };
        self.list_while(namespace, labels, visit_all).await
    }

    /// Hands each page to `wants_more`, until that says no.
    pub(super) async fn list_while<K: Object>(
        &self,
        namespace: Option<&str>,
        labels: Option<&str>,
        mut wants_more: impl FnMut(Vec<K>) -> bool,
    ) -> Result<(), ApiError> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector = labels.map(Into::into);
        loop {
            let page: Page<K> =
                self.send::<K, _>("list", "", path::<K>(namespace).list(&params)).await?;
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if !wants_more(page.items.unwrap_or_default()) || params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// Creates the object, and reads as much of the reply as `Reply` wants.
    pub(crate) async fn create<K: Object + Serialize, Reply: DeserializeOwned>(
        &self,
        object: &K,
    ) -> Result<Reply, ApiError> {
        let (path, name) = locate::<K>(object.meta());
        self.send::<K, _>("create", name, body(object).and_then(|body| path.create(&post(), body)))
            .await
    }

    /// Replaces the object if its `resourceVersion` is still the current one.
    pub(crate) async fn replace<K: Object + Serialize, Reply: DeserializeOwned>(
        &self,
        object: &K,
    ) -> Result<Reply, ApiError> {
        let (path, name) = locate::<K>(object.meta());
        self.send::<K, _>(
            "update",
            name,
            body(object).and_then(|body| path.replace(name, &post(), body)),
        )
        .await
    }

    pub(crate) async fn patch<K: Object>(
        &self,
        object: &ObjectMeta,
        patch: Patch<Value>,
    ) -> Result<(), ApiError> {
        let (path, name) = locate::<K>(object);

        self.send::<K, IgnoredAny>("patch", name, path.patch(name, &patching(), &patch))
            .await
            .map(drop)
    }

    /// Merges a patch into the object, and returns it.
    pub(crate) async fn merge<K: Object>(
        &self,
        object: &ObjectMeta,
        patch: Value,
    ) -> Result<K, ApiError> {
        let (path, name) = locate::<K>(object);
        self.send::<K, K>("patch", name, path.patch(name, &patching(), &Patch::Merge(patch))).await
    }

    /// Merges a patch into the object's status, and returns the object.
    pub(crate) async fn merge_status<K: Object>(
        &self,
        object: &ObjectMeta,
        patch: Value,
    ) -> Result<K, ApiError> {
        let (path, name) = locate::<K>(object);
        let request = path.patch_subresource("status", name, &patching(), &Patch::Merge(patch));
        self.send::<K, K>("patch the status of", name, request).await
    }

    /// Adds a finalizer to whichever cluster-wide object has the name, and returns that.
    pub(crate) async fn add_finalizer<K: Object>(
        &self,
        name: &str,
        finalizer: &str,
    ) -> Result<K, ApiError> {
        let patch = Patch::Strategic(json!({"metadata": {"finalizers": [finalizer]}}));
        self.send::<K, K>("patch", name, path::<K>(None).patch(name, &patching(), &patch)).await
    }

    /// Removes a finalizer whatever else has changed, unless the object has gone. If `object` is
    /// terminating and a restore of etcd has undone that, the API server refuses.
    pub(crate) async fn drop_finalizer<K: Object>(
        &self,
        object: &ObjectMeta,
        finalizer: &str,
    ) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {"uid": object.uid, "$deleteFromPrimitiveList/finalizers": [finalizer]}});
        if let Some(time) = &object.deletion_timestamp {
            patch["metadata"]["deletionTimestamp"] = json!(time);
        }
        unless_gone(self.patch::<K>(object, Patch::Strategic(patch)).await).map(drop)
    }

    /// Adds or removes a finalizer, on condition that the object is still as it was read.
    pub(crate) async fn set_finalizer<K: Object>(
        &self,
        object: &ObjectMeta,
        finalizer: &str,
        present: bool,
    ) -> Result<(), ApiError> {
        if has_finalizer(object, finalizer) == present {
            return Ok(());
        }
        let others = object
            .finalizers
            .iter()
            .flatten()
            .map(String::as_str)
            .filter(|other| *other != finalizer);
        let finalizers: Vec<&str> = others.chain(present.then_some(finalizer)).collect();
        let patch = json!({"metadata": {"resourceVersion": object.resource_version, "finalizers": finalizers}});
        self.patch::<K>(object, Patch::Merge(patch)).await
    }

    pub(crate) async fn delete<K: Object>(
        &self,
        object: &ObjectMeta,
        preconditions: Preconditions,
    ) -> Result<(), ApiError> {
        let (path, name) = locate::<K>(object);
        let request = path.delete(name, &DeleteParams::default().preconditions(preconditions));
        unless_gone(self.send::<K, IgnoredAny>("delete", name, request).await).map(drop)
    }

    /// The version that a kind is at now. Each kind may be in an etcd of its own.
    pub(super) async fn current_version<K: Object>(
        &self,
        namespace: Option<&str>,
    ) -> Result<u64, ApiError> {
        let request = path::<K>(namespace).list_metadata(&ListParams::default().limit(1));
        let page: Page<IgnoredAny> = self.send::<K, _>("list", "", request).await?;
        Ok(parse_version(page.metadata.resource_version.as_deref()))
    }

    async fn send<K: Object, Reply: DeserializeOwned>(
        &self,
        verb: &'static str,
        name: &str,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<Reply, ApiError> {
        let action = || format!("{verb} {} {name}", K::plural(&())).trim_end().to_owned();
        let failed = |error| ApiError::new(action(), &error);
        let request = request.map_err(|error| failed(kube::Error::BuildRequest(error)))?;
        if request.method() != http::Method::GET {
            trail::act();
        }
        let plural: fn(&()) -> Cow<'_, str> = K::plural;
        let unanswered =
            move || (Delay::Trouble, format!("the API server has yet to {verb} {}", plural(&())));
        let _slot = {
            let ticket = self.slots.ticket(trail::turn());
            let (slots, own) = (self.slots.clone(), ticket.clone());
            // A long line that moves is a burst, and no sign of trouble.
            let _in_line = trail::waiting(move || match slots.position(&own) {
                Some(at) if at.moved.elapsed() >= trail::LASTING => unanswered(),
                at => {
                    let number = at.map_or(1, |at| at.number);
                    (Delay::Paced, format!("number {number} in line for the API server"))
                }
            });
            self.slots.enter(ticket).await
        };
        let _waiting = trail::waiting(unanswered);
        // Boxed, so that the thousand operations waiting for a slot don't each carry its state.
        let reply =
            Box::pin(tokio::time::timeout(self.timeout, self.client.request_text(request))).await;
        let Ok(reply) = reply else {
            let cause = format!("no answer from the API server in {:?}", self.timeout);
            return Err(ApiError { action: action(), cause, status: None });
        };
        // Decoded here because kube logs a body that it cannot decode, and that may be a Secret.
        serde_json::from_str(&reply.map_err(failed)?)
            .map_err(|error| failed(kube::Error::SerdeError(error)))
    }
}

pub(crate) fn has_finalizer(object: &ObjectMeta, finalizer: &str) -> bool {
    object.finalizers.iter().flatten().any(|other| other == finalizer)
}

/// An annotation's value. An empty one counts as none.
pub(crate) fn annotation<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.annotations.as_ref()?.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

fn path<K: Object>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

fn locate<K: Object>(object: &ObjectMeta) -> (Request, &str) {
    (path::<K>(object.namespace.as_deref()), object.name.as_deref().unwrap_or_default())
}

fn post() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

fn patching() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn body(object: &impl Serialize) -> Result<Vec<u8>, request::Error> {
    serde_json::to_vec(object).map_err(request::Error::SerializeBody)
}
