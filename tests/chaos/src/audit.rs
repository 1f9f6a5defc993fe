//! Letting the world settle, and gathering the records that the [rules](crate::rules) judge.

use std::{fs, time::Duration};

use anyhow::Result;
use aws_simulator::{Lifecycle, Timing, VolumeState};
use testbed::Kind;
use tokio::time::{Instant, sleep};

use crate::{
    rules::{Records, Storage},
    world::World,
};

/// How long the work that is left may go without getting less.
const PATIENCE: Duration = Duration::from_secs(240);

impl World {
    pub async fn audit(&mut self) -> Result<Vec<String>> {
        self.settle().await;
        let records = self.records().await;
        let mut violations = records.violations();
        violations.extend(
            self.bereft.iter().map(|claim| format!("lost: the PV of {claim} went before it")),
        );
        for log in self.replica_logs()? {
            if String::from_utf8_lossy(&fs::read(&log)?).contains("panicked at") {
                violations.push(format!(
                    "a panic is in {}",
                    log.file_name().unwrap_or_default().display()
                ));
            }
        }
        self.tally.extend([
            ("volumes made", self.aws.volumes_ever().len()),
            ("file systems made", self.aws.file_systems_ever().len()),
            ("AWS calls in all", self.aws.total().calls),
            ("journal entries left", records.entries.len()),
            ("unresolved volumes that exist", records.unresolved_storage()),
        ]);
        for (what, injection) in &self.injections {
            *self.tally.entry(what).or_default() += injection.hits();
        }
        Ok(violations)
    }

    /// A record that is read in parts can miss work that moves between them, so it takes several
    /// quiet looks in a row.
    async fn settle(&mut self) {
        let (mut least, mut since, mut quiet_looks) = (usize::MAX, Instant::now(), 0);
        while quiet_looks < 3 && since.elapsed() < PATIENCE {
            sleep(Duration::from_secs(1)).await;
            self.restart_the_dead();
            let unfinished = self.records().await.unfinished();
            quiet_looks = if unfinished.is_empty() { quiet_looks + 1 } else { 0 };
            if unfinished.len() < least {
                (least, since) = (unfinished.len(), Instant::now());
            }
            self.end_idle_attachments().await;
            self.progress(|| format!("settling, with {} things left to do", unfinished.len()));
        }
    }

    async fn records(&self) -> Records {
        Records {
            claims: self.cluster.list(Kind::CLAIM).await,
            entries: self.cluster.journal().await,
            pvs: self.cluster.list(Kind::VOLUME).await,
            storage: self.storage(),
            promises: self.promises.clone(),
            live: self.claims.clone(),
        }
    }

    fn storage(&self) -> Vec<Storage> {
        let (timing, now) = (Timing::default(), self.aws.now());
        let owner = |tag: Option<&str>| tag.unwrap_or_default().to_owned();
        let began = |gone_at: Option<Duration>, is_going: bool, takes: Duration| {
            gone_at.or(is_going.then_some(now + takes)).map(|at| at.saturating_sub(takes))
        };
        let volumes = self.aws.volumes_ever().into_iter().map(|it| Storage {
            owner: owner(it.tag("CSIVolumeName")),
            deleted_at: began(
                it.gone_at,
                it.state == VolumeState::Deleting,
                timing.volume_deleting,
            ),
            id: it.id,
        });
        let file_systems = self.aws.file_systems_ever().into_iter().map(|it| Storage {
            owner: owner(it.tag("CSIVolumeName")),
            deleted_at: began(
                it.gone_at,
                it.lifecycle == Lifecycle::Deleting,
                timing.file_system_deleting,
            ),
            id: it.id,
        });
        volumes.chain(file_systems).collect()
    }
}
