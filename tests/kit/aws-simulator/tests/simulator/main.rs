//! The simulator, tested through the real SDKs. One target, since each links aws-sdk-ec2.

mod attachments;
mod backups;
mod describes;
mod expansion;
mod faults;
mod file_systems;
mod identity;
mod links;
mod lustre;
mod modifications;
mod program;
mod snapshots;
mod status;
mod support;
mod tags;
mod throttling;
mod tuning;
mod volumes;
