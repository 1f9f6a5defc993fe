//! The metrics and their server.

use provisioner_lib::{
    Abandoned, Controller, Error, Options, ProvisionRequest, ProvisionedVolume, Provisioner,
    Volume,
    k8s_openapi::api::core::v1::NFSVolumeSource,
    prometheus::{IntGauge, Registry, TextEncoder},
};
use serde_json::json;
use testbed::{Metrics, Sandbox, free_port, http_get, until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{backend::Step::*, fixture::*};

#[tokio::test]
async fn a_volumes_life_shows_in_the_metrics_without_its_name() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    let waiting = replica.metrics().await;
    for name in
        ["pending_claims", "operations_in_flight", "journal_entries", "leader", "build_info"]
    {
        assert_eq!(waiting.get(&format!("provisioner_{name}")), Some(1.0), "{name}");
    }
    assert!(waiting.get("provisioner_oldest_pending_claim_age_seconds") > Some(0.0));

    fixture.backend.release();
    fixture.bound("data").await;
    fixture.remove_claims().await;
    replica.metric_is(DELETED, 1).await;
    let done = replica.metrics().await;
    let class = format!(r#"class="{}""#, fixture.name());
    for series in [
        format!(
            r#"controller_persistentvolumeclaim_provision_duration_seconds_bucket{{{class},source="",le="3600"}}"#
        ),
        format!(r#"controller_persistentvolume_delete_duration_seconds_count{{{class}}}"#),
        format!(r#"provisioner_handoff_to_volume_seconds_count{{{class}}}"#),
    ] {
        assert_eq!(done.get(&series), Some(1.0), "{series}");
    }
    assert!(done.0.contains(r#"le="0.005""#) && !done.0.contains(&volume));
    assert_eq!(done.get("provisioner_oldest_pending_claim_age_seconds"), Some(0.0));
    #[cfg(target_os = "linux")]
    assert!(done.get("process_resident_memory_bytes") > Some(0.0));
}

#[tokio::test]
async fn slow_oversized_and_idle_clients_are_cut_off_and_lock_nobody_out() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--metrics-path=/stats"]).await;
    let port = replica.port();
    let answer_to = async |request: String| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let _ = stream.write_all(request.as_bytes()).await;
        let mut answer = String::new();
        let _ = stream.read_to_string(&mut answer).await;
        answer
    };
    let padding = "a".repeat(100_000);
    for request in [
        "GET /stats HTTP/1.1\r\nHost: slow".to_owned(),
        format!("GET /stats HTTP/1.1\r\nPadding: {padding}\r\n\r\n"),
        "GET /stats HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n".to_owned(),
        "DELETE /stats HTTP/1.1\r\n\r\n".to_owned(),
    ] {
        assert!(!answer_to(request).await.contains("200 OK"));
    }

    let mut idle = Vec::new();
    for _ in 0..200 {
        idle.push(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    }
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/stats", 200), ("/metrics", 404)]
    {
        assert_eq!(http_get(port, path).await.unwrap().0, status, "{path}");
    }
}

struct SharedExport;

impl Provisioner for SharedExport {
    async fn provision(&self, _: &ProvisionRequest) -> Result<Volume, Error> {
        Ok(Volume::new(NFSVolumeSource {
            server: "filer".into(),
            path: "/shared".into(),
            read_only: None,
        }))
    }

    async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> {
        Ok(())
    }

    async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> {
        Ok(Abandoned::Absent)
    }
}

#[tokio::test]
async fn the_builder_takes_a_port_a_path_and_the_callers_own_registry() {
    let sandbox = Sandbox::shared().await;
    let (registry, port) = (Registry::new(), free_port());
    registry.register(Box::new(IntGauge::new("my_own_gauge", "Mine.").unwrap())).unwrap();
    let mut options = Options::default();
    options.journal_namespace = Some(sandbox.name().into());
    options.leader_election = false;
    let controller = Controller::builder(sandbox.name(), SharedExport)
        .metrics_port(port)
        .metrics_address("127.0.0.1")
        .metrics_path("/mine")
        .options(options)
        .registry(registry.clone())
        .kube_config(sandbox.plane().config().await.unwrap());

    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let running = tokio::spawn(controller.run(async { drop(stopped.await) }));
    sandbox.class(sandbox.name(), sandbox.name(), json!({})).await;
    sandbox.claim("data", sandbox.name(), json!({})).await;
    assert_eq!(sandbox.bound("data").await["spec"]["nfs"]["server"], "filer");
    let gathered = || Metrics(TextEncoder::new().encode_to_string(&registry.gather()).unwrap());
    until("the count", async || gathered().get(PROVISIONED) == Some(1.0)).await;
    assert!(http_get(port, "/mine").await.unwrap().1.contains("my_own_gauge"));

    drop(stop);
    running.await.unwrap().unwrap();
    assert!(http_get(port, "/healthz").await.is_err());
}
