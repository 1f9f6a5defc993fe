//! What goes wrong with the replicas and their networks, and its mending.

use std::{ops::Range, time::Duration};

use anyhow::Result;
use aws_simulator::{Action, Fault, Stage};
use testbed::{Kind, Link, text, until};
use tokio::time::Instant;

use crate::world::World;

const ACTIONS: [Action; 21] = [
    Action::CreateVolume,
    Action::DeleteVolume,
    Action::DescribeVolumes,
    Action::AttachVolume,
    Action::DetachVolume,
    Action::CreateFileSystem,
    Action::DeleteFileSystem,
    Action::DescribeFileSystems,
    Action::CreateSnapshot,
    Action::CreateSnapshots,
    Action::DeleteSnapshot,
    Action::DescribeSnapshots,
    Action::CreateDataRepositoryAssociation,
    Action::DeleteDataRepositoryAssociation,
    Action::DescribeDataRepositoryAssociations,
    Action::CreateBackup,
    Action::DeleteBackup,
    Action::DescribeBackups,
    Action::CreateTags,
    Action::TagResource,
    Action::UpdateFileSystem,
];

/// Often longer than the Lease, but not than the Lease and the visibility lag together.
const BRIEF_MILLIS: Range<u64> = 500..5500;
/// Longer than both, so that a successor has had time to finish or give up the sufferer's work.
const LONG_MILLIS: Range<u64> = 7000..10_000;
/// Enough for a Lease to run out twice.
const ELECTION: Duration = Duration::from_secs(8);

/// The end of a brief fault, by its seat.
pub enum Mend {
    Thaw(usize),
    Reconnect(usize),
}

impl World {
    pub fn kill(&mut self) {
        let seat = self.busy_seat();
        self.seats[seat].replica = None;
        self.count("replicas killed");
    }

    pub fn cut_briefly(&mut self) {
        let seat = self.some_seat();
        self.cut(seat);
        self.mend_soon(Mend::Reconnect(seat));
        self.count("links to the API server cut");
    }

    pub fn freeze_briefly(&mut self) {
        let seat = self.some_seat();
        self.signal(seat, "STOP");
        self.mend_soon(Mend::Thaw(seat));
        self.count("replicas frozen");
    }

    pub async fn cut_for_long(&mut self) -> Result<()> {
        let seat = self.await_leader().await?;
        self.cut(seat);
        self.go_on_without(seat).await?;
        self.seats[seat].proxy.set(Link::Up);
        self.count("long cuts");
        Ok(())
    }

    pub async fn freeze_for_long(&mut self) -> Result<()> {
        let seat = self.await_leader().await?;
        self.signal(seat, "STOP");
        self.go_on_without(seat).await?;
        self.signal(seat, "CONT");
        self.count("long freezes");
        Ok(())
    }

    pub async fn restart_api_server(&mut self) -> Result<()> {
        // Left running, the controller manager would back off further with each restart, and soon
        // see nothing for a minute or more at a time.
        let plane = self.cluster.plane();
        plane.stop_controllers();
        plane.restart_api_server().await?;
        plane.start_controllers()?;
        self.count("API server restarts, which force relists");
        Ok(())
    }

    /// Other faults spare the seat meanwhile, since they would end its long one early.
    async fn go_on_without(&mut self, seat: usize) -> Result<()> {
        self.spared_seat = Some(seat);
        self.go_on(LONG_MILLIS).await?;
        self.spared_seat = None;
        Ok(())
    }

    fn cut(&mut self, seat: usize) {
        let link = [Link::Down, Link::Silent, Link::LosingReplies][self.random.usize(..3)];
        self.seats[seat].proxy.set(link);
    }

    fn mend_soon(&mut self, mend: Mend) {
        let end = Instant::now() + Duration::from_millis(self.random.u64(BRIEF_MILLIS));
        self.mends.push((end, mend));
    }

    fn some_seat(&mut self) -> usize {
        let any = self.random.usize(..self.seats.len());
        if self.random.bool() && self.spared_seat != Some(any) { any } else { self.busy_seat() }
    }

    /// The leader of either provisioner, if it has one.
    fn busy_seat(&mut self) -> usize {
        self.restart_the_dead();
        // While one seat is in a long fault, its successor must be left to work.
        let any = self.random.usize(..2);
        let pair = 2 * self.spared_seat.map_or(any, |seat| 1 - seat / 2);
        self.leader_of(pair).unwrap_or(pair)
    }

    /// A long fault would be wasted on a standby, and a kill may just have left no leader.
    async fn await_leader(&mut self) -> Result<usize> {
        let (pair, end) = (2 * self.random.usize(..2), Instant::now() + ELECTION);
        while self.leader_of(pair).is_none() && Instant::now() < end {
            self.step().await?;
        }
        Ok(self.leader_of(pair).unwrap_or(pair))
    }

    /// Takes the first of a provisioner's two seats.
    fn leader_of(&self, pair: usize) -> Option<usize> {
        [pair, pair + 1].into_iter().find(|&seat| {
            let log =
                self.seats[seat].replica.as_ref().map(|replica| replica.log()).unwrap_or_default();
            log.rfind("leading") > log.rfind("lost the Lease")
        })
    }

    pub fn upset_aws(&mut self) {
        let faults = [
            ("AWS replies lost", Fault::lose_reply()),
            ("AWS requests lost", Fault::lose_request()),
            ("AWS calls throttled", Fault::throttle()),
            (
                "AWS calls failed after taking effect",
                Fault::error_after_effect("InternalError", "chaos"),
            ),
            // Beyond the attempt timeout, and within it.
            ("AWS replies delayed", Fault::delay_reply(Duration::from_secs(400))),
            ("AWS replies delayed", Fault::delay_reply(Duration::from_secs(150))),
        ];
        let turns = faults.iter().cycle().skip(self.random.usize(..faults.len()));
        for (action, (what, fault)) in ACTIONS.into_iter().zip(turns) {
            let fault = fault.clone().times(self.random.usize(1..4));
            self.injections.push((what, self.keys.account(&self.aws).inject(action, fault)));
        }
        self.keys.account(&self.aws).fail_next_links(1, "chaos");
    }

    pub fn mend_what_is_due(&mut self) {
        let due: Vec<_> = self.mends.extract_if(.., |(end, _)| *end <= Instant::now()).collect();
        for (_, mend) in due {
            match mend {
                Mend::Thaw(seat) => self.signal(seat, "CONT"),
                Mend::Reconnect(seat) => self.seats[seat].proxy.set(Link::Up),
            }
        }
        self.restart_the_dead();
    }

    pub fn mend_seats(&mut self) {
        self.mends.iter_mut().for_each(|(end, _)| *end = Instant::now());
        self.mend_what_is_due();
    }

    /// What a provisioner without a journal suffers in any crash.
    pub async fn crash_and_wipe_journal(&mut self) {
        self.aws.hold(Stage::Creating);
        let volume = self.add_claim("immediate").await.volume;
        let is_begun = async || {
            self.aws.volumes().iter().any(|made| made.tag("CSIVolumeName") == Some(&volume))
        };
        until("a volume in the making", is_begun).await;
        self.stop_replicas();
        self.aws.release(Stage::Creating);
        self.delete_claim(self.ledger.claims.len() - 1).await;
        for segment in self.cluster.list(Kind::CONFIG_MAP).await {
            self.cluster.delete(Kind::CONFIG_MAP, text(&segment["metadata"]["name"])).await;
        }
        self.restart_the_dead();
    }

    fn signal(&mut self, seat: usize, signal: &str) {
        self.restart_the_dead();
        self.thaws.extend((signal == "CONT").then(|| self.aws.now()));
        self.seats[seat].replica.iter_mut().for_each(|replica| replica.signal(signal));
    }
}
