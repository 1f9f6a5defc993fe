//! The storage behind the scripted provisioner, and the script that it follows.

use std::{collections::BTreeSet, io, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::{merged, until};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// One step of a call. After its last, a call does its job and succeeds.
#[derive(Clone)]
pub enum Step {
    /// Makes the storage now.
    Make,
    /// Waits for [`Backend::release`].
    Hold,
    Confirm,
    Checkpoint,
    AwaitWithdrawal,
    Fail(&'static str),
    Panic,
    /// Changes what the call returns.
    Answer(Value),
}

type Script = Box<dyn FnMut(&Value) -> Vec<Step> + Send>;

#[derive(Default)]
struct State {
    disks: Mutex<BTreeSet<String>>,
    calls: Mutex<Vec<Value>>,
    scripts: Mutex<Vec<(&'static str, Script)>>,
    releases: watch::Sender<u32>,
    held: watch::Sender<usize>,
}

pub struct Backend {
    pub port: u16,
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

/// The id of a request's storage. It does not contain the volume's name, as a cloud's would not.
pub fn disk(volume: &str, generation: u64) -> String {
    format!("{}-{generation}", volume.replace("pvc-", "disk-"))
}

impl Backend {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::<State>::default();
        let shared = state.clone();
        let server = tokio::spawn(async move {
            let mut calls = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                calls.spawn(serve(Caller(BufReader::new(stream)), shared.clone()));
            }
        });
        Self { port, state, _server: AbortOnDropHandle::new(server) }
    }

    /// Chooses the steps of each later call of a method.
    pub fn script(
        &self,
        method: &'static str,
        script: impl FnMut(&Value) -> Vec<Step> + Send + 'static,
    ) {
        self.state.scripts.lock().insert(0, (method, Box::new(script)));
    }

    pub fn always(&self, method: &'static str, steps: &[Step]) {
        let steps = steps.to_vec();
        self.script(method, move |_| steps.clone());
    }

    /// The next calls take these steps, and those after them none.
    pub fn next(&self, method: &'static str, calls: &[&[Step]]) {
        let mut calls = calls.iter().map(|steps| steps.to_vec()).collect::<Vec<_>>().into_iter();
        self.script(method, move |_| calls.next().unwrap_or_default());
    }

    pub fn release(&self) {
        self.state.releases.send_modify(|count| *count += 1);
    }

    /// Waits until exactly this many calls are held. A call that the provisioner drops leaves the count.
    pub async fn holding(&self, count: usize) {
        until(&format!("{count} held calls"), async || *self.state.held.borrow() == count).await;
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.state.calls.lock().iter().filter(|call| call["method"] == method).cloned().collect()
    }

    pub fn calls_for(&self, method: &str, volume: &str) -> Vec<Value> {
        self.calls(method).into_iter().filter(|call| call["volume"] == volume).collect()
    }

    pub async fn called(&self, method: &str, times: usize) -> Vec<Value> {
        until(&format!("{times} calls of {method}"), async || self.calls(method).len() >= times)
            .await;
        self.calls(method)
    }

    pub fn disks(&self) -> Vec<String> {
        self.state.disks.lock().iter().cloned().collect()
    }

    pub fn add_disk(&self, id: &str) {
        self.state.disks.lock().insert(id.into());
    }
}

struct Caller(BufReader<TcpStream>);

impl Caller {
    async fn read(&mut self) -> io::Result<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Fails if the order ended the call.
    async fn order(&mut self, order: &str, argument: impl Into<Value>) -> io::Result<Value> {
        self.0.write_all(format!("{}\n", json!([order, argument.into()])).as_bytes()).await?;
        self.read().await
    }
}

async fn serve(mut caller: Caller, state: Arc<State>) -> io::Result<Value> {
    let call = caller.read().await?;
    let method = call["method"].as_str().unwrap();
    let id = match call["pv"]["spec"]["csi"]["volumeHandle"].as_str() {
        Some(handle) => handle.into(),
        None => {
            disk(call["volume"].as_str().unwrap(), call["generation"].as_u64().unwrap_or_default())
        }
    };
    let steps = state
        .scripts
        .lock()
        .iter_mut()
        .find(|(name, _)| *name == method)
        .map(|(_, script)| script(&call));
    state.calls.lock().push(call.clone());

    let mut answer = json!({"id": id});
    for step in steps.unwrap_or_default() {
        match step {
            Step::Make => drop(state.disks.lock().insert(id.clone())),
            Step::Hold => hold(&mut caller, &state).await?,
            Step::Confirm => drop(caller.order("confirm", ()).await?),
            Step::Checkpoint => drop(caller.order("checkpoint", &*id).await?),
            Step::AwaitWithdrawal => drop(caller.order("withdrawn", ()).await?),
            Step::Fail(kind) => return caller.order("fail", kind).await,
            Step::Panic => return caller.order("panic", ()).await,
            Step::Answer(change) => answer = merged(answer, change),
        }
    }
    match method {
        "provision" => drop(state.disks.lock().insert(answer["id"].as_str().unwrap().into())),
        "delete" => drop(state.disks.lock().remove(&id)),
        "abandon" if answer.is_string() => {}
        "abandon" if caller.order("is_held", &*id).await? == true => {
            answer = "a PV holds it".into()
        }
        "abandon" => {
            answer = if state.disks.lock().remove(&id) { "removed" } else { "absent" }.into()
        }
        _ => {}
    }
    caller.order("return", answer).await
}

async fn hold(caller: &mut Caller, state: &State) -> io::Result<()> {
    let mut releases = state.releases.subscribe();
    state.held.send_modify(|held| *held += 1);
    let outcome = tokio::select! {
        _ = releases.changed() => Ok(()),
        closed = caller.read() => closed.map(drop),
    };
    state.held.send_modify(|held| *held -= 1);
    outcome
}
