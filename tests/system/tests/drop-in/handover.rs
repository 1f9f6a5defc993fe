//! A busy cluster goes from the stock controller to ours, back, and to ours again.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use aws_simulator::{Action, Config, Fault, Stage};
use futures::future::join_all;
use serde_json::{Value, json};
use testbed::{Kind, merged, text, until};

use crate::fixture::*;

pub const TURNS: [Side; 4] = [Side::Stock, Side::Ours, Side::Stock, Side::Ours];
/// The claims that are caught in each step at each hand-over.
const BATCH: usize = 5;
const HELD: [Stage; 4] = [Stage::Creating, Stage::Attaching, Stage::Detaching, Stage::Modifying];
/// Longer than a Lease lasts: a standby that misread renewals would have taken it by then.
pub const STANDING_BY: Duration = Duration::from_secs(20);

#[tokio::test]
#[ignore = "needs PEERS_BIN"]
async fn ebs_is_handed_over_and_back() {
    hand_round(Fixture::new(Driver::Ebs, Config::scaled(5.0)).await).await;
}

#[tokio::test]
#[ignore = "needs PEERS_BIN"]
async fn fsx_is_handed_over_and_back() {
    hand_round(Fixture::new(Driver::Fsx, Config::scaled(100.0)).await).await;
}

async fn hand_round(fixture: Fixture) {
    // The default, SCRATCH_1, cannot grow.
    let growable = json!({"parameters": {"deploymentType": "SCRATCH_2"}});
    let patch = if fixture.driver == Driver::Fsx { growable } else { json!({}) };
    fixture
        .cluster
        .class("plain", &fixture.driver.name(), merged(fixture.driver.class(), patch))
        .await;
    let mut leader = fixture.start(TURNS[0], &[]).await;
    let mut live = Vec::new();
    for (turn, &side) in (1..).zip(&TURNS[1..]) {
        let node = format!("node-{turn}");
        fixture.node(&node, json!({ZONE: "us-east-1a"}), &[ZONE]).await;
        let batch = async |step| Batch::ask(&fixture, &format!("{step}-{turn}"), &node).await;
        let holders = new_holders(&fixture, &BTreeMap::new()).await;
        let standby = fixture.start(side, &[]).await;
        let since = Instant::now();

        let [attaching, detaching, growing, deleting, inherited] =
            ["attaching", "detaching", "growing", "deleting", "inherited"].map(&batch);
        let (attaching, detaching, growing, deleting, inherited) =
            tokio::join!(attaching, detaching, growing, deleting, inherited);
        join_all([&attaching, &detaching, &growing, &deleting, &inherited].map(Batch::bound)).await;
        tokio::join!(detaching.start_pods(), inherited.start_pods());
        tokio::join!(detaching.attached(), inherited.attached());

        HELD.into_iter().for_each(|stage| fixture.aws.hold(stage));
        for action in [Action::DeleteVolume, Action::DeleteFileSystem] {
            fixture.aws.inject(action, Fault::hold_reply());
        }
        let creating = batch("creating").await;
        let before = fixture.mutations().len();
        tokio::join!(
            attaching.start_pods(),
            detaching.end_pods(),
            growing.grow(),
            deleting.delete()
        );
        let mut busy = vec![&growing, &deleting];
        busy.extend([&attaching, &detaching].into_iter().filter(|_| fixture.driver == Driver::Ebs));
        join_all(busy.iter().map(|batch| batch.called_for(before))).await;
        creating.called_for(0).await;
        tokio::time::sleep_until((since + STANDING_BY).into()).await;
        assert_eq!(leases(&fixture).await, holders, "the standby has taken a Lease");

        leader.stop().await;
        let stopped = Instant::now();
        leader = standby;
        let arriving = batch("arriving").await;
        tokio::join!(creating.start_pods(), arriving.start_pods());
        for (lease, (_, transitions)) in new_holders(&fixture, &holders).await {
            assert_eq!(transitions, holders[&lease].1 + 1, "{lease}");
        }
        println!("{:?}: {side:?} held every Lease after {:.0?}", fixture.driver, stopped.elapsed());
        // The successor meets the work while it is still under way.
        arriving.called_for(0).await;
        HELD.into_iter().for_each(|stage| fixture.aws.release(stage));
        fixture.aws.clear_faults();

        join_all([&attaching, &creating, &arriving].map(Batch::attached)).await;
        growing.grown().await;
        let done = [&detaching, &inherited, &deleting];
        join_all(done.map(Batch::delete)).await;
        join_all(done.map(Batch::gone)).await;
        live.extend([attaching, growing, creating, arriving]);
        join_all(live.iter().map(Batch::bound)).await;
    }
    join_all(live.iter().map(Batch::delete)).await;
    join_all(live.iter().map(Batch::gone)).await;
    assert_eq!(fixture.cluster.list(Kind::ATTACHMENT).await, [""; 0]);
    fixture.cluster.journal_emptied().await;
    println!("{:?}: {} claims, each with one volume", fixture.driver, fixture.storage().len());
    took_turns(&fixture, &["persistentvolumes", "persistentvolumeclaims", "volumeattachments"]);
}

/// Neither side changed anything, in AWS or among these resources, during the other's turn.
pub fn took_turns(fixture: &Fixture, resources: &[&str]) {
    let mut callers: Vec<_> = fixture.mutations().iter().map(Side::of_call).collect();
    callers.dedup();
    assert_eq!(callers, TURNS, "in AWS");

    let mut writes = fixture.cluster.plane().audit_log().unwrap();
    writes.retain(|request| {
        let resource = text(&request["objectRef"]["resource"]);
        !["get", "list", "watch"].contains(&text(&request["verb"])) && resources.contains(&resource)
    });
    let is_stock = |write: &Value| text(&write["userAgent"]).starts_with("csi-");
    let writer = |write| if is_stock(write) { Side::Stock } else { Side::Ours };
    let mut writers: Vec<_> = writes.iter().map(writer).collect();
    writers.dedup();
    assert_eq!(writers, TURNS, "in the cluster");
}

/// The holder and the count of transitions of each of the driver's Leases that is held.
type Holders = BTreeMap<String, (String, u64)>;

async fn leases(fixture: &Fixture) -> Holders {
    let held = |lease: &Value| {
        let (name, holder) =
            (text(&lease["metadata"]["name"]), text(&lease["spec"]["holderIdentity"]));
        let transitions = lease["spec"]["leaseTransitions"].as_u64().unwrap_or_default();
        (name.ends_with("csi-aws-com") && !holder.is_empty())
            .then(|| (name.into(), (holder.into(), transitions)))
    };
    fixture.cluster.within("kube-system").list(Kind::LEASE).await.iter().filter_map(held).collect()
}

/// Waits until every role has a holder other than its `former` one.
async fn new_holders(fixture: &Fixture, former: &Holders) -> Holders {
    let roles = if fixture.driver == Driver::Ebs { 3 } else { 2 };
    testbed::eventually("a new holder of each Lease", async || {
        let now = leases(fixture).await;
        let is_new = |lease: &String| former.get(lease).is_none_or(|old| old.0 != now[lease].0);
        (now.len() == roles && now.keys().all(is_new)).then_some(now)
    })
    .await
}

/// Claims that go through their lives together, each with its PV's name.
struct Batch<'a> {
    fixture: &'a Fixture,
    node: String,
    claims: Vec<(String, String)>,
}

impl<'a> Batch<'a> {
    async fn ask(fixture: &'a Fixture, prefix: &str, node: &str) -> Self {
        let ask = async |index| {
            let name = format!("{prefix}-{index}");
            let pv = fixture.claim(&name, "plain", json!({})).await;
            (name, pv)
        };
        Self { fixture, node: node.into(), claims: join_all((0..BATCH).map(&ask)).await }
    }

    async fn start_pods(&self) {
        join_all(self.claims.iter().map(|(claim, _)| self.fixture.pod(claim, &self.node))).await;
    }

    async fn end_pods(&self) {
        join_all(
            self.claims.iter().map(|(claim, _)| self.fixture.cluster.delete(Kind::POD, claim)),
        )
        .await;
    }

    async fn grow(&self) {
        for (claim, _) in &self.claims {
            let spec = sized(self.fixture.driver.sizes()[1]);
            self.fixture.cluster.patch(Kind::CLAIM, claim, json!({"spec": spec})).await;
        }
    }

    async fn delete(&self) {
        self.end_pods().await;
        join_all(
            self.claims.iter().map(|(claim, _)| self.fixture.cluster.delete(Kind::CLAIM, claim)),
        )
        .await;
    }

    /// The only storage that was ever made for a PV.
    fn storage(&self, pv: &str) -> Storage {
        let mut made: Vec<_> =
            self.fixture.storage().into_iter().filter(|it| it.pv == pv).collect();
        assert_eq!(made.len(), 1, "{made:?}");
        made.remove(0)
    }

    /// Waits until AWS has been asked to change each, in a call later than the first `skipped`.
    async fn called_for(&self, skipped: usize) {
        for (claim, pv) in &self.claims {
            until(&format!("a call for {claim}"), async || {
                let storage = self.fixture.storage().into_iter().find(|it| it.pv == *pv);
                let Some(Storage { id, .. }) = storage else { return false };
                let calls = self.fixture.mutations().split_off(skipped);
                calls.iter().any(|call| call.params.mentions(&id) || call.params.mentions(pv))
            })
            .await;
        }
    }

    async fn bound(&self) {
        for (claim, pv) in &self.claims {
            let handle =
                self.fixture.cluster.bound(claim).await["spec"]["csi"]["volumeHandle"].take();
            let storage = self.storage(pv);
            assert!(storage.exists && handle == storage.id, "{claim} has {handle}: {storage:?}");
        }
    }

    /// Waits until each is Bound and, with EBS, at the device that the node plugin is told.
    async fn attached(&self) {
        self.bound().await;
        for (claim, pv) in self.claims.iter().filter(|_| self.fixture.driver == Driver::Ebs) {
            let told = testbed::eventually(&format!("{claim} to be attached"), async || {
                let all = self.fixture.cluster.list(Kind::ATTACHMENT).await;
                Some(attachment(&all, pv)?["status"]["attachmentMetadata"]["devicePath"].clone())
            })
            .await;
            let actual = self.fixture.aws.volume(&self.storage(pv).id).unwrap().attachments;
            assert!(actual.len() == 1 && told == actual[0].device, "{claim}: {told}, {actual:?}");
        }
    }

    async fn grown(&self) {
        let has_grown =
            |pv: &Value| pv["spec"]["capacity"]["storage"] == self.fixture.driver.sizes()[1];
        for (claim, pv) in &self.claims {
            self.fixture.cluster.wait_for(Kind::VOLUME, pv, claim, has_grown).await;
            let (aws, id) = (&self.fixture.aws, self.storage(pv).id);
            let modifications = aws.volume(&id).map(|it| it.modifications.len());
            let changes = modifications.or(aws.file_system(&id).map(|it| it.updates.len()));
            assert_eq!(changes, Some(1), "{claim}");
        }
    }

    async fn gone(&self) {
        for (claim, pv) in &self.claims {
            self.fixture.cluster.gone(Kind::VOLUME, pv).await;
            until(&format!("the storage of {claim} to go"), async || !self.storage(pv).exists)
                .await;
        }
    }
}
