//! Subnets and security groups, by id. All are in one VPC, and all subnets in the first zone.

use super::{model::ZONES, render};
use crate::{
    Action,
    wire::{Result, ensure},
    world::Call,
};

const VPC: &str = "vpc-0123456789abcdef0";

pub(super) fn subnets(call: &mut Call) -> Result<String> {
    let ids = existing(call, "SubnetId", "InvalidSubnetID.NotFound")?;
    Ok(render::response(Action::DescribeSubnets, |xml| {
        xml.items("subnetSet", ids, |xml, id| {
            xml.text("subnetId", id).text("vpcId", VPC);
            xml.text("availabilityZone", ZONES[0].name).text("availabilityZoneId", ZONES[0].id);
        });
    }))
}

pub(super) fn security_groups(call: &mut Call) -> Result<String> {
    let ids = existing(call, "GroupId", "InvalidGroup.NotFound")?;
    Ok(render::response(Action::DescribeSecurityGroups, |xml| {
        xml.items("securityGroupInfo", ids, |xml, id| {
            _ = xml.text("groupId", id).text("vpcId", VPC)
        });
    }))
}

fn existing<'a>(call: &Call<'a>, list: &str, not_found: &str) -> Result<Vec<&'a str>> {
    let ids = call.params.list(list);
    for id in &ids {
        ensure!(
            !call.account.fsx.missing_networks.contains(*id),
            not_found,
            "The ID '{id}' does not exist"
        );
    }
    Ok(ids)
}
