//! `check --aws`: what the backend's accounts say to a trial.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::timeout;

use super::{connect::connect, inspector::Inspector, report::Report, secrets::SecretName};
use crate::{Class, Error, Options, ProvisionRequest, Secret, finding::Finding};

/// A throttled call is otherwise repeated without end.
const PATIENCE: Duration = Duration::from_mins(2);

/// Tries the process's own account, and then each titled request in the account that it leads to.
pub(super) async fn run(
    options: &Options,
    inspector: &impl Inspector,
    requests: Vec<(String, ProvisionRequest)>,
    report: &mut Report,
) {
    print("the provisioner's own account", inspector.probe_account(None), report).await;
    let mut tried = BTreeSet::new();
    for (title, mut request) in requests {
        if let Some(name) = SecretName::of_request(&request.intent) {
            match read(options, &name, request.class()).await {
                Ok(secret) => request.secret = Some(secret),
                Err(finding) => {
                    print(
                        &format!("{title}, not tried in its account"),
                        async { Ok(vec![finding]) },
                        report,
                    )
                    .await;
                    continue;
                }
            }
            if tried.insert(name.clone()) {
                let title = format!("the account of the secret {name}");
                print(&title, inspector.probe_account(request.secret()), report).await;
            }
        }
        print(&format!("{title}, in its account"), inspector.probe_class(&request), report).await;
    }
}

async fn read(options: &Options, name: &SecretName, class: &Class) -> Result<Secret, Finding> {
    let unreachable = |error| Finding::Doubt(format!("cannot read the secret {name}: {error}"));
    let (cluster, _) = connect(options).await.map_err(unreachable)?;
    // The sample claim need not have a secret.
    let judge = if class.has_secret_by_claim() { Finding::Doubt } else { Finding::Fault };
    name.read(&cluster).await.map_err(|error| judge(error.to_string()))
}

async fn print(
    title: &str,
    probe: impl Future<Output = Result<Vec<Finding>, Error>>,
    report: &mut Report,
) {
    let findings = match timeout(PATIENCE, probe).await {
        Ok(Ok(findings)) => findings,
        Ok(Err(error)) => vec![Finding::Fault(error.to_string())],
        Err(_) => vec![Finding::Fault(format!("no answer, or only throttles, for {PATIENCE:?}"))],
    };
    let has_fault = findings.iter().any(|it| matches!(it, Finding::Fault(_)));
    let verdict = match findings.iter().all(|it| matches!(it, Finding::Sound(_))) {
        _ if has_fault => "would not work",
        true => "ok",
        false => "no fault found, but see the warnings",
    };
    report.found_fault |= has_fault;
    report.say(format!("{title}: {verdict}"));
    for finding in findings {
        report.say(match finding {
            Finding::Sound(fact) => format!("  {fact}"),
            Finding::Doubt(doubt) => format!("  warning: {doubt}"),
            Finding::Fault(fault) => format!("  error: {fault}"),
        });
    }
}
