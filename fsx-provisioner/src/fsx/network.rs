//! What EC2 knows of a class's network. Only `check --aws` asks.

use aws_sdk_ec2::Client;
use provisioner_lib::{
    aws::{self, Action},
    cloud::Quota,
};

use super::Api;

const DESCRIBE_SUBNETS: Action = Action::new("DescribeSubnets", Quota::per_second(10, 50));
const DESCRIBE_SECURITY_GROUPS: Action =
    Action::new("DescribeSecurityGroups", Quota::per_second(10, 50));

/// Where a subnet or a security group is.
pub struct Placed {
    pub vpc: String,
    /// A subnet's zone, by name and by id.
    pub zone: Vec<String>,
}

impl Api {
    pub async fn subnet(&self, id: &str) -> Result<Option<Placed>, aws::Error> {
        let request = Client::new(self.account.config()).describe_subnets().subnet_ids(id);
        let reply = self.account.call(DESCRIBE_SUBNETS, || request.clone().send()).await?;
        Ok(reply.subnets.unwrap_or_default().pop().map(|it| Placed {
            vpc: it.vpc_id.unwrap_or_default(),
            zone: it.availability_zone.into_iter().chain(it.availability_zone_id).collect(),
        }))
    }

    pub async fn security_group(&self, id: &str) -> Result<Option<Placed>, aws::Error> {
        let request = Client::new(self.account.config()).describe_security_groups().group_ids(id);
        let reply = self.account.call(DESCRIBE_SECURITY_GROUPS, || request.clone().send()).await?;
        let group = reply.security_groups.unwrap_or_default().pop();
        Ok(group.map(|it| Placed { vpc: it.vpc_id.unwrap_or_default(), zone: Vec::new() }))
    }
}
