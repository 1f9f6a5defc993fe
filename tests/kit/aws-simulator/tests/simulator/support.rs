//! Clients and shorthands.

use std::{fmt::Debug, ops::Deref, time::Duration};

use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sdk_ec2::{
    error::ProvideErrorMetadata,
    operation::create_volume::builders::CreateVolumeFluentBuilder,
    types::{Filter, ResourceType, Tag, TagSpecification, Volume},
};
use aws_sdk_fsx::operation::create_file_system::builders::CreateFileSystemFluentBuilder;
use aws_simulator::{Account, Config, REGION, Simulator, Switch};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const SUBNET: &str = "subnet-0123456789abcdef0";
pub const UNKNOWN_VOLUME: &str = "vol-00000000000000000";

/// A simulator whose clock moves only when told to, and clients that don't retry.
pub struct Aws {
    simulator: Simulator,
    pub ec2: aws_sdk_ec2::Client,
    pub fsx: aws_sdk_fsx::Client,
}

impl Deref for Aws {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.simulator
    }
}

impl Aws {
    pub fn new() -> Self {
        Self::start(Config::scaled(0.0))
    }

    /// One simulator with the switch off and one with it on, each with the switch's position.
    pub fn either_way(switch: Switch) -> [(bool, Self); 2] {
        Config::scaled(0.0)
            .either_way(switch)
            .map(|config| (config.is_on(switch), Self::start(config)))
    }

    pub fn start(config: Config) -> Self {
        let simulator = Simulator::start(config).unwrap();
        let config = sdk_config(&simulator, keys(&simulator));
        Self {
            simulator,
            ec2: aws_sdk_ec2::Client::new(&config),
            fsx: aws_sdk_fsx::Client::new(&config),
        }
    }

    pub fn create_volume(&self) -> CreateVolumeFluentBuilder {
        self.ec2.create_volume().availability_zone("us-east-1a").volume_type("gp3".into()).size(10)
    }

    pub async fn describe(&self, id: &str) -> Result<Volume, String> {
        let reply = self.ec2.describe_volumes().volume_ids(id).send().await;
        reply
            .map(|reply| reply.volumes()[0].clone())
            .map_err(|error| error.code().unwrap().to_owned())
    }

    /// A volume's state, or the code of the error that asking for it draws.
    pub async fn state(&self, id: &str) -> String {
        self.describe(id).await.map_or_else(|code| code, |volume| volume.state.unwrap().to_string())
    }

    pub fn create_file_system(&self) -> CreateFileSystemFluentBuilder {
        self.fsx
            .create_file_system()
            .file_system_type("LUSTRE".into())
            .subnet_ids(SUBNET)
            .storage_capacity(1200)
    }
}

pub fn keys(account: &Account) -> Credentials {
    Credentials::new(account.access_key(), account.secret_key(), None, None, "test")
}

/// Built by hand, so that nothing is read from the environment.
pub fn sdk_config(account: &Account, credentials: impl ProvideCredentials + 'static) -> SdkConfig {
    let mut config = SdkConfig::builder();
    config.set_time_source(Some(Default::default()));
    config
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(account.endpoint())
        .region(Region::new(REGION))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .retry_config(RetryConfig::disabled())
        .build()
}

/// `ok`, the error's code, or `no reply`.
pub fn code<T>(outcome: Result<T, impl ProvideErrorMetadata>) -> String {
    outcome.map_or_else(|error| error.code().unwrap_or("no reply").to_owned(), |_| "ok".to_owned())
}

pub fn message(outcome: Result<impl Debug, impl ProvideErrorMetadata>) -> String {
    outcome.unwrap_err().message().unwrap().to_owned()
}

pub fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

pub fn tag(key: &str, value: &str) -> Tag {
    Tag::builder().key(key).value(value).build()
}

pub fn volume_tags(tags: impl IntoIterator<Item = Tag>) -> TagSpecification {
    TagSpecification::builder()
        .resource_type(ResourceType::Volume)
        .set_tags(Some(tags.into_iter().collect()))
        .build()
}

pub async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(MINUTE, wait).await.expect("the condition never held");
}
