//! Snapshots in every state go from the stock sidecar to ours, back, and to ours again.

use std::time::Instant;

use aws_simulator::{Action, Config, Fault, Stage, Volume};
use futures::future::join_all;
use serde_json::{Value, json};
use testbed::{Kind, text, until};

use super::real::{DRIVER, Real};
use crate::{
    fixture::Side,
    handover::{STANDING_BY, TURNS, took_turns},
};

const LEASE: &str = "external-snapshotter-leader-ebs-csi-aws-com";
/// The snapshots that are caught in each step at each hand-over.
const BATCH: usize = 5;

#[tokio::test]
#[ignore = "needs PEERS_BIN and SNAPSHOT_CRDS"]
async fn pending_snapshots_are_handed_over_and_back() {
    let real = Real::new(Config::scaled(100.0)).await;
    real.cluster.snapshot_class("plain", DRIVER, json!({})).await;
    let mut leader = real.start(TURNS[0], &[]).await;
    let mut holder = new_holder(&real, "").await;
    let mut live = Vec::new();
    for (turn, &side) in (1..).zip(&TURNS[1..]) {
        let batch = async |step| Batch::ask(&real, &format!("{step}-{turn}")).await;
        // A content whose call was in doubt outlasts its deletion by the lag, 5 minutes by default.
        let flags: &[&str] = if side == Side::Ours { &["--visibility-lag=10s"] } else { &[] };
        let standby = real.start(side, flags).await;
        let since = Instant::now();
        let (inherited, deleting) = tokio::join!(batch("inherited"), batch("deleting"));
        tokio::join!(inherited.ready(), deleting.ready());

        real.aws.hold(Stage::Snapshotting);
        let (pending, abandoned) = tokio::join!(batch("pending"), batch("abandoned"));
        tokio::join!(pending.recorded(), abandoned.recorded());
        tokio::time::sleep_until((since + STANDING_BY).into()).await;
        assert_eq!(new_holder(&real, "").await, holder, "the standby has taken the Lease");

        // The leader stops without knowing what became of these calls.
        for action in [Action::CreateSnapshot, Action::DeleteSnapshot] {
            real.aws.inject(action, Fault::hold_reply());
        }
        let unanswered = batch("unanswered").await;
        deleting.delete().await;
        tokio::join!(unanswered.in_ec2(true), deleting.in_ec2(false));
        leader.stop().await;
        real.aws.clear_faults();
        let stopped = Instant::now();
        leader = standby;
        let succession = async {
            holder = new_holder(&real, &holder).await;
            println!("{side:?} held the Lease after {:.0?}", stopped.elapsed());
        };
        let (arriving, ()) = tokio::join!(batch("arriving"), succession);

        // The successor meets them while they are still pending.
        tokio::join!(
            unanswered.recorded(),
            arriving.recorded(),
            abandoned.delete(),
            inherited.delete()
        );
        real.aws.release(Stage::Snapshotting);
        join_all([&inherited, &deleting, &abandoned].map(Batch::gone)).await;
        live.extend([pending, unanswered, arriving]);
        join_all(live.iter().map(Batch::ready)).await;
    }
    join_all(live.iter().map(Batch::delete)).await;
    join_all(live.iter().map(Batch::gone)).await;
    println!("{} VolumeSnapshots, each with one snapshot", real.aws.snapshots().len());
    took_turns(&real, &["volumesnapshotcontents"]);
}

async fn new_holder(real: &Real, former: &str) -> String {
    let holder = |lease: &Value| text(&lease["spec"]["holderIdentity"]).to_owned();
    let is_new = |lease: &Value| !["", former].contains(&&*holder(lease));
    holder(
        &real
            .cluster
            .within("kube-system")
            .wait_for(Kind::LEASE, LEASE, "a new holder", is_new)
            .await,
    )
}

/// Snapshots that go through their lives together.
struct Batch<'a> {
    real: &'a Real,
    members: Vec<Member>,
}

struct Member {
    name: String,
    content: String,
    volume: String,
}

impl<'a> Batch<'a> {
    async fn ask(real: &'a Real, prefix: &str) -> Self {
        let ask = async |index| {
            let name = format!("{prefix}-{index}");
            let volume = real.source(&name, Volume::default()).await;
            let content = real.cluster.snapshot_of(&name, &name, "plain").await;
            Member { name, content, volume }
        };
        Self { real, members: join_all((0..BATCH).map(&ask)).await }
    }

    async fn delete(&self) {
        join_all(self.members.iter().map(|it| self.real.cluster.delete(Kind::SNAPSHOT, &it.name)))
            .await;
    }

    /// Waits until the only snapshot that was ever made for each exists, or has gone.
    async fn in_ec2(&self, exists: bool) {
        for Member { name, volume, .. } in &self.members {
            until(&format!("the snapshot of {name}"), async || {
                let made = self.real.snapshots_of(volume);
                assert!(made.len() <= 1, "{name}: {made:?}");
                made.first().is_some_and(|it| it.exists() == exists)
            })
            .await;
        }
    }

    /// Waits until each content names that snapshot.
    async fn recorded(&self) {
        self.in_ec2(true).await;
        for Member { content, volume, .. } in &self.members {
            let id = self.real.snapshots_of(volume).remove(0).id;
            let names_it = |it: &Value| it["status"]["snapshotHandle"] == id;
            self.real.cluster.wait_for(Kind::SNAPSHOT_CONTENT, content, &id, names_it).await;
        }
    }

    async fn ready(&self) {
        for member in &self.members {
            self.real.cluster.snapshot_ready(&member.name).await;
        }
        self.recorded().await;
    }

    async fn gone(&self) {
        for member in &self.members {
            self.real.cluster.gone(Kind::SNAPSHOT, &member.name).await;
            self.real.cluster.gone(Kind::SNAPSHOT_CONTENT, &member.content).await;
        }
        self.in_ec2(false).await;
    }
}
