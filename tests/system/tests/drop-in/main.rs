//! Both AWS provisioners beside the stock controllers that they replace.
//!
//! The ignored tests need the stock programs, in the folder that `PEERS_BIN` names. Those of
//! snapshots also need the real resource definitions, in the folder that `SNAPSHOT_CRDS` names.

mod cases;
mod fields;
mod fixture;
mod handover;
mod snapshots;
mod trial;
