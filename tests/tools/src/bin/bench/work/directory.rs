//! The frameworks alone, over a backend that makes a directory.

use anyhow::Result;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::core::PartialObjectMeta;
use serde_json::json;
use tokio::time::Instant;

use super::{CLASS, Work};
use crate::{
    contender::Program,
    results::{Figures, Measure},
    trial::Trial,
};

pub const PROVISIONER: &str = "example.com/directory";

impl Work<'_> {
    /// From the start of the process until every waiting claim is Bound.
    pub(super) async fn directory_burst(&self, delay: &str) -> Result<Figures> {
        let (mut trial, count) = (Trial::on_new_cluster().await?, self.scaled(1000));
        trial.cluster.class(CLASS, PROVISIONER, json!({})).await;
        trial.queue_claims(count).await?;

        let start = Instant::now();
        self.start_directory(&mut trial, &["--delay", delay]).await?;
        trial.until(count, |_: &PartialObjectMeta<PersistentVolume>| true).await?;
        let made = start.elapsed().as_secs_f64();
        trial.until_bound(count).await?;
        let seconds = start.elapsed().as_secs_f64();

        let mut figures = trial.costs().await?;
        figures.extend([(Measure::Seconds, seconds), (Measure::SecondsMade, made)]);
        Ok(figures)
    }

    pub(super) async fn start_directory(&self, trial: &mut Trial, flags: &[&str]) -> Result<()> {
        let mut program = self.program()?;
        if let Program::Single(command) = &mut program {
            command.args(["--provisioner-name", PROVISIONER]).args(flags);
            command.arg("--root").arg(trial.cluster.folder().join("volumes"));
        }
        trial.start(program, &[]).await
    }
}
