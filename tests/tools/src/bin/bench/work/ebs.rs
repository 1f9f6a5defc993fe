//! The EBS controllers, in real time: the stock one's timers cannot be scaled.

use std::time::Duration;

use anyhow::{Result, ensure};
use aws_simulator::{Action, Fault, Instance, Rate, Simulator};
use futures::{StreamExt, stream};
use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::VolumeAttachment};
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, text};
use tokio::time::{Instant, sleep};

use super::{CLASS, Work, calls, simulator};
use crate::{
    Contender,
    results::{Figures, Measure, median},
    trial::Trial,
};

pub(super) const DRIVER: &str = "ebs.csi.aws.com";
const ZONE_KEYS: [&str; 2] = ["topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"];
const PODS_PER_NODE: usize = 20;
const SINGLE_CLAIMS: usize = 11;
/// The calls of CreateVolume that a full bucket holds.
const BURST: usize = 100;

/// What the account allows of CreateVolume.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quota {
    Documented,
    /// The call after the burst is throttled, whatever the bucket holds.
    ThrottlingOnce,
    Raised,
    /// Another client takes half.
    Shared,
}

impl Work<'_> {
    pub(super) fn ebs_roles(&self) -> usize {
        if self.contender == Contender::Ours { 4 } else { 3 }
    }

    /// From the start of the controller until every waiting claim is Bound.
    pub(super) async fn ebs_burst(&self, claims: usize, quota: Quota) -> Result<Figures> {
        let count = self.scaled(claims);
        let (mut trial, aws) = stage(3, json!({})).await?;
        trial.queue_claims(count).await?;
        let create = Action::CreateVolume;
        match quota {
            Quota::Documented => {}
            Quota::ThrottlingOnce => {
                drop(aws.inject(create, Fault::throttle().after(BURST).times(1)))
            }
            Quota::Raised => aws.set_rate(create, Rate::new(400, 20.0)),
            Quota::Shared => aws.set_rival(create, 0.5),
        }

        let start = Instant::now();
        trial.start(self.program()?, &aws.env()).await?;
        trial.until_bound(count).await?;
        let mut figures = Figures::from([(Measure::Seconds, start.elapsed().as_secs_f64())]);
        if quota == Quota::Shared {
            let rival = aws.rival_count(create);
            let refused = rival.throttled as f64 / rival.calls as f64;
            figures.insert(Measure::RivalServed, 100.0 * (1.0 - refused));
        }
        finish(figures, &mut trial, &aws, count).await
    }

    /// The median time from a claim's creation until it is Bound, on an idle controller.
    pub(super) async fn ebs_single(&self) -> Result<Figures> {
        let count = self.scaled(SINGLE_CLAIMS);
        let (mut trial, aws) = stage(3, json!({})).await?;
        trial.start(self.program()?, &aws.env()).await?;
        trial.until_leading(self.ebs_roles()).await?;
        let mut times = Vec::new();
        for index in 0..count {
            // Uneven pauses, so that claims meet every phase of a poller's interval.
            sleep(Duration::from_secs(1).mul_f64(1.0 + index as f64 / count as f64)).await;
            let start = Instant::now();
            trial.cluster.claim(&format!("claim-{index}"), CLASS, json!({})).await;
            trial.until_bound(index + 1).await?;
            times.push(start.elapsed().as_secs_f64());
        }
        times.sort_by(f64::total_cmp);
        finish(Figures::from([(Measure::Seconds, median(&times))]), &mut trial, &aws, count).await
    }

    /// From the first pod's creation until all are attached, then deleted, and their PVs gone.
    pub(super) async fn ebs_pods(&self) -> Result<Figures> {
        let count = self.scaled(1000);
        let class = json!({"volumeBindingMode": "WaitForFirstConsumer"});
        let (mut trial, aws) = stage(count.div_ceil(PODS_PER_NODE), class).await?;
        let cluster = trial.cluster.clone();
        cluster.claims(count, CLASS, json!({})).await;
        trial.start(self.program()?, &aws.env()).await?;
        trial.until_leading(self.ebs_roles()).await?;
        let names = || stream::iter((0..count).map(|index| format!("claim-{index}")));

        let start = Instant::now();
        let create = async |name: String| cluster.pod(&name, &name, json!({})).await;
        names().for_each_concurrent(16, &create).await;
        let is_attached =
            |it: &VolumeAttachment| it.status.as_ref().is_some_and(|status| status.attached);
        trial.until(count, is_attached).await?;
        let mut figures = Figures::from([(Measure::SecondsUp, start.elapsed().as_secs_f64())]);

        let delete = async |name: String| {
            cluster.delete(Kind::POD, &name).await;
            cluster.delete(Kind::CLAIM, &name).await;
        };
        names().for_each_concurrent(16, &delete).await;
        tokio::select! {
        gone = trial.until(0, |_: &PersistentVolume| true) => gone?,
        () = report_as_kubelets(&cluster) => {}
        }
        figures.insert(Measure::Seconds, start.elapsed().as_secs_f64());
        finish(figures, &mut trial, &aws, count).await
    }
}

/// A cluster with a class, and nodes in three zones as the node plugin would register them.
pub(super) async fn stage(nodes: usize, class: Value) -> Result<(Trial, Simulator)> {
    let (trial, aws) = (Trial::on_new_cluster().await?, simulator()?);
    let cluster = &trial.cluster;
    cluster.create(Kind::CSI_DRIVER, DRIVER, json!({"spec": {"attachRequired": true}})).await;
    cluster.class(CLASS, DRIVER, class).await;
    // With these ours runs its fourth role too, while the stock controller has no snapshotter.
    cluster.define_snapshots().await;
    for zone in ["us-east-1a", "us-east-1b", "us-east-1c"].into_iter().cycle().take(nodes) {
        let id = aws.add_instance(Instance { zone: zone.into(), ..Instance::default() });
        cluster.csi_node(&id, DRIVER, &id, &ZONE_KEYS).await;
        cluster.node(&id, ZONE_KEYS.into_iter().map(|key| (key, zone)).collect()).await;
        // A little more than its share, and less than an instance can attach.
        let room = json!({"status": {"allocatable": {"pods": (PODS_PER_NODE + 4).to_string()}}});
        cluster.patch(Kind::NODE, &format!("{id}/status"), room).await;
    }
    Ok((trial, aws))
}

/// Until its node next reports, or for six minutes, a volume counts as mounted and is not detached.
async fn report_as_kubelets(cluster: &Sandbox) {
    for round in 0_u32.. {
        for node in cluster.list(Kind::NODE).await {
            let name = text(&node["metadata"]["name"]);
            let report = json!({"metadata": {"annotations": {"report": round.to_string()}}});
            cluster.patch(Kind::NODE, name, report).await;
        }
        sleep(Duration::from_secs(10)).await;
    }
}

async fn finish(
    mut figures: Figures,
    trial: &mut Trial,
    aws: &Simulator,
    claims: usize,
) -> Result<Figures> {
    let made = aws.volumes_ever().len();
    ensure!(made == claims, "{made} volumes were made for {claims} claims");
    figures.extend(trial.costs().await?);
    figures.extend(calls(aws));
    Ok(figures)
}
