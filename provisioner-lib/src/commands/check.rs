//! `check`: what each StorageClass would create.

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
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::json;

use super::{
    connect::connect,
    inspector::{Inspector, name},
    manifest::{self, Manifest},
    report::Report,
};
use crate::{
    Error, Options, ProvisionRequest,
    cluster::Severity,
    cluster::{ApiError, Cluster},
    provisioner::Offline,
    quantity,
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
                    manifests.push(("cluster".to_owned(), class.into()))
                })
                .await?;
            if replaces_driver {
                snapshot_warning(&cluster, options, name)
                    .await
                    .inspect(|warning| report.line(format!("warning: {warning}")));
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
            let title = format!("{origin}: StorageClass {}", manifest.name);
            let provisioner = manifest.provisioner.as_str();
            let is_ours = provisioner == name
                || replaces_driver && inspector.additional_names().contains(&provisioner);
            if !is_ours && is_slip(provisioner, name) {
                manifest
                    .mistakes
                    .push(format!("the provisioner is {provisioner:?}; did you mean {name:?}?"));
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
        let preview = class.map(|class| {
            let claim = self.sample_claim(&class)?;
            inspector.preview(&ProvisionRequest::hosted_offline(class, &claim, host.clone())?)
        });
        let facts = preview.transpose().unwrap_or_else(|error| {
            mistakes.push(error.to_string());
            None
        });
        if mistakes.is_empty() {
            let (size, (namespace, claim)) = (&self.size, &self.claim);
            report.line(format!("{title}: ok; a claim {namespace}/{claim} for {size} would get"));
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

/// Taking snapshots is a job of the driver's own controller, which we would be replacing.
async fn snapshot_warning(cluster: &Cluster, options: &Options, driver: &str) -> Option<String> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
        "snapshot.storage.k8s.io",
        "v1",
        "VolumeSnapshotClass",
    ));
    let api = Api::<DynamicObject>::all_with(cluster.client(), &kind);
    let doubt = match tokio::time::timeout(options.kube_api_timeout, api.list(&Default::default()))
        .await
    {
        Ok(Ok(classes)) => {
            let class =
                classes.into_iter().find(|class| class.data["driver"] == driver)?.metadata.name?;
            format!("this cluster takes snapshots (VolumeSnapshotClass {class})")
        }
        Ok(Err(error)) => {
            let error = Some(ApiError::new("list volumesnapshotclasses".into(), &error))
                .filter(|error| !error.is_not_found())?;
            format!("this cluster may take snapshots ({error})")
        }
        Err(_) => "this cluster may take snapshots (the API server did not answer)".into(),
    };
    Some(format!(
        "{doubt}, which only the stock controller can; keep it, and run beside it under another --provisioner-name"
    ))
}
