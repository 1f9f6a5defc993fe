//! The classes among a file's documents, judged as the API server would.

use std::collections::BTreeMap;

use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;

use crate::{
    AttributesClass,
    provisioner::SnapshotClass,
    text::{hint, is_dns_subdomain},
};

/// What the API server asks of one kind of class.
struct Schema {
    kind: &'static str,
    /// The preferred one first.
    versions: &'static [&'static str],
    /// The field that says whose it is.
    owner: &'static str,
    /// Each with its values, and whether it is required.
    choices: &'static [(&'static str, &'static [&'static str], bool)],
    other_fields: &'static [&'static str],
}

const POLICIES: &[&str] = &["Delete", "Retain"];
const STORAGE: Schema = Schema {
    kind: "StorageClass",
    versions: &["storage.k8s.io/v1"],
    owner: "provisioner",
    choices: &[
        ("reclaimPolicy", POLICIES, false),
        ("volumeBindingMode", &["Immediate", "WaitForFirstConsumer"], false),
    ],
    other_fields: &["allowVolumeExpansion", "allowedTopologies", "mountOptions"],
};
const ATTRIBUTES: Schema = Schema {
    kind: "VolumeAttributesClass",
    versions: &["storage.k8s.io/v1", "storage.k8s.io/v1beta1"],
    owner: "driverName",
    choices: &[],
    other_fields: &[],
};
const SNAPSHOT: Schema = Schema {
    kind: "VolumeSnapshotClass",
    versions: &["snapshot.storage.k8s.io/v1"],
    owner: "driver",
    choices: &[("deletionPolicy", POLICIES, true)],
    other_fields: &[],
};
const GROUP: Schema = Schema {
    kind: "VolumeGroupSnapshotClass",
    versions: &["groupsnapshot.storage.k8s.io/v1", "groupsnapshot.storage.k8s.io/v1beta2"],
    ..SNAPSHOT
};

pub(crate) struct Manifest {
    pub kind: &'static str,
    /// The field that holds the `provisioner`.
    pub owner: &'static str,
    pub name: String,
    pub provisioner: String,
    /// Why the API server would refuse it.
    pub mistakes: Vec<String>,
    /// With those mistakes mended or left out, so that further ones can be found in the same run.
    pub class: Option<AnyClass>,
}

pub(crate) enum AnyClass {
    Storage(Box<StorageClass>),
    Attributes(AttributesClass),
    Snapshot(Box<SnapshotClass>),
}

impl Manifest {
    pub(crate) fn of_storage(class: StorageClass) -> Self {
        let (name, provisioner) =
            (class.metadata.name.clone().unwrap_or_default(), class.provisioner.clone());
        Self::accepted(&STORAGE, name, provisioner, AnyClass::Storage(class.into()))
    }

    pub(crate) fn of_attributes(driver: String, class: AttributesClass) -> Self {
        Self::accepted(&ATTRIBUTES, class.name.clone(), driver, AnyClass::Attributes(class))
    }

    pub(crate) fn of_snapshot(name: String, class: SnapshotClass) -> Self {
        let schema = if class.is_group { &GROUP } else { &SNAPSHOT };
        Self::accepted(schema, name, class.driver().into(), AnyClass::Snapshot(class.into()))
    }

    fn accepted(schema: &Schema, name: String, provisioner: String, class: AnyClass) -> Self {
        let Schema { kind, owner, .. } = *schema;
        Self { kind, owner, name, provisioner, mistakes: Vec::new(), class: Some(class) }
    }

    pub(crate) fn is_for_storage(&self) -> bool {
        self.kind == STORAGE.kind
    }

    pub(crate) fn is_for_attributes(&self) -> bool {
        self.kind == ATTRIBUTES.kind
    }
}

pub(crate) fn find(documents: Vec<Value>) -> Vec<Manifest> {
    let mut manifests = Vec::new();
    documents.into_iter().for_each(|document| collect(document, "", &mut manifests));
    manifests
}

/// The items of a typed list, such as a StorageClassList, have no kind of their own.
fn collect(mut document: Value, implied_kind: &str, manifests: &mut Vec<Manifest>) {
    let kind = document["kind"].as_str().unwrap_or(implied_kind).to_owned();
    if let (Some(item_kind), Some(Value::Array(items))) =
        (kind.strip_suffix("List"), document.get_mut("items"))
    {
        items.drain(..).for_each(|item| collect(item, item_kind, manifests));
    } else if let Some(schema) = meant_schema(&kind, &document) {
        if kind == implied_kind && kind == schema.kind {
            (document["kind"], document["apiVersion"]) = (kind.into(), schema.versions[0].into());
        }
        manifests.push(judge(document, schema));
    }
}

/// No other kinds have these fields at their top, so a mistyped kind is not passed over in silence.
fn meant_schema(kind: &str, document: &Value) -> Option<&'static Schema> {
    let is_unsure = kind.is_empty() && document["apiVersion"].is_null();
    let has = |field: &str| document[field].is_string() && !is_unsure;
    let resembles = |word| kind.to_lowercase().contains(word);
    let named = [&STORAGE, &ATTRIBUTES, &SNAPSHOT, &GROUP].into_iter().find(|it| it.kind == kind);
    if named.is_some() && document.is_object() {
        named
    } else if has("provisioner") {
        Some(&STORAGE)
    } else if has("driverName") && resembles("attr") {
        Some(&ATTRIBUTES)
    } else if has("driver") && has("deletionPolicy") {
        Some(if resembles("group") { &GROUP } else { &SNAPSHOT })
    } else {
        None
    }
}

fn judge(mut class: Value, schema: &Schema) -> Manifest {
    let Schema { kind, owner, .. } = *schema;
    let mut mistakes = Vec::new();
    for path in ["/parameters", "/metadata/annotations", "/metadata/labels"] {
        let entries = class.pointer_mut(path).and_then(Value::as_object_mut).into_iter().flatten();
        for (key, value) in entries {
            mistakes.extend(
                make_text(value)
                    .map(|problem| format!("{}.{key} {problem}", path[1..].replace('/', "."))),
            );
        }
    }
    let kinds = [kind];
    let mut choices = vec![("apiVersion", schema.versions, true), ("kind", &kinds, true)];
    choices.extend(schema.choices);
    let mut fields = vec!["metadata", "parameters", owner];
    fields.extend(choices.iter().map(|(field, ..)| field).chain(schema.other_fields));
    fields.sort_unstable();
    for (field, allowed, is_required) in choices {
        let value = &class[field];
        if !allowed.iter().any(|allowed| value == allowed) && (is_required || !value.is_null()) {
            mistakes.push(format!("{field} is {value}, and must be {}", allowed.join(" or ")));
            class[field] = allowed[0].into();
        }
    }
    for field in class
        .as_object()
        .into_iter()
        .flat_map(|class| class.keys())
        .filter(|field| !fields.contains(&field.as_str()))
    {
        mistakes.push(format!("a {kind} has no field {field:?}; {}", hint(field, &fields)));
    }
    let [name, provisioner] = [&class["metadata"]["name"], &class[owner]]
        .map(|text| text.as_str().unwrap_or_default().to_owned());
    if !is_dns_subdomain(&name) {
        mistakes.push(format!(
            "metadata.name {name:?} must be lower-case letters, digits, dashes and dots"
        ));
    }
    if provisioner.is_empty() {
        mistakes.push(format!("{owner} is missing"));
    }
    let class = if kind == STORAGE.kind {
        serde_json::from_value(class).map(AnyClass::Storage)
    } else {
        serde_json::from_value::<Option<_>>(class["parameters"].take()).map(|parameters| {
            let parameters: BTreeMap<_, _> = parameters.unwrap_or_default();
            if kind != ATTRIBUTES.kind {
                let class = SnapshotClass::new(kind == GROUP.kind, provisioner.clone(), parameters);
                return AnyClass::Snapshot(class.into());
            }
            if parameters.is_empty() {
                mistakes.push(format!("a {kind} needs at least one parameter"));
            }
            AnyClass::Attributes(AttributesClass { name: name.clone(), parameters })
        })
    };
    let class = class.map_err(|error| mistakes.push(error.to_string())).ok();
    Manifest { kind, owner, name, provisioner, mistakes, class }
}

/// Turns a value into the text that was probably meant, and says what was wrong with it.
fn make_text(value: &mut Value) -> Option<String> {
    let problem = match value {
        Value::String(_) => return None,
        Value::Null => None,
        Value::Bool(_) => {
            Some("is an unquoted boolean, which the API server refuses; put it in quotes")
        }
        Value::Number(_) => {
            Some("is an unquoted number, which the API server refuses; put it in quotes")
        }
        Value::Array(_) | Value::Object(_) => {
            Some("is a list or a map, which the API server refuses; write it as text in quotes")
        }
    };
    *value =
        if value.is_boolean() || value.is_number() { value.to_string() } else { String::new() }
            .into();
    problem.map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLASS: &str = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata:\n  name: fast\nprovisioner: disk\n";

    fn read(bytes: &[u8]) -> Vec<Manifest> {
        find(super::super::documents::parse(bytes).unwrap())
    }

    fn names(bytes: impl AsRef<[u8]>) -> Vec<String> {
        let manifests = read(bytes.as_ref());
        assert!(manifests.iter().all(|manifest| manifest.mistakes.is_empty()));
        manifests.into_iter().map(|manifest| manifest.name).collect()
    }

    fn mistakes(more: &str) -> String {
        read(format!("{CLASS}{more}").as_bytes())[0].mistakes.join("\n")
    }

    #[test]
    fn a_class_is_found_however_it_was_saved() {
        let indented = CLASS.replace('\n', "\n  ");
        let json = r#"{"kind": "StorageClassList", "items": [{"metadata": {"name": "fast"}, "provisioner": "disk"}]}"#;
        for text in [
            format!("\u{feff}{}", CLASS.replace('\n', "\r\n")),
            format!(
                "---\n# nothing\n---\nkind: Pod\nspec: {{on: 1}}\n---\njust text\n---\n- 1\n---\n\u{feff}{CLASS}...\n"
            ),
            format!("apiVersion: v1\nkind: List\nitems:\n- kind: Secret\n- {indented}"),
            format!("{{\"kind\": \"Pod\"}}\n{json}"),
        ] {
            assert_eq!(names(&text), ["fast"], "{text}");
        }
        let utf16: Vec<u8> =
            format!("\u{feff}{CLASS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(names(utf16), ["fast"]);
        assert!(names("").is_empty());
    }

    #[test]
    fn what_the_api_server_would_refuse_is_named() {
        for (more, expected) in [
            ("parameters: {iops: 3000}", "parameters.iops is an unquoted number"),
            ("parameters: {version: 2.10}", "parameters.version is an unquoted number"),
            ("parameters: {encrypted: yes}", "parameters.encrypted is an unquoted boolean"),
            ("parameters: {groups: [a, b]}", "is a list"),
            ("parameter: {}", "did you mean \"parameters\""),
            ("reclaimPolicy: delete", "must be Delete or Retain"),
            ("allowVolumeExpansion: 'true'", "expected a boolean"),
        ] {
            assert!(mistakes(more).contains(expected), "{more}: {}", mistakes(more));
        }
        let mistyped = read(CLASS.replace("StorageClass", "Storageclas").as_bytes());
        assert!(mistyped[0].mistakes[0].contains("must be StorageClass"));
        assert_eq!(
            mistakes("parameters: {iops: '3000', encrypted: \"true\", time: 7:09:00, empty: }"),
            ""
        );
    }
}
