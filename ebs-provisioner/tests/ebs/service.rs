//! EBS, as the tests in `common` need it.

use std::{process::Command, time::Duration};

use aws_simulator::{Account, Action, Volume};
use serde_json::{Value, json};

pub use crate::fixture::config;
use crate::fixture::{DRIVER, Fixture, ZONE, confined_to};

pub const CREATE: Action = Action::CreateVolume;
pub const DELETE: Action = Action::DeleteVolume;
pub const IS_ZONAL: bool = true;
pub const TOPOLOGY_KEYS: &[&str] = &[ZONE];
pub const FIRST_RELEASE: &str = include_str!("first-release.json");

/// The program under its default name.
pub fn program(fixture: &Fixture, flags: &[&str]) -> Command {
    let mut command = fixture.command(fixture.aws.env());
    command.args(flags);
    command
}

/// The least that a class needs.
pub fn class() -> Value {
    confined_to(ZONE, "us-east-1a")
}

/// A PV's spec as the stock driver writes it, with the zone that gives its region away.
pub fn stock_spec(id: &str) -> Value {
    let zone = json!({"key": ZONE, "operator": "In", "values": ["us-east-1a"]});
    json!({
        "csi": {"driver": DRIVER, "volumeHandle": id},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
    })
}

pub fn existing(account: &Account) -> Vec<String> {
    account.volumes().into_iter().map(|volume| volume.id).collect()
}

pub fn ever_made_for(account: &Account, pv: &str) -> Vec<String> {
    let all = account.volumes_ever().into_iter();
    all.filter(|volume| volume.tag("CSIVolumeName") == Some(pv)).map(|volume| volume.id).collect()
}

pub fn seed(account: &Account) -> String {
    account.add_volume(Volume::default())
}

/// Seeds what a recording describes.
pub fn seed_as(account: &Account, storage: &Value) {
    let (id, tags, create_time) = serde_json::from_value(storage.clone()).unwrap();
    account.add_volume(Volume { id, tags, create_time, ..Volume::default() });
}

pub fn remove(account: &Account, id: &str) {
    account.remove_volume(id);
}

pub fn show_from(account: &Account, id: &str, time: Duration) {
    account.change_volume(id, |volume| volume.visible_at = time);
}
