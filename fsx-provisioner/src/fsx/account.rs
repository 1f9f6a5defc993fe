//! One account's FSx: its client, and the pollers through which all describes go.

use std::{convert::Infallible, sync::Arc};

use provisioner_lib::{
    Error,
    aws::{self, Account},
    cloud::{self, Inventory, InventoryOptions, Waiter, WaiterOptions},
};

use super::{Api, Timing, backups::Backups, links::Links};
use crate::model::FileSystem;

/// The most that DescribeFileSystems takes.
const IDS_PER_DESCRIBE: usize = 50;
const METRICS_NAME: &str = "file_systems";

pub type Watch = cloud::Watch<String, FileSystem, aws::Error>;

pub struct Fsx {
    pub api: Arc<Api>,
    pub timing: Timing,
    /// By volume name. FSx has no filter by tag, so without it each claim would list the account.
    pub inventory: Inventory<FileSystem, aws::Error>,
    pub links: Links,
    pub backups: Backups,
    waiter: Waiter<String, FileSystem, aws::Error>,
}

impl Fsx {
    pub fn new(account: Account, timing: Timing, metrics: &cloud::Metrics) -> Self {
        let api = Arc::new(Api::new(account));
        // Half, so that a doubt is settled before AWS may forget a token, after five minutes.
        let listing =
            InventoryOptions::new(timing.inventory_interval).lag(timing.visibility_lag / 2);
        let polling = WaiterOptions::new(timing.poll_interval).batch_size(IDS_PER_DESCRIBE);
        let poller = api.clone();
        Self {
            links: Links::new(&api, timing, metrics),
            backups: Backups::new(&api, timing, metrics),
            api,
            timing,
            inventory: Inventory::new(listing.metrics(metrics, METRICS_NAME)),
            waiter: Waiter::batched(polling.metrics(metrics, METRICS_NAME), move |ids| {
                poller.clone().find(ids)
            }),
        }
    }

    pub fn keep_inventory(&self) -> impl Future<Output = Infallible> + use<> {
        let api = self.api.clone();
        self.inventory.run(move || api.clone().list())
    }

    /// The file systems that are tagged with a volume's name, the fittest first.
    pub async fn tagged(&self, volume_name: &str) -> Result<Vec<FileSystem>, Error> {
        let mut found = self.inventory.lookup(volume_name).await.map_err(cannot_list)?;
        found.sort_by(|a, b| a.state.cmp(&b.state));
        Ok(found)
    }

    /// Waits for a listing that begins after now, which callers share.
    pub async fn list_afresh(&self) -> Result<(), Error> {
        self.inventory.refresh().await.map_err(cannot_list)
    }

    pub fn watch(&self, id: &str) -> Watch {
        self.waiter.watch(id.into())
    }

    /// An id that FSx doesn't show yet would spoil the batch, and nothing ends so soon anyway.
    pub fn watch_after_change(&self, id: &str) -> Watch {
        self.watch(id).after(self.timing.poll_interval)
    }
}

fn cannot_list(error: cloud::CallError<aws::Error>) -> Error {
    Error::retry(format!("cannot tell whether the claim already has a file system: {error}"))
}
