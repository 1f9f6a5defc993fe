//! The same claims through each controller, on a cluster and an account of its own.

use std::{collections::BTreeSet, time::Duration};

use aws_simulator::{Action, Config, Request, Snapshot, Volume};
use futures::future::join_all;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbed::{Kind, merged, text, until};

use crate::{
    cases::{Case, Cases, Change, Run, Source, neglected_parameters},
    fields::Fields,
    fixture::*,
};

const LEGACY_ZONE: &str = "topology.ebs.csi.aws.com/zone";
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const SOURCE_KEY: &str = "arn:aws:kms:us-east-1:111111111111:key/source";
const CHANGED: [&str; 3] =
    ["FileSystemResizeRequired", "VolumeResizeSuccessful", "VolumeModifySuccessful"];
const NOT_CHANGED: [&str; 2] = ["VolumeResizeFailed", "VolumeModifyFailed"];

#[tokio::test]
#[ignore = "needs PEERS_BIN"]
async fn ebs_differs_only_as_documented() {
    compare(Driver::Ebs).await;
}

#[tokio::test]
#[ignore = "needs PEERS_BIN"]
async fn fsx_differs_only_as_documented() {
    compare(Driver::Fsx).await;
}

async fn compare(driver: Driver) {
    let (mut cases, is_older) = (Cases::of(driver), driver.is_older());
    for run in &mut cases.runs {
        run.cases.retain(|_, case| !(is_older && case.newer_only));
    }
    let (mut faults, mut bound, mut count, mut unlike) = (String::new(), Vec::new(), 0, 0);
    for run in &cases.runs {
        let (stock, ours) =
            tokio::join!(try_on(driver, Side::Stock, run), try_on(driver, Side::Ours, run));
        for ((name, case), (stock, ours)) in run.cases.iter().zip(stock.iter().zip(&ours)) {
            let found = stock.differences(ours);
            let expected: BTreeSet<_> =
                case.differences(is_older).values().flatten().cloned().collect();
            for line in &found - &expected {
                faults += &format!("{name}: undocumented: {line}\n");
            }
            for line in &expected - &found {
                faults += &format!("{name}: does not occur: {line}\n");
            }
            let outcomes = [stock, ours].map(Fields::outcome);
            // Two refusals are alike too, and would hide a mistake in the case.
            if case.refused == outcomes.contains(&"bound") {
                faults += &format!(
                    "{name}: refused is {}, but the outcomes are {outcomes:?}\n",
                    case.refused
                );
            }
            bound.extend((outcomes == ["bound"; 2]).then_some(case));
            count += 1;
            unlike += usize::from(!found.is_empty());
        }
    }
    println!("{driver:?}: {count} claims, {} bound by both, {unlike} differ", bound.len());
    assert!(faults.is_empty(), "differences, as `field = stock -> ours`:\n{faults}");

    assert_eq!(neglected_parameters(driver, &bound), [""; 0], "too seldom in a bound claim");
}

/// One case on one side.
struct Trial<'a> {
    name: &'a str,
    case: &'a Case,
    pv: String,
    /// The ids of what was seeded for it, each with its placeholder.
    seeded: Vec<(String, &'static str)>,
}

async fn try_on(driver: Driver, side: Side, run: &Run) -> Vec<Fields> {
    // With nothing left to wait for, a Warning is a refusal and not a step on the way.
    let mut config = Config::scaled(1000.0);
    config.timing.describe_lag = Duration::ZERO;
    config.timing.volume_modifying = Duration::ZERO;
    let fixture = Fixture::new(driver, config).await;
    let mut trials = Vec::new();
    for (name, case) in &run.cases {
        trials.push(Trial::prepare(&fixture, name, case).await);
    }
    let flags: Vec<_> = run.flags.iter().map(String::as_str).collect();
    let _controller = fixture.start(side, &flags).await;

    let view = View::once(&fixture, &trials, Trial::is_provisioned).await;
    let bound: Vec<_> = trials.iter().filter(|trial| trial.is_bound(&view)).collect();
    join_all(bound.iter().map(|trial| trial.change(&fixture))).await;
    let view = View::once(&fixture, &trials, Trial::is_changed).await;

    for trial in &trials {
        fixture.cluster.delete(Kind::POD, trial.name).await;
        fixture.cluster.delete(Kind::CLAIM, trial.name).await;
    }
    View::once(&fixture, &trials, Trial::is_reclaimed).await;
    let (calls, storage) = (fixture.mutations(), fixture.storage());
    trials.iter().map(|trial| trial.fields(&view, &calls, &storage)).collect()
}

/// The cluster at about one moment.
struct View {
    events: Vec<Value>,
    claims: Vec<Value>,
    pvs: Vec<Value>,
    attachments: Vec<Value>,
    attaches: bool,
}

impl View {
    /// Waits until every trial meets a condition.
    async fn once<'a>(
        fixture: &Fixture,
        trials: &[Trial<'a>],
        condition: fn(&Trial<'a>, &Self) -> bool,
    ) -> Self {
        let mut waiting: Vec<_> = trials.iter().collect();
        // A wait for each in turn names the one that is stuck.
        while let Some(first) = waiting.first().map(|trial| trial.name) {
            until(&format!("the case {first}"), async || {
                let view = Self::now(fixture).await;
                waiting.retain(|trial| !condition(trial, &view));
                waiting.iter().all(|trial| trial.name != first)
            })
            .await;
        }
        Self::now(fixture).await
    }

    async fn now(fixture: &Fixture) -> Self {
        let of_claims = "fieldSelector=involvedObject.kind=PersistentVolumeClaim";
        Self {
            events: fixture.cluster.select(Kind::EVENT, of_claims).await,
            claims: fixture.cluster.list(Kind::CLAIM).await,
            pvs: fixture.cluster.list(Kind::VOLUME).await,
            attachments: fixture.cluster.list(Kind::ATTACHMENT).await,
            attaches: fixture.driver == Driver::Ebs,
        }
    }
}

impl<'a> Trial<'a> {
    async fn prepare(fixture: &Fixture, name: &'a str, case: &'a Case) -> Self {
        let (cluster, driver) = (&fixture.cluster, fixture.driver);
        let mut class = merged(driver.class(), json!({"parameters": case.parameters}));
        let mut spec = case.size.as_deref().map_or(json!({}), sized);
        let mut seeded = Vec::new();
        if let Some(labels) = &case.node {
            let late =
                json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": null});
            class = merged(class, late);
            let zone = labels.get(ZONE).map_or("us-east-1a", text);
            let usual = json!({ZONE: zone, LEGACY_ZONE: zone, "kubernetes.io/os": "linux"});
            let mut labels = merged(usual, json!(labels));
            let keys = labels.as_object().unwrap().keys().cloned().collect();
            let keys = case.registers.clone().unwrap_or(keys);
            let keys: Vec<_> = keys.iter().map(String::as_str).collect();
            labels["topology.kubernetes.io/region"] = "us-east-1".into();
            seeded.push((fixture.node(name, labels, &keys).await, "<instance>"));
        }
        cluster.class(name, &driver.name(), merged(class, json!(case.class))).await;
        if let Some(parameters) = &case.attributes {
            attributes_class(fixture, name, parameters).await;
            spec["volumeAttributesClassName"] = name.into();
        }
        if let Some(Change::Attributes(parameters)) = &case.then {
            attributes_class(fixture, &format!("{name}-next"), parameters).await;
        }
        if let Some(source) = case.source {
            let (id, reference) = seed(fixture, name, source).await;
            seeded.push((id, "<source>"));
            spec["dataSource"] = reference;
        }
        let pv = fixture.claim(name, name, merged(spec, json!(case.claim))).await;
        if case.node.is_some() {
            fixture.pod(name, name).await;
        }
        Self { name, case, pv, seeded }
    }

    async fn change(&self, fixture: &Fixture) {
        let spec = match &self.case.then {
            None => return,
            Some(Change::Size(size)) => sized(size),
            Some(Change::Attributes(_)) => {
                json!({"volumeAttributesClassName": format!("{}-next", self.name)})
            }
        };
        fixture.cluster.patch(Kind::CLAIM, self.name, json!({"spec": spec})).await;
    }

    fn has_event(&self, view: &View, reasons: &[&str]) -> bool {
        view.events.iter().any(|event| {
            // Kubernetes has failures of its own, as when it has yet to see a new class.
            let is_passing =
                event["source"]["component"] == "persistentvolume-controller" && !self.case.refused;
            event["involvedObject"]["name"] == self.name
                && !is_passing
                && reasons.contains(&text(&event["reason"]))
        })
    }

    fn is_bound(&self, view: &View) -> bool {
        named(&view.claims, self.name).is_some_and(|claim| claim["status"]["phase"] == "Bound")
    }

    fn is_provisioned(&self, view: &View) -> bool {
        let Some(pv) = named(&view.pvs, &self.pv) else {
            return self.has_event(view, &["ProvisioningFailed"]);
        };
        let awaits_attach = view.attaches
            && self.case.node.is_some()
            && attachment(&view.attachments, &self.pv).is_none();
        // Ours guards even a retained PV until its journal entry has gone.
        let is_guarded =
            is_retained(pv) && pv["metadata"]["finalizers"].to_string().contains(FINALIZER);
        self.is_bound(view) && !awaits_attach && !is_guarded
    }

    fn is_changed(&self, view: &View) -> bool {
        self.case.then.is_none()
            || !self.is_bound(view)
            || self.has_event(view, &CHANGED)
            || self.has_event(view, &NOT_CHANGED)
    }

    fn is_reclaimed(&self, view: &View) -> bool {
        named(&view.pvs, &self.pv)
            .is_none_or(|pv| is_retained(pv) && pv["status"]["phase"] == "Released")
    }

    fn fields(&self, view: &View, calls: &[Request], storage: &[Storage]) -> Fields {
        let mut fields = Fields::default();
        let storage: Vec<_> = storage.iter().filter(|it| it.pv == self.pv).collect();
        let is_ours = |call: &&Request| {
            call.params.mentions(&self.pv) || storage.iter().any(|it| call.params.mentions(&it.id))
        };
        // Of each action, the first: how often a side tries again is its own affair.
        let mut actions = BTreeSet::new();
        for call in calls.iter().filter(is_ours).filter(|call| actions.insert(call.action)) {
            fields.add(&format!("{:?}", call.action), &parameters(call));
        }
        let outcome = match (self.is_bound(view), storage.len()) {
            (true, 1) if self.has_event(view, &NOT_CHANGED) => "change refused".into(),
            (true, 1) => "bound".into(),
            (false, 0) if actions.is_empty() => "refused".into(),
            (false, 0) => "refused by AWS".into(),
            (bound, count) => format!("{count} made, {} bound", u8::from(bound)),
        };
        fields.add("outcome", &Value::String(outcome));
        if let Some(pv) = named(&view.pvs, &self.pv) {
            // Every PV of one side has these, which would drown the differences of single cases.
            let without_marks = json!({
                "metadata": {"annotations": {"provisioner-lib/place": null}},
                "spec": {"csi": {"volumeAttributes": {"isMultiAz": null}}},
            });
            fields.add("PV", &merged(pv.clone(), without_marks));
            fields.add("Claim", &named(&view.claims, self.name).unwrap()["status"]);
        }
        if let Some(attachment) = attachment(&view.attachments, &self.pv) {
            // Its name is a hash of the volume's id.
            fields.add(
                "Attachment",
                &merged(attachment.clone(), json!({"metadata": {"name": null}})),
            );
        }

        fields.mask(&hex::encode(Sha256::digest(&self.pv)), "<hash of pv>");
        fields.mask(&self.pv, "<pv>");
        self.seeded.iter().for_each(|(id, placeholder)| fields.mask(id, placeholder));
        for Storage { id, mount_name, .. } in storage {
            fields.mask(id, "<id>");
            fields.rewrite("mountname", |name| {
                if Some(name) == mount_name.as_deref() { "<mount name>" } else { name }.into()
            });
        }
        fields.rewrite("provisioner-lib/volume", |_| "<record>".into());
        fields.rewrite("csiProvisionerIdentity", |it| it.replace(|c: char| c.is_ascii_digit(), ""));
        fields
    }
}

fn is_retained(pv: &Value) -> bool {
    pv["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
}

/// With tags by key, since Go sends them in no fixed order.
pub fn parameters(call: &Request) -> Value {
    let is_tag = |name: &str| name.starts_with("Tag") && !name.ends_with("ResourceType");
    // Only a create's token is chosen; the SDKs make up the others.
    let is_random = |name| name == "ClientRequestToken" && call.action != Action::CreateFileSystem;
    // Ours states this default in every deletion, which would drown the differences of single cases.
    let ignored = ["Action", "DryRun", "Version", "LustreConfiguration.SkipFinalBackup"];
    let is_compared = |name| !is_tag(name) && !is_random(name) && !ignored.contains(&name);
    let mut parameters: Value = call.params.iter().filter(|(name, _)| is_compared(name)).collect();
    parameters["Tag"] = json!(call.params.tags());
    parameters
}

async fn attributes_class(fixture: &Fixture, name: &str, parameters: &Value) {
    let class = json!({"driverName": fixture.driver.name(), "parameters": parameters});
    fixture.cluster.create(Kind::ATTRIBUTES_CLASS, name, class).await;
}

/// Makes a source of 1 GiB for a claim, and returns its id and the claim's `dataSource`.
async fn seed(fixture: &Fixture, claim: &str, source: Source) -> (String, Value) {
    let (cluster, name) = (&fixture.cluster, format!("{claim}-source"));
    if source == Source::Snapshot {
        let id = fixture.aws.add_snapshot(Snapshot::default());
        cluster.snapshot(&name, &fixture.driver.name(), &id, "1Gi").await;
        let group = "snapshot.storage.k8s.io";
        return (id, json!({"apiGroup": group, "kind": "VolumeSnapshot", "name": name}));
    }
    let kms_key_arn = (source == Source::EncryptedVolume).then(|| SOURCE_KEY.into());
    let id = fixture.aws.add_volume(Volume { kms_key_arn, ..Volume::default() });
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": claim,
        "claimRef": {"namespace": cluster.name(), "name": name},
        "csi": {"driver": fixture.driver.name(), "volumeHandle": id},
    });
    cluster.create(Kind::VOLUME, &name, json!({"spec": spec})).await;
    cluster.claim(&name, claim, json!({"spec": {"volumeName": name}})).await;
    cluster.bound(&name).await;
    (id, json!({"kind": "PersistentVolumeClaim", "name": name}))
}
