//! A StorageClass's parameters.

mod class;
mod network;
mod reader;
mod rules;
#[cfg(test)]
mod tests;

pub use class::Parameters;
pub use network::Network;
