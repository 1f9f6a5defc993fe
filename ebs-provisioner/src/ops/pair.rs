//! A volume and the instance that it is to be attached to, or detached from.
//!
//! EC2 gives three accounts of an attachment: the volume's description, the instance's, and the
//! answer to a call. Either description can lag, so the volume's state decides nothing, and an
//! attachment that is missing from one is not thereby over.

use provisioner_lib::{Error, ProvisionedVolume, aws::is_id};

use crate::{
    ec2::Ec2,
    model::{Attachment, Volume},
};

pub struct Pair<'a> {
    pub ec2: &'a Ec2,
    pub pv: &'a ProvisionedVolume,
    pub volume_id: &'a str,
    pub instance_id: &'a str,
}

impl Pair<'_> {
    pub fn attachment<'v>(&self, volume: Option<&'v Volume>) -> Option<&'v Attachment> {
        volume?.attachments.iter().find(|it| it.instance_id == self.instance_id)
    }
}

pub fn instance_id(node_id: &str) -> Result<&str, Error> {
    if is_id("i", node_id) {
        return Ok(node_id);
    }
    Err(Error::invalid(format!("the node's id, {node_id:?}, is not that of an EC2 instance")))
}
