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

pub async fn recorded(fixture: &Fixture, pv: &str, tags: Value) {
    fixture.wait_for(Kind::VOLUME, pv, &tags.to_string(), |pv| record(pv) == tags).await;
}

pub async fn sync(fixture: &Fixture, tags: &str, flags: &[&str]) -> Replica {
    fixture.start(&[&["--sync-tags", "--extra-tags", tags], flags].concat()).await
}

/// Makes a PV of ours for a volume, and returns its name.
pub async fn adopt(fixture: &Fixture, id: &str) -> String {
    fixture.static_pv(id, json!({"csi": {"driver": DRIVER, "volumeHandle": id}})).await
}

pub fn tag_calls(fixture: &Fixture) -> usize {
    fixture.aws.count(Action::CreateTags).calls + fixture.aws.count(Action::DeleteTags).calls
}
