//! Letting the world settle, and gathering the [records](crate::records) that the rules judge.

use std::{collections::HashMap, fs, time::Duration};

use anyhow::{Result, ensure};
use aws_simulator::{Account, Action, Lifecycle, Timing, VolumeState};
use serde_json::Value;
use testbed::{Kind, text};
use tokio::time::{Instant, sleep};

use crate::{
    accounts::Place,
    backups::SOURCE,
    records::{Records, Storage},
    schedule::Trouble,
    world::{PROGRAMS, World},
};

/// How long an account's first turn lasts once the work stops getting less: over the longest retry
/// interval. A turn begins with a restart, so later ones are longer, lest slow work never finish.
const TURN: Duration = Duration::from_secs(12);

impl World {
    pub async fn audit(&mut self) -> Result<Vec<String>> {
        self.relabel_all().await;
        self.settle().await;
        let records = Records { orphans: self.orphans()?, ..self.records().await };
        let mut violations = [records.violations(), self.noted.clone()].concat();
        violations.extend(self.judge_snapshots(&records.orphans).await);
        violations.extend(self.judge_lustre(&records.pvs));
        violations.extend(self.unmet_edits(&records.pvs).await);
        for log in self.replica_logs()? {
            if String::from_utf8_lossy(&fs::read(&log)?).contains("panicked at") {
                violations.push(format!(
                    "a panic is in {}",
                    log.file_name().unwrap_or_default().display()
                ));
            }
        }
        self.tally_up(&records);
        Ok(violations)
    }

    fn tally_up(&mut self, records: &Records) {
        for account in self.accounts() {
            self.add("volumes made", account.volumes_ever().len());
            self.add("file systems made", account.file_systems_ever().len());
        }
        let away = self.storage_in(&Place::Away.account(&self.aws)).len();
        let with_data = records.storage.iter().filter(|it| it.holds_data).count();
        let forgotten = records.without_pv().filter(|it| records.is_forgotten(it)).count();
        self.add("pieces of storage made in the other account", away);
        self.add("pieces of storage that held data", with_data);
        self.add("pieces of storage that restores left without a PV", forgotten);
        self.add("AWS calls in all", self.aws_calls());
        self.add("unresolved entries in all", records.unresolved().count());
        self.tally.extend(records.unresolved_by_cause());
        for (what, injection) in std::mem::take(&mut self.injections) {
            self.add(what, injection.hits());
        }
    }

    /// A record that is read in parts can miss work that moves between them, so it takes several
    /// quiet looks in a row. Work waits for the account that it began in, so the two take turns.
    async fn settle(&mut self) {
        let patience = Duration::from_secs(self.flags.patience);
        let (mut least, mut since, mut quiet_looks) = (usize::MAX, Instant::now(), 0);
        let (mut turn, mut turn_began) = (0, Instant::now());
        while quiet_looks < 3 && since.elapsed() < patience {
            sleep(Duration::from_secs(1)).await;
            self.restart_the_dead();
            let records = self.records().await;
            let mut left = records.unfinished().len() + self.unmet_edits(&records.pvs).await.len();
            if let Some(backups) = &self.backups {
                left += backups.unfinished().await.len();
            }
            quiet_looks = if left == 0 { quiet_looks + 1 } else { 0 };
            if left < least {
                (least, since) = (left, Instant::now());
            }
            if left > 0 && since.max(turn_began).elapsed() > TURN * (1 + turn / 2) {
                turn += 1;
                self.give_turn_to(if turn % 2 == 0 { Place::Home } else { Place::Away }).await;
                turn_began = Instant::now();
            }
            self.end_idle_attachments().await;
            for (storage, attached_at) in records.attached_unrecorded() {
                if self.ledger.is_undone(attached_at) {
                    self.detach_by_hand(&storage.id);
                }
            }
            self.progress(|| format!("settling, with {left} things left to do"));
        }
    }

    async fn give_turn_to(&mut self, place: Place) {
        if self.flags.has(Trouble::RepointSecret) {
            self.point_secret(place).await;
        }
        if self.flags.has(Trouble::RepointKeys) {
            self.point_keys(place);
        }
    }

    /// What an operator would be told, by both programs of both accounts.
    fn orphans(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for account in self.accounts() {
            for program in PROGRAMS {
                let mut command = self.command(program, &account, self.cluster.plane().port());
                command.args(["--journal-namespace", self.cluster.name()]);
                let output = command.args(["orphans", "--output=json"]).output()?;
                let complaint = String::from_utf8_lossy(&output.stderr);
                ensure!(output.status.success(), "{program} orphans: {complaint}");
                let report: Value = serde_json::from_slice(&output.stdout)?;
                for (list, id) in [("orphans", "storageId"), ("snapshots", "snapshotId")] {
                    let rows = report[list].as_array().into_iter().flatten();
                    ids.extend(rows.map(|row| text(&row[id]).to_owned()));
                }
            }
        }
        Ok(ids)
    }

    async fn records(&self) -> Records {
        Records {
            claims: self.cluster.list(Kind::CLAIM).await,
            entries: self.cluster.journal().await,
            pvs: Vec::from_iter(
                self.cluster
                    .list(Kind::VOLUME)
                    .await
                    .into_iter()
                    .filter(|pv| !text(&pv["metadata"]["name"]).starts_with(SOURCE)),
            ),
            storage: self.storage(),
            attachments: self.cluster.list(Kind::ATTACHMENT).await,
            ledger: self.ledger.clone(),
            nodes: self.nodes.clone(),
            orphans: Vec::new(),
        }
    }

    pub fn storage(&self) -> Vec<Storage> {
        self.accounts().iter().flat_map(|account| self.storage_in(account)).collect()
    }

    fn storage_in(&self, account: &Account) -> Vec<Storage> {
        let (timing, now) = (Timing::default(), self.aws.now());
        let owner = |tag: Option<&str>| tag.unwrap_or_default().to_owned();
        let began = |gone_at: Option<Duration>, is_going: bool, takes: Duration| {
            gone_at.or(is_going.then_some(now + takes)).map(|at| at.saturating_sub(takes))
        };
        let mut detaches = HashMap::<_, Vec<_>>::new();
        for request in account.requests(Action::DetachVolume) {
            detaches.entry(owner(request.params.get("VolumeId"))).or_default().push(request.at);
        }
        let volumes =
            account.volumes_ever().into_iter().filter(|it| it.tag(SOURCE).is_none()).map(|it| {
                Storage {
                    owner: owner(it.tag("CSIVolumeName")),
                    holds_data: it.holds_data,
                    created_at: it.created_at,
                    last_published: self.witness.last_published(&it.id),
                    deleted_at: began(
                        it.gone_at,
                        it.state == VolumeState::Deleting,
                        timing.volume_deleting,
                    ),
                    attachment: it.attachments.first().map(|attachment| {
                        (
                            attachment.instance_id.clone(),
                            attachment.visible_at - timing.describe_lag,
                        )
                    }),
                    detached_at: detaches.remove(&it.id).unwrap_or_default(),
                    id: it.id,
                }
            });
        let file_systems =
            account.file_systems_ever().into_iter().filter(|it| it.tag(SOURCE).is_none());
        let file_systems = file_systems.map(|it| Storage {
            owner: owner(it.tag("CSIVolumeName").or(it.tag("provisioner-lib/volume-name"))),
            holds_data: it.holds_data,
            created_at: it.created_at,
            last_published: self.witness.last_published(&it.id),
            deleted_at: began(
                it.gone_at,
                it.lifecycle == Lifecycle::Deleting,
                timing.file_system_deleting,
            ),
            id: it.id,
            ..Storage::default()
        });
        volumes.chain(file_systems).collect()
    }
}
