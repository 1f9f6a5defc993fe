//! The AWS layer, through the real SDK for STS and a server on loopback.

mod accounts;
mod calls;
mod config;
mod logging;
mod server;
mod tags;

use std::collections::BTreeMap;

use aws_config::{Region, SdkConfig};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use clap::Parser;
use prometheus::{Registry, TextEncoder};
use provisioner_lib::{
    aws::{self, Account, Accounts, Action, ConfigError},
    cloud::Quota,
};

const WHO_AM_I: Action = Action::new("GetCallerIdentity", Quota::per_second(1000, 100));
const ROLE: &str = "arn:aws:iam::111122223333:role/volumes";

#[derive(Debug, Parser)]
struct Flags {
    #[command(flatten)]
    aws: aws::Args,
}

fn args(flags: &[&str]) -> Result<aws::Args, clap::Error> {
    Ok(Flags::try_parse_from([&["test"], flags].concat())?.aws)
}

/// A backend's state for one account.
#[derive(Clone, Debug)]
struct Sts {
    account: Account,
    client: aws_sdk_sts::Client,
}

impl Sts {
    fn new(account: Account) -> Self {
        Self { client: aws_sdk_sts::Client::new(account.config()), account }
    }

    /// The id of the access key that signed the call.
    async fn who(&self) -> Result<String, aws::Error> {
        let reply =
            self.account.call(WHO_AM_I, || self.client.get_caller_identity().send()).await?;
        Ok(reply.user_id.unwrap())
    }
}

struct Backend {
    accounts: Accounts<Sts>,
    registry: Registry,
}

impl Backend {
    fn new(endpoint: &str, flags: &[&str]) -> Result<Self, ConfigError> {
        let keys = Credentials::new("DEFAULT", "dummy", None, None, "test");
        let config = SdkConfig::builder()
            .endpoint_url(endpoint)
            .region(Region::new("us-east-1"))
            .credentials_provider(SharedCredentialsProvider::new(keys))
            .build();
        let (registry, args) = (Registry::new(), args(flags).unwrap());
        let metrics = aws::Metrics::register(&registry).unwrap();
        let accounts = Accounts::with_config(&config, &args, &[WHO_AM_I], &metrics, Sts::new)?;
        Ok(Self { accounts, registry })
    }

    async fn who(&self) -> Result<String, aws::Error> {
        self.accounts.default_account().who().await
    }

    fn assert_metric(&self, sample: &str) {
        let text = TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap();
        assert!(text.lines().any(|line| line == sample), "{sample} in\n{text}");
    }
}

fn secret(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}
