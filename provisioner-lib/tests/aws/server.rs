//! Enough of STS to issue credentials, say who is calling, and fail on demand.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    future::pending,
    io,
    sync::Arc,
};

use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;

#[derive(Clone, Copy)]
pub enum Fault {
    Error(u16, &'static str, &'static str),
    Garbage(u16),
    Hang,
    Disconnect,
}

pub struct Call {
    /// The id of the signing key; empty if there is none.
    pub key: String,
    pub form: HashMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub calls: Vec<Call>,
    /// What the next calls get.
    pub faults: VecDeque<Fault>,
    pub expired: HashSet<String>,
    /// In seconds, of the credentials to be issued; by default an hour.
    pub lifetime: Option<i64>,
    sessions: u32,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, state: Arc::default() };
        let state = server.state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| serve(state.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn fail(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults.extend(faults);
    }

    pub fn calls(&self) -> usize {
        self.state().calls.len()
    }
}

async fn serve(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> io::Result<Response<String>> {
    if request.uri().path() == "/pod-identity" {
        let keys = r#""AccessKeyId": "POD", "SecretAccessKey": "dummy", "Token": "dummy""#;
        return Ok(Response::new(format!(r#"{{{keys}, "Expiration": "2100-01-01T00:00:00Z"}}"#)));
    }
    let signature = request.headers().get("authorization").map(|value| value.to_str().unwrap());
    let key = signature.and_then(|text| text.split(['=', '/']).nth(1)).unwrap_or("").to_owned();
    let body = request.collect().await.map_err(io::Error::other)?.to_bytes();
    let form = form_urlencoded::parse(&body).into_owned().collect();
    let answer = state.lock().answer(Call { key, form });
    let id = format!("request-{}", state.lock().calls.len());
    let (status, body) = match answer {
        Ok(body) => (200, body),
        Err(Fault::Error(status, code, message)) => {
            let error = format!("<Code>{code}</Code><Message>{message}</Message>");
            (status, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"))
        }
        Err(Fault::Garbage(status)) => (status, "not XML".into()),
        Err(Fault::Hang) => pending().await,
        Err(Fault::Disconnect) => return Err(io::ErrorKind::ConnectionAborted.into()),
    };
    Ok(Response::builder().status(status).header("x-amzn-RequestId", id).body(body).unwrap())
}

impl State {
    fn answer(&mut self, call: Call) -> Result<String, Fault> {
        let (action, key) = (call.form["Action"].clone(), call.key.clone());
        self.calls.push(call);
        self.faults.pop_front().map_or(Ok(()), Err)?;
        if self.expired.contains(&key) {
            return Err(Fault::Error(403, "ExpiredToken", "The token has expired"));
        }
        let result = if action.starts_with("AssumeRole") {
            self.sessions += 1;
            let now = jiff::Timestamp::now().as_second();
            let expiry = jiff::Timestamp::from_second(now + self.lifetime.unwrap_or(3600)).unwrap();
            format!(
                "<Credentials><AccessKeyId>SESSION{}</AccessKeyId>\
                 <SecretAccessKey>dummy</SecretAccessKey><SessionToken>dummy</SessionToken>\
                 <Expiration>{expiry}</Expiration></Credentials>",
                self.sessions
            )
        } else {
            format!("<UserId>{key}</UserId>")
        };
        Ok(format!(
            "<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"
        ))
    }
}
