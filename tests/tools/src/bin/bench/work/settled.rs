//! Memory in a large cluster where nothing is left to do.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Kind, text};
use tokio::time::Instant;

use super::{CLASS, Work, fill::settled_cluster};
use crate::{results::Figures, trial::Trial};

const RELISTS: usize = 2;
const LISTING_PATIENCE: Duration = Duration::from_mins(10);

impl Work<'_> {
    pub(super) async fn settled(&self, count: usize) -> Result<Figures> {
        let mut shared = self.bench.settled.lock().await;
        let (_, cluster) = match &mut *shared {
            Some(filled) => filled,
            None => shared.insert((self.scenario, settled_cluster(self.scaled(count)).await?)),
        };
        let mut trial = Trial::on(cluster.clone())?;
        // The Go library would exit when the API server's restart cost it its Lease.
        self.start_directory(&mut trial, &["--delay=0s", "--leader-election=false"]).await?;
        until_listed(&mut trial, 0).await?;
        for relist in 0..RELISTS {
            // Frozen meanwhile, or each would spend the time in a back-off of its own.
            trial.processes().for_each(|process| process.signal("STOP"));
            // A watch that has missed nothing would resume.
            let mark = json!({"metadata": {"annotations": {"relist": relist.to_string()}}});
            cluster.patch(Kind::CLASS, CLASS, mark).await;
            cluster.plane().restart_api_server().await?;
            let earlier = trial.requests()?.len();
            trial.processes().for_each(|process| process.signal("CONT"));
            until_listed(&mut trial, earlier).await?;
        }
        trial.costs().await
    }
}

/// Waits until the API server has served new listings of claims and PVs, and they are digested.
async fn until_listed(trial: &mut Trial, earlier: usize) -> Result<()> {
    let start = Instant::now();
    loop {
        trial.rest(LISTING_PATIENCE).await?;
        let requests = trial.requests()?;
        let is_listed = |resource: &str| {
            requests.iter().skip(earlier).any(|request| {
                let uri = text(&request["requestURI"]);
                // A newer Go client has its listing streamed through a watch.
                (request["verb"] == "list" || uri.contains("sendInitialEvents=true"))
                    && request["objectRef"]["resource"] == resource
                    && request["responseStatus"]["code"] == 200
            })
        };
        if is_listed("persistentvolumeclaims") && is_listed("persistentvolumes") {
            return trial.rest(LISTING_PATIENCE).await;
        }
        ensure!(start.elapsed() < LISTING_PATIENCE, "claims and PVs were not listed");
    }
}
