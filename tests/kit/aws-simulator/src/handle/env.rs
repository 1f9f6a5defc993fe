//! How a client reaches an account.

use std::{path::Path, process::Command};

use super::Account;
use crate::{REGION, server::CREDENTIALS_PATH, sts};

type Env = Vec<(&'static str, String)>;

impl Account {
    /// The URL of every service, the same for all accounts.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Its permanent access key. Keys that the simulator did not hand out are refused.
    pub fn access_key(&self) -> String {
        sts::access_key(&self.id)
    }

    /// A secret to go with the access key. Signatures are not checked.
    pub fn secret_key(&self) -> &'static str {
        sts::SECRET_KEY
    }

    /// The ARN of a role in this account. Every role exists, and anyone may assume it.
    pub fn role_arn(&self, name: &str) -> String {
        format!("arn:aws:iam::{}:role/{name}", self.id)
    }

    /// The variables for a client that uses the permanent keys.
    pub fn env(&self) -> Env {
        self.env_with([
            ("AWS_ACCESS_KEY_ID", self.access_key()),
            ("AWS_SECRET_ACCESS_KEY", self.secret_key().to_owned()),
        ])
    }

    /// The variables for a client that gets expiring credentials as under EKS Pod Identity.
    pub fn pod_identity_env(&self) -> Env {
        let uri = format!("{}{CREDENTIALS_PATH}{}", self.endpoint(), self.id);
        self.env_with([("AWS_CONTAINER_CREDENTIALS_FULL_URI", uri)])
    }

    /// The variables for a client that gets expiring credentials as under IRSA.
    /// The file must hold four or more characters.
    pub fn web_identity_env(&self, token_file: &Path) -> Env {
        self.env_with([
            ("AWS_ROLE_ARN", self.role_arn("irsa")),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", token_file.display().to_string()),
        ])
    }

    /// Gives a command one of these environments, in place of every `AWS_` variable that it would
    /// inherit: an inherited profile, key or service endpoint would override ours.
    pub fn isolate(command: &mut Command, env: Env) -> &mut Command {
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"AWS_") {
                command.env_remove(name);
            }
        }
        command.envs(env)
    }

    fn env_with(&self, credentials: impl IntoIterator<Item = (&'static str, String)>) -> Env {
        let common = [
            ("AWS_ENDPOINT_URL", &*self.endpoint()),
            ("AWS_REGION", REGION),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("NO_PROXY", "127.0.0.1,localhost"),
        ]
        .map(|(name, value)| (name, value.to_owned()));
        common.into_iter().chain(credentials).collect()
    }
}
