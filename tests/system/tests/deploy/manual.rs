//! The manual's lists, held against the source and the chart.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use serde_json::Value;

use crate::support::{captures, path, read, read_json};

type Names = BTreeSet<String>;

/// The files of the library and both provisioners, without their tests and comments.
fn sources() -> Vec<String> {
    fn walk(folder: &Path) -> Vec<String> {
        let read = |file: &Path| {
            let source = fs::read_to_string(file).unwrap();
            let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            code.filter(|line| !line.trim_start().starts_with("//")).collect()
        };
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        files.flat_map(|file| if file.is_dir() { walk(&file) } else { vec![read(&file)] }).collect()
    }
    ["provisioner-lib/src", "ebs-provisioner/src", "fsx-provisioner/src"]
        .into_iter()
        .flat_map(|folder| walk(&path(folder)))
        .collect()
}

/// Each metric in the manual's tables, with its labels.
pub fn documented_metrics() -> BTreeMap<String, Names> {
    let pages = ["docs/metrics.md", "docs/aws.md", "docs/cloud-helpers.md"].map(read).concat();
    let rows: Vec<_> = captures(r"(?m)^\| (`(?:controller|provisioner)_\w+` \|.*?)\|", &pages);
    let entry = |row: &String| {
        let mut words: Vec<_> = captures(r"`(\w+)`", row);
        (words.remove(0), words.into_iter().collect())
    };
    rows.iter().map(entry).collect()
}

/// Each metric on a page with its labels, but for the process's.
pub fn exported_metrics(page: &str) -> BTreeMap<String, Names> {
    let names: Names = captures(r"(?m)^# TYPE (\w+)", page);
    let entry = |name: String| {
        let labels: String = captures(&format!(r"(?m)^{name}(?:_count)?(\{{.*)"), page);
        (name, captures(r#"[{,](\w+)=""#, &labels))
    };
    names.into_iter().filter(|name| !name.starts_with("process_")).map(entry).collect()
}

/// A page shows a metric with labels only once it has been used, so this reads the source: there a
/// metric is a name followed by a sentence of help.
#[test]
fn every_registered_metric_is_in_the_manual() {
    let mut registered = Names::new();
    for source in sources().iter().filter(|source| source.contains("prometheus")) {
        let prefix: String = captures(r#"\.namespace\("(\w+)"\)"#, source);
        let names: Names = captures(r#""([a-z]+(?:_[a-z]+)+)",\s*"[A-Z][^"]*\.""#, source);
        let in_full = |name| format!("{prefix}_{name}").trim_start_matches('_').to_owned();
        registered.extend(names.iter().map(in_full));
    }
    // The Go library's names are put together from parts, and are exported from the first claim on.
    let documented = documented_metrics().into_keys();
    assert_eq!(registered, documented.filter(|name| name.starts_with("provisioner_")).collect());
}

#[test]
fn every_warning_has_a_remedy() {
    let code = sources().concat();
    // An operation has a name, the reason of a failure and that of a wait.
    let mut reasons: Names = captures(r#"Operation::new\(\s*"\w+",\s*"(\w+)""#, &code);
    let call = r"(?:\.warn\(|Severity::Warning,)\s*";
    reasons.extend(captures::<Names>(&format!(r#"{call}"(\w+)""#), &code));
    for constant in captures::<Names>(&format!(r"{call}(?:\w+::)*([A-Z_]+),"), &code) {
        reasons.extend(captures::<Names>(&format!(r#"const {constant}: &str = "(\w+)""#), &code));
    }
    let page = read("docs/troubleshooting.md");
    let table = page.split("\n## ").find(|section| section.starts_with("Warning events")).unwrap();
    assert_eq!(reasons, captures(r"(?m)^\| `(\w+)` \|", table));
}

#[test]
fn every_value_of_the_chart_is_in_its_schema_and_the_manual() {
    fn names(schema: &Value, value: &Value, prefix: &str) -> Vec<String> {
        let Some(fields) = schema["properties"].as_object() else {
            return vec![prefix.trim_start_matches('.').into()];
        };
        let field =
            |(key, value): (&String, _)| names(&fields[key], value, &format!("{prefix}.{key}"));
        value.as_object().unwrap().iter().flat_map(field).collect()
    }
    let values: Value = serde_saphyr::from_str(&read("deploy/chart/values.yaml")).unwrap();
    let page = read("docs/install.md");
    for name in names(&read_json("deploy/chart/values.schema.json"), &values, "") {
        assert!(page.contains(&format!("`{name}")), "docs/install.md lacks {name}");
    }
}
