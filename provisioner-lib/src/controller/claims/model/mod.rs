//! A model of the cloud and the cluster.
