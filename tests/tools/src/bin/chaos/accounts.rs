//! The two AWS accounts, and pointing the provisioners at the wrong one.

use std::ops::Range;

use anyhow::Result;
use aws_simulator::{Account, Simulator};
use serde_json::json;
use testbed::Kind;

use crate::world::World;

/// The secret that chooses the account of the class `delegated`.
pub const SECRET: &str = "account";
/// Long enough for a new leader to take over and meet the other account's work.
const AWAY_MILLIS: Range<u64> = 8000..10_000;

#[derive(Clone, Copy)]
pub enum Place {
    /// The account that has the instances.
    Home,
    Away,
}

impl Place {
    pub const BOTH: [Self; 2] = [Self::Home, Self::Away];

    pub fn account(self, aws: &Simulator) -> Account {
        match self {
            Self::Home => Account::clone(aws),
            Self::Away => aws.account("222222222222"),
        }
    }
}

impl World {
    pub fn accounts(&self) -> [Account; 2] {
        Place::BOTH.map(|place| place.account(&self.aws))
    }

    pub fn aws_calls(&self) -> usize {
        self.accounts().iter().map(|account| account.total().calls).sum()
    }

    pub async fn repoint_keys(&mut self) -> Result<()> {
        self.point_keys(Place::Away);
        self.go_on(AWAY_MILLIS).await?;
        self.point_keys(Place::Home);
        self.count("spells with another account's keys");
        Ok(())
    }

    pub async fn repoint_secret(&mut self) -> Result<()> {
        self.point_secret(Place::Away).await;
        self.go_on(AWAY_MILLIS).await?;
        self.point_secret(Place::Home).await;
        self.count("spells with another account in a class's secret");
        Ok(())
    }

    /// Restarts every replica with that account's keys.
    pub fn point_keys(&mut self, place: Place) {
        self.keys = place;
        self.stop_replicas();
        self.restart_the_dead();
    }

    pub async fn point_secret(&self, place: Place) {
        let role = json!({"stringData": {"roleArn": place.account(&self.aws).role_arn("volumes")}});
        self.cluster.patch(Kind::SECRET, SECRET, role).await;
    }
}
