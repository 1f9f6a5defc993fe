//! Flags, and the SDK configuration that follows from them.

use std::{collections::HashMap, env, path::Path, time::Duration};

use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};

use super::{Action, request_id, signing_key::NotingCache, trust};
use crate::{cloud::Quota, text::hint};

/// Pinned, since each version changes retries, timeouts and the refreshing of credentials.
fn behavior_version() -> BehaviorVersion {
    BehaviorVersion::v2026_12_14()
}

/// The flags that every AWS backend takes. Flatten them into your own.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "aws")]
#[command(about = None, long_about = None)]
pub struct Args {
    /// The AWS region [default: AWS_REGION, the AWS profile, or instance metadata]
    #[arg(long, value_name = "REGION", help_heading = "AWS")]
    aws_region: Option<String>,

    /// The quota that an action starts from, such as CreateVolume=5:100 for 5 calls a second after
    /// a burst of 100. The rate then adapts; a third number caps it. Repeatable
    #[arg(long, value_name = "ACTION=RATE:BURST", value_delimiter = ',', value_parser = parse_rate, help_heading = "AWS")]
    aws_rate: Vec<(String, Quota)>,

    /// How long AWS may take to answer one call
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_timeout, help_heading = "AWS")]
    aws_attempt_timeout: Duration,
}

/// Why AWS cannot be configured.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// Neither the flag nor the standard chain gave a region.
    #[error("no AWS region was found: set --aws-region or AWS_REGION")]
    NoRegion,
    /// The region is no region's name.
    #[error("{0:?} is not an AWS region, such as us-east-1: check --aws-region and AWS_REGION")]
    InvalidRegion(String),
    /// The file that `AWS_CA_BUNDLE` names cannot be used, for this reason.
    #[error("AWS_CA_BUNDLE={0}")]
    CaBundle(String),
    /// This variable is no proxy's URL. Its value may hold a password.
    #[error(
        "{0} is not a URL such as http://proxy:3128; look for spaces, and for characters in a password that need escaping"
    )]
    Proxy(&'static str),
    /// `--aws-rate` names an action that this program never calls.
    #[error("--aws-rate names the unknown action {name:?}: {hint}")]
    #[non_exhaustive]
    UnknownAction {
        /// The name as it was typed.
        name: String,
        /// The nearest right name, or all of them.
        hint: String,
    },
}

impl Args {
    /// The standard chain of regions, credentials and endpoints.
    pub(super) async fn load(&self) -> Result<SdkConfig, ConfigError> {
        check_proxies()?;
        let mut loader = aws_config::defaults(behavior_version());
        if let Some(region) = self.region() {
            loader = loader.region(region);
        }
        if let Some(bundle) = env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
            let unusable = |error| ConfigError::CaBundle(format!("{}: {error}", bundle.display()));
            loader = loader.http_client(trust::client(Path::new(&bundle)).map_err(unusable)?);
        }
        Ok(loader.load().await)
    }

    /// `config` under these flags. It keeps its retries, for the calls that fetch credentials.
    pub(super) fn apply(&self, config: &SdkConfig) -> Result<SdkConfig, ConfigError> {
        let region = self.region().or_else(|| config.region().cloned());
        let region = region.filter(|region| !region.as_ref().is_empty());
        let region = region.ok_or(ConfigError::NoRegion)?;
        if !region.as_ref().chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            return Err(ConfigError::InvalidRegion(region.to_string()));
        }
        let timeouts = config.timeout_config().map(TimeoutConfig::to_builder).unwrap_or_default();
        let config = config
            .to_builder()
            .behavior_version(behavior_version())
            .region(region)
            .time_source(config.time_source().unwrap_or_default())
            .timeout_config(timeouts.operation_attempt_timeout(self.aws_attempt_timeout).build());
        Ok(config.build())
    }

    /// The quotas that the flags set, by the action's proper name. The last one given wins.
    pub(super) fn quotas(
        &self,
        actions: &[Action],
    ) -> Result<HashMap<&'static str, Quota>, ConfigError> {
        let names: Vec<_> = actions.iter().map(|action| action.name()).collect();
        let resolve = |(typed, quota): &(String, Quota)| {
            let name = names.iter().find(|name| name.eq_ignore_ascii_case(typed));
            let unknown =
                || ConfigError::UnknownAction { name: typed.clone(), hint: hint(typed, &names) };
            Ok((*name.ok_or_else(unknown)?, *quota))
        };
        self.aws_rate.iter().map(resolve).collect()
    }

    fn region(&self) -> Option<Region> {
        let region = self.aws_region.as_deref()?.trim();
        (!region.is_empty()).then(|| Region::new(region.to_owned()))
    }
}

/// The configuration for one account's clients.
pub(super) fn for_calls(config: SdkConfig, cache: NotingCache) -> SdkConfig {
    let client = request_id::observed(config.http_client(), behavior_version());
    let mut config = config.into_builder();
    config.set_http_client(client);
    config.retry_config(RetryConfig::disabled()).identity_cache(cache).build()
}

fn parse_rate(text: &str) -> Result<(String, Quota), String> {
    let expected = "expected ACTION=RATE:BURST, such as CreateVolume=5:100";
    let (action, quota) = text.split_once('=').ok_or(expected)?;
    let quota = quota.parse::<Quota>().map_err(|error| error.to_string())?;
    Ok((action.trim().to_owned(), quota))
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse::<kube::core::Duration>().ok();
    let duration = parsed.filter(|duration| !duration.is_negative()).map(Duration::from);
    let duration = duration.filter(|duration| !duration.is_zero());
    duration.ok_or("expected a duration above zero, such as 30s or 1m30s")
}

/// The SDK would pass over one that it cannot read, and connect directly.
fn check_proxies() -> Result<(), ConfigError> {
    let is_url = |value: &str| value.parse::<http::Uri>().is_ok_and(|url| url.host().is_some());
    let names =
        ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "all_proxy", "http_proxy", "https_proxy"];
    let is_bad = |name: &&str| env::var(name).is_ok_and(|it| !it.is_empty() && !is_url(&it));
    names.into_iter().find(is_bad).map_or(Ok(()), |name| Err(ConfigError::Proxy(name)))
}
