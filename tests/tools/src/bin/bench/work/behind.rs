//! One healthy claim behind a class whose claims cannot be served.

use std::time::Duration;

use anyhow::{Context, Result};
use aws_simulator::{Action, Fault, Simulator, Stage, Timing, Volume};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    CLASS, HANDED_TO, Work,
    ebs::{DRIVER, stage},
};
use crate::{
    results::{Figures, Measure},
    trial::Trial,
};

/// The bad class's name, and the value of a tag by which the simulator knows its calls.
const BAD: &str = "bad";
/// Long enough for the bad claims to take every place and the limiter's whole burst.
const HEAD_START: Duration = Duration::from_secs(10);

impl Work<'_> {
    /// Times a claim on an idle controller, and another behind the bad claims. Their calls meet
    /// `fault`; without one, their volumes stay `creating`.
    pub(super) async fn ebs_behind(&self, fault: Option<Fault>) -> Result<Figures> {
        let count = self.scaled(1100);
        let (mut trial, aws) = stage(3, json!({})).await?;
        let tagged = json!({"parameters": {"tagSpecification_1": format!("class={BAD}")}});
        trial.cluster.class(BAD, DRIVER, tagged).await;
        aws.hold(Stage::Creating);
        if let Some(fault) = fault {
            aws.inject(Action::CreateVolume, fault.mentioning(BAD));
        }
        trial.start(self.program()?, &aws.env()).await?;
        trial.until_leading(self.ebs_roles()).await?;
        // The first claim also pays for looking up the account.
        bind_healthy(&mut trial, &aws, 1).await?;
        let idle = bind_healthy(&mut trial, &aws, 2).await?;

        trial.cluster.claims(count, BAD, json!({})).await;
        trial.until(2 + count, |claim: &Claim| claim.annotations().contains_key(HANDED_TO)).await?;
        sleep(HEAD_START * self.bench.percent / 100).await;
        let mut figures = bind_healthy(&mut trial, &aws, 3).await?;
        figures.insert(Measure::SecondsIdle, idle[&Measure::Seconds]);
        Ok(figures)
    }
}

/// Makes the `nth` healthy claim, and waits until it is Bound.
async fn bind_healthy(trial: &mut Trial, aws: &Simulator, nth: usize) -> Result<Figures> {
    let (start, earlier) = (Instant::now(), aws.count(Action::CreateVolume).calls);
    let pv = trial.cluster.claim(&format!("healthy-{nth}"), CLASS, json!({})).await;
    tokio::select! {
        bound = trial.until_bound(nth) => bound?,
        () = exempt_from_hold(aws, &pv) => {}
    }
    let seconds = start.elapsed().as_secs_f64();
    let creates = aws.requests(Action::CreateVolume);
    let ahead = creates[earlier..].iter().position(|call| call.params.mentions(&pv));
    let ahead = ahead.context("the claim was bound without a call")?;
    Ok(Figures::from([(Measure::Seconds, seconds), (Measure::CreatesAhead, ahead as f64)]))
}

/// Has a PV's volume become available after the usual time. Never returns.
async fn exempt_from_hold(aws: &Simulator, pv: &str) {
    let is_it = |volume: &Volume| volume.tag("CSIVolumeName") == Some(pv);
    loop {
        if let Some(volume) = aws.volumes().into_iter().find(is_it) {
            sleep(Timing::default().volume_creating).await;
            aws.finish(&volume.id);
        }
        sleep(Duration::from_millis(50)).await;
    }
}
