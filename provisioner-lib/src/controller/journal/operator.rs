//! The journal as an operator's command sees it, beside a leader that may be writing it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::{Location, Record, segment::Segment};
use crate::{
    Error,
    cluster::{ApiError, Cluster, Lean},
};

/// A busy leader rewrites a segment several times a second.
const CONFLICT_RETRIES: usize = 20;

impl Location {
    /// Each entry by its key, with `None` for one that cannot be read.
    pub async fn read(&self, cluster: &Cluster) -> Result<Vec<(String, Option<Record>)>, ApiError> {
        Ok(self.segments(cluster).await?.into_iter().flat_map(entries).collect())
    }

    pub async fn dismiss(&self, cluster: &Cluster, key: &str) -> Result<(), Error> {
        let mut retries = 0..CONFLICT_RETRIES;
        loop {
            let holds_key = |map: &ConfigMap| entries(map.clone()).any(|(other, _)| other == key);
            let map = self.segments(cluster).await?.into_iter().find(holds_key);
            let mut map = map.ok_or_else(|| {
                format!(
                    "the journal {} in namespace {} has no entry {key}",
                    self.scope, self.namespace
                )
            })?;
            if entries(map.clone())
                .any(|(other, record)| other == key && matches!(record, Some(Record::Open(_))))
            {
                return Err(format!(
                    "the entry {key} is still open, and the provisioner will finish it"
                )
                .into());
            }
            map.data.as_mut().and_then(|data| data.remove(key));
            map.binary_data.as_mut().and_then(|data| data.remove(key));
            match cluster.replace::<_, Lean<ConfigMap>>(&map).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                outcome => {
                    return outcome
                        .map(drop)
                        .map_err(|error| format!("{error} ({})", map.name_any()).into());
                }
            }
        }
    }

    async fn segments(&self, cluster: &Cluster) -> Result<Vec<ConfigMap>, ApiError> {
        let mut maps = Vec::new();
        cluster.list(Some(&self.namespace), Some(&self.selector()), |map| maps.push(map)).await?;
        Ok(maps)
    }
}

fn entries(map: ConfigMap) -> impl Iterator<Item = (String, Option<Record>)> {
    let mut segment = Segment::default();
    segment.absorb(Some(map));
    segment.items.into_iter().map(|(key, item)| (key, item.record))
}
