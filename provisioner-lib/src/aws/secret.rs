//! The provisioner secret that chooses an account.

use std::collections::BTreeMap;

use aws_config::{SdkConfig, sts::AssumeRoleProvider};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};

use crate::text::hint;

const ROLE_ARN: &str = "roleArn";
const EXTERNAL_ID: &str = "externalId";
const ACCESS_KEY_ID: &str = "accessKeyId";
const SECRET_ACCESS_KEY: &str = "secretAccessKey";
const SESSION_TOKEN: &str = "sessionToken";
const KEYS: &[&str] = &[ROLE_ARN, EXTERNAL_ID, ACCESS_KEY_ID, SECRET_ACCESS_KEY, SESSION_TOKEN];

/// Each key on the left is useless without the one on the right.
const NEEDS: &[(&str, &str)] = &[
    (EXTERNAL_ID, ROLE_ARN),
    (ACCESS_KEY_ID, SECRET_ACCESS_KEY),
    (SECRET_ACCESS_KEY, ACCESS_KEY_ID),
    (SESSION_TOKEN, ACCESS_KEY_ID),
];

/// What CloudTrail shows as the session of an assumed role.
const SESSION_NAME: &str = "volume-provisioner";

/// Why a provisioner secret names no account. It quotes keys, never values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the provisioner secret {0}")]
pub struct SecretError(String);

/// A valid secret under its proper key names. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Secret(BTreeMap<&'static str, String>);

impl Secret {
    pub(super) fn parse(data: &BTreeMap<String, String>) -> Result<Self, SecretError> {
        let refuse = |problem| Err(SecretError(problem));
        let mut values = BTreeMap::new();
        for (typed, value) in data {
            let Some(key) = proper_name(typed) else {
                return refuse(format!("has the unknown key {typed:?}: {}", hint(typed, KEYS)));
            };
            // `echo` and `--from-file` leave a newline, and templates leave unused keys empty.
            let value = value.trim();
            if value.is_empty() {
                continue;
            }
            if !value.chars().all(|c| c.is_ascii_graphic()) {
                return refuse(format!("has a space or a character outside ASCII in {typed:?}"));
            }
            if values.insert(key, value.to_owned()).is_some_and(|other| other != value) {
                return refuse(format!("has two different values for {key}"));
            }
        }
        for (key, needed) in NEEDS {
            if values.contains_key(key) && !values.contains_key(needed) {
                return refuse(format!("has {key} but no {needed}"));
            }
        }
        if values.is_empty() {
            return refuse(format!("needs {ROLE_ARN}, or {ACCESS_KEY_ID} and {SECRET_ACCESS_KEY}"));
        }
        let is_role = |arn: &String| arn.starts_with("arn:") && arn.contains(":role/");
        if !values.get(ROLE_ARN).is_none_or(is_role) {
            return refuse(format!("needs a {ROLE_ARN} like arn:aws:iam::111122223333:role/NAME"));
        }
        Ok(Self(values))
    }

    /// `base` with this secret's credentials. A role is assumed with the keys, if there are any.
    pub(super) async fn configure(&self, base: &SdkConfig) -> SdkConfig {
        let get = |key| self.0.get(key).cloned();
        let mut config = base.clone();
        if let (Some(id), Some(key)) = (get(ACCESS_KEY_ID), get(SECRET_ACCESS_KEY)) {
            let keys = Credentials::new(id, key, get(SESSION_TOKEN), None, "provisioner secret");
            config = with_credentials(config, SharedCredentialsProvider::new(keys));
        }
        if let Some(arn) = get(ROLE_ARN) {
            let mut role =
                AssumeRoleProvider::builder(arn).session_name(SESSION_NAME).configure(&config);
            if let Some(id) = get(EXTERNAL_ID) {
                role = role.external_id(id);
            }
            config = with_credentials(config, SharedCredentialsProvider::new(role.build().await));
        }
        config
    }
}

fn with_credentials(config: SdkConfig, provider: SharedCredentialsProvider) -> SdkConfig {
    config.into_builder().credentials_provider(provider).build()
}

/// Reads `AWS_ROLE_ARN`, `role-arn` and `awsRoleArn` alike.
fn proper_name(typed: &str) -> Option<&'static str> {
    let letters = typed.to_ascii_lowercase().replace(['_', '-', '.'], "");
    match letters.strip_prefix("aws").unwrap_or(&letters) {
        // The names in the `aws-secret` of the stock drivers.
        "keyid" => Some(ACCESS_KEY_ID),
        "accesskey" => Some(SECRET_ACCESS_KEY),
        name => KEYS.iter().copied().find(|key| key.eq_ignore_ascii_case(name)),
    }
}
