//! The one series of the CSI sidecars that dashboards go by.

use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, Registry};

/// The sidecars' own, so that a quantile means the same before and after a switch.
const BUCKETS: [f64; 13] =
    [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 25.0, 50.0, 120.0, 300.0, 600.0];

/// The CSI call that a backend's method stands for.
#[derive(Clone, Copy)]
pub(crate) struct Rpc {
    /// The part after `/csi.v1.`
    pub method: &'static str,
    /// Whether the volume is an in-tree one. The snapshotter does not say.
    pub is_migrated: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct SidecarSeries(HistogramVec);

impl SidecarSeries {
    pub(crate) fn register(registry: &Registry, driver: &str) -> prometheus::Result<Self> {
        let help = "Duration of backend calls, under the names of the CSI calls that they replace.";
        let options = HistogramOpts::new("csi_sidecar_operations_seconds", help)
            .const_label("driver_name", driver)
            .buckets(BUCKETS.into());
        let labels = ["method_name", "grpc_status_code", "migrated"];
        let series = HistogramVec::new(options, &labels)?;
        registry.register(Box::new(series.clone())).map(|()| Self(series))
    }

    pub(crate) fn observe(&self, rpc: Rpc, code: &str, took: Duration) {
        let method = format!("/csi.v1.{}", rpc.method);
        let migrated = rpc.is_migrated.map(|it| it.to_string()).unwrap_or_default();
        self.0.with_label_values(&[&*method, code, &migrated]).observe(took.as_secs_f64());
    }
}
