//! The one path that every call takes.

use std::{
    collections::HashMap, convert::Infallible, fmt, future::ready, mem, sync::Arc, time::Duration,
};

use aws_config::SdkConfig;
use aws_runtime::static_stability::{
    StaticStabilityCache, invalidation::CredentialAuthFailureInterceptor,
};
use aws_sdk_sts::operation::get_caller_identity::GetCallerIdentityOutput;
use aws_smithy_runtime_api::client::{
    interceptors::Intercept, orchestrator::HttpResponse, result::SdkError,
};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Action, Error, Metrics,
    class::{is_expiry, is_throttle},
    config,
    identity::Identity,
    log::LogLine,
    request_id,
    signing_key::NotingCache,
};
use crate::{
    Place,
    cloud::{Limiter, Quota},
    provisioner::Places,
};

const GET_CALLER_IDENTITY: Action = Action::new("GetCallerIdentity", Quota::per_second(5, 10));

/// The SDK drops credentials that AWS calls expired, so the next attempt has new ones. A second
/// retry covers an attempt that was signed while another task was fetching them.
const EXPIRY_RETRIES: u32 = 2;

/// An interceptor that has the SDK drop its credentials when a call fails with `RequestExpired`.
///
/// That is EC2's word for expired credentials, which the SDK would go on using until the time that
/// it was told. Give an EC2 client's configuration one for each action's error type `E`.
pub fn refresh_on_expiry<E>() -> impl Intercept + 'static
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    CredentialAuthFailureInterceptor::<E>::new().invalid_credential_errors(&["RequestExpired"])
}

/// One set of credentials, with a limiter for each action. Clones share the limiters.
#[derive(Clone)]
pub struct Account(Arc<Shared>);

struct Shared {
    config: SdkConfig,
    quotas: HashMap<&'static str, Quota>,
    limiters: Mutex<HashMap<&'static str, Limiter>>,
    metrics: Metrics,
    sts: aws_sdk_sts::Client,
    identity: Identity,
}

impl Account {
    pub(super) fn new(
        config: SdkConfig,
        quotas: HashMap<&'static str, Quota>,
        metrics: Metrics,
    ) -> Self {
        // The cache never forgets credentials, so an account has its own and takes it along when it goes.
        let all_calls = NotingCache::around(StaticStabilityCache::builder().build());
        let sts_calls = NotingCache::around(all_calls.clone());
        let config = config::for_calls(config, all_calls.clone());
        let sts = aws_sdk_sts::config::Builder::from(&config).identity_cache(sts_calls.clone());
        let sts = aws_sdk_sts::Client::from_conf(sts.build());
        let identity = Identity::new(all_calls, sts_calls);
        Self(Arc::new(Shared {
            config,
            quotas,
            limiters: Mutex::default(),
            metrics,
            sts,
            identity,
        }))
    }

    /// What to build a service's client from: this account's credentials, which refresh by
    /// themselves, the attempt timeout, and no retries. Its `Debug` form is not for logs.
    pub fn config(&self) -> &SdkConfig {
        &self.0.config
    }

    /// Its account id and region, for [`Provisioner::place`](crate::Provisioner::place).
    ///
    /// The id comes from STS, which needs no permission, and is remembered until the access key
    /// changes. If STS does not answer within three seconds, the id is unknown and is asked for
    /// again later.
    pub async fn place(&self) -> Place {
        // Boxed, as every job asks and hardly any has to make the call.
        let ask = async { Ok(Box::pin(self.caller()).await?.account) };
        let id = self.0.identity.account_id(ask).await;
        Place::default().with("account", id.as_deref()).with("region", self.region())
    }

    /// For storage with no recorded [`Place`], whose zone or address tells its region.
    ///
    /// # Errors
    /// If that is not this account's region. The work then waits, as for a recorded place.
    pub fn check_region(&self, region: &str) -> Result<(), crate::Error> {
        let [made, current] =
            [Some(region), self.region()].map(|region| Place::default().with("region", region));
        Places { made, current }.check_reach()
    }

    pub(super) async fn caller(&self) -> Result<GetCallerIdentityOutput, Error> {
        self.call(GET_CALLER_IDENTITY, || self.0.sts.get_caller_identity().send()).await
    }

    pub(super) fn region(&self) -> Option<&str> {
        self.0.config.region().map(AsRef::as_ref)
    }

    /// Makes a call when the action's limiter allows. `send` makes one attempt.
    ///
    /// A throttled call is repeated without end, and one with expired credentials twice. No
    /// attempt that may have taken effect is repeated.
    ///
    /// # Errors
    /// If the call fails in any other way.
    pub async fn call<T, E, F>(&self, action: Action, send: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let Ok(outcome) = self.call_checked(action, || ready(Ok::<_, Infallible>(())), send).await;
        outcome
    }

    /// Like [`call`](Self::call), but runs `check` between each admission and its attempt.
    ///
    /// A call can queue for minutes, in which the reason for it may lapse.
    ///
    /// # Errors
    /// The outer error is the check's: the call has then had no effect. The inner one is the call's.
    pub async fn call_checked<T, E, F, R, C>(
        &self,
        action: Action,
        mut check: impl FnMut() -> C,
        mut send: impl FnMut() -> F,
    ) -> Result<Result<T, Error>, R>
    where
        C: Future<Output = Result<(), R>>,
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let metrics = &self.0.metrics;
        let mut expiries = 0;
        let (mut permit, mut waited) = timed(self.limiter(action).acquire()).await;
        loop {
            if let Err(refusal) = check().await {
                permit.unsent();
                return Err(refusal);
            }
            let attempt = self.attempt(action, mem::take(&mut waited), &mut send);
            let Attempt::Ended(outcome) = attempt.await else {
                metrics.throttled(action);
                (permit, waited) = timed(permit.retry()).await;
                continue;
            };
            let Err(error) = &outcome else {
                permit.accepted();
                return Ok(outcome);
            };
            metrics.failed(error);
            if error.code().is_some_and(is_expiry) && expiries < EXPIRY_RETRIES {
                // AWS cannot charge an account that it has not identified, so the permit stands.
                expiries += 1;
                continue;
            }
            // An outage says nothing about the rate.
            if error.code().is_some() && !error.may_have_taken_effect() {
                permit.accepted();
            }
            return Ok(outcome);
        }
    }

    /// Makes a [`call`](Self::call) for each page of a listing, and returns the items of all.
    ///
    /// `send` gets the token of the page to ask for. `split` takes a reply apart into its items
    /// and the next token.
    ///
    /// # Errors
    /// If any page fails, so a listing is never partial.
    pub async fn call_paged<T, E, F, I>(
        &self,
        action: Action,
        mut send: impl FnMut(Option<String>) -> F,
        split: impl Fn(T) -> (Option<Vec<I>>, Option<String>),
    ) -> Result<Vec<I>, Error>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let (items, next) = split(self.call(action, || send(token.clone())).await?);
            all.extend(items.into_iter().flatten());
            token = next.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
    }

    async fn attempt<T, E, F>(
        &self,
        action: Action,
        waited: Duration,
        send: impl FnOnce() -> F,
    ) -> Attempt<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut line = LogLine::begin(action, waited);
        self.0.metrics.sent(action);
        // The SDK's futures are large, and thousands of callers may be queueing for a turn.
        let (outcome, request_id) = request_id::of(Box::pin(send())).await;
        self.0.metrics.ended(action, line.began.elapsed(), outcome.is_ok());
        line.request_id = request_id;
        line.code = outcome.as_ref().err().and_then(SdkError::code).map(Into::into);
        if let Err(error) = &outcome
            && let Some(response) = error.raw_response()
            && is_throttle(error.code(), response.status().as_u16())
        {
            line.outcome = "throttled";
            return Attempt::Throttled;
        }
        let outcome = outcome.map_err(|error| Error::new(action, &error));
        line.outcome = outcome.as_ref().map_or_else(|error| error.class().label(), |_| "ok");
        Attempt::Ended(outcome)
    }

    fn limiter(&self, action: Action) -> Limiter {
        let Shared { quotas, limiters, metrics, .. } = &*self.0;
        let new = || {
            let quota = quotas.get(action.name()).copied().unwrap_or(action.quota());
            Limiter::with_metrics(quota, metrics.cloud(), action.name())
        };
        limiters.lock().entry(action.name()).or_insert_with(new).clone()
    }
}

async fn timed<T>(wait: impl Future<Output = T>) -> (T, Duration) {
    let began = Instant::now();
    (wait.await, began.elapsed())
}

enum Attempt<T> {
    Throttled,
    Ended(Result<T, Error>),
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("region", &self.0.config.region()).finish_non_exhaustive()
    }
}
