//! What differs between the AWS provisioners.

use std::{process::Command, time::Duration};

use aws_simulator::{Account, Action, Config, Tags};
use serde_json::Value;

/// A provisioner and the AWS service behind it.
pub trait Service {
    /// The CSI driver's name.
    const DRIVER: &str;
    /// The actions that the account allows, which are those of the stock driver's policy.
    const POLICY: &[Action];
    /// The action that makes storage.
    const CREATE: Action;
    /// The action that deletes it.
    const DELETE: Action;
    /// The actions that set and remove its tags later.
    const RETAG: [Action; 2];
    /// Whether storage can be reached from its own zone only.
    const IS_ZONAL: bool;
    /// The topology keys that the node plugin registers.
    const TOPOLOGY_KEYS: &[&str];
    /// What the first release left in a cluster and an account, as JSON.
    const FIRST_RELEASE: &str;

    /// The simulator's usual settings.
    fn config() -> Config;

    /// The program under its default name, with timings that suit [`config`](Self::config).
    /// It has no credentials yet.
    fn program(flags: &[&str]) -> Command;

    /// The least that a class needs.
    fn class() -> Value;

    /// A PV's spec as the stock driver writes it, with the field that gives its region away.
    fn stock_spec(id: &str) -> Value;

    /// The ids of the storage that exists.
    fn existing(account: &Account) -> Vec<String>;

    /// The ids of all storage that was ever made for a PV.
    fn ever_made_for(account: &Account, pv: &str) -> Vec<String>;

    /// Adds storage, and returns its id.
    fn seed(account: &Account) -> String;

    /// Adds storage that [`FIRST_RELEASE`](Self::FIRST_RELEASE) describes.
    fn seed_as(account: &Account, storage: &Value);

    /// The tags of some storage.
    fn tags(account: &Account, id: &str) -> Tags;

    /// Sets one, without a call.
    fn set_tag(account: &Account, id: &str, key: &str, value: &str);

    /// Removes storage, without a call.
    fn remove(account: &Account, id: &str);

    /// Hides storage from describes until this simulated time.
    fn show_from(account: &Account, id: &str, time: Duration);
}
