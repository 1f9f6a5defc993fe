//! Shows a provisioner at work on a throwaway control plane.

mod backup;
mod stage;

use std::fs;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::json;
use testbed::{ControlPlane, Kind, Replica, Sandbox};
use tokio::signal::unix::{SignalKind, signal};

use stage::Stage;

/// Starts a control plane on loopback with a provisioner, applies a class and claims, shows them
/// bind, takes and restores a snapshot, deletes it all and cleans up. The AWS forms run against a simulator, never against AWS.
#[derive(Parser)]
#[command(name = "tests/demo.sh", bin_name = "tests/demo.sh")]
struct Flags {
    /// The provisioner to show
    #[arg(default_value = "hostpath")]
    provisioner: Provisioner,
    /// How many claims to apply; by default 1 for hostpath, 300 for ebs and 20 for fsx
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=2000))]
    claims: Option<u16>,
    /// Stay up afterwards, until Ctrl-C, and print how to reach the cluster
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Provisioner {
    Hostpath,
    Ebs,
    Fsx,
}

#[tokio::main]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the demo ends its processes and removes its files.
    tokio::select! {
        outcome = demo(flags) => outcome?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    println!("\n== Cleaned up");
    Ok(())
}

async fn demo(flags: Flags) -> Result<()> {
    println!("== Starting a control plane on loopback (the first run downloads it)");
    let cluster = Sandbox::on(ControlPlane::start().await?).await.within("default");
    let mut stage = match flags.provisioner {
        Provisioner::Hostpath => Stage::hostpath(&cluster)?,
        Provisioner::Ebs => Stage::ebs()?,
        Provisioner::Fsx => Stage::fsx()?,
    };
    let has_snapshots = !matches!(flags.provisioner, Provisioner::Fsx);
    if has_snapshots {
        cluster.define_snapshots().await;
    }
    let replica = cluster.launch(&mut stage.command).await;
    let count = flags.claims.unwrap_or(stage.default_claims).into();

    println!("\n== Applying a class and {count} claim(s)");
    let spec = json!({"storageClassName": "demo", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": stage.size}}});
    let claims = (0..count).map(|index| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": format!("data-{index}")}, "spec": spec}));
    let head = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "demo"}});
    let items: Vec<_> =
        [testbed::merged(head, stage.class.clone())].into_iter().chain(claims).collect();
    fs::write(
        cluster.folder().join("demo.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )?;
    kubectl(&cluster, &["apply", "-f", "demo.json"])?;
    cluster.all_bound(count).await;
    kubectl(&cluster, &["get", "pvc"])?;
    println!("\n== Claims bound: {count}");
    stage.storage.show()?;
    if has_snapshots {
        backup::show(&cluster, &stage).await?;
    }

    println!("\n== Deleting the claims");
    cluster.remove_claims().await;
    testbed::until("the PVs to go", async || cluster.list(Kind::VOLUME).await.is_empty()).await;
    stage.storage.show()?;
    show_metrics(&replica, count + usize::from(has_snapshots)).await;

    if flags.keep {
        let plane = cluster.plane();
        println!("\n== Staying up until Ctrl-C; the class is called demo. In another shell:");
        println!("export KUBECONFIG={}", plane.kubeconfig().display());
        println!("{} get storageclass,pvc,pv", plane.kubectl_path().display());
        println!("curl http://127.0.0.1:{}/metrics", replica.port());
        std::future::pending::<()>().await;
    }
    Ok(())
}

async fn show_metrics(replica: &Replica, deleted: usize) {
    replica.metric_is("controller_persistentvolume_delete_total", deleted as u32).await;
    println!("\n== From /metrics");
    let page = replica.metrics().await.0;
    let is_headline = |line: &&str| line.starts_with("controller_") && line.contains("_total");
    page.lines().filter(is_headline).for_each(|line| println!("{line}"));
}

fn kubectl(cluster: &Sandbox, arguments: &[&str]) -> Result<()> {
    const SHOWN: usize = 6;
    println!("$ kubectl {}", arguments.join(" "));
    let output = cluster
        .plane()
        .kubectl()
        .current_dir(cluster.folder())
        .args(arguments)
        .output()
        .context("running kubectl")?;
    ensure!(output.status.success(), "kubectl failed: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().take(SHOWN).for_each(|line| println!("{line}"));
    if text.lines().count() > SHOWN {
        println!("... and {} more", text.lines().count() - SHOWN);
    }
    Ok(())
}
