use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use parking_lot::Mutex;
use proptest::prelude::*;
use provisioner_lib::cloud::{Inventory, InventoryOptions, Named};
use tokio::{
    task::AbortHandle,
    time::{sleep, timeout},
};

use crate::{Log, millis, on_paused_clock, secs, seeded};

/// An id and a name.
#[derive(Clone, Debug, PartialEq)]
struct Disk(String, &'static str);

impl Named for Disk {
    fn id(&self) -> &str {
        &self.0
    }

    fn name(&self) -> &str {
        self.1
    }
}

fn disk(id: &str, name: &'static str) -> Disk {
    Disk(id.into(), name)
}

/// A listing shows the account as it was when the listing began.
const LISTING_TIME: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(600);

struct Account {
    inventory: Inventory<Disk, &'static str>,
    disks: Arc<Mutex<Result<Vec<Disk>, &'static str>>>,
    listings: Log<()>,
}

impl Account {
    fn new(lag: Duration, disks: &[Disk]) -> Self {
        Self {
            inventory: Inventory::new(InventoryOptions::new(INTERVAL).lag(lag)),
            disks: Arc::new(Mutex::new(Ok(disks.to_vec()))),
            listings: Log::new(),
        }
    }

    async fn listed(lag: Duration, disks: &[Disk]) -> Self {
        let account = Self::new(lag, disks);
        account.run();
        account.ids("").await;
        account
    }

    fn run(&self) -> AbortHandle {
        let (disks, listings) = (self.disks.clone(), self.listings.clone());
        let poller = self.inventory.run(move || {
            listings.record(());
            let listing = disks.lock().clone();
            assert_ne!(listing, Err("panic"));
            sleep(LISTING_TIME).map(|()| listing)
        });
        tokio::spawn(poller).abort_handle()
    }

    fn set(&self, disks: Result<Vec<Disk>, &'static str>) {
        *self.disks.lock() = disks;
    }

    async fn ids(&self, name: &str) -> String {
        let disks = self.inventory.lookup(name).await.unwrap();
        disks.iter().map(Named::id).collect::<Vec<_>>().join(" ")
    }

    fn listings(&self) -> usize {
        self.listings.calls().len()
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_answered_before_the_first_whole_listing() {
    let account = Account::new(Duration::ZERO, &[disk("1", "a")]);
    account.inventory.insert(disk("2", "a"));
    timeout(secs(3600), account.ids("a")).await.unwrap_err();
    account.run();
    timeout(LISTING_TIME / 2, account.ids("a")).await.unwrap_err();
    assert_eq!(account.ids("a").await, "1");
}

#[tokio::test(start_paused = true)]
async fn a_name_maps_to_all_its_ids_and_look_ups_cost_no_listing() {
    let disks = [disk("2", "a"), disk("3", "b"), disk("1", "a"), disk("2", "a")];
    let account = Account::listed(Duration::ZERO, &disks).await;
    assert_eq!(join_all(["a", "b", "c"].map(|name| account.ids(name))).await, ["1 2", "3", ""]);
    sleep(INTERVAL + secs(1)).await;
    assert_eq!(account.listings.times(), [secs(0), LISTING_TIME + INTERVAL]);
}

#[tokio::test(start_paused = true)]
async fn local_changes_outlive_a_listing_that_began_before_them() {
    let account = Account::listed(Duration::ZERO, &[disk("1", "a")]).await;
    sleep(INTERVAL + LISTING_TIME / 2).await;
    account.inventory.remove("1");
    account.inventory.creating("a").created(disk("2", "a"));
    sleep(LISTING_TIME).await;
    assert_eq!(account.ids("a").await, "2");
    account.inventory.refresh().await.unwrap();
    assert_eq!(account.ids("a").await, "1", "a later listing has the last word");
}

#[tokio::test(start_paused = true)]
async fn local_changes_outlive_the_servers_lag() {
    let account = Account::listed(secs(60), &[disk("1", "a")]).await;
    account.inventory.remove("1");
    account.inventory.insert(disk("2", "a"));
    account.inventory.refresh().await.unwrap();
    assert_eq!(account.ids("a").await, "2");
    sleep(secs(60)).await;
    account.inventory.refresh().await.unwrap();
    assert_eq!(account.ids("a").await, "1");
}

#[tokio::test(start_paused = true)]
async fn failed_listings_evict_nothing_and_are_reported_to_those_who_wait() {
    for failure in ["page 2 failed", "panic"] {
        let account = Account::listed(Duration::ZERO, &[disk("1", "a")]).await;
        account.set(Err(failure));
        assert!(account.inventory.refresh().await.unwrap_err().to_string().contains(failure));
        assert_eq!(account.listings(), 1 + 3);
        assert_eq!(account.ids("a").await, "1");
        account.set(Ok(vec![]));
        sleep(secs(60)).await;
        assert_eq!(account.ids("a").await, "");
        account.inventory.refresh().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_listing_that_keeps_failing_is_an_error_and_not_an_absence() {
    let account = Account::new(Duration::ZERO, &[]);
    account.set(Err("access denied"));
    account.run();
    assert_eq!(account.inventory.lookup("a").await.unwrap_err().cause(), Some(&"access denied"));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_makes_that_name_wait_for_a_new_listing() {
    let account = Account::listed(Duration::ZERO, &[]).await;
    account.inventory.creating("b").refused();
    drop(account.inventory.creating("a"));
    account.set(Ok(vec![disk("1", "a")]));
    assert_eq!(account.ids("b").now_or_never().unwrap(), "");
    assert_eq!([account.ids("a").await, account.ids("a").await], ["1", "1"]);
    assert_eq!(account.listings(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_looked_for_again_once_the_lag_has_passed() {
    let account = Account::listed(secs(60), &[]).await;
    drop(account.inventory.creating("a"));
    assert_eq!([account.ids("a").await, account.ids("a").await], ["", ""]);
    account.set(Ok(vec![disk("1", "a")]));
    sleep(secs(60)).await;
    assert_eq!([account.ids("a").await, account.ids("a").await], ["1", "1"]);
    assert_eq!(account.listings(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_was_absent_just_after_a_takeover_is_looked_for_again() {
    let account = Account::listed(secs(60), &[]).await;
    assert_eq!(account.ids("a").await, "");
    account.set(Ok(vec![disk("1", "a")]));
    sleep(secs(60)).await;
    assert_eq!((account.ids("b").await, account.listings()), ("".into(), 1));
    assert_eq!([account.ids("a").await, account.ids("a").await], ["1", "1"]);
    assert_eq!(account.listings(), 2);
}

#[tokio::test(start_paused = true)]
async fn refreshes_share_one_listing_begun_after_them() {
    let account = Account::new(Duration::ZERO, &[]);
    account.run();
    sleep(LISTING_TIME / 2).await;
    account.set(Ok(vec![disk("1", "a")]));
    assert!(join_all((0..50).map(|_| account.inventory.refresh())).await.iter().all(Result::is_ok));
    assert_eq!(account.ids("a").await, "1");
    sleep(secs(60)).await;
    assert_eq!(account.listings(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_starts_with_no_answers() {
    let account = Account::new(Duration::ZERO, &[]);
    let first = account.run();
    assert_eq!(account.ids("a").await, "");
    first.abort();
    account.set(Ok(vec![disk("1", "a")]));
    sleep(secs(1)).await;
    timeout(secs(3600), account.ids("a")).await.unwrap_err();
    account.run();
    assert_eq!(account.ids("a").await, "1");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn look_ups_match_the_account_however_changes_and_listings_interleave(
        steps in prop::collection::vec((0..5_u8, prop_oneof![Just(0), 0..15_000_u64]), 1..60),
    ) {
        on_paused_clock(async {
            let account = Account::listed(Duration::ZERO, &[]).await;
            let mut truth = Vec::new();
            for (number, (step, pause)) in steps.into_iter().enumerate() {
                let new = disk(&format!("{number:02}"), "a");
                match step {
                    0 => {
                        truth.push(new.clone());
                        account.inventory.insert(new);
                    }
                    1 => {
                        truth.push(new);
                        drop(account.inventory.creating("a"));
                    }
                    2 if !truth.is_empty() => account.inventory.remove(&truth.remove(0).0),
                    _ => _ = account.inventory.refresh().now_or_never(),
                }
                account.set(Ok(truth.clone()));
                sleep(millis(pause)).await;
                assert_eq!(account.inventory.lookup("a").await.unwrap(), truth);
            }
        });
    }
}
