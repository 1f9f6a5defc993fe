//! Reading what a decision needs.

use k8s_openapi::api::core::v1::PersistentVolume;

use super::{
    callbacks::Errand,
    driver::Driver,
    life::{Fact, Pv, Wish},
    pv,
};
use crate::{
    provisioner::storage_id,
    runtime::{Failure, Reason, is_within},
};

impl Driver<'_, '_> {
    pub(super) async fn read(&mut self, fact: Fact) -> Result<(), Failure> {
        let (runtime, mut seen) = (self.run.runtime, self.work.life.seen);
        match fact {
            Fact::IsServed => seen.is_served = Some(self.is_served().await?),
            Fact::Pv => seen.pv = Some(self.read_pv().await?),
            Fact::Wish => seen.wish = Some(self.wish().await?),
            Fact::IsClassReplaced => seen.is_class_replaced = Some(self.is_class_replaced()),
            Fact::IsReachable => seen.is_reachable = Some(self.is_reachable()),
            Fact::Whereabouts => {
                self.secret = self.run.secret(&self.entry.request).await?;
                self.places.current = runtime.backend.place(self.secret.as_ref()).await?;
                seen.whereabouts = Some(self.places.whereabouts());
            }
            Fact::Leftover(by) => {
                seen.leftover = Some(self.callbacks(Errand::Ask).inquire(&self.target(by)).await?);
            }
        }
        self.work.life.seen = seen;
        Ok(())
    }

    async fn is_served(&self) -> Result<bool, Failure> {
        // A secret that has gone must not keep the entry from ever being settled.
        let secret = match self.run.secret(&self.entry.request).await {
            Err(failure) if failure.reason == Reason::Secret => None,
            secret => secret?,
        };
        self.run.is_served(&self.entry, self.work.life, secret).await
    }

    pub(super) async fn read_pv(&self) -> Result<Pv, Failure> {
        let existing = self.run.runtime.cluster.get(None, self.run.volume).await?;
        let Some(existing) = existing.map(Box::<PersistentVolume>::new) else {
            return Ok(Pv::Absent);
        };
        let returned = self.work.returned_storage();
        let ours = returned.as_deref().or(self.entry.checkpoint.storage_id.as_deref());
        Ok(match ours.zip(existing.spec.as_ref().and_then(storage_id)) {
            Some((ours, theirs)) if !is_within(theirs, ours) => {
                if returned.is_some() && !is_within(ours, theirs) { Pv::Apart } else { Pv::Unclear }
            }
            _ if self.is_for_another_node(&existing) => Pv::Unclear,
            Some(_) => Pv::Ours,
            None if pv::was_created_by_us(&existing) => Pv::Ours,
            None => Pv::Unclear,
        })
    }

    /// With an instance on each node, the same path is other storage on each.
    fn is_for_another_node(&self, existing: &PersistentVolume) -> bool {
        let node = self.entry.request.node.as_ref();
        let labels = node.and_then(|node| self.run.runtime.stores.nodes.get(&node.name));
        labels.is_some_and(|labels| !labels.reach(&pv::topologies(existing)))
    }

    async fn wish(&self) -> Result<Wish, Failure> {
        let request = &self.entry.request;
        let claim = self.run.live_claim(&request.claim.namespace, &request.claim.name).await?;
        let Some((_, demand)) = claim.filter(|(_, demand)| demand.class == request.class.name)
        else {
            return Ok(Wish::Nothing);
        };
        let is_node_gone = match &request.node {
            Some(node) => self.run.node_labels(&node.name).await?.is_none(),
            None => false,
        };
        Ok(if demand.is_met_by(request) && !is_node_gone { Wish::Same } else { Wish::OtherNode })
    }

    fn is_class_replaced(&self) -> bool {
        let ours = &self.entry.request.class;
        let class = self.run.runtime.stores.classes.get(&ours.name);
        class.is_some_and(|class| !class.is_some_and(|class| class.is_like(ours)))
    }

    fn is_reachable(&self) -> bool {
        let returned = self.work.unsaved.as_deref().map(pv::topologies);
        let topologies = returned.as_ref().unwrap_or(&self.entry.request.topologies);
        let nodes = &self.run.runtime.stores.nodes;
        topologies.is_empty()
            || !nodes.select(|_, labels| labels.reach(topologies).then_some(())).is_empty()
    }
}
