//! Asking at start-up for every permission that will be needed later.

use std::fmt;

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};

use super::{ApiError, Cluster, Object};

#[derive(Clone)]
pub(crate) struct Permission {
    verb: &'static str,
    group: String,
    resource: String,
    subresource: Option<&'static str>,
    namespace: Option<String>,
    name: Option<String>,
}

impl Permission {
    /// The verbs on every `K` in the cluster.
    pub(crate) fn on<K: Object>(verbs: &'static [&'static str]) -> impl Iterator<Item = Self> {
        verbs.iter().map(|verb| Self {
            verb,
            group: K::group(&()).into(),
            resource: K::plural(&()).into(),
            subresource: None,
            namespace: None,
            name: None,
        })
    }

    #[must_use]
    pub(crate) fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    #[must_use]
    pub(crate) fn on_status(self) -> Self {
        Self { subresource: Some("status"), ..self }
    }

    #[must_use]
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(formatter, ".{}", self.group)?;
        }
        self.subresource.iter().try_for_each(|subresource| write!(formatter, "/{subresource}"))?;
        self.namespace
            .iter()
            .try_for_each(|namespace| write!(formatter, " in namespace {namespace}"))
    }
}

impl Cluster {
    /// Those of the permissions that this client lacks.
    pub(crate) async fn missing(
        &self,
        needed: Vec<Permission>,
    ) -> Result<Vec<Permission>, ApiError> {
        let reviews = needed.into_iter().map(|permission| async move {
            Ok((!self.allows(&permission).await?).then_some(permission))
        });
        Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
    }

    async fn allows(&self, permission: &Permission) -> Result<bool, ApiError> {
        let attributes = ResourceAttributes {
            verb: Some(permission.verb.into()),
            group: Some(permission.group.clone()),
            resource: Some(permission.resource.clone()),
            subresource: permission.subresource.map(Into::into),
            namespace: permission.namespace.clone(),
            name: permission.name.clone(),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let review: SelfSubjectAccessReview =
            self.create(&SelfSubjectAccessReview { spec, ..Default::default() }).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
