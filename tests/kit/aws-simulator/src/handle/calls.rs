//! Watching an account's calls, and interfering with them.

use std::collections::BTreeMap;

use clap::ValueEnum;

use super::Account;
use crate::{Action, Count, Fault, Injection, Rate, Request};

impl Account {
    /// The calls of one action so far.
    pub fn count(&self, action: Action) -> Count {
        self.state().log.counts.get(&action).copied().unwrap_or_default()
    }

    /// The calls of each action that was called.
    pub fn counts(&self) -> BTreeMap<Action, Count> {
        self.state().log.counts.clone()
    }

    /// The calls of all actions together.
    pub fn total(&self) -> Count {
        self.counts().into_values().sum()
    }

    /// The requests for one action, oldest first.
    pub fn requests(&self, action: Action) -> Vec<Request> {
        self.state()
            .log
            .requests
            .iter()
            .filter(|request| request.action == action)
            .cloned()
            .collect()
    }

    /// Every request, oldest first. Those with an unknown key are in the default account's log.
    pub fn log(&self) -> Vec<Request> {
        self.state().log.requests.clone()
    }

    /// Makes calls of an action go wrong.
    pub fn inject(&self, action: Action, fault: Fault) -> Injection {
        self.state().faults.inject(action, fault)
    }

    /// Ends every fault, and lets go of the calls that they hold.
    pub fn clear_faults(&self) {
        self.state().faults.clear();
    }

    /// Gives an action a full bucket of another size and refill.
    pub fn set_rate(&self, action: Action, rate: Rate) {
        let account = &mut *self.state();
        account.buckets.set_rate(action, rate, account.now);
    }

    /// Has another client call an action evenly, at a share of its present refill rate; 0 stops it.
    pub fn set_rival(&self, action: Action, share: f64) {
        let account = &mut *self.state();
        account.buckets.set_rival(action, share, account.now);
    }

    /// How that other client has fared. Its calls are in no other count.
    pub fn rival_count(&self, action: Action) -> Count {
        let account = &mut *self.state();
        account.buckets.rival_count(action, account.now)
    }

    /// Refuses an action to this account's callers, as an IAM policy would.
    pub fn deny(&self, action: Action) {
        self.state().denied.insert(action);
    }

    /// Allows an action again.
    pub fn allow(&self, action: Action) {
        self.state().denied.remove(&action);
    }

    /// Denies all actions but these, and those that need no permission.
    pub fn allow_only(&self, actions: &[Action]) {
        let free = [
            Action::AssumeRoleWithWebIdentity,
            Action::ContainerCredentials,
            Action::GetCallerIdentity,
        ];
        let all = Action::value_variants().iter().copied();
        self.state().denied =
            all.filter(|action| !actions.contains(action) && !free.contains(action)).collect();
    }

    /// Expires the temporary credentials handed out so far, earlier than their holders were told.
    pub fn expire_credentials(&self) {
        let mut world = self.world.lock();
        let now = world.clock.now();
        let callers = world.sessions.values_mut().map(|session| &mut session.caller);
        callers
            .filter(|caller| caller.account == self.id)
            .for_each(|caller| caller.expires_at = now);
    }
}
