//! Topologies. Claims are spread over them in the CSI sidecar's order, so that both choose the
//! same zone.

use std::collections::BTreeMap;

use crate::text;

/// A place in the cluster, such as a zone: node labels and their values.
pub type Topology = BTreeMap<String, String>;

/// Each goes into the journal, and with a per-node key there is one for every node.
const MAX_TOPOLOGIES: usize = 64;

/// Orders the candidates so that a StatefulSet's members begin at successive ones, and all the
/// claims of one member at the same. The first `skipped` have been tried, and go last.
pub(crate) fn spread(mut candidates: Vec<Topology>, claim: &str, skipped: u32) -> Vec<Topology> {
    candidates.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    candidates.dedup();
    let member = claim
        .rsplit_once('-')
        .and_then(|(set, ordinal)| Some((set.rsplit('-').next()?, ordinal.parse().ok()?)));
    let (set, ordinal) = member.unwrap_or((claim, 0));
    let first = text::fnv1(set).wrapping_add(ordinal).wrapping_add(skipped);
    let first = (first as usize).checked_rem(candidates.len());
    candidates.rotate_left(first.unwrap_or(0));
    candidates.truncate(MAX_TOPOLOGIES);
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_zone(claim: &str) -> String {
        let zones = ["c", "a", "b", "a"].map(|zone| Topology::from([("zone".into(), zone.into())]));
        spread(zones.into(), claim, 0)[0]["zone"].clone()
    }

    #[test]
    fn a_stateful_set_is_spread_as_the_sidecar_spreads_it() {
        assert_eq!(text::fnv1("web"), 1_181_096_325);
        assert_eq!(
            ["data-web-0", "data-web-1", "data-web-2", "logs-web-2"].map(first_zone),
            ["a", "b", "c", "c"]
        );
        assert_eq!(first_zone("web"), "a");
        assert_eq!(first_zone("data-web-4294967295"), "c");
    }
}
