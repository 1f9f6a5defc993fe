//! All that the simulator knows. One lock guards it, so every call is atomic.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use crate::{
    Action, Config, Params, REGION, Switch,
    bucket::Buckets,
    clock::Clock,
    ec2::Ec2,
    fault::Faults,
    fsx::Fsx,
    log::Log,
    store::Cursor,
    sts::Session,
    timeline::{Event, Timeline},
};

pub(crate) struct World {
    pub config: Config,
    pub clock: Clock,
    pub accounts: BTreeMap<String, AccountState>,
    /// Temporary credentials, by access key.
    pub sessions: HashMap<String, Session>,
}

impl World {
    pub fn new(config: Config) -> Self {
        Self {
            clock: Clock::new(config.time_scale),
            config,
            accounts: BTreeMap::new(),
            sessions: HashMap::new(),
        }
    }

    /// An account as it is now. It comes into being when first named.
    pub fn account(&mut self, id: &str) -> &mut AccountState {
        AccountState::current(&mut self.accounts, id, self.clock.now())
    }

    pub fn call<'a>(&'a mut self, account: &str, params: &'a Params) -> Call<'a> {
        let account = AccountState::current(&mut self.accounts, account, self.clock.now());
        Call { params, config: &self.config, now: account.now, account }
    }
}

#[derive(Default)]
pub(crate) struct AccountState {
    pub id: String,
    /// The time up to which the timeline has been applied.
    pub now: Duration,
    pub ec2: Ec2,
    pub fsx: Fsx,
    pub timeline: Timeline,
    pub buckets: Buckets,
    pub faults: Faults,
    pub log: Log,
    pub denied: HashSet<Action>,
    /// The ARNs of the keys that cannot be used.
    pub bad_kms_keys: HashSet<String>,
    pub random: fastrand::Rng,
}

impl AccountState {
    fn current<'a>(
        accounts: &'a mut BTreeMap<String, Self>,
        id: &str,
        now: Duration,
    ) -> &'a mut Self {
        let account = accounts.entry(id.to_owned()).or_insert_with(|| Self {
            id: id.to_owned(),
            random: fastrand::Rng::with_seed(digest(id)),
            ..Self::default()
        });
        while let Some((at, event)) = account.timeline.next_due(now) {
            account.apply(event, at);
        }
        account.now = now;
        account
    }

    pub fn apply(&mut self, (id, change): Event, at: Duration) {
        let sequel = if self.fsx.has(&id) {
            self.fsx.apply(&id, change, at)
        } else {
            self.ec2.apply(&id, change, at)
        };
        if let Some((after, change)) = sequel {
            self.timeline.schedule(at + after, &id, change);
        }
    }

    pub fn new_id(&mut self, prefix: &str) -> String {
        // Not seeded: simulators that serve one cluster must not hand out the same ids.
        format!("{prefix}-0{:016x}", fastrand::u64(..))
    }

    /// The ARN of a key that is given by id, by alias or by the ARN of either. Every alias exists.
    pub fn kms_key_arn(&self, key: &str) -> String {
        let id = match key.find("alias/") {
            Some(alias) => format!("00000000-0000-4000-8000-{:012x}", digest(&key[alias..]) >> 16),
            None if key.starts_with("arn:") => return key.to_owned(),
            None => key.to_owned(),
        };
        format!("arn:aws:kms:{REGION}:{}:key/{id}", self.id)
    }
}

/// What the handler of an action works with.
pub(crate) struct Call<'a> {
    pub params: &'a Params,
    pub config: &'a Config,
    pub account: &'a mut AccountState,
    pub now: Duration,
}

impl Call<'_> {
    pub fn is_on(&self, switch: Switch) -> bool {
        self.config.is_on(switch)
    }

    /// Where this call's listing goes on, or `None` if its token is none of ours.
    pub fn cursor(&mut self) -> Option<Cursor> {
        match self.params.get("NextToken") {
            Some(token) => Cursor::parse(token),
            None => Some(Cursor::start(self.account.random.u64(..))),
        }
    }

    /// How many items go on a page that may hold `limit`.
    pub fn page_size(&self, limit: usize) -> usize {
        if self.is_on(Switch::ShortPages) { (limit * 3).div_ceil(5) } else { limit }
    }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
