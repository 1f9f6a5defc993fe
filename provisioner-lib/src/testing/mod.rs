//! Requests for a backend's unit tests, with no cluster behind them.
//!
//! A [`Harness`] makes them as the controller would. It withholds what the backend's
//! [`Capabilities`](crate::Capabilities) do not ask for, refuses what they do not allow, and answers
//! [`may_remove`](crate::ProvisionRequest::may_remove) by the real rules. It records the events and
//! checkpoints of the calls that you make with them.
//!
//! ```
//! # use provisioner_lib::{*, k8s_openapi::api::core::v1::HostPathVolumeSource};
//! # struct Folders;
//! # impl Provisioner for Folders {
//! #     async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
//! #         let path = format!("/data/{}", request.claim().name);
//! #         request.will_make(&path).await?;
//! #         Ok(Volume::new(HostPathVolumeSource { path, type_: None }))
//! #     }
//! #     async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> { Ok(()) }
//! #     async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> { Err("".into()) }
//! # }
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Error> {
//! use provisioner_lib::testing::Harness;
//!
//! let harness = Harness::new(&Folders);
//! let request = harness.request("logs").parameter("tier", "fast").build()?;
//! let volume = Folders.provision(&request).await?;
//! assert_eq!(volume.storage_id(), Some("/data/logs"));
//! assert_eq!(Folders.provision(&harness.replay(&request)).await?, volume);
//! Folders.delete(&harness.volume_of(&request, volume).for_delete()).await?;
//! # Ok(()) }
//! ```

mod harness;
mod inputs;
mod recorder;
mod request;
mod snapshot;
#[cfg(test)]
mod tests;
mod volume;

pub use harness::Harness;
pub use recorder::Event;
pub use request::RequestBuilder;
pub use snapshot::SnapshotBuilder;
pub use volume::VolumeBuilder;
