//! FSx, as the tests in `common` need it.

use std::{process::Command, time::Duration};

use aws_simulator::{Account, Action, FileSystem, REGION};
use serde_json::{Value, json};

pub use crate::fixture::quick as config;
use crate::fixture::{DRIVER, Fixture, GROUP, SUBNET};

pub const CREATE: Action = Action::CreateFileSystem;
pub const DELETE: Action = Action::DeleteFileSystem;
pub const IS_ZONAL: bool = false;
pub const TOPOLOGY_KEYS: &[&str] = &[];
pub const FIRST_RELEASE: &str = include_str!("first-release.json");

/// The program under its default name.
pub fn program(fixture: &Fixture, flags: &[&str]) -> Command {
    fixture.stock_command(flags)
}

/// The least that a class needs.
pub fn class() -> Value {
    json!({"parameters": {"subnetId": SUBNET, "securityGroupIds": GROUP}})
}

/// A PV's spec as the stock driver writes it, with the DNS name that gives its region away.
pub fn stock_spec(id: &str) -> Value {
    let attributes =
        json!({"dnsname": format!("{id}.fsx.{REGION}.amazonaws.com"), "mountname": "fsx"});
    json!({"csi": {"driver": DRIVER, "volumeHandle": id, "volumeAttributes": attributes}})
}

pub fn existing(account: &Account) -> Vec<String> {
    account.file_systems().into_iter().map(|fs| fs.id).collect()
}

pub fn ever_made_for(account: &Account, pv: &str) -> Vec<String> {
    let all = account.file_systems_ever().into_iter();
    all.filter(|fs| fs.tag("CSIVolumeName") == Some(pv)).map(|fs| fs.id).collect()
}

pub fn seed(account: &Account) -> String {
    account.add_file_system(FileSystem::default())
}

/// Seeds what a recording describes.
pub fn seed_as(account: &Account, storage: &Value) {
    let (id, tags, creation_time) = serde_json::from_value(storage.clone()).unwrap();
    account.add_file_system(FileSystem { id, tags, creation_time, ..FileSystem::default() });
}

pub fn remove(account: &Account, id: &str) {
    account.remove_file_system(id);
}

pub fn show_from(account: &Account, id: &str, time: Duration) {
    account.change_file_system(id, |fs| fs.visible_at = time);
}
