//! Starting from what the first release left in the cluster.
//!
//! Each suite's `first-release.json` was read from the API server and the simulator after that
//! release's program had been killed. It stands for clusters that exist, so it never changes.

use serde_json::{Value, json};
use testbed::{Kind, Sandbox, merged, text, until};

use super::{Fate, QUICK};
use crate::{AwsFixture, Service};

/// The recording's text, in which names and UIDs give way to this cluster's.
struct Recording(String);

impl Recording {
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

pub async fn the_journal_leases_and_pvs_of_the_first_release_are_carried_on<S: Service>() {
    let fixture = AwsFixture::<S>::on(Sandbox::alone().await, S::config());
    let system = fixture.within("kube-system");
    let mut recording = Recording(S::FIRST_RELEASE.into());
    recording.0 = recording.0.replace(text(&recording.part("namespace")), fixture.name());
    recording.load("classes", Kind::CLASS, &fixture).await;
    recording.load("claims", Kind::CLAIM, &fixture).await;
    recording.load("volumes", Kind::VOLUME, &fixture).await;
    recording.load("leases", Kind::LEASE, &system).await;
    recording.load("journal", Kind::CONFIG_MAP, &fixture).await;
    let storage = recording.part("storage");
    storage.as_object().unwrap().values().for_each(|it| S::seed_as(&fixture.aws, it));
    let id = |claim: &str| text(&storage[claim][0]);
    for lease in recording.all("leases") {
        system.shorten_lease(text(&lease["metadata"]["name"])).await;
    }
    let deleted = fixture.bound("bound-delete").await;
    let retained = fixture.bound("bound-retain").await;
    let unresolved = fixture.unresolved_entry(id("unresolved")).await;

    let replica = fixture.launch(&mut fixture.stock_command(&QUICK)).await;
    for claim in ["waiting-with-id", "waiting-without-id"] {
        assert_eq!(fixture.storage_of(claim).await, id(claim), "{claim}");
    }
    for claim in ["gone-with-id", "gone-without-id", "abandoning"] {
        assert_eq!(fixture.fate(id(claim)).await, Fate::Deleted, "{claim}");
    }
    for claim in ["bound-retain", "bound-delete"] {
        fixture.remove(Kind::CLAIM, claim).await;
    }
    fixture.gone(Kind::VOLUME, text(&deleted["metadata"]["name"])).await;
    fixture.remove(Kind::VOLUME, text(&retained["metadata"]["name"])).await;

    until("the open entries to close", async || fixture.journal().await.len() <= 1).await;
    assert_eq!(fixture.journal().await, [unresolved]);
    replica.metric_is("provisioner_journal_unresolved_entries", 1).await;
    let kept = ["bound-retain", "unresolved", "waiting-with-id", "waiting-without-id"].map(id);
    until("the deletions to end", async || S::existing(&fixture.aws).len() <= kept.len()).await;
    assert_eq!(S::existing(&fixture.aws), kept);
    for lease in recording.all("leases") {
        let is_taken =
            |now: &Value| now["spec"]["holderIdentity"] != lease["spec"]["holderIdentity"];
        system
            .wait_for(Kind::LEASE, text(&lease["metadata"]["name"]), "a new holder", is_taken)
            .await;
    }
}
