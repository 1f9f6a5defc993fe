//! What must hold at the end, by the simulator's records rather than the provisioners' word.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use testbed::Kind;
use tokio::time::{Instant, sleep};

use crate::world::World;

/// For work under way to finish, once nothing goes wrong any more.
const SETTLING: Duration = Duration::from_secs(240);

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl World {
    pub async fn audit(&mut self) -> Vec<String> {
        let start = Instant::now();
        let mut unfinished = self.unfinished().await;
        while !unfinished.is_empty() && start.elapsed() < SETTLING {
            sleep(Duration::from_secs(1)).await;
            self.restart_the_dead();
            self.remove_stale_attachments().await;
            unfinished = self.unfinished().await;
        }
        // A deleted volume takes a moment to go.
        sleep(self.aws.real(Duration::from_secs(60))).await;
        let violations = [unfinished, self.losses_and_leaks().await].concat();
        let (volumes, file_systems) =
            (self.aws.volumes_ever().len(), self.aws.file_systems_ever().len());
        let unresolved = self.cluster.journal().await.len();
        self.tally.extend([
            ("volumes made", volumes),
            ("file systems made", file_systems),
            ("unresolved entries", unresolved),
        ]);
        for replica in self
            .seats
            .iter()
            .filter_map(|seat| seat.replica.as_ref())
            .filter(|_| !violations.is_empty())
        {
            eprintln!("--- the log of replica {} ends:\n{}", replica.id(), replica.log_tail());
        }
        violations
    }

    /// The controller manager can take longer than we wait to give up on a node that has gone.
    async fn remove_stale_attachments(&self) {
        for attachment in self.cluster.list(Kind::ATTACHMENT).await {
            if !self.nodes.iter().any(|node| attachment["spec"]["nodeName"] == *node) {
                self.cluster.delete(Kind::ATTACHMENT, text(&attachment["metadata"]["name"])).await;
            }
        }
    }

    async fn unfinished(&self) -> Vec<String> {
        let mut unfinished = Vec::new();
        for claim in self.cluster.list(Kind::CLAIM).await {
            if claim["status"]["phase"] != "Bound"
                || !claim["metadata"]["deletionTimestamp"].is_null()
            {
                unfinished.push(format!(
                    "the claim {} is neither Bound nor gone",
                    claim["metadata"]["name"]
                ));
            }
        }
        for entry in
            self.cluster.journal().await.iter().filter(|entry| entry["state"] != "unresolved")
        {
            unfinished.push(format!("the journal still has {entry}"));
        }
        for pv in self.cluster.list(Kind::VOLUME).await {
            let name = text(&pv["metadata"]["name"]);
            if pv["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
                && !self.claims.iter().any(|(_, live)| live == name)
            {
                unfinished.push(format!("the PV {name} has outlived its claim"));
            }
        }
        unfinished
    }

    async fn losses_and_leaks(&self) -> Vec<String> {
        let owner = |tag: Option<&str>| tag.unwrap_or_default().to_owned();
        let volumes = self
            .aws
            .volumes()
            .into_iter()
            .map(|volume| (volume.id.clone(), owner(volume.tag("CSIVolumeName"))));
        let file_systems = self
            .aws
            .file_systems()
            .into_iter()
            .map(|fs| (fs.id.clone(), owner(fs.tag("CSIVolumeName"))));
        let mut storage: BTreeMap<_, _> = volumes.chain(file_systems).collect();
        let (pvs, entries) = (self.cluster.list(Kind::VOLUME).await, self.cluster.journal().await);

        let mut violations = Vec::new();
        for name in self.retained.iter().chain(self.claims.iter().map(|(_, volume)| volume)) {
            if !pvs.iter().any(|pv| pv["metadata"]["name"] == *name) {
                violations.push(format!("lost: the PV {name} is gone"));
            }
        }
        for pv in &pvs {
            let (name, id) =
                (text(&pv["metadata"]["name"]), text(&pv["spec"]["csi"]["volumeHandle"]));
            if storage.remove(id).is_none_or(|owner| owner != name) {
                violations
                    .push(format!("lost: the PV {name} names {id}, which is gone or another's"));
            }
        }
        for (id, owner) in storage {
            if pvs.iter().any(|pv| pv["metadata"]["name"] == owner) {
                violations.push(format!("duplicated: {id} was also made for {owner}"));
            } else if !entries.iter().any(|entry| entry["volume"] == owner) {
                violations
                    .push(format!("leaked: {id}, made for {owner}, has neither a PV nor an entry"));
            }
        }
        for entry in
            entries.iter().filter(|entry| entry["request"]["class"]["reclaimPolicy"] != "Retain")
        {
            violations.push(format!(
                "unresolved under policy Delete: {} because {}",
                entry["volume"], entry["reason"]
            ));
        }
        violations
    }
}
