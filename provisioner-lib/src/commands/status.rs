//! `status`: the unfinished work of a running replica.

use std::{net::IpAddr, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::HOST};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::report::{Format, Report, short_time};
use crate::{
    Error, Options,
    metrics::status::{self, JobStatus},
    text::{self, printable},
};

const COLUMNS: [&str; 7] = ["OBJECT", "ROLE", "STEP", "AGE", "ATTEMPTS", "LAST ERROR", "NEXT TRY"];
/// What the chart's probes allow the same server.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Far more than a full list of jobs. The port may be some other program's.
const MAX_BYTES: usize = 16 << 20;

/// The arguments of `status`.
#[derive(clap::Args, Clone, Debug)]
pub struct Status {
    /// How to print the list
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl Status {
    pub(super) async fn run(&self, options: &Options) -> Result<Report, Error> {
        let (mut host, port) = (host(&options.metrics_address), options.metrics_port);
        // On a machine without IPv6, a server for `::` listens on IPv4.
        let is_wildcard = options.metrics_address.trim_matches(['[', ']']) == "::";
        if is_wildcard && TcpStream::connect((host, port)).await.is_err() {
            host = "127.0.0.1";
        }
        let answer = ask(host, port).await;
        let is_idle = answer.as_ref().ok().is_none_or(|(status, _)| status.leading.is_empty());
        if is_idle && let Some(hindrance) = hindrance(host, port).await {
            return Err(format!("the replica is not ready, and does no work: {hindrance}").into());
        }
        let (status, json) = answer?;
        let mut report = Report::default();
        match self.output {
            // As it came, so that it keeps what a later release has added.
            Format::Json => report.line(serde_json::to_string_pretty(&json)?),
            Format::Table => {
                report.table(COLUMNS, status.jobs.iter().map(cells));
                report.line(printable(&summary(&status)));
            }
        }
        Ok(report)
    }
}

/// A server that listens on all addresses is reached on loopback.
fn host(address: &str) -> &str {
    let address = address.trim_matches(['[', ']']);
    match address.parse().ok().filter(IpAddr::is_unspecified) {
        Some(IpAddr::V4(_)) => "127.0.0.1",
        Some(IpAddr::V6(_)) => "::1",
        None => address,
    }
}

async fn ask(host: &str, port: u16) -> Result<(status::Status, Value), Error> {
    if port == 0 {
        return Err("give the running provisioner's --metrics-port, which is 8080 in the chart; \
                    one that runs with port 0 has no server to ask"
            .into());
    }
    let server =
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let check = "check --metrics-address and --metrics-port";
    let foreign =
        |sign: &str| format!("what answers at {server} is not a provisioner ({sign}); {check}");
    let exchange = async {
        let stream = TcpStream::connect((host, port)).await;
        let stream =
            stream.map_err(|error| format!("cannot connect to {server}: {error}; {check}"))?;
        get(stream, &server, "/status").await.map_err(|error| foreign(&error.to_string()))
    };
    let silent = |_| format!("{server} did not answer within {TIMEOUT:?}");
    let reply = timeout(TIMEOUT, exchange).await.map_err(silent)??;
    match reply.status() {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND => {
            return Err(format!(
                "{server} has no /status: it is an older release, or not a provisioner"
            )
            .into());
        }
        other => return Err(foreign(&format!("HTTP {other}")).into()),
    }
    let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    // Every field has a default, so any JSON object would pass for a standby's answer.
    let status = status::Status::deserialize(&json).ok().filter(|it| !it.provisioner.is_empty());
    Ok((status.ok_or_else(|| foreign("its /status is of another form"))?, json))
}

/// Why `/readyz` fails, if it does.
async fn hindrance(host: &str, port: u16) -> Option<String> {
    let exchange = async { get(TcpStream::connect((host, port)).await?, host, "/readyz").await };
    let reply = timeout(TIMEOUT, exchange).await.ok()?.ok()?;
    let is_unready = reply.status() == StatusCode::SERVICE_UNAVAILABLE;
    is_unready.then(|| text::for_log(String::from_utf8_lossy(reply.body()).trim()))
}

async fn get(stream: TcpStream, server: &str, path: &str) -> Result<Response<Bytes>, Error> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let request = Request::get(path).header(HOST, server).body(Empty::<Bytes>::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok(Response::from_parts(head, Limited::new(body, MAX_BYTES).collect().await?.to_bytes()))
}

fn cells(job: &JobStatus) -> [Option<String>; 7] {
    let namespace = job.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
    [
        Some(format!("{} {namespace}{}", job.kind, job.name)),
        Some(job.role.clone()),
        Some(job.step.clone()),
        Some(short_time(job.age_seconds)),
        Some(job.attempts.to_string()),
        job.last_error.clone(),
        job.next_try_seconds.map(|seconds| format!("in {}", short_time(seconds))),
    ]
}

fn summary(status: &status::Status) -> String {
    let status::Status { provisioner, leading, total, jobs, .. } = status;
    if leading.is_empty() {
        return format!(
            "this replica of {provisioner} is a standby and does no work; ask the one that holds the Lease"
        );
    }
    let work = match jobs.len() {
        listed if listed < *total => {
            format!("{total} unfinished, of which the oldest {listed} are listed")
        }
        0 => "nothing is unfinished".into(),
        listed => format!("{listed} unfinished"),
    };
    format!("{work}; this replica of {provisioner} leads {}", leading.join(", "))
}
