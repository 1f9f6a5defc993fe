//! A framework for Kubernetes external volume provisioners.

#[cfg(feature = "aws")]
pub mod aws;
pub mod cloud;
