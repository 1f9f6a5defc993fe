//! A StorageClass's parameters.

pub mod attributes;
mod class;
pub mod links;
mod network;
mod rules;
#[cfg(test)]
mod tests;
mod tiering;
mod values;

pub use class::Parameters;
pub use network::Network;
pub use rules::broken_settings;
