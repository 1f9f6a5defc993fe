//! `check`: what each class would create.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Read},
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
    inspector::{Inspector, name},
    manifest::{self, AnyClass, Manifest},
    report::Report,
};
use crate::{
    Error, Options, ProvisionRequest, SnapshotRequest,
    cluster::{ApiError, Cluster, Severity, unless_gone},
    provisioner::{Offline, SnapshotNames},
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
        let name = name(options, inspector);
        let replaces_driver = name == inspector.default_name();
        let mut manifests = Vec::new();
        if self.cluster {
            let (cluster, _) = connect(options).await?;
            cluster
                .list(None, None, |class: StorageClass| {
                    manifests.push(("cluster".to_owned(), Manifest::of_storage(class)))
                })
                .await?;
            match snapshot_classes(&cluster).await {
                Ok(classes) => {
                    manifests.extend(classes.into_iter().map(|it| ("cluster".into(), it)))
                }
                Err(error) => {
                    report.line(format!("warning: snapshot classes are left out: {error}"))
                }
            }
        } else {
            let standard_input = [PathBuf::from("-")];
            for path in if self.files.is_empty() { &standard_input[..] } else { &self.files } {
                let origin = if path == Path::new("-") {
                    "standard input".into()
                } else {
                    path.display().to_string()
                };
                match read(path)
                    .map_err(|error| error.to_string().into())
                    .and_then(|bytes| manifest::read(&bytes))
                {
                    Ok(found) => manifests
                        .extend(found.into_iter().map(|manifest| (origin.clone(), manifest))),
                    Err(problem) => report.errors.push(format!("{origin}: {problem}")),
                }
            }
        }

        let mut checked = 0;
        for (origin, mut manifest) in manifests {
            let title = format!("{origin}: {} {}", manifest.kind, manifest.name);
            let provisioner = manifest.provisioner.as_str();
            let is_ours = provisioner == name
                || replaces_driver
                    && !manifest.is_for_snapshots()
                    && inspector.additional_names().contains(&provisioner);
            if !is_ours && is_slip(provisioner, name) {
                let field = if manifest.is_for_snapshots() { "driver" } else { "provisioner" };
                manifest
                    .mistakes
                    .push(format!("the {field} is {provisioner:?}; did you mean {name:?}?"));
            } else if !is_ours && !provisioner.is_empty() {
                report.line(format!("{title}: skipped, as it is for {provisioner}"));
                continue;
            }
            checked += 1;
            self.judge(&title, manifest, inspector, &mut report);
        }
        if checked == 0 && report.errors.is_empty() {
            report.line(format!(
                "error: no StorageClass is for {name}; --provisioner-name gives another name"
            ));
            report.found_fault = true;
        }
        Ok(report)
    }

    fn judge(
        &self,
        title: &str,
        Manifest { mut mistakes, class, .. }: Manifest,
        inspector: &impl Inspector,
        report: &mut Report,
    ) {
        let host = Arc::<Offline>::default();
        let (size, (namespace, claim)) = (&self.size, &self.claim);
        let (sample, preview) = match class {
            None => (String::new(), None),
            Some(AnyClass::Storage(class)) => {
                let preview = self.sample_claim(&class).and_then(|claim| {
                    inspector.preview(&ProvisionRequest::hosted_offline(
                        *class,
                        &claim,
                        host.clone(),
                    )?)
                });
                (format!("a claim {namespace}/{claim} for {size}"), Some(preview))
            }
            Some(AnyClass::Snapshot(class)) => {
                let request = SnapshotRequest::sample(&class, host.clone());
                let Some(preview) = inspector.preview_snapshot(&request) else {
                    return report.line(format!(
                        "{title}: skipped\n  warning: this provisioner takes no such snapshots"
                    ));
                };
                let (content, namespace, name) =
                    (request.content_name(), request.namespace(), request.object_name());
                let checked = class.check(SnapshotNames { content, namespace, name });
                (format!("a snapshot {namespace}/{name}"), Some(checked.and(preview)))
            }
        };
        let facts = preview.transpose().unwrap_or_else(|error| {
            mistakes.push(error.to_string());
            None
        });
        if mistakes.is_empty() {
            report.line(format!("{title}: ok; {sample} would get"));
            facts.into_iter().flatten().for_each(|fact| report.line(format!("  {fact}")));
        } else {
            report.line(format!("{title}: would not work"));
            mistakes.iter().for_each(|mistake| report.line(format!("  error: {mistake}")));
            report.found_fault = true;
        }
        for (severity, message) in host.events() {
            report.line(format!(
                "  {}: {message}",
                if severity == Severity::Warning { "warning" } else { "note" }
            ));
        }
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

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path != Path::new("-") {
        return std::fs::read(path);
    }
    if io::stdin().is_terminal() {
        return Err(io::Error::other(
            "it is a terminal; name files, pipe them in, or give --cluster",
        ));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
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
