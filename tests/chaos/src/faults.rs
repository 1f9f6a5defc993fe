//! What goes wrong, and its mending.

use std::time::Duration;

use anyhow::Result;
use aws_simulator::{Action, Fault, Stage};
use testbed::{Kind, Link, text, until};
use tokio::time::Instant;

use crate::world::World;

const ACTIONS: [Action; 8] = [
    Action::CreateVolume,
    Action::DeleteVolume,
    Action::DescribeVolumes,
    Action::AttachVolume,
    Action::DetachVolume,
    Action::CreateFileSystem,
    Action::DeleteFileSystem,
    Action::DescribeFileSystems,
];

#[derive(Clone, Copy)]
enum Trouble {
    Aws,
    Cut,
    Freeze,
    Restart,
}

/// They take turns, so that even a short run has each. A restart stops all work, so it is rare.
const ROTA: [Trouble; 20] = {
    use Trouble::*;
    [
        Aws, Freeze, Cut, Aws, Restart, Aws, Cut, Aws, Freeze, Aws, Cut, Aws, Freeze, Aws, Cut,
        Aws, Freeze, Aws, Cut, Aws,
    ]
};

/// A fault that lasts, by its seat.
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

    pub async fn disturb(&mut self, turn: usize) -> Result<()> {
        let (any, busy) = (self.random.usize(..self.seats.len()), self.busy_seat());
        let seat = if self.random.bool() { any } else { busy };
        // Often longer than the Lease, but not than the Lease and the visibility lag together.
        let end = Instant::now() + Duration::from_millis(self.random.u64(500..5500));
        match ROTA[turn % ROTA.len()] {
            Trouble::Aws => self.upset_aws(),
            Trouble::Cut => {
                let link = [Link::Down, Link::Silent, Link::LosingReplies][self.random.usize(..3)];
                self.seats[seat].proxy.set(link);
                self.mends.push((end, Mend::Reconnect(seat)));
                self.count("links to the API server cut");
            }
            Trouble::Freeze => {
                self.signal(seat, "STOP");
                self.mends.push((end, Mend::Thaw(seat)));
                self.count("replicas frozen");
            }
            Trouble::Restart => {
                // Left running, the controller manager would back off further with each restart,
                // and soon see nothing for a minute or more at a time.
                let plane = self.cluster.plane();
                plane.stop_controllers();
                plane.restart_api_server().await?;
                plane.start_controllers()?;
                self.count("API server restarts, which force relists");
            }
        }
        Ok(())
    }

    /// The leader of either provisioner, if it has one.
    fn busy_seat(&mut self) -> usize {
        self.restart_the_dead();
        let pair = 2 * self.random.usize(..2);
        let holds_lease = |seat: &usize| {
            let log =
                self.seats[*seat].replica.as_ref().map(|replica| replica.log()).unwrap_or_default();
            log.rfind("leading") > log.rfind("lost the Lease")
        };
        [pair, pair + 1].into_iter().find(holds_lease).unwrap_or(pair)
    }

    fn upset_aws(&mut self) {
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
            self.injections.push((what, self.aws.inject(action, fault)));
        }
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

    pub fn mend_all(&mut self) {
        self.mends.iter_mut().for_each(|(end, _)| *end = Instant::now());
        self.mend_what_is_due();
        self.aws.clear_faults();
    }

    /// What a provisioner without a journal suffers in any crash.
    pub async fn crash_and_wipe_journal(&mut self) {
        self.aws.hold(Stage::Creating);
        let volume = self.add_claim("immediate").await;
        let is_begun = async || {
            self.aws.volumes().iter().any(|made| made.tag("CSIVolumeName") == Some(&volume))
        };
        until("a volume in the making", is_begun).await;
        self.seats.iter_mut().for_each(|seat| seat.replica = None);
        self.aws.release(Stage::Creating);
        self.delete_claim(self.claims.len() - 1).await;
        for segment in self.cluster.list(Kind::CONFIG_MAP).await {
            self.cluster.delete(Kind::CONFIG_MAP, text(&segment["metadata"]["name"])).await;
        }
        self.restart_the_dead();
    }

    fn signal(&mut self, seat: usize, signal: &str) {
        self.restart_the_dead();
        self.seats[seat].replica.iter_mut().for_each(|replica| replica.signal(signal));
    }
}
