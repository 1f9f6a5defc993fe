//! Calls to the backend, each fenced off so that its panic or hang touches one volume alone.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, time::Duration};

use backon::Retryable;
use futures::{FutureExt, future::BoxFuture};
use tokio::time::Instant;

use super::{
    failure::{Failure, Reason},
    gate::Pass,
};
use crate::{
    Abandoned, Attachment, Error, Place, ProvisionRequest, ProvisionedVolume, Provisioner, Resize,
    Resized, Secret, Snapshot, SnapshotRequest, StoredSnapshot, Volume,
    backoff::Backoff,
    cloud,
    metrics::{Metrics, Raised, Rpc},
    provisioner::Places,
    trail::{self, Delay},
};

type Call<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// [`Provisioner`] as a trait object, so that the controller is compiled once. Each method is
/// first called inside its future, where a panic is caught.
pub(crate) trait Erased: Send + Sync {
    fn provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, Volume>;
    fn delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, ()>;
    fn abandon<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, Abandoned>;
    fn place<'a>(&'a self, secret: Option<&'a Secret>) -> Call<'a, Place>;
    fn should_provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, bool>;
    fn should_delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, bool>;
    fn attach<'a>(
        &'a self,
        volume: &'a ProvisionedVolume,
        attachment: &'a Attachment,
    ) -> Call<'a, BTreeMap<String, String>>;
    fn detach<'a>(
        &'a self,
        volume: &'a ProvisionedVolume,
        attachment: &'a Attachment,
    ) -> Call<'a, ()>;
    fn resize<'a>(&'a self, volume: &'a ProvisionedVolume, resize: &'a Resize)
    -> Call<'a, Resized>;
    fn refresh<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, BTreeMap<String, String>>;
    fn take_snapshots<'a>(&'a self, request: &'a SnapshotRequest) -> Call<'a, Vec<Snapshot>>;
    fn find_snapshots<'a>(&'a self, request: &'a SnapshotRequest) -> Call<'a, Vec<Snapshot>>;
    fn describe_snapshot<'a>(&'a self, snapshot: &'a StoredSnapshot) -> Call<'a, Option<Snapshot>>;
    fn finish_snapshot<'a>(
        &'a self,
        request: &'a SnapshotRequest,
        snapshot: &'a StoredSnapshot,
    ) -> Call<'a, ()>;
    fn delete_snapshot<'a>(&'a self, snapshot: &'a StoredSnapshot) -> Call<'a, ()>;
    fn check_ready(&self) -> Call<'_, ()>;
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

    fn place<'a>(&'a self, secret: Option<&'a Secret>) -> Call<'a, Place> {
        Box::pin(async move { Provisioner::place(self, secret).await })
    }

    fn should_provision<'a>(&'a self, request: &'a ProvisionRequest) -> Call<'a, bool> {
        Box::pin(async { Provisioner::should_provision(self, request).await })
    }

    fn should_delete<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, bool> {
        Box::pin(async { Provisioner::should_delete(self, volume).await })
    }

    fn attach<'a>(
        &'a self,
        volume: &'a ProvisionedVolume,
        attachment: &'a Attachment,
    ) -> Call<'a, BTreeMap<String, String>> {
        Box::pin(async { Provisioner::attach(self, volume, attachment).await })
    }

    fn detach<'a>(
        &'a self,
        volume: &'a ProvisionedVolume,
        attachment: &'a Attachment,
    ) -> Call<'a, ()> {
        Box::pin(async { Provisioner::detach(self, volume, attachment).await })
    }

    fn resize<'a>(
        &'a self,
        volume: &'a ProvisionedVolume,
        resize: &'a Resize,
    ) -> Call<'a, Resized> {
        Box::pin(async { Provisioner::resize(self, volume, resize).await })
    }

    fn refresh<'a>(&'a self, volume: &'a ProvisionedVolume) -> Call<'a, BTreeMap<String, String>> {
        Box::pin(async { Provisioner::refresh(self, volume).await })
    }

    fn take_snapshots<'a>(&'a self, request: &'a SnapshotRequest) -> Call<'a, Vec<Snapshot>> {
        Box::pin(async {
            match request.is_group {
                true => self.take_group_snapshot(request).await,
                false => Ok(vec![self.take_snapshot(request).await?]),
            }
        })
    }

    fn find_snapshots<'a>(&'a self, request: &'a SnapshotRequest) -> Call<'a, Vec<Snapshot>> {
        Box::pin(async { Provisioner::find_snapshots(self, request).await })
    }

    fn describe_snapshot<'a>(&'a self, snapshot: &'a StoredSnapshot) -> Call<'a, Option<Snapshot>> {
        Box::pin(async { Provisioner::describe_snapshot(self, snapshot).await })
    }

    fn finish_snapshot<'a>(
        &'a self,
        request: &'a SnapshotRequest,
        snapshot: &'a StoredSnapshot,
    ) -> Call<'a, ()> {
        Box::pin(async { Provisioner::finish_snapshot(self, request, snapshot).await })
    }

    fn delete_snapshot<'a>(&'a self, snapshot: &'a StoredSnapshot) -> Call<'a, ()> {
        Box::pin(async { Provisioner::delete_snapshot(self, snapshot).await })
    }

    fn check_ready(&self) -> Call<'_, ()> {
        Box::pin(async { Provisioner::check_ready(self).await })
    }

    fn while_leading(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { Provisioner::while_leading(self).await })
    }
}

pub(crate) struct Backend {
    provisioner: Box<dyn Erased>,
    /// Zero for none.
    timeout: Duration,
    metrics: Metrics,
}

impl Backend {
    pub(crate) fn new(provisioner: Box<dyn Erased>, timeout: Duration, metrics: Metrics) -> Self {
        for operation in ["provision", "delete"] {
            metrics.in_flight.with_label_values(&[operation]);
        }
        Self { provisioner, timeout, metrics }
    }

    pub(crate) async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Failure> {
        let is_migrated = Some(request.class().provisioner.starts_with("kubernetes.io/"));
        let rpc = Some(Rpc { method: "Controller/CreateVolume", is_migrated });
        self.measure("provision", rpc, self.provisioner.provision(request)).await
    }

    pub(crate) async fn delete(
        &self,
        mut volume: ProvisionedVolume,
        pass: Pass,
    ) -> Result<(), Failure> {
        tracing::debug!(ground = ?pass.ground(), storage = volume.storage_id(), "deleting");
        volume.is_cleared = true;
        let rpc = on_volume("Controller/DeleteVolume", &volume);
        self.measure("delete", rpc, self.provisioner.delete(&volume)).await?;
        Ok(self.check_stayed(&volume.places, volume.secret()).await?)
    }

    /// Only a gated backend, which asks about each thing that it finds, is called without a pass.
    pub(crate) async fn abandon(
        &self,
        request: &ProvisionRequest,
        pass: Option<Pass>,
    ) -> Result<Abandoned, Failure> {
        tracing::debug!(ground = ?pass.map(Pass::ground), "abandoning");
        let answer = self.measure("abandon", None, self.provisioner.abandon(request)).await?;
        self.check_stayed(&request.places, request.secret()).await?;
        Ok(answer)
    }

    pub(crate) async fn place(&self, secret: Option<&Secret>) -> Result<Place, Failure> {
        self.fence("place", self.provisioner.place(secret)).await
    }

    /// A success may rest on "not found", which proves nothing if the calls went elsewhere.
    pub(crate) async fn check_stayed(
        &self,
        places: &Places,
        secret: Option<&Secret>,
    ) -> Result<(), Error> {
        let now = self.place(secret).await.map_err(|failure| Error::retry(failure.message))?;
        places.check_stayed(now)
    }

    pub(crate) async fn should_provision(
        &self,
        request: &ProvisionRequest,
    ) -> Result<bool, Failure> {
        self.fence("should_provision", self.provisioner.should_provision(request)).await
    }

    pub(crate) async fn should_delete(&self, volume: &ProvisionedVolume) -> Result<bool, Failure> {
        self.fence("should_delete", self.provisioner.should_delete(volume)).await
    }

    pub(crate) async fn attach(
        &self,
        volume: &ProvisionedVolume,
        attachment: &Attachment,
    ) -> Result<BTreeMap<String, String>, Failure> {
        let rpc = on_volume("Controller/ControllerPublishVolume", volume);
        self.measure("attach", rpc, self.provisioner.attach(volume, attachment)).await
    }

    pub(crate) async fn detach(
        &self,
        volume: &ProvisionedVolume,
        attachment: &Attachment,
    ) -> Result<(), Failure> {
        let rpc = on_volume("Controller/ControllerUnpublishVolume", volume);
        self.measure("detach", rpc, self.provisioner.detach(volume, attachment)).await?;
        Ok(self.check_stayed(&volume.places, volume.secret()).await?)
    }

    pub(crate) async fn resize(
        &self,
        volume: &ProvisionedVolume,
        resize: &Resize,
    ) -> Result<Resized, Failure> {
        let method = match resize.bytes {
            Some(_) => "Controller/ControllerExpandVolume",
            None => "Controller/ControllerModifyVolume",
        };
        self.measure("resize", on_volume(method, volume), self.provisioner.resize(volume, resize))
            .await
    }

    pub(crate) async fn refresh(
        &self,
        volume: &ProvisionedVolume,
    ) -> Result<BTreeMap<String, String>, Failure> {
        self.measure("refresh", None, self.provisioner.refresh(volume)).await
    }

    pub(crate) async fn take_snapshots(
        &self,
        request: &SnapshotRequest,
    ) -> Result<Vec<Snapshot>, Failure> {
        let method = match request.is_group {
            true => "GroupController/CreateVolumeGroupSnapshot",
            false => "Controller/CreateSnapshot",
        };
        let rpc = Some(Rpc { method, is_migrated: None });
        self.measure("take_snapshot", rpc, self.provisioner.take_snapshots(request)).await
    }

    pub(crate) async fn find_snapshots(
        &self,
        request: &SnapshotRequest,
    ) -> Result<Vec<Snapshot>, Failure> {
        self.fence("find_snapshots", self.provisioner.find_snapshots(request)).await
    }

    pub(crate) async fn describe_snapshot(
        &self,
        snapshot: &StoredSnapshot,
    ) -> Result<Option<Snapshot>, Failure> {
        self.fence("describe_snapshot", self.provisioner.describe_snapshot(snapshot)).await
    }

    pub(crate) async fn finish_snapshot(
        &self,
        request: &SnapshotRequest,
        snapshot: &StoredSnapshot,
    ) -> Result<(), Failure> {
        self.measure("finish_snapshot", None, self.provisioner.finish_snapshot(request, snapshot))
            .await
    }

    pub(crate) async fn delete_snapshot(
        &self,
        mut snapshot: StoredSnapshot,
        pass: Pass,
    ) -> Result<(), Failure> {
        tracing::debug!(ground = ?pass.ground(), snapshot = snapshot.id, "deleting");
        snapshot.is_cleared = true;
        let rpc = Some(Rpc { method: "Controller/DeleteSnapshot", is_migrated: None });
        self.measure("delete_snapshot", rpc, self.provisioner.delete_snapshot(&snapshot)).await
    }

    pub(crate) async fn check_ready(&self) -> Result<(), Failure> {
        self.fence("check_ready", self.provisioner.check_ready()).await
    }

    pub(crate) async fn while_leading(&self) {
        let work = || AssertUnwindSafe(self.provisioner.while_leading()).catch_unwind();
        let report = |_: &_, _| {
            tracing::error!("the backend's background work panicked, and will be started again");
        };
        _ = work.retry(Backoff::PLUMBING.delays()).notify(report).await;
    }

    async fn measure<T>(
        &self,
        operation: &'static str,
        rpc: Option<Rpc>,
        call: Call<'_, T>,
    ) -> Result<T, Failure> {
        let (in_flight, started) =
            (self.metrics.in_flight.with_label_values(&[operation]), Instant::now());
        let _counted = Raised::new(&in_flight);
        trail::act();
        tracing::debug!(operation, "calling the backend");
        let answer = self.fence(operation, call).await;
        if let Some((series, rpc)) = self.metrics.sidecar.as_ref().zip(rpc) {
            let code = answer.as_ref().map_or_else(|it| it.reason.grpc_code().1, |_| "OK");
            series.observe(rpc, code, started.elapsed());
        }
        let answer = answer?;
        self.metrics
            .call_duration
            .with_label_values(&[operation])
            .observe(started.elapsed().as_secs_f64());
        Ok(answer)
    }

    async fn fence<T>(&self, method: &'static str, call: Call<'_, T>) -> Result<T, Failure> {
        let _waiting = trail::waiting(move || {
            (Delay::Ordinary, format!("the backend has yet to answer its {method} call"))
        });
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

fn on_volume(method: &'static str, volume: &ProvisionedVolume) -> Option<Rpc> {
    Some(Rpc { method, is_migrated: volume.pv.spec.as_ref().map(|spec| spec.csi.is_none()) })
}
