//! Provisions a directory per volume.

fn main() {}
