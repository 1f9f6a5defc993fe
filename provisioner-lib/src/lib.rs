//! A framework for Kubernetes external volume provisioners.

pub mod cloud;
