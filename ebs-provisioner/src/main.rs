//! Provisions Amazon EBS volumes.

fn main() {}
