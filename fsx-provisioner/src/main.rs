//! Provisions Amazon FSx for Lustre file systems.

fn main() {}
