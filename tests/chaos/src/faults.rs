//! What goes wrong, and its mending.

use std::time::Duration;

use anyhow::Result;
use aws_simulator::{Action, Fault, Stage};
use testbed::{Kind, Link, until};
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

/// A fault that lasts, by its seat.
pub enum Mend {
    Thaw(usize),
    Reconnect(usize),
}

impl World {
    /// Kills a replica that is at work, if there is one.
    pub fn kill(&mut self) {
        let pair = 2 * self.random.usize(..2);

        let holds_lease = |seat: &usize| {
            let log =
                self.seats[*seat].replica.as_ref().map(|replica| replica.log()).unwrap_or_default();
            log.rfind("leading") > log.rfind("lost the Lease")
        };
        let seat = [pair, pair + 1].into_iter().find(holds_lease).unwrap_or(pair);
        self.seats[seat].replica = None;
        self.count("replicas killed");
    }

    pub async fn disturb(&mut self) -> Result<()> {
        let seat = self.random.usize(..self.seats.len());
        // Often longer than the Lease.
        let end = Instant::now() + Duration::from_millis(self.random.u64(500..6000));
        match self.random.u8(..20) {
            0 => {
                self.cluster.plane().restart_api_server().await?;
                self.count("API server restarts, which force relists");
            }
            1..=4 => {
                self.signal(seat, "STOP");
                self.mends.push((end, Mend::Thaw(seat)));
                self.count("replicas frozen");
            }
            5..=9 => {
                self.seats[seat]
                    .proxy
                    .set([Link::Down, Link::Silent, Link::LosingReplies][self.random.usize(..3)]);
                self.mends.push((end, Mend::Reconnect(seat)));
                self.count("links to the API server cut");
            }
            _ => {
                for action in ACTIONS {
                    let fault = match self.random.u8(..5) {
                        0 => Fault::lose_reply(),
                        1 => Fault::lose_request(),
                        2 => Fault::throttle(),
                        3 => Fault::error_after_effect("InternalError", "chaos"),
                        _ => Fault::delay_reply(Duration::from_secs(400)),
                    };
                    self.aws.inject(action, fault.times(self.random.usize(1..4)));
                }
                self.count("rounds of lost, delayed and throttled AWS calls");
            }
        }
        Ok(())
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
            self.cluster
                .delete(Kind::CONFIG_MAP, segment["metadata"]["name"].as_str().unwrap_or_default())
                .await;
        }
        self.restart_the_dead();
    }

    fn signal(&mut self, seat: usize, signal: &str) {
        self.restart_the_dead();
        self.seats[seat].replica.iter_mut().for_each(|replica| replica.signal(signal));
    }
}
