//! The default account, and one for each provisioner secret in use.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    fmt,
    sync::Arc,
    time::Duration,
};

use aws_config::SdkConfig;
use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Account, Action, Args, ConfigError, Metrics, SecretError, secret::Secret};
use crate::cloud::Quota;

/// How long an unused account is kept. Nothing tells us when a secret is rotated or deleted.
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// A backend's state `T` for each [`Account`]: its SDK client, waiter, inventory and so on.
///
/// Each account has its own state and limiters, so its calls are never batched or paced with
/// another's. Secrets of equal content share an account. One that nobody holds, and that has not
/// been asked for in an hour, is dropped.
pub struct Accounts<T> {
    base: SdkConfig,
    quotas: HashMap<&'static str, Quota>,
    metrics: Metrics,
    connect: Box<dyn Fn(Account) -> T + Send + Sync>,
    default: Arc<T>,
    others: Mutex<Others<T>>,
    added: Notify,
}

struct Others<T> {
    by_secret: HashMap<Secret, Entry<T>>,
    ever_added: u64,
}

struct Entry<T> {
    state: Arc<T>,
    serial: u64,
    asked_for: Instant,
    dropped: CancellationToken,
}

impl<T> Accounts<T> {
    /// Loads the standard chain of regions, credentials and endpoints.
    ///
    /// `actions` are those that `--aws-rate` may name. `connect` makes the state for an account.
    /// Credentials are first fetched by the first call.
    ///
    /// # Errors
    /// If there is no region, `AWS_CA_BUNDLE` is unusable, or the flags name an action outside `actions`.
    pub async fn load(
        args: &Args,
        actions: &[Action],
        metrics: &Metrics,
        connect: impl Fn(Account) -> T + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        Self::with_config(&args.load().await?, args, actions, metrics, connect)
    }

    /// Like [`load`](Self::load), from a configuration of your own. It reads no environment.
    ///
    /// # Errors
    /// As for `load`.
    pub fn with_config(
        config: &SdkConfig,
        args: &Args,
        actions: &[Action],
        metrics: &Metrics,
        connect: impl Fn(Account) -> T + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let quotas = args.quotas(actions)?;
        let base = args.apply(config)?;
        Ok(Self {
            default: Arc::new(connect(Account::new(base.clone(), quotas.clone(), metrics.clone()))),
            base,
            quotas,
            metrics: metrics.clone(),
            connect: Box::new(connect),
            others: Mutex::new(Others { by_secret: HashMap::new(), ever_added: 0 }),
            added: Notify::new(),
        })
    }

    /// The state for the process's own credentials.
    pub fn default_account(&self) -> Arc<T> {
        self.default.clone()
    }

    /// The state for a request's [secret](Self::for_secret), or without one the default account's.
    ///
    /// # Errors
    /// A bad secret is to be retried: it can be mended with no change of its class, and must not
    /// give up storage that is in the making.
    pub async fn choose(&self, secret: Option<&crate::Secret>) -> Result<Arc<T>, crate::Error> {
        let Some(secret) = secret else { return Ok(self.default_account()) };
        self.for_secret(secret.expose()).await.map_err(crate::Error::retry)
    }

    /// The state for the account that a provisioner secret names. Hold it while you work.
    ///
    /// The secret has `roleArn` with an optional `externalId`, or `accessKeyId` and
    /// `secretAccessKey` with an optional `sessionToken`, or both, to assume the role with the keys.
    ///
    /// # Errors
    /// If it holds anything else, or nothing. Whether AWS accepts it shows at the first call.
    pub async fn for_secret(
        &self,
        secret: &BTreeMap<String, String>,
    ) -> Result<Arc<T>, SecretError> {
        let secret = Secret::parse(secret)?;
        if let Some(state) = self.others.lock().find(&secret) {
            return Ok(state);
        }
        // Boxed, or this rare step would set the size of every operation in flight.
        let config = Box::pin(secret.configure(&self.base)).await;
        let mut others = self.others.lock();
        if let Some(state) = others.find(&secret) {
            return Ok(state);
        }
        let account = Account::new(config, self.quotas.clone(), self.metrics.clone());
        let state = Arc::new((self.connect)(account));
        others.sweep();
        others.add(secret, state.clone());
        self.added.notify_waiters();
        Ok(state)
    }

    /// Runs a task, such as an inventory's poller, for every account, present and future.
    ///
    /// A task is dropped with its account, or with this future.
    pub async fn run_each<F: Future>(&self, mut task: impl FnMut(&T) -> F) -> Infallible {
        let mut tasks = FuturesUnordered::new();
        tasks.push(CancellationToken::new().run_until_cancelled_owned(task(&self.default)));
        let mut started = 0;
        loop {
            let added = self.added.notified();
            let newcomers = {
                let mut others = self.others.lock();
                others.sweep();
                others.added_since(&mut started)
            };
            for (state, dropped) in newcomers {
                tasks.push(dropped.run_until_cancelled_owned(task(&state)));
            }
            tokio::select! {
                () = added => {}
                () = sleep(SWEEP_INTERVAL) => {}
                Some(_) = tasks.next() => {}
            }
        }
    }
}

impl<T> Others<T> {
    fn find(&mut self, secret: &Secret) -> Option<Arc<T>> {
        let entry = self.by_secret.get_mut(secret)?;
        entry.asked_for = Instant::now();
        Some(entry.state.clone())
    }

    fn add(&mut self, secret: Secret, state: Arc<T>) {
        self.ever_added += 1;
        let entry = Entry {
            state,
            serial: self.ever_added,
            asked_for: Instant::now(),
            dropped: CancellationToken::new(),
        };
        self.by_secret.insert(secret, entry);
    }

    fn added_since(&self, serial: &mut u64) -> Vec<(Arc<T>, CancellationToken)> {
        let since = std::mem::replace(serial, self.ever_added);
        let newcomers = self.by_secret.values().filter(|entry| entry.serial > since);
        newcomers.map(|entry| (entry.state.clone(), entry.dropped.clone())).collect()
    }

    fn sweep(&mut self) {
        let unused = |_: &Secret, entry: &mut Entry<T>| {
            Arc::strong_count(&entry.state) == 1 && entry.asked_for.elapsed() >= IDLE_LIFETIME
        };
        self.by_secret.extract_if(unused).for_each(|(_, entry)| entry.dropped.cancel());
    }
}

impl<T> fmt::Debug for Accounts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accounts").field("region", &self.base.region()).finish_non_exhaustive()
    }
}
