//! Attachments and instances as EC2 reports them.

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
