//! EBS, as the shared fixture needs it.

use std::{process::Command, time::Duration};

use aws_fixture::Service;
use aws_simulator::{Account, Action, Config, Tags, Volume};
use serde_json::{Value, json};

use crate::fixture::{DRIVER, PROGRAM, SCALED_FLAGS, STOCK_POLICY, ZONE, config, confined_to};

pub struct Ebs;

impl Service for Ebs {
    const DRIVER: &str = DRIVER;
    const POLICY: &[Action] = STOCK_POLICY;
    const CREATE: Action = Action::CreateVolume;
    const DELETE: Action = Action::DeleteVolume;
    const RETAG: [Action; 2] = [Action::CreateTags, Action::DeleteTags];
    const IS_ZONAL: bool = true;
    const TOPOLOGY_KEYS: &[&str] = &[ZONE];
    const FIRST_RELEASE: &str = include_str!("first-release.json");

    fn config() -> Config {
        config()
    }

    fn program(flags: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(SCALED_FLAGS).args(flags);
        command
    }

    fn class() -> Value {
        confined_to(ZONE, "us-east-1a")
    }

    fn stock_spec(id: &str) -> Value {
        let zone = json!({"key": ZONE, "operator": "In", "values": ["us-east-1a"]});
        json!({
            "csi": {"driver": DRIVER, "volumeHandle": id},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        })
    }

    fn existing(account: &Account) -> Vec<String> {
        account.volumes().into_iter().map(|volume| volume.id).collect()
    }

    fn ever_made_for(account: &Account, pv: &str) -> Vec<String> {
        let all = account.volumes_ever().into_iter();
        all.filter(|volume| volume.tag("CSIVolumeName") == Some(pv))
            .map(|volume| volume.id)
            .collect()
    }

    fn seed(account: &Account) -> String {
        account.add_volume(Volume::default())
    }

    fn seed_as(account: &Account, storage: &Value) {
        let (id, tags, create_time) = serde_json::from_value(storage.clone()).unwrap();
        account.add_volume(Volume { id, tags, create_time, ..Volume::default() });
    }

    fn tags(account: &Account, id: &str) -> Tags {
        account.volume(id).unwrap().tags
    }

    fn set_tag(account: &Account, id: &str, key: &str, value: &str) {
        account.change_volume(id, |it| _ = it.tags.insert(key.into(), value.into()));
    }

    fn remove(account: &Account, id: &str) {
        account.remove_volume(id);
    }

    fn show_from(account: &Account, id: &str, time: Duration) {
        account.change_volume(id, |volume| volume.visible_at = time);
    }
}
