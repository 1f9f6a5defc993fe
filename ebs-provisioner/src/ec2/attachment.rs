//! Attachments and instances as EC2 reports them.

use aws_sdk_ec2::types::{self, InstanceStateName};

/// A volume's or an instance's view of an attachment. The two can disagree for a while.
#[derive(Clone, Debug)]
pub struct Attachment {
    pub volume_id: String,
    pub instance_id: String,
    pub device: String,
    pub card: i32,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Or any state that is new to us, so that it passes for neither attached nor detached.
    Attaching,
    Attached,
    Detaching,
}

impl Phase {
    /// `None` for an attachment that is over.
    fn of(state: Option<&str>) -> Option<Self> {
        match state {
            Some("detached") => None,
            Some("attached") => Some(Self::Attached),
            // The second is a detach that the instance's operating system holds up.
            Some("detaching" | "busy") => Some(Self::Detaching),
            _ => Some(Self::Attaching),
        }
    }
}

impl Attachment {
    pub(super) fn of_volume(reply: &types::VolumeAttachment) -> Option<Self> {
        Some(Self {
            volume_id: reply.volume_id().unwrap_or_default().into(),
            instance_id: reply.instance_id().unwrap_or_default().into(),
            device: reply.device().unwrap_or_default().into(),
            card: reply.ebs_card_index.unwrap_or_default(),
            phase: Phase::of(reply.state().map(|state| state.as_str()))?,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub is_terminated: bool,
    pub root_device: Option<String>,
    pub attachments: Vec<Attachment>,
}

impl Instance {
    pub fn attachment_of(&self, volume_id: &str) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.volume_id == volume_id)
    }
}

impl From<types::Instance> for Instance {
    fn from(reply: types::Instance) -> Self {
        let id = reply.instance_id().unwrap_or_default();
        let attachment = |mapping: &types::InstanceBlockDeviceMapping| {
            let ebs = mapping.ebs()?;
            Some(Attachment {
                volume_id: ebs.volume_id()?.into(),
                instance_id: id.into(),
                device: mapping.device_name()?.into(),
                card: ebs.ebs_card_index.unwrap_or_default(),
                phase: Phase::of(ebs.status().map(|status| status.as_str()))?,
            })
        };
        let state = reply.state().and_then(|state| state.name());
        Self {
            id: id.into(),
            instance_type: reply.instance_type().map(ToString::to_string).unwrap_or_default(),
            is_terminated: state == Some(&InstanceStateName::Terminated),
            root_device: reply.root_device_name.clone(),
            attachments: reply.block_device_mappings().iter().filter_map(attachment).collect(),
        }
    }
}
