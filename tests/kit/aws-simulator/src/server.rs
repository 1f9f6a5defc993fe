//! HTTP: accepts connections, and tells the protocols apart.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

use crate::{
    Action, Params,
    action::Service,
    gateway::{self, Inbound},
    wire::{ApiError, REQUEST_ID},
    world::World,
};

/// Several times what the largest legal request, 1,000 ids and 50 tags, needs.
const MAX_BODY: usize = 1 << 20;
const STS_VERSION: &str = "2011-06-15";
const FSX_TARGET: &str = "AWSSimbaAPIService_v20180301.";
const KMS_TARGET: &str = "TrentService.";
/// An account's id follows it.
pub(crate) const CREDENTIALS_PATH: &str = "/credentials/";

type Reply = Response<Full<Bytes>>;

pub(crate) async fn serve(listener: TcpListener, world: Arc<Mutex<World>>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely: give connections time to close.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let world = world.clone();
        let service = service_fn(move |request| route(request, world.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// An error closes the connection without a reply.
async fn route(request: Request<Incoming>, world: Arc<Mutex<World>>) -> io::Result<Reply> {
    let (head, body) = request.into_parts();
    if head.method == Method::GET && head.uri.path() == "/status" {
        return Ok(reply(StatusCode::OK, "application/json", status(&mut world.lock())));
    }
    let body = Limited::new(body, MAX_BODY).collect().await.map_err(io::Error::other)?;
    let (service, outcome) = match decode(&head, &body.to_bytes()) {
        Ok(call) => {
            let service = call.service;
            // A task of its own, since AWS finishes a call whose caller has hung up.
            let outcome = tokio::spawn(gateway::handle(call, world)).await?;
            (service, outcome.ok_or(io::ErrorKind::ConnectionAborted)?)
        }
        Err(error) => (Service::Fsx, Err(error)),
    };
    let content_type = match service {
        Service::Ec2 | Service::Sts => "text/xml;charset=UTF-8",
        Service::Fsx | Service::Kms => "application/x-amz-json-1.1",
        Service::Container => "application/json",
    };
    Ok(match outcome {
        Ok(body) => reply(StatusCode::OK, content_type, body),
        Err(error) => reply(error.status(), content_type, error.body(service)),
    })
}

fn decode(head: &Parts, body: &[u8]) -> Result<Inbound, ApiError> {
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let (service, action, params) = if let Some(target) = header("x-amz-target") {
        let params = Params::from_json(body).ok_or_else(|| {
            ApiError::new("SerializationException", "The body is not a JSON object.")
        })?;
        let (service, name) = match target.strip_prefix(KMS_TARGET) {
            Some(name) => (Service::Kms, Some(name)),
            None => (Service::Fsx, target.strip_prefix(FSX_TARGET)),
        };
        (service, name.map_or(Action::Unsupported, Action::named), params)
    } else if let Some(account) = head.uri.path().strip_prefix(CREDENTIALS_PATH) {
        let params = Params::from_form(format!("Account={account}").as_bytes());
        (Service::Container, Action::ContainerCredentials, params)
    } else {
        let query = head.uri.query().unwrap_or_default().as_bytes();
        let params = Params::from_form(if body.is_empty() { query } else { body });
        let service =
            if params.get("Version") == Some(STS_VERSION) { Service::Sts } else { Service::Ec2 };
        (service, Action::named(params.get("Action").unwrap_or_default()), params)
    };
    let scope = header("authorization").and_then(|value| value.split_once("Credential="));
    Ok(Inbound {
        service,
        action,
        params,
        access_key: scope.and_then(|(_, scope)| scope.split('/').next()).map(str::to_owned),
        session_token: header("x-amz-security-token").map(str::to_owned),
        user_agent: header("user-agent").map(str::to_owned),
    })
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(Full::from(body));
    *reply.status_mut() = status;
    let headers = reply.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert("x-amzn-requestid", HeaderValue::from_static(REQUEST_ID));
    reply
}

/// Each account's counts, and what exists in it.
fn status(world: &mut World) -> String {
    let ids: Vec<_> = world.accounts.keys().cloned().collect();
    let accounts = ids.into_iter().map(|id| {
        let account = world.account(&id);
        let status = json!({
            "total": account.log.counts.values().copied().sum::<crate::Count>(),
            "actions": account.log.counts,
            "volumes": account.ec2.volumes.iter().filter(|volume| volume.exists()).collect::<Vec<_>>(),
            "snapshots": account.ec2.snapshots.iter().as_slice(),
            "instances": account.ec2.instances.iter().as_slice(),
            "file_systems": account.fsx.file_systems.iter().filter(|fs| fs.exists()).collect::<Vec<_>>(),
        });
        (id, status)
    });
    let accounts: Map<String, Value> = accounts.collect();
    json!({ "now": world.clock.now(), "accounts": accounts }).to_string()
}
