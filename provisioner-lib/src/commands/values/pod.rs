//! The rest of the pod: its account, volumes and contexts, and a note for all that is left.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    draft::{Draft, NEEDLESS, UNKNOWN},
    stock::{Stock, is_replaced},
};

const SOCKETS: &str = "socket-dir";
/// What any container has, and ours has in its own way.
const CONTAINER_FIELDS: &[&str] = &[
    "image",
    "imagePullPolicy",
    "livenessProbe",
    "name",
    "ports",
    "readinessProbe",
    "resources",
    "securityContext",
    "startupProbe",
    "terminationMessagePath",
    "terminationMessagePolicy",
];

pub(super) fn carry(mut stock: Stock, draft: &mut Draft) {
    borrow_account(&stock, draft);
    carry_volumes(&mut stock, draft);
    carry_contexts(&mut stock, draft);
    draft.set("imagePullSecrets", stock.pod.image_pull_secrets.take());
    draft.set("dnsConfig", stock.pod.dns_config.take());

    let mut annotations = stock.metadata.annotations.unwrap_or_default();
    // These speak of the stock pod's containers, ports and roll-outs.
    let own = ["container.", "prometheus.io/", "kubectl.kubernetes.io/", "checksum/"];
    for (key, _) in annotations.extract_if(.., |key, _| own.iter().any(|it| key.starts_with(it))) {
        draft.omit(
            "NOT carried over, since it describes the stock pod",
            format!("annotation {key}"),
        );
    }
    draft.set("podAnnotations", annotations);

    draft.omit(
        "left out, since one container does the work of all (see resources)",
        "requests and limits",
    );
    let (sidecars, others): (Vec<_>, _) = stock.pod.containers.drain(..).partition(is_replaced);
    for container in sidecars.iter().chain([&stock.plugin]) {
        for (field, _) in fields(container).filter(|(it, _)| !CONTAINER_FIELDS.contains(&&**it)) {
            draft.omit(UNKNOWN, format!("{field} of {}", container.name));
        }
    }
    for container in others.into_iter().chain(stock.pod.init_containers.take().unwrap_or_default())
    {
        let advice = match container.name.as_str() {
            "volumemodifier" => "use VolumeAttributesClasses in place of its annotations",
            "metadata-labeler" => "if nodes depend on its labels, do not switch over",
            _ => "the chart runs no other container",
        };
        draft.note(format!("the container {} is NOT carried over: {advice}", container.name));
    }
    // What the API server fills in.
    let usual = json!({
        "dnsPolicy": "ClusterFirst",
        "hostNetwork": false,
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
    });
    for (field, value) in fields(&stock.pod) {
        if usual[&field] != value && !field.to_lowercase().contains("serviceaccount") {
            draft.omit(UNKNOWN, field);
        }
    }
}

fn borrow_account(stock: &Stock, draft: &mut Draft) {
    let name = stock.account();
    let mut account = json!({"create": false, "name": name});
    match stock.account_annotations.clone() {
        Ok(mut annotations) => {
            annotations.retain(|key, _| key.starts_with("eks.amazonaws.com/"));
            if annotations.is_empty() {
                draft.note(format!(
                    "{name} names no role, so credentials must come from Pod Identity, keys or the node's role by IMDSv2"
                ));
            } else {
                account["annotations"] = json!(annotations);
            }
        }
        Err(why) => {
            draft.note(format!("{name} is borrowed with its role, which is unknown: {why}"))
        }
    }
    draft.set("serviceAccount", account);
}

fn carry_volumes(stock: &mut Stock, draft: &mut Draft) {
    let mut mounts = stock.plugin.volume_mounts.take().unwrap_or_default();
    mounts.retain(|mount| mount.name != SOCKETS);
    for sidecar in &mut stock.pod.containers {
        sidecar.volume_mounts = None;
    }
    let all = stock.pod.volumes.take().into_iter().flatten();
    let (volumes, others): (Vec<_>, _) =
        all.partition(|volume| mounts.iter().any(|mount| mount.name == volume.name));
    for volume in others {
        let unused = "NOT carried over, since the driver does not mount it";
        let reason = if volume.name == SOCKETS { NEEDLESS } else { unused };
        draft.omit(reason, format!("volume {}", volume.name));
    }
    for mount in mounts.iter().filter(|mount| mount.mount_path.starts_with("/etc/pki")) {
        draft.note(format!(
            "our image does not look for certificates in {}; name the file in AWS_CA_BUNDLE",
            mount.mount_path
        ));
    }
    draft.set("extraVolumes", volumes);
    draft.set("extraVolumeMounts", mounts);
}

/// The user and groups may be what lets it read its volumes. Root and privileges would contradict
/// the chart's own fields.
fn carry_contexts(stock: &mut Stock, draft: &mut Draft) {
    let pods = json!(stock.pod.security_context.take());
    let plugins = json!(stock.plugin.security_context.take());
    for (key, context) in [("podSecurityContext", pods), ("securityContext", plugins)] {
        if context["runAsUser"] == 0 || context["privileged"] == true {
            draft
                .note(format!("{key} is NOT carried over: ours needs neither root nor privileges"));
        } else {
            draft.set(key, context);
        }
    }
}

/// Those that are set.
fn fields(object: &impl Serialize) -> impl Iterator<Item = (String, Value)> {
    let fields = json!(object).as_object().cloned().unwrap_or_default();
    fields.into_iter().filter(|(_, value)| *value != json!([]) && *value != json!({}))
}
