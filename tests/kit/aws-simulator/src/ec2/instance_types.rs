//! DescribeInstanceTypes, as far as attaching needs it.

use std::collections::BTreeMap;

use super::{INVALID_VALUE, render};
use crate::{
    Action,
    wire::{Result, ensure},
    world::Call,
};

const MAX_TYPES: usize = 100;

/// There is no catalogue: a type is whatever the account's first instance of it is.
pub(super) fn describe(call: &mut Call) -> Result<String> {
    ensure!(
        call.params.filters().is_empty(),
        INVALID_VALUE,
        "Filters on instance types are not simulated."
    );
    let asked = call.params.list("InstanceType");
    ensure!(asked.len() <= MAX_TYPES, INVALID_VALUE, "At most {MAX_TYPES} types may be given.");
    let instances = call.account.ec2.instances.iter().rev();
    let mut types: BTreeMap<_, _> = instances.map(|it| (&*it.instance_type, it)).collect();
    let unknown: Vec<_> = asked.iter().copied().filter(|name| !types.contains_key(name)).collect();
    ensure!(
        unknown.is_empty(),
        "InvalidInstanceType",
        "The following supplied instance types do not exist: [{}]",
        unknown.join(", ")
    );
    types.retain(|name, _| asked.is_empty() || asked.contains(name));
    Ok(render::response(Action::DescribeInstanceTypes, |xml| {
        xml.items("instanceTypeSet", types, |xml, (name, instance)| {
            xml.text("instanceType", name).text("hypervisor", "nitro").element("ebsInfo", |xml| {
                // EC2's figure includes the root volume.
                xml.text("maximumEbsAttachments", instance.attachment_limit.saturating_add(1))
                    .text("attachmentLimitType", "dedicated")
                    .text("maximumEbsCards", instance.cards)
                    .items("ebsCardSet", 0..instance.cards, |xml, card| {
                        xml.text("ebsCardIndex", card);
                    });
            });
        });
    }))
}
