//! Calls to the backend, each fenced off so that its panic or hang touches one volume alone.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use prometheus::{IntGauge, IntGaugeVec};

use super::failure::{Failure, Reason};
use crate::{
    Abandoned, Error, ProvisionRequest, ProvisionedVolume, Provisioner, Volume, backoff::Backoff,
    cloud,
};

type Call<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// [`Provisioner`] as a trait object, so that the controller is compiled once. Each method is
/// first called inside its future, where a panic is caught.
pub trait Erased: Send + Sync {
    fn provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, Volume>;
    fn delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, ()>;
    fn abandon<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, Abandoned>;
    fn should_provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, bool>;
    fn should_delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, bool>;
    fn while_leading(&self) -> BoxFuture<'_, ()>;
}

impl<P: Provisioner> Erased for P {
    fn provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, Volume> {
        Box::pin(async { Provisioner::provision(self, request).await })
    }

    fn delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, ()> {
        Box::pin(async { Provisioner::delete(self, volume).await })
    }

    fn abandon<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, Abandoned> {
        Box::pin(async { Provisioner::abandon(self, request).await })
    }

    fn should_provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, bool> {
        Box::pin(async { Ok(Provisioner::should_provision(self, request).await) })
    }

    fn should_delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, bool> {
        Box::pin(async { Ok(Provisioner::should_delete(self, volume).await) })
    }

    fn while_leading(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { Provisioner::while_leading(self).await })
    }
}

pub struct Backend {
    provisioner: Box<dyn Erased>,
    /// Zero for none.
    timeout: Duration,
    provisions: IntGauge,
    deletes: IntGauge,
    abandons: IntGauge,
}

impl Backend {
    pub fn new(provisioner: Box<dyn Erased>, timeout: Duration, in_flight: &IntGaugeVec) -> Self {
        let [provisions, deletes, abandons] = ["provision", "delete", "abandon"]
            .map(|operation| in_flight.with_label_values(&[operation]));
        Self { provisioner, timeout, provisions, deletes, abandons }
    }

    pub async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Failure> {
        self.fence(&self.provisions, self.provisioner.provision(request)).await
    }

    pub async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Failure> {
        self.fence(&self.deletes, self.provisioner.delete(volume)).await
    }

    pub async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Failure> {
        self.fence(&self.abandons, self.provisioner.abandon(request)).await
    }

    pub async fn should_provision(&self, request: &ProvisionRequest) -> Result<bool, Failure> {
        self.fence(&self.provisions, self.provisioner.should_provision(request)).await
    }

    pub async fn should_delete(&self, volume: &ProvisionedVolume) -> Result<bool, Failure> {
        self.fence(&self.deletes, self.provisioner.should_delete(volume)).await
    }

    pub async fn while_leading(&self) {
        let mut panics = 0;
        while AssertUnwindSafe(self.provisioner.while_leading()).catch_unwind().await.is_err() {
            tracing::error!("the backend's background work panicked, and will be started again");
            tokio::time::sleep(Backoff::PLUMBING.delay(panics)).await;
            panics = panics.saturating_add(1);
        }
    }

    async fn fence<T>(&self, in_flight: &IntGauge, call: Call<'_, T>) -> Result<T, Failure> {
        let _counted = Counted::new(in_flight);
        let call = AssertUnwindSafe(call).catch_unwind();
        let outcome = if self.timeout.is_zero() {
            call.await
        } else {
            let timed_out = |_| {
                Reason::Timeout.because(format!(
                    "the backend gave no answer in {:?} (--timeout)",
                    self.timeout
                ))
            };
            cloud::timeout(self.timeout, call).await.map_err(timed_out)?
        };
        // The payload could hold anything, so it goes no further than the panic hook.
        Ok(outcome.map_err(|_| {
            Reason::Panic.because("the backend panicked; see the provisioner's log")
        })??)
    }
}

struct Counted<'a>(&'a IntGauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
