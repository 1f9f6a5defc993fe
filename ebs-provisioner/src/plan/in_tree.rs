//! Classes of the in-tree plugin, which Kubernetes hands to the CSI driver.

use std::collections::BTreeMap;

use provisioner_lib::{Class, ProvisionRequest, Topology, parameters::Mistake};

use super::advice::EMPTY_ZONE;
use crate::model::place::{Place, ZONE};

pub const PLUGIN: &str = "kubernetes.io/aws-ebs";

/// A class's parameters as the CSI driver takes them.
pub fn parameters(class: &Class) -> BTreeMap<String, String> {
    let mut parameters = class.parameters.clone();
    if class.provisioner != PLUGIN {
        return parameters;
    }
    parameters.retain(|key, _| !names_zones(key));
    // The plugin always raised IOPS that were too low.
    if parameters.keys().any(|key| is(key, "iopsPerGB")) {
        const RAISE: &str = "allowAutoIOPSPerGBIncrease";
        parameters.retain(|key, _| !is(key, RAISE));
        parameters.insert(RAISE.into(), "true".into());
    }
    parameters
}

/// The request's topologies, narrowed by an in-tree class's `zone` or `zones`. Of those, zones with no
/// node count only if all are such, and `allow_empty` is set.
pub fn topologies(request: &ProvisionRequest, allow_empty: bool) -> Result<Vec<Topology>, Mistake> {
    let class = request.class();
    let lists = class.parameters.iter().filter(|(key, _)| names_zones(key));
    let zones = lists.flat_map(|(_, list)| list.split(',')).map(str::trim);
    let zones: Vec<_> = zones.filter(|zone| !zone.is_empty()).collect();
    if class.provisioner != PLUGIN || zones.is_empty() {
        return Ok(request.topologies().into());
    }
    if !class.allowed_topologies.is_empty() {
        return Err(
            "the StorageClass has both allowedTopologies and zone or zones; keep one".into()
        );
    }
    let mut actual = Place::all(request.topologies()).into_iter().filter_map(|place| place.zone);
    let Some(node) = request.node() else {
        let mut usable = Vec::from_iter(actual.filter(|zone| zones.contains(&zone.as_str())));
        // `check` knows of no nodes.
        if usable.is_empty() && (allow_empty || request.topologies().is_empty()) {
            usable.extend(zones.iter().map(ToString::to_string));
        }
        if usable.is_empty() {
            let zones = zones.join(", ");
            return Err(format!(
                "no node is in the class's zones ({zones}), so no pod could use the volume. {EMPTY_ZONE}"
            )
            .into());
        }
        let topology = |zone| Topology::from([(ZONE.into(), zone)]);
        return Ok(request.spread(usable.into_iter().map(topology).collect()));
    };
    match actual.find(|zone| !zones.contains(&zone.as_str())) {
        None => Ok(request.topologies().into()),
        Some(zone) => Err(format!(
            "the selected node {} is in {zone}, outside the StorageClass's zone or zones. The \
             scheduler does not read those parameters; use allowedTopologies",
            node.name
        )
        .into()),
    }
}

fn names_zones(key: &str) -> bool {
    is(key, "zone") || is(key, "zones")
}

fn is(typed: &str, key: &str) -> bool {
    typed.trim().eq_ignore_ascii_case(key)
}
