//! The journal as an operator's command sees it, beside a leader that may be writing it.

use k8s_openapi::api::core::v1::ConfigMap;

use super::{entry::Record, location::Location, segment::Segment};
use crate::{
    Error,
    cluster::{ApiError, Cluster, Lean, retry_on_conflict},
};

enum Dismissal {
    Done,
    Absent,
    StillOpen,
}

impl Location {
    /// Each entry by its key, with `None` for one that cannot be read.
    pub(crate) async fn read(
        &self,
        cluster: &Cluster,
    ) -> Result<Vec<(String, Option<Record>)>, ApiError> {
        Ok(self.segments(cluster).await?.into_iter().flat_map(entries).collect())
    }

    pub(crate) async fn dismiss(&self, cluster: &Cluster, key: &str) -> Result<(), Error> {
        let Self { namespace, scope } = self;
        let problem = match retry_on_conflict(|_| self.remove(cluster, key)).await? {
            Dismissal::Done => return Ok(()),
            Dismissal::Absent => {
                format!("the journal {scope} in namespace {namespace} has no entry {key}")
            }
            Dismissal::StillOpen => {
                format!("the entry {key} is still open, and the provisioner will finish it")
            }
        };
        Err(problem.into())
    }

    async fn remove(&self, cluster: &Cluster, key: &str) -> Result<Dismissal, ApiError> {
        for mut map in self.segments(cluster).await? {
            match entries(map.clone()).find(|(other, _)| other == key) {
                None => continue,
                Some((_, Some(Record::Open(_)))) => return Ok(Dismissal::StillOpen),
                Some(_) => {}
            }
            map.data.as_mut().and_then(|data| data.remove(key));
            map.binary_data.as_mut().and_then(|data| data.remove(key));
            return cluster.replace::<_, Lean<ConfigMap>>(&map).await.map(|_| Dismissal::Done);
        }
        Ok(Dismissal::Absent)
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
