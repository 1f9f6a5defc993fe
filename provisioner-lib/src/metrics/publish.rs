//! Showing a controller's series in a registry that may have other uses.
//!
//! Each controller keeps them in a registry of its own, and puts one collector in the caller's. So
//! they come and go all at once, and those of two controllers can be told apart.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use prometheus::{
    IntGauge, Opts, Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use super::readings::Reader;

/// In any registry, since one cannot be asked what it holds.
static PUBLISHED: Mutex<Vec<Weak<Series>>> = Mutex::new(Vec::new());

struct Series {
    provisioner: String,
    /// Unique in the process, and never shown.
    id: Desc,
    build_info: IntGauge,
    plain: Registry,
    /// The same with the label `provisioner`.
    labelled: Registry,
    has_neighbours: AtomicBool,
    /// They last as long as the controller.
    readers: Weak<[Reader]>,
}

/// Replaces the series of any controller that has ended.
pub(crate) fn publish(
    registry: &Registry,
    provisioner: &str,
    series: Registry,
    readers: Weak<[Reader]>,
) -> prometheus::Result<()> {
    let own = Arc::new(Series::new(provisioner, series, readers)?);
    let mut published = PUBLISHED.lock();
    published.retain(|other| other.strong_count() > 0);
    let mut neighbours = Vec::new();
    for other in published.iter().filter_map(Weak::upgrade) {
        if registry.unregister(other.collector()).is_ok() && other.readers.strong_count() > 0 {
            registry.register(other.collector())?;
            neighbours.push(other);
        }
    }
    if neighbours.iter().any(|other| other.provisioner == provisioner) {
        let problem = format!("another controller named {provisioner} uses the registry");
        return Err(prometheus::Error::Msg(problem));
    }
    register_process(registry)?;
    for other in neighbours {
        other.has_neighbours.store(true, Relaxed);
        own.has_neighbours.store(true, Relaxed);
    }
    published.push(Arc::downgrade(&own));
    registry.register(own.collector())
}

impl Series {
    fn new(
        provisioner: &str,
        plain: Registry,
        readers: Weak<[Reader]>,
    ) -> prometheus::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = [("number".into(), COUNT.fetch_add(1, Relaxed).to_string())];
        let id =
            Desc::new("provisioner_lib".into(), "A controller.".into(), vec![], number.into())?;
        let build_info = IntGauge::with_opts(
            Opts::new(
                "provisioner_build_info",
                "The provisioner's name and its library's version.",
            )
            .const_label("provisioner", provisioner)
            .const_label("version", env!("CARGO_PKG_VERSION")),
        )?;
        build_info.set(1);
        let label = [("provisioner".into(), provisioner.into())];
        let (labelled, inner) = (Registry::new_custom(None, Some(label.into()))?, plain.clone());
        labelled.register(Box::new(Gathered(id.clone(), move || inner.gather())))?;
        let (provisioner, has_neighbours) = (provisioner.into(), AtomicBool::new(false));
        Ok(Self { provisioner, id, build_info, plain, labelled, has_neighbours, readers })
    }

    fn collector(self: &Arc<Self>) -> Box<dyn Collector> {
        let series = self.clone();
        Box::new(Gathered(self.id.clone(), move || series.gather()))
    }

    fn gather(&self) -> Vec<MetricFamily> {
        let registry = if self.has_neighbours.load(Relaxed) { &self.labelled } else { &self.plain };
        let mut families = registry.gather();
        families.extend(self.build_info.collect());
        families
    }
}

struct Gathered<F>(Desc, F);

impl<F: Fn() -> Vec<MetricFamily> + Send + Sync> Collector for Gathered<F> {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.0]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.1()
    }
}

#[cfg(target_os = "linux")]
fn register_process(registry: &Registry) -> prometheus::Result<()> {
    match registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self())) {
        // The caller's own registry may have it already, as the default one does.
        Err(prometheus::Error::AlreadyReg) => Ok(()),
        result => result,
    }
}

/// The collector reads `/proc`.
#[cfg(not(target_os = "linux"))]
fn register_process(_: &Registry) -> prometheus::Result<()> {
    Ok(())
}
