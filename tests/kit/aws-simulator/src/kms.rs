//! KMS, as far as describing a key.

use serde_json::json;

use crate::{
    Action,
    wire::{Result, ensure},
    world::Call,
};

/// Every key exists, and a broken one is disabled.
pub(crate) fn handle(action: Action, call: &Call) -> Result<String> {
    ensure!(
        action == Action::DescribeKey,
        "UnknownOperationException",
        "The action is not simulated."
    );
    let key = call.params.get("KeyId").unwrap_or_default();
    ensure!(!key.is_empty(), "ValidationException", "KeyId must not be empty.");
    let arn = call.account.kms_key_arn(key);
    let is_enabled = !call.account.bad_kms_keys.contains(&arn);
    let metadata = json!({
        "KeyId": arn.rsplit('/').next(),
        "Arn": arn,
        "Enabled": is_enabled,
        "KeyState": if is_enabled { "Enabled" } else { "Disabled" },
        "KeySpec": "SYMMETRIC_DEFAULT",
    });
    Ok(json!({ "KeyMetadata": metadata }).to_string())
}
