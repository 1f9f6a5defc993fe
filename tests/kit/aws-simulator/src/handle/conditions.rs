//! The conditions under which an account's resources are made.

use std::time::Duration;

use super::Account;
use crate::Stage;

impl Account {
    /// Keeps resources in a passing state, both those that are in it and those that enter it.
    pub fn hold(&self, stage: Stage) {
        self.state().timeline.hold(stage);
    }

    /// Ends a hold. Resources whose time is up move on at once.
    pub fn release(&self, stage: Stage) {
        let account = &mut *self.state();
        for event in account.timeline.release(stage) {
            account.apply(event, account.now);
        }
    }

    /// Ends one resource's passing state now, whether or not it is held.
    pub fn finish(&self, id: &str) {
        let account = &mut *self.state();
        for event in account.timeline.take(|(subject, _)| subject == id) {
            account.apply(event, account.now);
        }
    }

    /// Makes a key, given by id, alias or ARN, unusable: volumes created with it from now on
    /// vanish, and file systems are refused. EBS's default key is `alias/aws/ebs`.
    pub fn break_kms_key(&self, key: &str) {
        let arn = self.kms_key_arn(key);
        self.state().bad_kms_keys.insert(arn);
    }

    /// Makes a key usable again.
    pub fn mend_kms_key(&self, key: &str) {
        let arn = self.kms_key_arn(key);
        self.state().bad_kms_keys.remove(&arn);
    }

    /// The ARN under which resources report a key that was given by id, alias or ARN.
    pub fn kms_key_arn(&self, key: &str) -> String {
        self.state().kms_key_arn(key)
    }

    /// Leaves a zone, given by name, with no capacity for new volumes.
    pub fn exhaust_zone(&self, zone: &str) {
        self.state().ec2.exhausted_zones.insert(zone.to_owned());
    }

    /// Gives a zone capacity again.
    pub fn replenish_zone(&self, zone: &str) {
        self.state().ec2.exhausted_zones.remove(zone);
    }

    /// Begins or ends an outage of a zone. During one, DescribeInstances fails unless it is given
    /// ids, all of instances elsewhere.
    pub fn disrupt_zone(&self, zone: &str, is_disrupted: bool) {
        let zones = &mut self.state().ec2.disrupted_zones;
        _ = if is_disrupted { zones.insert(zone.to_owned()) } else { zones.remove(zone) };
    }

    /// Has each DescribeVolumes that names no ids take this long, as in a large account.
    pub fn set_scan_time(&self, time: Duration) {
        self.state().ec2.scan_time = time;
    }

    /// Makes a subnet or security group unknown.
    pub fn remove_network(&self, id: &str) {
        self.state().fsx.missing_networks.insert(id.to_owned());
    }

    /// Makes a subnet or security group known again.
    pub fn restore_network(&self, id: &str) {
        self.state().fsx.missing_networks.remove(id);
    }

    /// Limits the GiB of each volume type. By default there is no limit.
    pub fn set_volume_quota(&self, gib: Option<u64>) {
        self.state().ec2.quota_gib = gib;
    }

    /// Limits the number and the GiB of scratch, of PERSISTENT_1 and of PERSISTENT_2 file systems.
    /// By default there is no limit.
    pub fn set_file_system_quota(&self, count: Option<usize>, gib: Option<u64>) {
        let fsx = &mut self.state().fsx;
        (fsx.quota_count, fsx.quota_gib) = (count, gib);
    }

    /// Has the next `count` volumes end their creation in state `error`.
    pub fn fail_next_volumes(&self, count: usize) {
        self.state().ec2.doomed = count;
    }

    /// Has the next `count` modifications of volumes end `failed`, for this reason.
    pub fn fail_next_modifications(&self, count: usize, message: &str) {
        self.state().ec2.doomed_modifications = (count, message.to_owned());
    }

    /// Has the snapshots of the next `count` calls end in state `error`, for this reason.
    pub fn fail_next_snapshots(&self, count: usize, message: &str) {
        self.state().ec2.doomed_snapshots = (count, message.to_owned());
    }

    /// Limits the number of snapshots. By default there is no limit.
    pub fn set_snapshot_quota(&self, count: Option<usize>) {
        self.state().ec2.quota_snapshots = count;
    }

    /// Has the next `count` updates of file systems end FAILED, for this reason.
    pub fn fail_next_updates(&self, count: usize, message: &str) {
        self.state().fsx.doomed_updates = (count, message.to_owned());
    }

    /// Has the next `count` file systems end their creation FAILED, for this reason.
    pub fn fail_next_file_systems(&self, count: usize, message: &str) {
        self.state().fsx.doomed = (count, message.to_owned());
    }
}
