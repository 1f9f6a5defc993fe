//! FSx, as the shared fixture needs it.

use std::{process::Command, time::Duration};

use aws_fixture::Service;
use aws_simulator::{Account, Action, Config, FileSystem, REGION, Tags};
use serde_json::{Value, json};

use crate::fixture::{DRIVER, GROUP, PROGRAM, STOCK_POLICY, SUBNET, quick};

/// No listing is due within a test, so each one that it counts was demanded. A test's own
/// flags replace these.
const DEFAULT_FLAGS: [&str; 3] =
    ["--poll-interval=100ms", "--inventory-interval=1h", "--aws-attempt-timeout=5m"];

pub struct Fsx;

impl Service for Fsx {
    const DRIVER: &str = DRIVER;
    const POLICY: &[Action] = &STOCK_POLICY;
    const CREATE: Action = Action::CreateFileSystem;
    const DELETE: Action = Action::DeleteFileSystem;
    const RETAG: [Action; 2] = [Action::TagResource, Action::UntagResource];
    const IS_ZONAL: bool = false;
    const TOPOLOGY_KEYS: &[&str] = &[];
    const FIRST_RELEASE: &str = include_str!("first-release.json");

    fn config() -> Config {
        quick()
    }

    fn program(flags: &[&str]) -> Command {
        let name = |flag: &&str| flag.split('=').next().map(str::to_owned);
        let is_free = |own: &&str| !flags.iter().any(|flag| name(flag) == name(own));
        let mut command = Command::new(PROGRAM);
        command.args(DEFAULT_FLAGS.into_iter().filter(is_free)).args(flags);
        command
    }

    fn class() -> Value {
        json!({"parameters": {"subnetId": SUBNET, "securityGroupIds": GROUP}})
    }

    fn stock_spec(id: &str) -> Value {
        let attributes =
            json!({"dnsname": format!("{id}.fsx.{REGION}.amazonaws.com"), "mountname": "fsx"});
        json!({"csi": {"driver": DRIVER, "volumeHandle": id, "volumeAttributes": attributes}})
    }

    fn existing(account: &Account) -> Vec<String> {
        account.file_systems().into_iter().map(|fs| fs.id).collect()
    }

    fn ever_made_for(account: &Account, pv: &str) -> Vec<String> {
        let all = account.file_systems_ever().into_iter();
        all.filter(|fs| fs.tag("CSIVolumeName") == Some(pv)).map(|fs| fs.id).collect()
    }

    fn seed(account: &Account) -> String {
        account.add_file_system(FileSystem::default())
    }

    fn seed_as(account: &Account, storage: &Value) {
        let (id, tags, creation_time) = serde_json::from_value(storage.clone()).unwrap();
        account.add_file_system(FileSystem { id, tags, creation_time, ..FileSystem::default() });
    }

    fn tags(account: &Account, id: &str) -> Tags {
        account.file_system(id).unwrap().tags
    }

    fn set_tag(account: &Account, id: &str, key: &str, value: &str) {
        account.change_file_system(id, |it| _ = it.tags.insert(key.into(), value.into()));
    }

    fn remove(account: &Account, id: &str) {
        account.remove_file_system(id);
    }

    fn show_from(account: &Account, id: &str, time: Duration) {
        account.change_file_system(id, |fs| fs.visible_at = time);
    }
}
