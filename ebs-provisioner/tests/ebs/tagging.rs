//! What the tests of `--sync-tags` share.

use aws_simulator::Action;
use serde_json::{Value, json};
use testbed::{Kind, Replica};

use crate::fixture::*;

pub const RECORD: &str = "provisioner-lib/extra-tags";

pub fn record(pv: &Value) -> Value {
    let text = pv["metadata"]["annotations"][RECORD].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

pub async fn recorded(rig: &Rig, pv: &str, tags: Value) {
    rig.wait_for(Kind::VOLUME, pv, &tags.to_string(), |pv| record(pv) == tags).await;
}

pub async fn sync(rig: &Rig, tags: &str, flags: &[&str]) -> Replica {
    rig.start(&[&["--sync-tags", "--extra-tags", tags], flags].concat()).await
}

/// Makes a PV of ours for a volume, and returns its name.
pub async fn adopt(rig: &Rig, id: &str) -> String {
    rig.static_pv(id, json!({"csi": {"driver": DRIVER, "volumeHandle": id}})).await
}

pub fn tag_calls(rig: &Rig) -> usize {
    rig.aws.count(Action::CreateTags).calls + rig.aws.count(Action::DeleteTags).calls
}
