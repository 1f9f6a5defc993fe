//! Both AWS provisioners beside the stock controllers that they replace.
//!
//! The ignored tests need the stock programs, in the folder that `PEERS_BIN` names.

mod cases;
mod fields;
mod fixture;
mod handover;
mod trial;
