//! How soon the EBS controllers notice that a snapshot is complete, and at what cost in calls.

use std::{collections::HashMap, pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use aws_simulator::{Simulator, Volume};
use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde_json::json;
use testbed::{Kind, Sandbox, text};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{CLASS, Work, calls, ebs::DRIVER, simulator};
use crate::{
    results::{Figures, Measure, median},
    trial::{PATIENCE, Trial},
};

const PENDING_SECONDS: usize = 600;

impl Work<'_> {
    /// One snapshot of each of 500 volumes, asked of an idle controller all at once.
    pub(super) async fn ebs_snapshots(&self) -> Result<Figures> {
        let count = self.scaled(500);
        let pending = Duration::from_secs(self.scaled(PENDING_SECONDS) as u64);
        let (mut trial, aws) = (Trial::on_new_cluster().await?, simulator()?);
        aws.set_timing(|timing| timing.snapshot_pending = pending);
        let cluster = trial.cluster.clone();
        cluster.define_snapshots().await;
        cluster.snapshot_class(CLASS, DRIVER, json!({})).await;
        let names = || stream::iter((0..count).map(|index| format!("claim-{index}")));
        let seed = async |name: String| {
            cluster.static_claim(&name, DRIVER, &aws.add_volume(Volume::default())).await;
        };
        names().for_each_concurrent(16, &seed).await;
        trial.until_bound(count).await?;
        let _controller = cluster.snapshot_controller();
        trial.start(self.program()?, &aws.env()).await?;
        trial.until(1, |lease: &Lease| lease.name_any().contains("snapshotter")).await?;
        trial.rest(Duration::from_secs(10)).await?;

        let start = Instant::now();
        let ask = async |name: String| drop(cluster.snapshot_of(&name, &name, CLASS).await);
        let asking = names().for_each_concurrent(16, &ask);
        let ((), ready) = tokio::join!(asking, ready_times(&mut trial, &cluster, &aws, count));
        let (ready, seconds) = (ready?, start.elapsed().as_secs_f64());

        let snapshots = aws.snapshots();
        ensure!(snapshots.len() == count, "{} snapshots were made, not {count}", snapshots.len());
        let mut delays = Vec::new();
        for snapshot in snapshots {
            let delay =
                snapshot.completed_at.and_then(|time| ready[&snapshot.id].checked_sub(time));
            delays
                .push(delay.context("a snapshot was ready before it was complete")?.as_secs_f64());
        }
        delays.sort_by(f64::total_cmp);
        let mut figures = Figures::from(calls(&aws));
        figures.extend([
            (Measure::Seconds, seconds),
            (Measure::SecondsLate, median(&delays)),
            (Measure::SecondsLatest, delays[count - 1]),
        ]);
        figures.extend(trial.costs().await?);
        Ok(figures)
    }
}

/// When a watch first showed each snapshot's content as ready, by the simulator's clock.
async fn ready_times(
    trial: &mut Trial,
    cluster: &Sandbox,
    aws: &Simulator,
    count: usize,
) -> Result<HashMap<String, Duration>> {
    let (sender, mut seen) = mpsc::unbounded_channel();
    let mut watch = pin!(cluster.watch(Kind::SNAPSHOT_CONTENT, |content| {
        if content["status"]["readyToUse"] == true {
            let _ = sender.send((text(&content["status"]["snapshotHandle"]).to_owned(), aws.now()));
        }
    }));
    let (start, mut times) = (Instant::now(), HashMap::new());
    while times.len() < count {
        tokio::select! {
            () = &mut watch => {}
            Some((id, time)) = seen.recv() => {
                times.entry(id).or_insert(time);
            }
            () = sleep(Duration::from_secs(5)) => {
                trial.check_alive()?;
                ensure!(start.elapsed() < PATIENCE, "gave up at {} ready snapshots", times.len());
            }
        }
    }
    Ok(times)
}
