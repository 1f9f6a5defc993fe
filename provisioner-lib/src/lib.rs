//! A framework for Kubernetes external volume provisioners.
