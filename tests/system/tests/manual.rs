//! Keeps the manual true. It needs the provisioners, so run it with `--workspace`.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use clap::Args;
use serde_json::json;
use testbed::{Kind, Sandbox};

const TUTORIAL: &str = env!("CARGO_BIN_EXE_folder-provisioner");

mod tutorial {
    include!(concat!(env!("OUT_DIR"), "/conformance.rs"));
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn page(name: &str) -> String {
    fs::read_to_string(root().join("docs").join(name)).unwrap()
}

#[tokio::test]
async fn the_tutorials_claim_binds() {
    let sandbox = Sandbox::shared().await;
    let _replica =
        sandbox.launch(Command::new(TUTORIAL).arg("--mount").arg(sandbox.folder())).await;
    let manifest = concat!(env!("OUT_DIR"), "/claim.yaml");
    let applied = sandbox
        .plane()
        .kubectl()
        .args(["apply", "-n", sandbox.name(), "-f", manifest])
        .output()
        .unwrap();
    assert!(applied.status.success(), "{applied:?}");
    let pv = sandbox.bound("data").await;
    assert!(sandbox.folder().join(pv["metadata"]["name"].as_str().unwrap()).is_dir());
}

#[tokio::test]
async fn the_recipe_for_going_back_takes_our_finalizer_off_our_pvs_only() {
    const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
    let sandbox = Sandbox::shared().await;
    for owner in ["ours", "theirs"] {
        let annotations =
            json!({"pv.kubernetes.io/provisioned-by": format!("example.com/{owner}")});
        let pv = json!({
            "metadata": {"annotations": annotations, "finalizers": [FINALIZER, "example.com/other"]},
            "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/none"}},
        });
        sandbox.create(Kind::VOLUME, owner, pv).await;
    }
    let page = page("porting.md");
    let recipe = page.rsplit("```sh").next().unwrap().split("```").next().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", sandbox.plane().kubectl_path().parent().unwrap());
    shell.env("HOME", sandbox.folder()).env("KUBECONFIG", sandbox.plane().kubeconfig());
    let output =
        shell.env("PROVISIONER", "example.com/ours").args(["-ec", recipe]).output().unwrap();
    for (owner, is_kept) in [("ours", false), ("theirs", true)] {
        let finalizers =
            sandbox.get(Kind::VOLUME, owner).await.unwrap()["metadata"]["finalizers"].to_string();
        let kept = [FINALIZER, "example.com/other"].map(|it| finalizers.contains(it));
        assert_eq!(kept, [is_kept, true], "{output:?}");
    }
}

#[test]
fn the_flag_reference_is_the_librarys_own() {
    let command = provisioner_lib::Options::augment_args(clap::Command::new("any"));
    let row = |flag: &clap::Arg| {
        let default: String = flag
            .get_default_values()
            .iter()
            .map(|value| format!("`{}`", value.display()))
            .collect();
        let (name, value) = (flag.get_long().unwrap(), &flag.get_value_names().unwrap()[0]);
        format!("| `--{name}={value}` | {default} | {} |\n", flag.get_help().unwrap())
    };
    let table: String = command.get_arguments().map(row).collect();
    assert!(
        page("flags.md").contains(&format!("|---|\n{table}\n")),
        "docs/flags.md should have these rows:\n{table}"
    );
}

#[test]
fn each_programs_flags_are_those_in_its_pages() {
    /// The flags that begin a line, after this opening.
    fn flags(text: &str, opening: &str) -> BTreeSet<String> {
        let lines = text
            .lines()
            .filter_map(|line| line.trim_start().trim_start_matches("-o, ").strip_prefix(opening));
        let names = lines
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next());
        names.filter(|name| !["help", "version", ""].contains(name)).map(Into::into).collect()
    }
    for program in ["ebs", "fsx"] {
        let help = |subcommand: &[&str]| {
            let path = testbed::built_program(&format!("{program}-provisioner")).unwrap();
            String::from_utf8(
                Command::new(path).args(subcommand).arg("--help").output().unwrap().stdout,
            )
            .unwrap()
        };
        let own = page(&format!("{program}.md"));
        let own = own.split("\n## ").find(|section| section.starts_with("Flags")).unwrap();
        let pages =
            [page("flags.md"), page("aws.md"), page("tags.md"), page("commands.md"), own.into()]
                .concat();
        let real = [help(&[]), help(&["check"]), help(&["orphans"]), help(&["status"])].concat();
        assert_eq!(flags(&pages, "| `--"), flags(&real, "--"), "{program}");
    }
}

#[test]
fn every_link_leads_somewhere() {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for path in pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name))) {
        let text = fs::read_to_string(&path).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let slug = |heading: &str| {
                heading
                    .trim_start_matches('#')
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has_anchor = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                path.display()
            );
        }
    }
}
