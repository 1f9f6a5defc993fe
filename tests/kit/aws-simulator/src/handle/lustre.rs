//! Seeing, changing and breaking the links and backups of file systems.

use super::Account;
use crate::{Backup, Link};

impl Account {
    /// The links that exist, oldest first.
    pub fn links(&self) -> Vec<Link> {
        let fsx = &self.state().fsx;
        fsx.links.iter().filter(|link| fsx.has_link(link)).cloned().collect()
    }

    /// Changes a link behind the client's back. Panics if there never was one of that id.
    pub fn change_link(&self, id: &str, change: impl FnOnce(&mut Link)) {
        change(self.state().fsx.links.get_mut(id).expect("a link of the account"));
    }

    /// Has the next `count` links end their creation FAILED, for this reason.
    pub fn fail_next_links(&self, count: usize, message: &str) {
        self.state().fsx.doomed_links = (count, message.to_owned());
    }

    /// Every backup that ever existed, oldest first.
    pub fn backups(&self) -> Vec<Backup> {
        self.state().fsx.backups.iter().cloned().collect()
    }

    /// Changes or deletes a backup. Panics if there never was one of that id.
    pub fn change_backup(&self, id: &str, change: impl FnOnce(&mut Backup)) {
        change(self.state().fsx.backups.get_mut(id).expect("a backup of the account"));
    }

    /// Has the next `count` backups end FAILED, for this reason.
    pub fn fail_next_backups(&self, count: usize, message: &str) {
        self.state().fsx.doomed_backups = (count, message.to_owned());
    }

    /// Limits the number of backups. By default there is no limit.
    pub fn set_backup_quota(&self, count: Option<usize>) {
        self.state().fsx.quota_backups = count;
    }
}
