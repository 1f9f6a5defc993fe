//! Starting from what the first release left in the cluster.
//!
//! Each suite's `first-release.json` was read from the API server and the simulator after that
//! release's program had been killed. It stands for clusters that exist, so it never changes.

use serde_json::{Value, json};
use testbed::{Kind, Sandbox, merged, text, until};

use super::{Fate, QUICK};
use crate::{fixture::Rig, service};

/// The fixture's text, in which names and UIDs give way to this cluster's.
struct Fixture(String);

impl Fixture {
    fn part(&self, name: &str) -> Value {
        serde_json::from_str::<Value>(&self.0).unwrap()[name].take()
    }

    fn all(&self, name: &str) -> Vec<Value> {
        serde_json::from_value(self.part(name)).unwrap()
    }

    /// Creates the objects of one part.
    async fn load(&mut self, part: &str, kind: Kind, sandbox: &Sandbox) {
        for object in self.all(part) {
            let old = object["metadata"].clone();
            let name = text(&old["name"]);
            let fresh = json!({"metadata": {"uid": null, "resourceVersion": null}});
            let new = sandbox.create(kind, name, merged(object, fresh)).await;
            self.0 = self.0.replace(text(&old["uid"]), text(&new["metadata"]["uid"]));
            // They tell who made a PV, and a create overwrites them.
            if let writers @ Value::Array(_) = &old["managedFields"] {
                sandbox.patch(kind, name, json!({"metadata": {"managedFields": writers}})).await;
            }
        }
    }
}

#[tokio::test]
async fn the_journal_leases_and_pvs_of_the_first_release_are_carried_on() {
    let rig = Rig::on(Sandbox::alone().await, service::config());
    let system = rig.within("kube-system");
    let mut fixture = Fixture(service::FIRST_RELEASE.into());
    fixture.0 = fixture.0.replace(text(&fixture.part("namespace")), rig.name());
    fixture.load("classes", Kind::CLASS, &rig).await;
    fixture.load("claims", Kind::CLAIM, &rig).await;
    fixture.load("volumes", Kind::VOLUME, &rig).await;
    fixture.load("leases", Kind::LEASE, &system).await;
    fixture.load("journal", Kind::CONFIG_MAP, &rig).await;
    let storage = fixture.part("storage");
    storage.as_object().unwrap().values().for_each(|it| service::seed_as(&rig.aws, it));
    let id = |claim: &str| text(&storage[claim][0]);
    for lease in fixture.all("leases") {
        system.shorten_lease(text(&lease["metadata"]["name"])).await;
    }
    let deleted = rig.bound("bound-delete").await;
    let retained = rig.bound("bound-retain").await;
    let unresolved = rig.unresolved_entry(id("unresolved")).await;

    let replica = rig.launch(&mut service::program(&rig, &QUICK)).await;
    for claim in ["waiting-with-id", "waiting-without-id"] {
        assert_eq!(rig.storage_of(claim).await, id(claim), "{claim}");
    }
    for claim in ["gone-with-id", "gone-without-id", "abandoning"] {
        assert_eq!(rig.fate(id(claim)).await, Fate::Deleted, "{claim}");
    }
    for claim in ["bound-retain", "bound-delete"] {
        rig.remove(Kind::CLAIM, claim).await;
    }
    rig.gone(Kind::VOLUME, text(&deleted["metadata"]["name"])).await;
    rig.remove(Kind::VOLUME, text(&retained["metadata"]["name"])).await;

    until("the open entries to close", async || rig.journal().await.len() <= 1).await;
    assert_eq!(rig.journal().await, [unresolved]);
    replica.metric_is("provisioner_journal_unresolved_entries", 1).await;
    let kept = ["bound-retain", "unresolved", "waiting-with-id", "waiting-without-id"].map(id);
    until("the deletions to end", async || service::existing(&rig.aws).len() <= kept.len()).await;
    assert_eq!(service::existing(&rig.aws), kept);
    for lease in fixture.all("leases") {
        let is_taken =
            |now: &Value| now["spec"]["holderIdentity"] != lease["spec"]["holderIdentity"];
        system
            .wait_for(Kind::LEASE, text(&lease["metadata"]["name"]), "a new holder", is_taken)
            .await;
    }
}
