//! The subnet and security groups of a file system.

use std::collections::BTreeMap;

use provisioner_lib::{
    Error, Node,
    aws::is_id,
    parameters::{Mistake, Reader},
};

/// A zone's name, and its id, which means the same place in every account.
const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "topology.k8s.aws/zone-id"];
const MAX_SECURITY_GROUPS: usize = 50;

#[derive(Clone, Debug)]
pub struct Network {
    subnet: Option<String>,
    /// The stock IAM policy cannot ask EC2 for a subnet's zone, so the class must say.
    subnets_by_zone: BTreeMap<String, String>,
    /// With none, FSx uses the VPC's default group.
    pub security_groups: Vec<String>,
}

impl Network {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            subnet: reader.read("subnetId", one_subnet),
            subnets_by_zone: reader.read("subnetIdsByZone", subnets_by_zone).unwrap_or_default(),
            security_groups: reader.read("securityGroupIds", security_groups).unwrap_or_default(),
        }
    }

    pub(super) fn has_subnet(&self) -> bool {
        self.subnet.is_some() || !self.subnets_by_zone.is_empty()
    }

    /// Each with the zone that the class gives it.
    pub fn subnets(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let zonal = self.subnets_by_zone.iter().map(|(zone, subnet)| (&**subnet, Some(&**zone)));
        zonal.chain(self.subnet.as_deref().map(|subnet| (subnet, None)))
    }

    /// The subnet in the zone of the pod's node, or else the class's one subnet.
    pub fn subnet_for(&self, node: Option<&Node>) -> Result<&str, Error> {
        let zones = ZONE_LABELS.iter().filter_map(|label| node?.labels.get(*label));
        let nearby = zones.clone().find_map(|zone| self.subnets_by_zone.get(zone));
        if let Some(subnet) = nearby.or(self.subnet.as_ref()) {
            return Ok(subnet);
        }
        Err(match (node, zones.clone().next()) {
            (None, _) => Error::invalid(
                "subnetIdsByZone needs volumeBindingMode: WaitForFirstConsumer, or a subnetId for \
                 claims that have no node",
            ),
            (Some(node), None) => Error::reschedule(format!(
                "subnetIdsByZone needs the label {}, which node {} lacks",
                ZONE_LABELS[0], node.name
            )),
            (Some(node), Some(zone)) => Error::reschedule(format!(
                "subnetIdsByZone has no subnet for {zone}, the zone of node {}; add one, or keep \
                 pods out of that zone with allowedTopologies",
                node.name
            )),
        })
    }
}

fn one_subnet(list: &str) -> Result<String, Mistake> {
    match items(list).collect::<Vec<_>>()[..] {
        [subnet] => id("subnet", subnet),
        _ => Err("a file system has exactly one subnet; for one in each zone, use subnetIdsByZone"
            .into()),
    }
}

fn subnets_by_zone(list: &str) -> Result<BTreeMap<String, String>, Mistake> {
    let mut subnets = BTreeMap::new();
    for item in items(list) {
        let pair = item.split_once('=').filter(|(zone, _)| !zone.is_empty());
        let (zone, subnet) = pair.ok_or(format!("{item:?} is not of the form zone=subnet"))?;
        let zone = zone.trim().to_ascii_lowercase();
        if subnets.insert(zone.clone(), id("subnet", subnet.trim())?).is_some() {
            return Err(format!("the zone {zone} appears twice").into());
        }
    }
    Ok(subnets)
}

fn security_groups(list: &str) -> Result<Vec<String>, Mistake> {
    let groups: Vec<_> = items(list).map(|group| id("sg", group)).collect::<Result<_, _>>()?;
    if groups.len() > MAX_SECURITY_GROUPS {
        return Err(
            format!("there are {}, and FSx allows {MAX_SECURITY_GROUPS}", groups.len()).into()
        );
    }
    Ok(groups)
}

fn id(prefix: &str, text: &str) -> Result<String, Mistake> {
    let id = text.to_ascii_lowercase();
    if is_id(prefix, &id) {
        Ok(id)
    } else {
        Err(format!("{text:?} is not an id such as {prefix}-0123456789abcdef0").into())
    }
}

/// The items of a list with commas, less spaces and empty items.
fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
