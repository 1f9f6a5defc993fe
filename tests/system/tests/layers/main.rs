//! The layers of docs/architecture.md: imports go down only, and never in a circle.

mod imports;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::Path,
};

use imports::{Imports, imports};

/// The modules at the top of a crate, at one height.
enum Row {
    /// They may import each other.
    Open(&'static [&'static str]),
    /// They may not.
    Apart(&'static [&'static str]),
}

use Row::{Apart, Open};

/// From the bottom up.
const LIBRARY: &[Row] = &[
    Open(&[
        "backoff",
        "finding",
        "flag_clashes",
        "keys",
        "logging",
        "quantity",
        "role",
        "shutdown",
        "text",
        "trail",
        "turns",
    ]),
    Open(&["cloud", "cluster", "metrics", "options"]),
    Apart(&["election", "provisioner", "queue"]),
    Apart(&["parameters"]),
    Apart(&["aws", "journal"]),
    Apart(&["runtime"]),
    Apart(&["roles"]),
    Apart(&["controller"]),
    Apart(&["commands", "testing"]),
    Apart(&["lib"]),
];

const AWS_PROVISIONER: &[Row] = &[
    Apart(&["model"]),
    Apart(&["ec2", "fsx", "plan"]),
    Apart(&["ops"]),
    Open(&["backend", "flags", "inspect"]),
    Apart(&["main"]),
];

fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

fn role_of(file: &str) -> Option<&str> {
    file.strip_prefix("roles/").map(top_module).filter(|role| *role != "mod")
}

fn height(rows: &[Row], file: &str) -> Option<usize> {
    rows.iter().position(|(Open(modules) | Apart(modules))| modules.contains(&top_module(file)))
}

fn may_import(rows: &[Row], from: &str, to: &str) -> bool {
    if top_module(from) == top_module(to) {
        return role_of(from).zip(role_of(to)).is_none_or(|(own, other)| own == other);
    }
    // A module without a row is reported once, by itself.
    let Some((from, to)) = height(rows, from).zip(height(rows, to)) else { return true };
    to < from || to == from && matches!(rows[from], Open(_))
}

/// The shortest way from a file back to itself.
fn circle_through<'a>(imports: &'a Imports, start: &'a str) -> Option<Vec<&'a str>> {
    let mut reached_from = BTreeMap::new();
    let mut line = VecDeque::from([start]);
    while let Some(file) = line.pop_front() {
        for next in &imports[file] {
            if next == start {
                let back = std::iter::successors(Some(file), |it| reached_from.get(it).copied());
                let mut circle: Vec<_> = back.collect();
                circle.reverse();
                return Some(circle);
            }
            reached_from.entry(next.as_str()).or_insert_with(|| {
                line.push_back(next);
                file
            });
        }
    }
    None
}

fn violations(rows: &[Row], imports: &Imports) -> Vec<String> {
    let mut found = Vec::new();
    for (file, targets) in imports {
        if height(rows, file).is_none() {
            found.push(format!("{file} is in no row"));
        }
        let forbidden = targets.iter().filter(|target| !may_import(rows, file, target));
        found.extend(forbidden.map(|target| format!("{file} may not import {target}")));
        if let Some(mut circle) = circle_through(imports, file) {
            let first = (0..circle.len()).min_by_key(|index| circle[*index]).unwrap();
            circle.rotate_left(first);
            found.push(format!("a circle: {} -> {}", circle.join(" -> "), circle[0]));
        }
    }
    found.sort();
    found.dedup();
    found
}

fn assert_layered(package: &str, root: &str, rows: &[Row]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(package).join("src");
    let imports = imports(root, |file| fs::read_to_string(source.join(file)).ok());
    assert!(imports.values().flatten().count() > imports.len(), "too few imports were understood");
    let found = violations(rows, &imports);
    assert!(found.is_empty(), "in {package}/src:\n{}", found.join("\n"));
}

#[test]
fn the_library_keeps_its_layers() {
    assert_layered("provisioner-lib", "lib.rs", LIBRARY);
}

#[test]
fn the_ebs_provisioner_keeps_its_layers() {
    assert_layered("ebs-provisioner", "main.rs", AWS_PROVISIONER);
}

#[test]
fn the_fsx_provisioner_keeps_its_layers() {
    assert_layered("fsx-provisioner", "main.rs", AWS_PROVISIONER);
}

/// What is found in a small, sound library once a line is added to one of its files.
fn found_after_adding(changed: &str, line: &str) -> Vec<String> {
    let files = BTreeMap::from([
        ("lib.rs", "mod text; mod queue; mod election; mod roles; pub use queue::Queue;"),
        ("text.rs", "pub fn trim() {}"),
        ("extras.rs", ""),
        ("election.rs", "pub struct Term;"),
        ("queue/mod.rs", "mod line; mod turn; pub use line::Queue; pub use turn::*;"),
        ("queue/line.rs", "use super::Turn; use crate::text; pub struct Queue;"),
        ("queue/turn.rs", "pub struct Turn;"),
        ("roles/mod.rs", "mod attach; mod resize; fn all() { attach::install() }"),
        ("roles/attach.rs", "use crate::Queue; pub fn install() {}"),
        ("roles/resize.rs", ""),
    ]);
    let read = |file: &str| {
        files.get(file).map(|text| format!("{text} {}", if file == changed { line } else { "" }))
    };
    violations(LIBRARY, &imports("lib.rs", read))
}

#[test]
fn each_kind_of_violation_is_found() {
    for (file, line, expected) in [
        ("text.rs", "use crate::election::Term;", "text.rs may not import election.rs"),
        ("text.rs", "fn f(_: crate::election::Term) {}", "text.rs may not import election.rs"),
        ("text.rs", "use crate::election::GENERATED;", "text.rs may not import election.rs"),
        ("election.rs", "use crate::{Queue as Q};", "election.rs may not import queue/line.rs"),
        ("roles/resize.rs", "use super::attach;", "roles/resize.rs may not import roles/attach.rs"),
        (
            "queue/turn.rs",
            "use crate::Queue;",
            "a circle: queue/line.rs -> queue/turn.rs -> queue/line.rs",
        ),
        ("lib.rs", "mod extras;", "extras.rs is in no row"),
    ] {
        assert_eq!(found_after_adding(file, line), [expected], "{line}");
    }
}

#[test]
fn tests_and_other_crates_may_be_imported_anywhere() {
    for line in ["#[cfg(test)] mod tests { use crate::Queue; }", "use other::queue::Queue;"] {
        assert_eq!(found_after_adding("text.rs", line), [""; 0], "{line}");
    }
}
