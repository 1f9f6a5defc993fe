//! The provisioner of docs/tutorial.md.

include!(concat!(env!("OUT_DIR"), "/main.rs"));
