//! `AWS_CA_BUNDLE`, which the SDK for Rust does not read by itself.

use std::{error::Error, fs, path::Path, time::Duration};

use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

/// The SDK's own.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(3100);

/// A client like the SDK's that trusts these authorities and no others, as the SDK for Go does.
pub(super) fn client(bundle: &Path) -> Result<SharedHttpClient, Box<dyn Error>> {
    let pem = fs::read(bundle)?;
    // The SDK would panic on a bad one, at the first call.
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no certificate in PEM form".into());
    }
    let trust = TrustStore::empty().with_pem_certificate(pem);
    let connector = Connector::builder()
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .tls_context(TlsContext::builder().with_trust_store(trust).build()?)
        .connector_settings(
            HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build(),
        )
        .proxy_config(ProxyConfig::from_env());
    let connector = SharedHttpConnector::new(connector.build());
    Ok(http_client_fn(move |_, _| connector.clone()))
}
