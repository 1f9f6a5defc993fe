//! Between Kubernetes's topology labels and EC2's zones and outposts.

use provisioner_lib::Topology;

use super::Volume;

pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The only key that node plugins before v1.33 register.
pub const LEGACY_ZONE: &str = "topology.ebs.csi.aws.com/zone";
/// In-tree classes may still have this in their `allowedTopologies`.
const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const ZONE_KEYS: [&str; 3] = [ZONE, LEGACY_ZONE, BETA_ZONE];
const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// In the order of their parts in an outpost's ARN.
const OUTPOST: [&str; 4] = [
    "topology.ebs.csi.aws.com/partition",
    "topology.ebs.csi.aws.com/region",
    "topology.ebs.csi.aws.com/account-id",
    "topology.ebs.csi.aws.com/outpost-id",
];

/// Somewhere that a volume can be made. At most one of the zone's name and id is set.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub zone: Option<String>,
    pub zone_id: Option<String>,
    pub outpost_arn: Option<String>,
}

impl Place {
    /// The topologies that name a zone, in their order.
    pub fn all(topologies: &[Topology]) -> Vec<Self> {
        topologies.iter().filter_map(Self::of).collect()
    }

    fn of(topology: &Topology) -> Option<Self> {
        let label = |key| topology.get(key).filter(|value| !value.is_empty()).cloned();
        let zone = ZONE_KEYS.into_iter().find_map(label);
        let zone_id = label(ZONE_ID).filter(|_| zone.is_none());
        let outpost_arn = match OUTPOST.map(label) {
            [Some(partition), Some(region), Some(account), Some(id)] => {
                Some(format!("arn:{partition}:outposts:{region}:{account}:outpost/{id}"))
            }
            _ => None,
        };
        (zone.is_some() || zone_id.is_some()).then_some(Self { zone, zone_id, outpost_arn })
    }

    /// A zone that EC2 does not report is taken to agree: each doubt here costs a second volume.
    fn holds(&self, volume: &Volume) -> bool {
        let agrees = |wanted: Option<&str>, actual: &str| {
            actual.is_empty() || wanted.is_none_or(|wanted| wanted == actual)
        };
        agrees(self.zone.as_deref(), &volume.zone)
            && agrees(self.zone_id.as_deref(), volume.zone_id.as_deref().unwrap_or_default())
            && (self.outpost_arn.is_none() || self.outpost_arn == volume.outpost_arn)
    }
}

/// Whether we know what a label says of a volume's place, even if that is nothing.
pub fn is_understood(key: &str) -> bool {
    let others = [ZONE_ID, "kubernetes.io/os", "topology.kubernetes.io/region"];
    ZONE_KEYS.iter().chain(&OUTPOST).chain(&others).any(|known| *known == key)
}

/// Whether the volume is in one of the places. With none, anywhere will do.
pub fn allows(places: &[Place], volume: &Volume) -> bool {
    places.is_empty() || places.iter().any(|place| place.holds(volume))
}

/// The labels of the nodes that can attach a volume.
pub fn topology(volume: &Volume, zone_key: &str) -> Topology {
    let mut topology = Topology::from([(zone_key.into(), volume.zone.clone())]);
    let arn: Vec<_> = volume.outpost_arn.iter().flat_map(|arn| arn.split([':', '/'])).collect();
    if let ["arn", partition, "outposts", region, account, "outpost", id] = arn[..] {
        let values = [partition, region, account, id].map(String::from);
        topology.extend(OUTPOST.map(String::from).into_iter().zip(values));
    }
    topology
}
