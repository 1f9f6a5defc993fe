//! What backends on AWS share: configuration, accounts, the one path that every call takes, and tags.
//!
//! The SDK retries out of sight of any limiter or counter, and one throttled action uses up the
//! retries of all. So its retries are off, and every call goes through [`Account::call`]: the
//! action's limiter, the SDK, an error class, metrics. The service's SDK is the backend's to bring.
//!
//! ```no_run
//! use clap::Parser;
//! use provisioner_lib::aws::{self, Account, Accounts, Action};
//! use provisioner_lib::cloud::Quota;
//!
//! const WHO_AM_I: Action = Action::new("GetCallerIdentity", Quota::per_second(10, 10));
//!
//! #[derive(Parser)]
//! struct Flags {
//!     #[command(flatten)]
//!     aws: aws::Args,
//! }
//!
//! /// What this backend keeps for each account.
//! struct Sts {
//!     account: Account,
//!     client: aws_sdk_sts::Client,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let metrics = aws::Metrics::register(&prometheus::Registry::new())?;
//! let connect = |account: Account| Sts { client: aws_sdk_sts::Client::new(account.config()), account };
//! let accounts = Accounts::load(&Flags::parse().aws, &[WHO_AM_I], &metrics, connect).await?;
//!
//! let sts = accounts.default_account();
//! let identity = sts.account.call(WHO_AM_I, || sts.client.get_caller_identity().send()).await?;
//! # Ok(()) }
//! ```

mod account;
mod accounts;
mod action;
mod class;
mod config;
mod error;
mod id;
mod identity;
mod log;
mod metrics;
#[cfg(feature = "aws-commands")]
mod probe;
mod request_id;
mod secret;
mod signing_key;
mod stock_metrics;
mod tags;
mod trust;

pub use account::{Account, refresh_on_expiry};
pub use accounts::Accounts;
pub use action::{Action, ec2, fsx};
pub use class::Class;
pub use config::{Args, ConfigError};
pub use error::Error;
pub use id::is_id;
pub use metrics::Metrics;
pub use secret::SecretError;
pub use tags::{TagError, Tags};
// The crates whose types appear in this module's API.
pub use {aws_config, aws_smithy_runtime_api, aws_smithy_types};
