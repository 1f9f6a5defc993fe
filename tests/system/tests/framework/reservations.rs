//! Claims that a pattern gives one path.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use provisioner_lib::{
    Abandoned, Capabilities, Controller, Error, Options, ProvisionRequest, ProvisionedVolume,
    Provisioner, Volume, k8s_openapi::api::core::v1::NFSVolumeSource,
};
use serde_json::json;
use testbed::{Kind, Sandbox, until};
use tokio::sync::RwLock;
use tokio_util::task::AbortOnDropHandle;

/// The claim `a.b-1` gets the path `/NAMESPACE/a/b`, and so does `a.b-2`.
#[derive(Default)]
struct Filer {
    folders: Mutex<BTreeSet<String>>,
    /// The test locks these to hold calls up.
    returning: RwLock<()>,
    removing: RwLock<()>,
    removals: AtomicUsize,
    node: Option<String>,
}

impl Filer {
    fn count(&self) -> usize {
        self.folders.lock().unwrap().len()
    }

    async fn remove(&self, path: &str) {
        self.removals.fetch_add(1, Relaxed);
        let _turn = self.removing.read().await;
        self.folders.lock().unwrap().remove(path);
    }
}

impl Provisioner for Filer {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let claim = request.claim();
        let stem = claim.name.split('-').next().unwrap().replace('.', "/");
        let path = format!("/{}/{stem}", claim.namespace);
        request.reserve(&path).await?;
        if !self.folders.lock().unwrap().contains(&path) {
            request.will_make(&path).await?;
            self.folders.lock().unwrap().insert(path.clone());
        }
        let _turn = self.returning.try_read().map_err(|_| Error::in_progress("held up"))?;
        Ok(Volume::new(NFSVolumeSource { server: "filer".into(), path, read_only: None }))
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        self.remove(volume.storage_id().unwrap()).await;
        Ok(())
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        self.remove(&request.made().unwrap()).await;
        Ok(Abandoned::NothingLeft)
    }

    fn capabilities(&self) -> Capabilities {
        self.node.iter().fold(Capabilities::default(), Capabilities::node_local)
    }
}

async fn serve(sandbox: &Sandbox, filer: &Arc<Filer>) -> impl Sized + use<> {
    let mut options = Options::default();
    options.journal_namespace = Some(sandbox.name().into());
    options.leader_election_namespace = Some(sandbox.name().into());
    options.retry_interval_start = Duration::from_millis(100);
    let builder = Controller::builder(sandbox.name(), filer.clone()).options(options);
    let controller = builder.client(sandbox.client()).build().await.unwrap();
    AbortOnDropHandle::new(tokio::spawn(controller.run(std::future::pending())))
}

#[tokio::test]
async fn a_claim_waits_until_an_earlier_one_has_done_with_its_path() {
    let (sandbox, filer) = (Sandbox::shared().await, Arc::<Filer>::default());
    let _running = serve(&sandbox, &filer).await;
    sandbox.class(sandbox.name(), sandbox.name(), json!({})).await;
    let claim = async |name| sandbox.claim(name, sandbox.name(), json!({})).await;
    let waits = async |name, words: &str| sandbox.event(name, "ProvisioningWaiting", words).await;

    // For a request that is being abandoned.
    let (returning, removing) = (filer.returning.write().await, filer.removing.write().await);
    let abandoned = claim("a").await;
    waits("a", "held up").await;
    sandbox.remove(Kind::CLAIM, "a").await;
    let first = claim("a").await;
    waits("a", &format!("{abandoned} has reserved")).await;
    drop((returning, removing));
    sandbox.bound("a").await;
    assert_eq!(filer.count(), 1);

    // For a PV that is in use, even around the path.
    sandbox.journal_emptied().await;
    claim("a.inside").await;
    waits("a.inside", &format!("the PV {first}")).await;
    sandbox.remove(Kind::CLAIM, "a.inside").await;

    // For a PV that is being deleted, even if it is retained too late.
    let (removing, earlier) = (filer.removing.write().await, filer.removals.load(Relaxed));
    sandbox.remove(Kind::CLAIM, "a").await;
    until("the deletion to begin", async || filer.removals.load(Relaxed) > earlier).await;
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    sandbox.patch(Kind::VOLUME, &first, retain).await;
    claim("a-2").await;
    waits("a-2", &format!("the PV {first}")).await;
    drop(removing);
    sandbox.bound("a-2").await;
    assert_eq!((sandbox.get(Kind::VOLUME, &first).await, filer.count()), (None, 1));

    // Of claims that come at once, one gets it.
    let rivals = ["b-1", "b-2", "b-3"];
    let volumes = futures::future::join_all(rivals.map(claim)).await;
    until("all but one to wait for that one's PV", async || {
        let events = sandbox.list(Kind::EVENT).await;
        let names_a_rival = |it: &&serde_json::Value| {
            volumes.iter().any(|pv| testbed::text(&it["message"]).contains(&format!("the PV {pv}")))
        };
        let waiting =
            events.iter().filter(names_a_rival).map(|it| it["involvedObject"]["name"].to_string());
        waiting.collect::<BTreeSet<_>>().len() == 2
    })
    .await;
    assert_eq!(sandbox.warnings().await, [""; 0]);
}

#[tokio::test]
async fn the_same_path_on_another_node_is_other_storage() {
    let sandbox = Sandbox::shared().await;
    let name = sandbox.name();
    sandbox.class(name, name, json!({"volumeBindingMode": "WaitForFirstConsumer"})).await;
    let start = async |claim: &str, is_held_up: bool| {
        let node = format!("{name}-{claim}");
        sandbox.node(&node, json!({})).await;
        let selected = json!({"volume.kubernetes.io/selected-node": node});
        let filer = Arc::new(Filer { node: Some(node), ..Filer::default() });
        if is_held_up {
            std::mem::forget(filer.returning.write().await);
        }
        sandbox.claim(claim, name, json!({"metadata": {"annotations": selected}})).await;
        serve(&sandbox, &filer).await
    };
    let _reserving = start("a-1", true).await;
    sandbox.event("a-1", "ProvisioningWaiting", "held up").await;
    let _second = start("a-2", false).await;
    sandbox.bound("a-2").await;
    let _third = start("a-3", false).await;
    sandbox.bound("a-3").await;
}
