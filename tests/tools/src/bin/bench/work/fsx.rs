//! The FSx controllers, two replicas of each, in real time.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{CLASS, Work, calls, simulator};
use crate::{
    results::{Figures, Measure},
    trial::Trial,
};

const REPLICAS: usize = 2;
/// Of a creation, and of the idle spell: one whole cycle of our inventory.
const SECONDS: usize = 600;

impl Work<'_> {
    /// Calls from the controllers' start until every claim is Bound, and then while idle.
    pub(super) async fn fsx(&self) -> Result<Figures> {
        let (count, span) = (self.scaled(50), Duration::from_secs(self.scaled(SECONDS) as u64));
        let (mut trial, aws) = (Trial::on_new_cluster().await?, simulator()?);
        aws.set_timing(|timing| timing.file_system_creating = span);
        aws.add_file_systems(self.scaled(500));
        let network = json!({"subnetId": "subnet-0123456789abcdef0", "securityGroupIds": "sg-0123456789abcdef0"});
        trial.cluster.class(CLASS, "fsx.csi.aws.com", json!({"parameters": network})).await;
        trial.queue_claims(count).await?;

        let start = Instant::now();
        for _ in 0..REPLICAS {
            trial.start(self.program()?, &aws.env()).await?;
        }
        trial.until_bound(count).await?;
        let mut figures = Figures::from(calls(&aws));
        figures.insert(Measure::Seconds, start.elapsed().as_secs_f64());

        let busy = aws.total().calls;
        sleep(span).await;
        figures.insert(Measure::IdleCalls, (aws.total().calls - busy) as f64);
        figures.extend(trial.costs().await?);
        Ok(figures)
    }
}
