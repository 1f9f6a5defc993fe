//! Our own definitions of the snapshot resources. They have the real ones' fields, types and status
//! subresources, so that a write which a real cluster would refuse or prune fails here too.

use serde_json::{Value, json};

use crate::{Kind, Sandbox, merged, until};

const GROUP_KINDS: [Kind; 3] =
    [Kind::GROUP_SNAPSHOT, Kind::GROUP_SNAPSHOT_CLASS, Kind::GROUP_SNAPSHOT_CONTENT];

impl Sandbox {
    /// Installs VolumeSnapshot, its class and its content, unless the cluster has them.
    pub async fn define_snapshots(&self) {
        for kind in [Kind::SNAPSHOT, Kind::SNAPSHOT_CLASS, Kind::SNAPSHOT_CONTENT] {
            self.define(kind).await;
        }
    }

    /// Installs those, and the three group kinds in one version: `v1` or `v1beta2`. The tests on a
    /// shared control plane must agree on it.
    pub async fn define_group_snapshots(&self, version: &str) {
        self.define_snapshots().await;
        for kind in GROUP_KINDS {
            match version {
                "v1" => self.define(kind).await,
                "v1beta2" => self.define(kind.v1beta2()).await,
                _ => panic!("group snapshots have no version {version}"),
            }
        }
    }

    /// Installs one of the snapshot resources, unless the cluster has it, and waits until it is served.
    pub async fn define(&self, kind: Kind) {
        let (group, version) = kind.api_version.split_once('/').expect("an API group");
        let schema = schema(kind);
        let subresources = schema["properties"].get("status").map(|_| json!({"status": {}}));
        let definition = json!({
            "metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
            "spec": {
                "group": group,
                "names": {"kind": kind.name, "plural": kind.plural},
                "scope": if kind.is_namespaced { "Namespaced" } else { "Cluster" },
                "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}, "subresources": subresources}],
            },
        });
        let name = format!("{}.{group}", kind.plural);
        match self.try_create(Kind::DEFINITION, &name, definition).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            created => drop(created.expect("a valid definition")),
        }
        until(&format!("{name} in {version}"), async || self.serves(kind).await).await;
    }

    /// A group kind in the version that the cluster serves.
    pub async fn served(&self, kind: Kind) -> Kind {
        if self.serves(kind).await { kind } else { kind.v1beta2() }
    }

    async fn serves(&self, kind: Kind) -> bool {
        let path = format!("{}?limit=1", kind.path(self.name()));
        self.send(http::Method::GET, path, None).await.is_ok()
    }
}

fn schema(kind: Kind) -> Value {
    let string = json!({"type": "string"});
    let strings = json!({"type": "array", "items": string});
    let map = json!({"type": "object", "additionalProperties": string});
    let boolean = json!({"type": "boolean"});
    let integer = json!({"type": "integer", "format": "int64", "minimum": 0});
    let time = json!({"type": "string", "format": "date-time"});
    let policy = json!({"type": "string", "enum": ["Delete", "Retain"]});
    let error = object(json!({"message": string, "time": time}), &[]);
    let reference = object(
        json!({"apiVersion": string, "kind": string, "namespace": string, "name": string, "uid": string, "resourceVersion": string}),
        &["namespace", "name"],
    );
    let resource = |spec, status| object(json!({"spec": spec, "status": status}), &["spec"]);
    let class = |parameters: Value| {
        let fields = json!({"driver": string, "deletionPolicy": policy, "parameters": parameters});
        object(fields, &["driver", "deletionPolicy"])
    };
    match kind.name {
        "VolumeSnapshotClass" => class(map),
        "VolumeGroupSnapshotClass" => class(immutable(map)),
        "VolumeSnapshot" => {
            let source = one_of(
                json!({"persistentVolumeClaimName": string, "volumeSnapshotContentName": string}),
            );
            let spec = json!({"source": source, "volumeSnapshotClassName": string});
            let status = json!({
                "boundVolumeSnapshotContentName": string,
                "volumeGroupSnapshotName": string,
                "creationTime": time,
                "restoreSize": {"x-kubernetes-int-or-string": true},
                "readyToUse": boolean,
                "error": error,
            });
            resource(object(spec, &["source"]), object(status, &[]))
        }
        "VolumeSnapshotContent" => {
            let spec = json!({
                "driver": string,
                "deletionPolicy": policy,
                "source": one_of(json!({"volumeHandle": string, "snapshotHandle": string})),
                "sourceVolumeMode": immutable(string.clone()),
                "volumeSnapshotClassName": string,
                "volumeSnapshotRef": reference,
            });
            let status = json!({
                "snapshotHandle": string,
                "volumeGroupSnapshotHandle": string,
                "creationTime": integer,
                "restoreSize": integer,
                "readyToUse": boolean,
                "error": error,
            });
            let required = ["driver", "deletionPolicy", "source", "volumeSnapshotRef"];
            resource(object(spec, &required), object(status, &[]))
        }
        "VolumeGroupSnapshot" => {
            let selector = object(json!({"matchLabels": map}), &[]);
            let source =
                one_of(json!({"selector": selector, "volumeGroupSnapshotContentName": string}));
            let spec = json!({"source": source, "volumeGroupSnapshotClassName": string});
            let status = json!({"boundVolumeGroupSnapshotContentName": string, "creationTime": time, "readyToUse": boolean, "error": error});
            resource(object(spec, &["source"]), object(status, &[]))
        }
        "VolumeGroupSnapshotContent" => {
            let handles = object(
                json!({"volumeGroupSnapshotHandle": string, "volumeSnapshotHandles": strings}),
                &["volumeGroupSnapshotHandle", "volumeSnapshotHandles"],
            );
            let spec = json!({
                "driver": immutable(string.clone()),
                "deletionPolicy": policy,
                "source": one_of(json!({"volumeHandles": strings, "groupSnapshotHandles": handles})),
                "volumeGroupSnapshotClassName": immutable(string.clone()),
                "volumeGroupSnapshotRef": reference,
            });
            let member = json!({"volumeHandle": string, "snapshotHandle": string, "creationTime": integer, "restoreSize": integer, "readyToUse": boolean});
            let status = json!({
                "volumeGroupSnapshotHandle": immutable(string),
                "volumeSnapshotInfoList": {"type": "array", "items": object(member, &[])},
                "creationTime": time,
                "readyToUse": boolean,
                "error": error,
            });
            let required = ["driver", "deletionPolicy", "source", "volumeGroupSnapshotRef"];
            resource(object(spec, &required), object(status, &[]))
        }
        other => panic!("{other} is not a snapshot resource"),
    }
}

fn object(fields: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": fields, "required": required})
}

fn immutable(schema: Value) -> Value {
    let rule = json!({"rule": "self == oldSelf", "message": "is immutable"});
    merged(schema, json!({"x-kubernetes-validations": [rule]}))
}

/// A source: exactly one of these fields, for good.
fn one_of(fields: Value) -> Value {
    immutable(merged(object(fields, &[]), json!({"minProperties": 1, "maxProperties": 1})))
}
