//! The alerts, dashboard and metrics pages, under a real Prometheus.

use std::fs::File;

use aws_simulator::{Action, Config, Fault, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Process, Sandbox, Tools, free_port, http_get, until};

use crate::{
    life_cycle::{in_one_zone, lustre},
    manual,
    release::{Pod, Release, chart, values},
    support::{captures, items, path, read, read_json, run, text, tool, write},
};

#[test]
fn every_alert_fires_when_it_should() {
    let cases = "tests/system/tests/deploy/alerts.test.yaml";
    run(tool(Tools::PROMTOOL, "promtool").args(["test", "rules"]).arg(path(cases)));
    let alerts: Vec<_> = captures(r"alert: (\w+)", &read("deploy/chart/files/alerts.yaml"));
    assert_eq!(captures::<Vec<_>>(r"- alertname: (\w+)", &read(cases)), alerts);
    let explained: Vec<_> = captures(r"\| `(Provisioner\w+)`", &read("docs/metrics.md"));
    assert_eq!(explained, alerts);
    let rules = read("deploy/chart/files/alerts.yaml");
    let links: Vec<_> = captures(r"runbook_url: (\S+)", &rules);
    assert_eq!(links.len(), alerts.len());
    for (page, anchor) in links.iter().map(|link| link.split_once('#').unwrap()) {
        let headings = read(page).to_lowercase().replace('\'', "").replace(' ', "-");
        assert!(headings.contains(&format!("#-{anchor}\n")), "{page} lacks {anchor}");
    }
}

struct Prometheus {
    process: Process,
    port: u16,
}

impl Prometheus {
    /// Scrapes a pod, with the labels that a ServiceMonitor would give it.
    fn start(sandbox: &Sandbox, job: &str, pod: &Pod) -> Self {
        let target = json!({"targets": [format!("127.0.0.1:{}", pod.port())], "labels": {"namespace": sandbox.name()}});
        let scrape = json!({"job_name": job, "scrape_interval": "1s", "static_configs": [target]});
        write(sandbox, "prometheus.yml", json!({"scrape_configs": [scrape]}));
        let port = free_port();
        let mut command = tool(Tools::PROMETHEUS, "prometheus");
        command.current_dir(sandbox.folder()).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let log = sandbox.folder().join("prometheus.log");
        Self { process: Process::start(&mut command, log).unwrap(), port }
    }

    /// Waits until a query gives a number.
    async fn answers(&mut self, query: &str) {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        until(&format!("data for {query}"), async || {
            assert_eq!(self.process.status(), None, "{}", self.process.log_tail());
            let reply = http_get(self.port, &format!("/api/v1/query?query={encoded}")).await;
            let Some((status, body)) = reply.ok().filter(|(status, _)| *status != 503) else {
                return false;
            };
            assert_eq!(status, 200, "{query}: {body}");
            let reply: Value = serde_json::from_str(&body).unwrap();
            items(&reply["data"]["result"]).iter().any(|sample| sample["value"][1] != "NaN")
        })
        .await;
    }
}

fn dashboard_queries(job: &str, namespace: &str) -> Vec<String> {
    let dashboard = read_json("deploy/dashboard.json");
    let mut queries = Vec::new();
    for panel in items(&dashboard["panels"]) {
        assert!(!items(&panel["targets"]).is_empty(), "{}", panel["title"]);
        queries.extend(items(&panel["targets"]).iter().map(|target| {
            let query = text(&target["expr"]).replace("$__rate_interval", "10m");
            query.replace("$job", job).replace("$namespace", namespace)
        }));
    }
    assert!(!queries.is_empty());
    queries
}

/// Checks the objects for the Prometheus Operator, and returns the series that the alerts select.
fn alert_selectors(sandbox: &Sandbox, name: &str, mut values: Value) -> Vec<String> {
    for object in ["serviceMonitor", "prometheusRule"] {
        values[object] = json!({"enabled": true, "labels": {"release": "monitoring"}});
    }
    values["serviceMonitor"]["interval"] = "15s".into();
    values["prometheusRule"]["docsUrl"] = "https://example.com/manual/".into();
    let mut command = chart(sandbox, &["template"], name, &values);
    let rendered = run(command.arg("--show-only=templates/monitoring.yaml"));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let [service, monitor, rule] = ["Service", "ServiceMonitor", "PrometheusRule"]
        .map(|kind| objects.iter().find(|object| object["kind"] == kind).expect(kind));

    assert_eq!(service["metadata"]["name"], name);
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    for (label, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&service["metadata"]["labels"][label], value);
    }
    for object in [monitor, rule] {
        assert_eq!(object["metadata"]["labels"]["release"], "monitoring");
    }
    assert_eq!(monitor["spec"]["endpoints"][0]["interval"], "15s");
    let link = &rule["spec"]["groups"][0]["rules"][0]["annotations"]["runbook_url"];
    assert_eq!(link, "https://example.com/manual/troubleshooting.md#it-doesnt-start");
    let rules = write(sandbox, "rules.json", &rule["spec"]);
    run(tool(Tools::PROMTOOL, "promtool").args(["check", "rules"]).arg(rules));
    let rules = items(&rule["spec"]["groups"][0]["rules"]).iter();
    rules.flat_map(|rule| captures::<Vec<_>>(r"(\w+\{.*?\})", text(&rule["expr"]))).collect()
}

/// Has a provisioner work under Prometheus's eyes, and returns its metrics page.
async fn watch(driver: &str, class: Value, create: Action) -> String {
    let sandbox = Sandbox::shared().await;
    let aws = Simulator::start(Config::scaled(500.0)).unwrap();
    let job = format!("watched-{driver}-provisioner");
    let values = values(driver, json!({"provisionerName": job}));
    let selectors = alert_selectors(&sandbox, &job, values.clone());
    let pod = Release::install(&sandbox, &job, &values).await.start(&aws).await;
    let mut prometheus = Prometheus::start(&sandbox, &job, &pod);
    sandbox.class(&job, &job, class).await;

    // Twice, since a rate needs a series to grow after it was first scraped.
    for round in 1..=2 {
        aws.inject(create, Fault::throttle().times(1));
        aws.inject(create, Fault::error("UnauthorizedOperation", "not yet").times(1));
        let volume = sandbox.claim("data", &job, json!({})).await;
        sandbox.bound("data").await;
        sandbox.remove(Kind::CLAIM, "data").await;
        sandbox.gone(Kind::VOLUME, &volume).await;
        prometheus.answers(&format!("controller_persistentvolume_delete_total >= {round}")).await;
    }
    for query in dashboard_queries(&job, sandbox.name()).iter().chain(&selectors) {
        // Under a name of its own it has no resize or snapshot role, and so no such series.
        prometheus.answers(&query.replace(r#"=~"resize|snapshot""#, r#"="delete""#)).await;
    }

    let page = pod.metrics().await.0;
    let input = File::open(write(&sandbox, "page", &page)).unwrap();
    run(tool(Tools::PROMTOOL, "promtool").args(["check", "metrics"]).stdin(input));
    page
}

#[tokio::test]
async fn every_panel_and_alert_has_data_and_the_manual_has_every_metric() {
    let (ebs, fsx) = tokio::join!(
        watch("ebs", in_one_zone(), Action::CreateVolume),
        watch("fsx", lustre(), Action::CreateFileSystem),
    );
    assert_eq!(manual::documented_metrics(), manual::exported_metrics(&(ebs + &fsx)));
}
