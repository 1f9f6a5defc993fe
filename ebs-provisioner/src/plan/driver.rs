//! The names that the stock node plugin goes by.

/// The stock driver's name. Its node plugin mounts our volumes, whatever we are called.
pub const DRIVER: &str = "ebs.csi.aws.com";
/// Where it looks for an attached device's name.
pub const DEVICE_PATH: &str = "devicePath";
