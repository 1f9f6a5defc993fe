//! The HTTP server for metrics and probes.

use std::{collections::VecDeque, convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus::{Registry, TextEncoder};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::status::Status;

type ReadStatus = Box<dyn Fn() -> Status + Send + Sync>;

/// A scraper or kubelet sends its whole request at once, and it is small.
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 16 * 1024;
/// Prometheus's default scrape timeout; it also ends a client that stops reading.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this the oldest is closed, so idle connections cannot lock a probe out.
const MAX_CONNECTIONS: usize = 128;

/// Serves a registry, `/healthz` and `/readyz`, for a program that runs no
/// [`Controller`](crate::Controller). It binds first, so that a taken port fails at start-up.
///
/// ```
/// use provisioner_lib::{MetricsServer, prometheus::Registry};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// # let port = 0;
/// let server = MetricsServer::bind("127.0.0.1", port).await?;
/// tokio::spawn(server.serve("/metrics", Registry::new(), || true));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
}

struct Routes {
    metrics_path: String,
    registry: Registry,
    /// Why `/readyz` fails, if it does.
    hindrance: Box<dyn Fn() -> Option<String> + Send + Sync>,
    status: Option<ReadStatus>,
}

impl Server {
    /// Listens on an IP address or host name. Port 0 takes any free one, so a program whose flag
    /// means "no socket" by 0 must not call this. `::` takes IPv4 too, and only that on a machine
    /// without IPv6.
    ///
    /// # Errors
    /// If the port is taken, or the address is not this machine's.
    pub async fn bind(address: &str, port: u16) -> io::Result<Self> {
        let address = address.trim_matches(['[', ']']);
        let listener = match TcpListener::bind((address, port)).await {
            Err(error) if address == "::" && error.kind() != io::ErrorKind::AddrInUse => {
                TcpListener::bind(("0.0.0.0", port)).await?
            }
            listener => listener?,
        };
        Ok(Self { listener })
    }

    /// Answers until the future is dropped. `/readyz` fails with 503 while `is_ready` is false.
    ///
    /// `metrics_path` begins with `/`; the two probes take precedence over it.
    pub async fn serve(
        self,
        metrics_path: impl Into<String>,
        registry: Registry,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) {
        let hindrance = move || (!is_ready()).then(|| "caches are loading".into());
        match self.serve_with(metrics_path.into(), registry, hindrance, None).await {}
    }

    pub(crate) async fn serve_with(
        &self,
        metrics_path: String,
        registry: Registry,
        hindrance: impl Fn() -> Option<String> + Send + Sync + 'static,
        status: Option<ReadStatus>,
    ) -> Infallible {
        let routes =
            Arc::new(Routes { metrics_path, registry, hindrance: Box::new(hindrance), status });
        let mut connections = VecDeque::<AbortOnDropHandle<()>>::new();
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    connections.retain(|connection| !connection.is_finished());
                    if connections.len() >= MAX_CONNECTIONS {
                        connections.pop_front();
                    }
                    connections.push_back(AbortOnDropHandle::new(tokio::spawn(answer(
                        stream,
                        routes.clone(),
                    ))));
                }
                Err(error) => {
                    tracing::warn!(%error, "the metrics server cannot accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

async fn answer(stream: TcpStream, routes: Arc<Routes>) {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(routes.respond(&request))));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await {
        tracing::debug!(%error, "a metrics connection failed");
    }
}

impl Routes {
    fn respond(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        let mut content_type = "text/plain; version=0.0.4; charset=utf-8";
        let (status, body) = match request.uri().path() {
            _ if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 => {
                (StatusCode::PAYLOAD_TOO_LARGE, "request too large\n".into())
            }
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                (StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served\n".into())
            }
            "/readyz" if let Some(hindrance) = (self.hindrance)() => {
                (StatusCode::SERVICE_UNAVAILABLE, format!("{hindrance}\n"))
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            path if path == self.metrics_path => {
                match TextEncoder::new().encode_to_string(&self.registry.gather()) {
                    Ok(page) => (StatusCode::OK, page),
                    Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
                }
            }
            "/status" if let Some(status) = &self.status => {
                content_type = "application/json";
                (StatusCode::OK, format!("{}\n", serde_json::json!(status())))
            }
            _ => (StatusCode::NOT_FOUND, "not found\n".into()),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}
