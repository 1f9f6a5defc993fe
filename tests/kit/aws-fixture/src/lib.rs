//! The fixture of the AWS provisioners' tests, and the rules that hold for both.
//!
//! A suite describes its provisioner as a [`Service`], and calls `shared_rules!` with it.

mod fixture;
#[doc(hidden)]
pub mod rules;
mod service;

pub use fixture::AwsFixture;
pub use service::Service;
