//! When each thing goes wrong.
//!
//! Each step makes one claim, and kills and brief faults are spread evenly over the steps. Long
//! faults come one at a time, and the steps go on while they last.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use crate::world::World;

/// About the pace at which the provisioners keep up, so that faults find work in flight.
const STEP: Duration = Duration::from_millis(80);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Trouble {
    /// AWS calls are lost, delayed, throttled or fail after taking effect
    Aws,
    /// A replica briefly loses the API server
    Cut,
    /// A replica is briefly frozen
    Freeze,
    /// The API server restarts
    Restart,
    /// A leader loses the API server for longer than its Lease and the visibility lag
    LongCut,
    /// A leader is frozen for that long
    LongFreeze,
    /// etcd is restored while the replicas are stopped
    RestoreStopped,
    /// etcd is restored under the running replicas
    RestoreRunning,
    /// The replicas run with another account's keys for a while
    RepointKeys,
    /// A class's secret names another account for a while
    RepointSecret,
    /// A hand-made PV names the storage of a live claim
    SecondPv,
    /// A node's name passes to another instance
    ReplaceInstance,
    /// Snapshots and groups are taken and deleted
    Snapshots,
}

use Trouble::*;

/// They take turns, so that even a short run has each. A restart stops all work, so it is rare.
const BRIEF: [Trouble; 20] = [
    Aws, Freeze, Cut, Aws, Restart, Aws, Cut, Aws, Freeze, Aws, Cut, Aws, Freeze, Aws, Cut, Aws,
    Freeze, Aws, Cut, Aws,
];
const LONG: [Trouble; 6] =
    [LongFreeze, RestoreStopped, RepointSecret, LongCut, RestoreRunning, RepointKeys];

impl World {
    pub async fn follow_schedule(&mut self) -> Result<()> {
        let chosen: Vec<_> = LONG.into_iter().filter(|it| self.flags.has(*it)).collect();
        let count = (self.flags.kills / 4).max(chosen.len());
        for (turn, trouble) in chosen.into_iter().cycle().take(count).enumerate() {
            // The first has a stock of claims to work on.
            self.step_until(self.flags.claims * (2 * turn + 1) / (2 * count + 1)).await?;
            self.mend_seats();
            let began = self.aws.now();
            match trouble {
                LongCut => self.cut_for_long().await?,
                LongFreeze => self.freeze_for_long().await?,
                RepointKeys => self.repoint_keys().await?,
                RepointSecret => self.repoint_secret().await?,
                _ => self.restore_etcd(trouble == RestoreRunning).await?,
            }
            eprintln!("{trouble:?} from {began:.0?} to {:.0?} of simulated time", self.aws.now());
        }
        self.step_until(self.flags.claims).await?;
        self.mend_seats();
        self.accounts().iter().for_each(|account| account.clear_faults());
        Ok(())
    }

    /// Lets some time in this range of milliseconds pass, taking steps while any are left.
    pub async fn go_on(&mut self, millis: std::ops::Range<u64>) -> Result<()> {
        let end = Instant::now() + Duration::from_millis(self.random.u64(millis));
        while Instant::now() < end {
            self.step().await?;
        }
        Ok(())
    }

    async fn step_until(&mut self, steps: usize) -> Result<()> {
        while self.steps < steps {
            self.step().await?;
        }
        Ok(())
    }

    pub async fn step(&mut self) -> Result<()> {
        let next = Instant::now() + STEP;
        let (claims, kills) = (self.flags.claims, self.flags.kills);
        if self.steps < claims {
            self.steps += 1;
            self.churn().await;
            let faults_by = |step| step * 2 * kills / claims;
            for fault in faults_by(self.steps - 1)..faults_by(self.steps) {
                match BRIEF[fault / 2 % BRIEF.len()] {
                    _ if fault % 2 == 0 => self.kill(),
                    trouble if !self.flags.has(trouble) => {}
                    Aws => self.upset_aws(),
                    Cut => self.cut_briefly(),
                    Freeze => self.freeze_briefly(),
                    _ => self.restart_api_server().await?,
                }
            }
        }
        self.mend_what_is_due();
        let (steps, calls) = (self.steps, self.aws_calls());
        self.progress(|| format!("{steps} claims, {calls} AWS calls"));
        sleep_until(next).await;
        Ok(())
    }
}
