//! `check`: what each class would create.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use k8s_openapi::{
    api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass},
    apimachinery::pkg::api::resource::Quantity,
};
use serde_json::json;

use super::{
    connect::connect,
    documents,
    inspector::{Inspector, name, serves},
    manifest::{self, AnyClass, Manifest},
    probe,
    report::Report,
};
use crate::{
    AttributesClass, Error, Options, ProvisionRequest, SnapshotRequest,
    cluster::{
        ApiError, Cluster, Severity,
        kinds::{Attributes, BetaAttributes, ClassObject},
        unless_gone,
    },
    provisioner::{Offline, SnapshotClass, SnapshotNames},
    quantity,
    roles::snapshot::Kind,
};

/// The arguments of `check`.
#[derive(clap::Args, Clone, Debug)]
pub struct Check {
    /// YAML or JSON files; standard input for - or if there are none
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Check the cluster's classes
    #[arg(long, conflicts_with = "files")]
    cluster: bool,
    /// Also try the account and what the classes need of it, creating nothing; with no FILE or --cluster, only the account
    #[arg(long, visible_alias = "backend")]
    aws: bool,
    /// Size of the claim to try each class with
    #[arg(long, value_name = "QUANTITY", default_value = "100Gi", value_parser = parse_size)]
    size: String,
    /// Name of that claim, which templates may use
    #[arg(long, value_name = "NAMESPACE/NAME", default_value = "default/data-app-0", value_parser = parse_claim)]
    claim: (String, String),
}

fn parse_size(text: &str) -> Result<String, quantity::InvalidQuantity> {
    quantity::to_bytes(&Quantity(text.into())).map(|_| text.into())
}

fn parse_claim(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('/')
        .map(|(namespace, name)| (namespace.into(), name.into()))
        .ok_or("expected NAMESPACE/NAME")
}

impl Check {
    pub(super) async fn run(
        &self,
        options: &Options,
        inspector: &impl Inspector,
    ) -> Result<Report, Error> {
        let mut report = Report::default();
        let has_classes = self.cluster || !self.files.is_empty() || !self.aws;
        let manifests = match has_classes {
            _ if self.cluster => of_cluster(options, inspector, &mut report).await?,
            true => self.of_files(&mut report),
            false => Vec::new(),
        };
        let name = name(options, inspector);
        let (mut checked, mut requests) = (0, Vec::new());
        for (origin, mut manifest) in manifests {
            let title = format!("{origin}: {} {}", manifest.kind, manifest.name);
            let provisioner = manifest.provisioner.as_str();
            // The PVs are the driver's even when the provisioner runs under another name.
            let name = if manifest.is_for_attributes() { inspector.default_name() } else { name };
            let is_ours = provisioner == name
                || manifest.is_for_storage() && serves(options, inspector, provisioner);
            if !is_ours && is_slip(provisioner, name) {
                let field = manifest.owner;
                manifest
                    .mistakes
                    .push(format!("the {field} is {provisioner:?}; did you mean {name:?}?"));
            } else if !is_ours && !provisioner.is_empty() {
                report.say(format!("{title}: skipped, as it is for {provisioner}"));
                continue;
            }
            checked += 1;
            let request = self.judge(&title, manifest, inspector, &mut report);
            requests.extend(request.filter(|_| self.aws).map(|request| (title, request)));
        }
        if !has_classes {
            report.line("note: no class is checked; name files, - or --cluster for that");
        } else if checked == 0 && report.errors.is_empty() {
            report.say(format!(
                "error: no StorageClass is for {name}; --provisioner-name gives another name"
            ));
            report.found_fault = true;
        }
        if self.aws {
            probe::run(options, inspector, requests, &mut report).await;
        }
        Ok(report)
    }

    /// Each with where it came from.
    fn of_files(&self, report: &mut Report) -> Vec<(String, Manifest)> {
        let mut manifests = Vec::new();
        let standard_input = [PathBuf::from("-")];
        for path in if self.files.is_empty() { &standard_input[..] } else { &self.files } {
            let origin = if path == Path::new("-") {
                "standard input".into()
            } else {
                path.display().to_string()
            };
            match documents::read(path).map(manifest::find) {
                Ok(found) => manifests.extend(found.into_iter().map(|it| (origin.clone(), it))),
                Err(problem) => report.errors.push(format!("{origin}: {problem}")),
            }
        }
        manifests
    }

    /// Returns the request that a sound StorageClass was tried with.
    fn judge(
        &self,
        title: &str,
        Manifest { mut mistakes, class, .. }: Manifest,
        inspector: &impl Inspector,
        report: &mut Report,
    ) -> Option<ProvisionRequest> {
        let host = Arc::<Offline>::default();
        let (size, (namespace, claim)) = (&self.size, &self.claim);
        let mut tried = None;
        let (sample, preview) = match class {
            None => (String::new(), Some(Ok(Vec::new()))),
            Some(AnyClass::Storage(class)) => {
                let preview = self.sample_claim(&class).and_then(|claim| {
                    let request = ProvisionRequest::hosted_offline(*class, &claim, host.clone())?;
                    inspector.preview(tried.insert(request))
                });
                (format!("a claim {namespace}/{claim} for {size}"), Some(preview))
            }
            Some(AnyClass::Attributes(class)) => {
                ("a volume".into(), inspector.preview_attributes(&class))
            }
            Some(AnyClass::Snapshot(class)) => {
                let request = SnapshotRequest::sample(&class, host.clone());
                let (content, namespace, name) =
                    (request.content_name(), request.namespace(), request.object_name());
                let checked = class.check(SnapshotNames { content, namespace, name });
                let preview = inspector.preview_snapshot(&request).map(|it| checked.and(it));
                (format!("a snapshot {namespace}/{name}"), preview)
            }
        };
        let Some(preview) = preview else {
            report.say(format!("{title}: skipped"));
            report.line("  warning: this provisioner takes no such classes");
            return None;
        };
        let facts = preview.map_err(|error| mistakes.push(error.to_string()));
        if mistakes.is_empty() {
            report.say(format!("{title}: ok; {sample} would get"));
            facts.into_iter().flatten().for_each(|fact| report.say(format!("  {fact}")));
        } else {
            report.say(format!("{title}: would not work"));
            mistakes.iter().for_each(|mistake| report.say(format!("  error: {mistake}")));
            report.found_fault = true;
        }
        for (severity, message) in host.events() {
            let label = if severity == Severity::Warning { "warning" } else { "note" };
            report.say(format!("  {label}: {message}"));
        }
        tried.filter(|_| mistakes.is_empty())
    }

    /// It has each annotation that the class's templates ask for.
    fn sample_claim(&self, class: &StorageClass) -> Result<PersistentVolumeClaim, Error> {
        let values = class.parameters.iter().flat_map(BTreeMap::values);
        let keys = values
            .flat_map(|value| value.split("pvc.annotations['").skip(1))
            .filter_map(|rest| rest.split('\'').next());
        let annotations: BTreeMap<_, _> = keys.map(|key| (key, "sample")).collect();
        let (namespace, name) = &self.claim;
        Ok(serde_json::from_value(json!({
            "metadata": {"namespace": namespace, "name": name, "uid": "00000000-0000-0000-0000-000000000000", "annotations": annotations},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": self.size}}},
        }))?)
    }
}

/// Whether a name is ours mistyped. Its first part must match, since `efs` is no slip for `ebs`.
fn is_slip(given: &str, ours: &str) -> bool {
    let given = given.trim().to_lowercase();
    let is_same_family = given.split(['.', '/']).next() == ours.split(['.', '/']).next();
    is_same_family && strsim::damerau_levenshtein(&given, ours) <= 1
}

/// A kind that the backend does not take is left out, since its role may not list it.
async fn of_cluster(
    options: &Options,
    inspector: &impl Inspector,
    report: &mut Report,
) -> Result<Vec<(String, Manifest)>, Error> {
    let (cluster, _) = connect(options).await?;
    let mut manifests = Vec::new();
    cluster.list(None, None, |class| manifests.push(Manifest::of_storage(class))).await?;
    let mut add = |kind, listed| match listed {
        Ok(classes) => manifests.extend::<Vec<_>>(classes),
        Err::<_, ApiError>(error) => {
            report.say(format!("warning: {kind} classes are left out: {error}"))
        }
    };
    if inspector.preview_attributes(&AttributesClass::default()).is_some() {
        add("attribute", attribute_classes(&cluster).await);
    }
    let plain = SnapshotClass::new(false, String::new(), BTreeMap::new());
    if inspector
        .preview_snapshot(&SnapshotRequest::sample(&plain, Arc::<Offline>::default()))
        .is_some()
    {
        add("snapshot", snapshot_classes(&cluster).await);
    }
    Ok(manifests.into_iter().map(|it| ("cluster".into(), it)).collect())
}

/// In the first version that the cluster serves.
async fn attribute_classes(cluster: &Cluster) -> Result<Vec<Manifest>, ApiError> {
    fn manifest<K: k8s_openapi::Resource>(class: ClassObject<K>) -> Manifest {
        let name = class.metadata.name.unwrap_or_default();
        Manifest::of_attributes(
            class.driver,
            AttributesClass { name, parameters: class.parameters },
        )
    }
    let mut classes = Vec::new();
    let listed = cluster.list(None, None, |it| classes.push(manifest::<Attributes>(it))).await;
    if unless_gone(listed)?.is_none() {
        let listed = cluster.list(None, None, |it| classes.push(manifest::<BetaAttributes>(it)));
        unless_gone(listed.await)?;
    }
    Ok(classes)
}

/// Those of groups come in the first version that the cluster serves.
async fn snapshot_classes(cluster: &Cluster) -> Result<Vec<Manifest>, ApiError> {
    let mut classes = Vec::new();
    for kind in [Kind::Single].into_iter().chain(Kind::GROUPS) {
        let listed = kind
            .list_classes(cluster, |name, class| classes.push(Manifest::of_snapshot(name, class)));
        if unless_gone(listed.await)?.is_some() && kind.is_group() {
            break;
        }
    }
    Ok(classes)
}
