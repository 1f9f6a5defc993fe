//! An existing volume, for `delete`, `attach`, `detach`, `resize` and `refresh`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolume;

use super::{
    inputs::{require, strings},
    recorder::Recorder,
};
use crate::{Attachment, AttributesClass, Capabilities, Class, Error, ProvisionedVolume, Resize};

/// See [`Harness::volume`](super::Harness::volume). Only [`for_delete`](Self::for_delete) gives the
/// volume a [clearance](ProvisionedVolume::clearance).
#[must_use]
pub struct VolumeBuilder {
    able: Capabilities,
    volume: ProvisionedVolume,
    attributes: Option<AttributesClass>,
}

impl VolumeBuilder {
    pub(super) fn new(able: Capabilities, callbacks: Arc<Recorder>, pv: PersistentVolume) -> Self {
        let volume = ProvisionedVolume {
            is_cleared: false,
            callbacks,
            ..ProvisionedVolume::offline(pv, None)
        };
        Self { able, volume, attributes: None }
    }

    /// The PV's class.
    pub fn class(mut self, class: impl Into<Class>) -> Self {
        self.volume.class = Some(Arc::new(class.into()));
        self
    }

    /// The secret for the operation.
    pub fn secret(
        mut self,
        data: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.volume.secret = Some(strings(data).into());
        self
    }

    /// The VolumeAttributesClass that a resize changes to, or that the PV has during a refresh.
    pub fn attributes_class(
        mut self,
        name: &str,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.attributes =
            Some(AttributesClass { name: name.into(), parameters: strings(parameters) });
        self
    }

    /// The argument of `delete` and `should_delete`.
    pub fn for_delete(self) -> ProvisionedVolume {
        ProvisionedVolume { is_cleared: true, ..self.volume }
    }

    /// The arguments of `attach` and `detach`, if the backend has that capability.
    pub fn for_attach(
        self,
        node_name: &str,
        node_id: &str,
    ) -> Result<(ProvisionedVolume, Attachment), Error> {
        require(self.able.attachment, "attachment")?;
        Ok((self.volume, Attachment { node_name: node_name.into(), node_id: node_id.into() }))
    }

    /// The arguments of `resize`, for a new size, a new [class](Self::attributes_class) or both, if
    /// the backend has those capabilities.
    pub fn for_resize(self, bytes: Option<u64>) -> Result<(ProvisionedVolume, Resize), Error> {
        if bytes.is_none() && self.attributes.is_none() {
            return Err(Error::invalid("a resize needs a size or an attributes class"));
        }
        require(bytes.is_none() || self.able.expansion, "expansion")?;
        require(self.attributes.is_none() || self.able.modification, "modification")?;
        Ok((self.volume, Resize { bytes, attributes_class: self.attributes, may_resend: false }))
    }

    /// The argument of `refresh`, if the backend has a revision.
    pub fn for_refresh(self) -> Result<ProvisionedVolume, Error> {
        require(self.able.revision.is_some(), "revision")?;
        Ok(ProvisionedVolume { attributes_class: self.attributes, ..self.volume })
    }
}
