//! Controllers inside another program: this test's.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use provisioner_lib::{
    Abandoned, Builder, Controller, Error, Handle, Options, ProvisionRequest, ProvisionedVolume,
    Provisioner, Volume,
    k8s_openapi::api::core::v1::NFSVolumeSource,
    prometheus::{Registry, TextEncoder},
};
use serde_json::json;
use testbed::{Kind, Sandbox, until};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct Filer {
    is_slow: AtomicBool,
    abandons: AtomicUsize,
}

impl Provisioner for Filer {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        if self.is_slow.load(SeqCst) {
            return Err(Error::in_progress("the export is being made").retry_after(NEVER));
        }
        let (server, path) = ("filer".into(), format!("/{}", request.volume_name()));
        let volume = Volume::new(NFSVolumeSource { server, path, read_only: None });
        Ok(volume.mount_option("vers=4").mount_option("hard"))
    }

    async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> {
        Ok(())
    }

    async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> {
        self.abandons.fetch_add(1, SeqCst);
        Ok(Abandoned::NothingLeft)
    }
}

const NEVER: std::time::Duration = std::time::Duration::from_hours(1);

fn options(sandbox: &Sandbox) -> Options {
    let mut options = Options::default();
    options.journal_namespace = Some(sandbox.name().into());
    options.leader_election_namespace = Some(sandbox.name().into());
    options
}

fn controller(sandbox: &Sandbox, name: &str, filer: &Arc<Filer>) -> Builder {
    Controller::builder(name, filer.clone()).options(options(sandbox)).client(sandbox.client())
}

fn run(controller: Controller) -> impl Sized {
    AbortOnDropHandle::new(tokio::spawn(controller.run(std::future::pending())))
}

#[tokio::test]
async fn work_in_progress_is_remembered_and_a_handle_tries_it_again() {
    let (sandbox, filer, handle) =
        (Sandbox::shared().await, Arc::<Filer>::default(), Handle::default());
    let name = sandbox.name();
    assert_eq!((handle.readiness().is_ok(), handle.status()), (false, None));
    let _running =
        run(controller(&sandbox, name, &filer).handle(handle.clone()).build().await.unwrap());
    until("readiness", async || handle.readiness().is_ok()).await;

    filer.is_slow.store(true, SeqCst);
    sandbox.class(name, name, json!({"mountOptions": ["hard", "noatime"]})).await;
    for claim in ["kept", "dropped"] {
        sandbox.claim(claim, name, json!({})).await;
        sandbox.event(claim, "ProvisioningWaiting", "being made").await;
    }
    assert_eq!((sandbox.journal().await.len(), sandbox.warnings().await), (2, vec![]));
    sandbox.remove(Kind::CLAIM, "dropped").await;
    until("the abandon", async || filer.abandons.load(SeqCst) == 1).await;
    assert!(handle.status().unwrap().contains(r#""name":"kept""#));

    filer.is_slow.store(false, SeqCst);
    handle.retry_waiting();
    assert_eq!(
        sandbox.bound("kept").await["spec"]["mountOptions"],
        json!(["vers=4", "hard", "noatime"])
    );
}

#[tokio::test]
async fn a_registry_outlasts_a_failed_build_and_serves_two_controllers() {
    let (sandbox, filer, registry) = (Sandbox::shared().await, Arc::default(), Registry::new());
    let [one, two] = ["one", "two"].map(|it| format!("{}-{it}", sandbox.name()));
    let builder = |name: &str| controller(&sandbox, name, &filer).registry(registry.clone());
    let pending = |labels: &str| {
        let page = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
        page.lines().filter(|line| *line == format!("provisioner_pending_claims{labels} 0")).count()
    };

    let mut nobody = options(&sandbox);
    nobody.kubeconfig = Some(sandbox.kubeconfig(sandbox.plane().port(), Some("nobody")));
    let refused = builder(&one).client(nobody.connect().await.unwrap()).build().await;
    assert!(refused.err().unwrap().to_string().contains("missing Kubernetes permissions"));
    assert!(registry.gather().is_empty());

    let first = builder(&one).build().await.unwrap();
    assert!(first.client().apiserver_version().await.is_ok());
    assert_eq!(pending(""), 1);
    assert!(builder(&one).build().await.err().unwrap().to_string().contains("another controller"));
    let second = builder(&two).build().await.unwrap();
    let by_name = |name| pending(&format!(r#"{{provisioner="{name}"}}"#));
    assert_eq!((pending(""), by_name(&one), by_name(&two)), (0, 1, 1));

    drop((first, second));
    let _again = builder(&one).build().await.unwrap();
    assert_eq!((pending(""), by_name(&one), by_name(&two)), (1, 0, 0));
}
