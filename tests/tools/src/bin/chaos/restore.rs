//! Taking etcd back a few seconds, to a moment when provisions were in flight.

use std::time::Duration;

use anyhow::Result;
use aws_simulator::Stage;
use testbed::{EtcdSnapshot, Kind, text};
use tokio::time::{Instant, sleep};

use crate::{ledger::Saved, world::World};

/// A leader must notice a restore within a minute, and then has a claim to provision.
const TIME_TO_NOTICE: Duration = Duration::from_secs(75);
/// Enough for a change of leader. A snapshot that catches fewer provisions is still of use.
const TIME_TO_BEGIN: Duration = Duration::from_secs(10);
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

struct Backup {
    etcd: EtcdSnapshot,
    ledger: Saved,
    /// The nodes that were selected for claims that had no PV yet.
    selected_nodes: Vec<String>,
}

impl World {
    pub async fn restore_etcd(&mut self, keeps_replicas_running: bool) -> Result<()> {
        let backup = self.save_in_mid_provision().await?;
        self.go_on(3000..6000).await?;
        self.mend_seats();
        if !keeps_replicas_running {
            self.stop_replicas();
        }
        self.cluster.plane().restore_etcd(&backup.etcd).await?;
        self.ledger.restore(backup.ledger, self.aws.now());

        // Two times in three, which takes each kind of restore both ways.
        if !self.count("etcd restores").is_multiple_of(3) {
            self.retire_one_of(&backup.selected_nodes);
        }
        self.register_nodes().await;
        self.restart_the_dead();
        if keeps_replicas_running {
            self.expect_restore_to_be_noticed().await;
            self.count("etcd restores under running replicas");
        } else {
            self.count("etcd restores with the replicas stopped");
        }
        Ok(())
    }

    async fn save_in_mid_provision(&mut self) -> Result<Backup> {
        self.aws.hold(Stage::Creating);
        let mut claims = Vec::new();
        for class in ["late", "late", "late-retained", "retained", "immediate", "lustre"] {
            claims.push(self.add_claim(class).await);
        }
        let end = Instant::now() + TIME_TO_BEGIN;
        while Instant::now() < end {
            let storage = self.storage();
            if claims.iter().all(|claim| storage.iter().any(|it| it.owner == claim.volume)) {
                break;
            }
            self.wait_a_moment().await;
        }
        let mut selected_nodes = Vec::new();
        for claim in &claims {
            let claim = self.cluster.get(Kind::CLAIM, &claim.name).await.unwrap_or_default();
            selected_nodes.push(text(&claim["metadata"]["annotations"][SELECTED_NODE]).to_owned());
        }
        let open = self.cluster.journal().await.iter().filter(|it| it["state"] == "open").count();
        self.add("journal entries open at a snapshot", open);

        let ledger = self.ledger.save(self.aws.now());
        let etcd = self.cluster.plane().save_etcd()?;
        self.aws.release(Stage::Creating);
        Ok(Backup { etcd, ledger, selected_nodes })
    }

    fn retire_one_of(&mut self, names: &[String]) {
        if let Some(position) = self.nodes.iter().position(|node| names.contains(&node.name)) {
            self.retire_node(position);
        }
        // The churn may have retired it already. Either way, its Node is about to be deleted.
        let is_gone = |name: &String| self.nodes.iter().all(|node| node.name != *name);
        if names.iter().any(|name| !name.is_empty() && is_gone(name)) {
            self.count("restores after which a selected node was deleted");
        }
    }

    /// Nothing is killed meanwhile, as that would cure a replica that has noticed nothing.
    async fn expect_restore_to_be_noticed(&mut self) {
        let end = Instant::now() + TIME_TO_NOTICE;
        for claim in [self.add_claim("immediate").await, self.add_claim("lustre").await] {
            while !self.is_bound(&claim.name).await && Instant::now() < end {
                self.wait_a_moment().await;
            }
            if !self.is_bound(&claim.name).await {
                self.noted.push(format!("blind: after a restore, nobody served {}", claim.name));
                self.stop_replicas();
                break;
            }
        }
        self.ledger.restore_was_noticed(self.aws.now());
    }

    async fn wait_a_moment(&mut self) {
        sleep(Duration::from_millis(100)).await;
        self.restart_the_dead();
    }
}
