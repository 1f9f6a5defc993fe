//! Learning which access key calls are signed with.
//!
//! The SDK refreshes credentials inside a call, and tells nobody but its cache.

use std::{fmt, sync::Arc};

use aws_credential_types::Credentials;
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        identity::{
            Identity, IdentityFuture, ResolveCachedIdentity, SharedIdentityCache,
            SharedIdentityResolver,
        },
        runtime_components::{RuntimeComponents, RuntimeComponentsBuilder},
    },
};
use aws_smithy_types::config_bag::ConfigBag;
use parking_lot::Mutex;

/// A cache of credentials that notes the last access key that it handed out. Clones share the note.
#[derive(Clone)]
pub(super) struct NotingCache {
    cache: SharedIdentityCache,
    last_key: Arc<Mutex<Option<String>>>,
}

impl NotingCache {
    pub(super) fn around(cache: impl ResolveCachedIdentity + 'static) -> Self {
        Self { cache: SharedIdentityCache::new(cache), last_key: Arc::default() }
    }

    pub(super) fn last_key(&self) -> Option<String> {
        self.last_key.lock().clone()
    }
}

impl ResolveCachedIdentity for NotingCache {
    fn resolve_cached_identity<'a>(
        &'a self,
        resolver: SharedIdentityResolver,
        components: &'a RuntimeComponents,
        config: &'a ConfigBag,
    ) -> IdentityFuture<'a> {
        IdentityFuture::new(async move {
            let identity = self.cache.resolve_cached_identity(resolver, components, config).await?;
            if let Some(credentials) = identity.data::<Credentials>() {
                *self.last_key.lock() = Some(credentials.access_key_id().into());
            }
            Ok(identity)
        })
    }

    fn invalidate(&self, rejected: &Identity, components: &RuntimeComponents, config: &ConfigBag) {
        self.cache.invalidate(rejected, components, config);
    }

    fn validate_base_client_config(
        &self,
        components: &RuntimeComponentsBuilder,
        config: &ConfigBag,
    ) -> Result<(), BoxError> {
        self.cache.validate_base_client_config(components, config)
    }

    fn validate_final_config(
        &self,
        components: &RuntimeComponents,
        config: &ConfigBag,
    ) -> Result<(), BoxError> {
        self.cache.validate_final_config(components, config)
    }
}

impl fmt::Debug for NotingCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("NotingCache").finish_non_exhaustive()
    }
}
