//! Where the pods run, and the labels that this goes by.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::{draft::Draft, stock::Stock};

pub(super) fn carry(driver: &str, stock: &mut Stock, draft: &mut Draft) {
    let mut labels = stock.metadata.labels.take().unwrap_or_default();
    let stocks = labels.clone();
    labels.retain(|key, _| !is_the_charts(key));
    let ours = [("app.kubernetes.io/name".to_owned(), format!("{driver}-provisioner"))];

    let pod = &mut stock.pod;
    let spread = pod.topology_spread_constraints.iter_mut().flatten();
    let mut selectors: Vec<_> = spread.map(|it| &mut it.label_selector).collect();
    if let Some(affinity) = &mut pod.affinity {
        let near = affinity.pod_affinity.iter_mut().map(|it| {
            let required = &mut it.required_during_scheduling_ignored_during_execution;
            (required, &mut it.preferred_during_scheduling_ignored_during_execution)
        });
        let apart = affinity.pod_anti_affinity.iter_mut().map(|it| {
            let required = &mut it.required_during_scheduling_ignored_during_execution;
            (required, &mut it.preferred_during_scheduling_ignored_during_execution)
        });
        for (required, preferred) in near.chain(apart) {
            let preferred = preferred.iter_mut().flatten().map(|it| &mut it.pod_affinity_term);
            let terms = required.iter_mut().flatten().chain(preferred);
            selectors.extend(terms.map(|term| &mut term.label_selector));
        }
    }
    // One that selects the stock pods by a label that ours lack is to select ours.
    for selector in selectors.into_iter().flatten() {
        let Ok(parsed) = Selector::try_from(selector.clone()) else { continue };
        if parsed.matches(&stocks) && !parsed.matches(&labels) {
            *selector =
                LabelSelector { match_labels: Some(ours.clone().into()), ..Default::default() };
            draft.omit("now selecting our pods, in place of the stock ones", parsed.to_string());
        }
    }

    draft.set("podLabels", labels);
    draft.set("replicaCount", stock.replicas.filter(|count| *count > 0));
    draft.set("affinity", pod.affinity.take());
    draft.set("topologySpreadConstraints", pod.topology_spread_constraints.take());
    draft.set("nodeSelector", pod.node_selector.take());
    draft.set("tolerations", pod.tolerations.take());
    draft.set("priorityClassName", pod.priority_class_name.take());
}

/// With these, our pods would be taken for the stock controller's.
fn is_the_charts(label: &str) -> bool {
    ["app", "helm.sh/chart"].contains(&label) || label.starts_with("app.kubernetes.io/")
}
