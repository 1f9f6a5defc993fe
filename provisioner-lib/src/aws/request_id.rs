//! Learning the id that AWS gave a request.
//!
//! A call's output has the id behind a trait that a generic caller cannot ask for, and an
//! interceptor cannot be put into an `SdkConfig`. An HTTP client can, and it sees every reply.

use std::cell::Cell;

use aws_config::BehaviorVersion;
use aws_smithy_runtime::client::defaults::default_http_client_plugin_v2;
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        connector_metadata::ConnectorMetadata,
        http::{
            HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings,
            SharedHttpClient, SharedHttpConnector,
        },
        orchestrator::HttpRequest,
        runtime_components::{RuntimeComponents, RuntimeComponentsBuilder},
        runtime_plugin::RuntimePlugin,
    },
};
use aws_smithy_types::config_bag::ConfigBag;

/// The second is S3's.
const HEADERS: [&str; 2] = ["x-amzn-requestid", "x-amz-request-id"];

tokio::task_local! {
    static REQUEST_ID: Cell<Option<String>>;
}

/// The outcome of a call through an [`observed`] client, and its id if AWS answered.
pub(super) async fn of<T>(call: impl Future<Output = T>) -> (T, Option<String>) {
    REQUEST_ID.scope(Cell::default(), async { (call.await, REQUEST_ID.with(Cell::take)) }).await
}

/// Wraps the given client, or else the one that the SDK would make for itself.
pub(super) fn observed(
    client: Option<SharedHttpClient>,
    version: BehaviorVersion,
) -> Option<SharedHttpClient> {
    let default = || {
        let none = RuntimeComponentsBuilder::new("none");
        default_http_client_plugin_v2(version)?.runtime_components(&none).http_client()
    };
    client.or_else(default).map(Observed).map(SharedHttpClient::new)
}

#[derive(Debug)]
struct Observed<T>(T);

impl HttpClient for Observed<SharedHttpClient> {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        components: &RuntimeComponents,
    ) -> SharedHttpConnector {
        SharedHttpConnector::new(Observed(self.0.http_connector(settings, components)))
    }

    fn validate_base_client_config(
        &self,
        components: &RuntimeComponentsBuilder,
        config: &ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.validate_base_client_config(components, config)
    }

    fn validate_final_config(
        &self,
        components: &RuntimeComponents,
        config: &ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.validate_final_config(components, config)
    }

    fn connector_metadata(&self) -> Option<ConnectorMetadata> {
        self.0.connector_metadata()
    }
}

impl HttpConnector for Observed<SharedHttpConnector> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let reply = self.0.call(request);
        HttpConnectorFuture::new(async {
            let reply = reply.await?;
            let id = HEADERS.into_iter().find_map(|name| reply.headers().get(name));
            // A backend may also use its client outside `Account::call`.
            _ = REQUEST_ID.try_with(|slot| slot.set(id.map(Into::into)));
            Ok(reply)
        })
    }
}
